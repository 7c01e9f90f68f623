"""Image files to pixels and back."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.errors import unimplemented
from headrace._src.core.registry import raw

Name = str | None


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: Name = None,
) -> Any:
    """The pixels of a JPEG file, shrunk by `ratio`. With 0 channels, the file's own are kept."""
    return raw.DecodeJpeg(
        contents,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
    )


def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: Name = None,
) -> Any:
    """The pixels of a JPEG file within [top, left, height, width]."""
    return raw.DecodeAndCropJpeg(
        contents,
        crop_window,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
    )


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: Name = None
) -> Any:
    """The pixels of a PNG file, as uint8 or uint16."""
    return raw.DecodePng(contents, channels=channels, dtype=dtype)


def decode_gif(contents: Any, name: Name = None) -> Any:
    """Every frame of a GIF file, in RGB."""
    return raw.DecodeGif(contents)


def decode_bmp(contents: Any, channels: int = 0, name: Name = None) -> Any:
    """The pixels of a BMP file."""
    return raw.DecodeBmp(contents, channels=channels)


def decode_webp(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: Name = None
) -> Any:
    """Every frame of a WebP file."""
    return raw.DecodeWebP(contents, channels=channels, dtype=dtype)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: Name = None,
    expand_animations: bool = True,
) -> Any:
    """The pixels of an image file of any known format. Floats run from 0 to 1."""
    dtype = dtypes.as_dtype(dtype)
    options = {"channels": channels or 0, "expand_animations": expand_animations}
    if dtype in (dtypes.uint8, dtypes.uint16, dtypes.float32):
        return raw.DecodeImage(contents, dtype=dtype, **options)
    if not dtype.is_floating:
        raise unimplemented(f"decode_image gives uint8, uint16 or floats, not {dtype.name}")
    return raw.Cast(raw.DecodeImage(contents, dtype=dtypes.uint16, **options), DstT=dtype) * (
        1 / 65535
    )


def extract_jpeg_shape(contents: Any, output_type: Any = dtypes.int32, name: Name = None) -> Any:
    """The height, width and channels in a JPEG file's header."""
    return raw.ExtractJpegShape(contents, output_type=output_type)


def is_jpeg(contents: Any, name: Name = None) -> Any:
    """Whether the bytes begin as a JPEG file does."""
    return raw.Equal(raw.Substr(contents, 0, 3), b"\xff\xd8\xff")


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: Name = None,
) -> Any:
    """A JPEG file of uint8 pixels."""
    return raw.EncodeJpeg(
        image,
        format=format,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
    )


def encode_png(image: Any, compression: int = -1, name: Name = None) -> Any:
    """A PNG file of uint8 or uint16 pixels, or one for each image of a batch."""
    return raw.EncodePng(image, compression=compression)
