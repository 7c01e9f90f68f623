import numpy as np

from headrace._src.base import dtypes
from tests.ops import image_samples
from tests.ops.image_samples import noise
from tests.ops.table import Case, Rejects, rand

FILES = image_samples.files()
JPEG, PNG = FILES["jpeg-2"], FILES["png-6-16-False-False"]


def file(data):
    return np.array(data, object)


CASES = [
    *(
        Case("DecodeJpeg", file(FILES[name]), ratio=ratio, fancy_upscaling=fancy, dct_method=method)
        for name in ("jpeg-1", "jpeg-2")
        for ratio, fancy, method in [
            (1, True, ""),
            (1, False, "INTEGER_FAST"),
            (1, True, "INTEGER_ACCURATE"),
            (2, True, ""),
            (4, False, ""),
            (8, True, ""),
        ]
    ),
    Case("DecodeJpeg", file(PNG), channels=3),
    Case("DecodeJpeg", file(FILES["gif"])),
    Case("DecodeJpeg", file(JPEG), try_recover_truncated=True, acceptable_fraction=0.5),
    Rejects("DecodeJpeg", file(JPEG[:-100]), match="damaged"),
    Rejects("DecodeJpeg", file(b""), match="format"),
    Rejects("DecodeJpeg", file(FILES["bmp"]), match="format"),
    Rejects("DecodeJpeg", file(FILES["gif-animated"]), match="one frame"),
    Rejects("DecodeJpeg", file([JPEG]), match="rank 0"),
    Rejects("DecodeJpeg", file(JPEG), ratio=3, match="ratio"),
    Rejects("DecodeJpeg", file(JPEG), channels=2, match="channels"),
    Rejects("DecodeJpeg", file(JPEG), dct_method="FLOAT", match="dct_method"),
    Case("DecodeAndCropJpeg", file(JPEG), [3, 16, 9, 8]),
    Case("DecodeAndCropJpeg", file(JPEG), [3, 7, 9, 1]),
    Case("DecodeAndCropJpeg", file(JPEG), [1, 2, 5, 6], ratio=2, channels=1),
    Rejects("DecodeAndCropJpeg", file(JPEG), [0, 30, 5, 6], match="crop_window"),
    Rejects("DecodeAndCropJpeg", file(PNG), [0, 0, 1, 1], match="format"),
    Case("DecodePng", file(PNG)),
    Case("DecodePng", file(PNG), dtype=dtypes.uint16),
    Case("DecodePng", file(JPEG), dtype=dtypes.uint16),
    Rejects("DecodePng", file(PNG[:-20]), match="damaged"),
    Rejects("DecodePng", file(PNG[:60] + b"?" + PNG[61:]), match="checksum"),
    Rejects("DecodePng", file(image_samples.png(2, 8, rows=12)), match="rows"),
    *(Case("DecodeGif", file(FILES[name])) for name in ("gif-animated", "jpeg-grey", "webp")),
    Case("DecodeBmp", file(FILES["bmp"]), channels=4),
    Rejects("DecodeBmp", file(FILES["bmp"][:-1]), match="bytes"),
    Rejects("DecodeBmp", file(PNG), match="format"),
    *(Case("DecodeWebP", file(FILES[name])) for name in ("webp-alpha", "webp-animated")),
    Rejects("DecodeWebP", file(FILES["webp"]), channels=4, match="channels"),
    *(
        Case("DecodeImage", file(FILES[name]), dtype=dtype, expand_animations=expand)
        for name in ("jpeg-2", "png-3-4-True-True", "gif-animated", "bmp")
        for dtype, expand in ((dtypes.float32, True), (dtypes.uint16, False))
    ),
    Case("DecodeImage", file(FILES["webp-animated-alpha"]), expand_animations=False),
    Case("ExtractJpegShape", file(JPEG)),
    Case("ExtractJpegShape", file(FILES["jpeg-cmyk"]), output_type=dtypes.int64),
    Rejects("ExtractJpegShape", file(PNG), match="format"),
    *(
        Case("EncodeJpeg", noise(21, 35, channels), **attrs)
        for channels in (1, 3)
        for attrs in (
            {},
            {"quality": 0, "optimize_size": True},
            {"quality": 100, "chroma_downsampling": False, "progressive": True},
            {"density_unit": "cm", "x_density": 7, "y_density": 9, "xmp_metadata": b"<x/>"},
        )
    ),
    Rejects("EncodeJpeg", noise(2, 2, 4), match="channels"),
    Rejects("EncodeJpeg", noise(2, 2, 1), format="rgb", match="channels"),
    Rejects("EncodeJpeg", noise(2, 2, 1), quality=101, match="quality"),
    Case("EncodeJpegVariableQuality", noise(9, 17, 3), 40),
    *(Case("EncodePng", rand(7, 9, count, low=0, high=900)) for count in (1, 2, 3, 4)),
    Case("EncodePng", rand(2, 1, 1, 30, 3, high=9), compression=9),
    Case("EncodePng", noise(100, 100, 3, levels=9), compression=3),
    Rejects("EncodePng", noise(2, 2, 5), match="channels"),
    Rejects("EncodePng", noise(2, 2, 1), compression=10, match="compression"),
]
