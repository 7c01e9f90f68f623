"""Image files, upright as a viewer shows them, in the layout and range that an input asks for."""

import io
import math
import struct
import warnings
import zlib
from collections.abc import Sequence

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import data_loss, exhausted, invalid
from headrace._src.core.spec import Spec, describe
from headrace._src.formats.images import jpeg, png, with_alpha
from headrace._src.fs import files

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp")

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP")
_DAMAGE = (ValueError, LookupError, OSError, EOFError, SyntaxError, struct.error, zlib.error)
_ORIENTATION = 0x0112
_PNG_DEPTH = 24  # The offset of the byte that holds it.
_CHANNELS = {1: "grey", 3: "RGB", 4: "RGBA"}
_LAYOUTS = ("HWC", "NHWC", "HW", "NHW", "CHW", "NCHW")  # The likelier ones first.
_LUMA = np.array([299, 587, 114])  # In thousandths, so that grey stays exactly as it is.


def read(path: str, spec: Spec, pixels: Sequence[float] | None) -> tuple[Array, list[str]]:
    """The image as the input takes it, and remarks on how it was read."""
    black, white = _range(path, spec.dtype, pixels)
    samples, is_grey, orientation = _decoded(path)
    samples = _upright(samples, orientation)
    layout, channels = _layout(path, samples.shape[0], samples.shape[1], is_grey, spec)
    most = np.iinfo(samples.dtype).max
    remarks = [_CHANNELS[channels]]
    if channels < 4 and (samples[..., 3] != most).any():
        raise invalid(
            f"{path} has transparent pixels, and the input takes no alpha channel; "
            "flatten the image onto a background first"
        )
    values = samples[..., :channels]
    if channels == 1 and not is_grey:
        remarks = ["made grey"]
        values = samples[..., :3] @ _LUMA[:, None] / _LUMA.sum()
    values = values * ((white - black) / most) + black
    array = (values if spec.dtype.is_floating else values.round()).astype(numpy_dtype(spec.dtype))
    if "C" not in layout:
        array = array[..., 0]
    elif not layout.endswith("C"):
        array = np.ascontiguousarray(array.transpose(2, 0, 1))
        remarks.append("channels first")
    remarks.append(f"from {black:g} to {white:g}")
    if layout.startswith("N"):
        array = array[None]
        remarks.append("a batch of one")
    elif spec.shape is None:
        remarks.append("with no batch dimension but for any that [brackets] add")
    return array, remarks + ["turned upright"] * (orientation > 1)


def _range(path: str, dtype: DType, pixels: Sequence[float] | None) -> Sequence[float]:
    held = numpy_dtype(dtype)
    if not (dtype.is_floating or held.kind in "iu"):
        raise invalid(f"{path} is an image, which cannot be {dtype.name}")
    if pixels is None:
        if dtype is dtypes.uint8:
            return 0, 255
        raise invalid(
            f"the model does not say which {dtype.name} values stand for black and white in "
            f"{path}; give them, as in --pixels 0 1, --pixels 0 255 or --pixels -1 1"
        )
    if dtype.is_floating:
        with np.errstate(over="ignore"):
            fits = np.isfinite(np.array(pixels).astype(held)).all()
    else:
        fits = all(np.iinfo(held).min <= each <= np.iinfo(held).max for each in pixels)
    if not fits or not 0 < abs(pixels[1] - pixels[0]) < math.inf:
        raise invalid(f"--pixels needs two different {dtype.name} values, got {list(pixels)}")
    return pixels


def _decoded(path: str) -> tuple[Array, bool, int]:
    """RGBA samples in 8 or 16 bits, whether the file is grey, and its EXIF orientation."""
    from PIL import Image, UnidentifiedImageError

    data = files.read_bytes(path)
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if data.startswith(jpeg.SIGNATURE):  # Pillow's pixels are up to 10 from TensorFlow's.
            samples = with_alpha(jpeg.decode(data, 3, jpeg.Options()), 255)
        elif getattr(image, "is_animated", False):
            raise invalid(f"{path} is an animation; save one frame of it")
        elif image.format == "PNG" and data[_PNG_DEPTH] == 16:  # Pillow would keep 8 bits.
            samples = png.decode(data, 4, wide=True)
        else:
            samples = np.asarray(image.convert("RGBA"))
        orientation = image.getexif().get(_ORIENTATION, 1)
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise exhausted(f"{path} has more than {Image.MAX_IMAGE_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise data_loss(f"{path} is no PNG, JPEG, BMP, GIF or WebP image") from None
    except _DAMAGE as fault:
        raise data_loss(f"{path} is damaged: {fault}") from None
    is_grey = image.mode in ("1", "L", "LA", "I", "I;16")
    return samples, is_grey, orientation if orientation in range(1, 9) else 1


def _upright(samples: Array, orientation: int) -> Array:
    if orientation >= 5:
        samples = samples.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(samples[::down, ::across])


def _layout(path: str, height: int, width: int, is_grey: bool, spec: Spec) -> tuple[str, int]:
    """The order of the input's axes, and its number of channels."""
    natural = 1 if is_grey else 3
    if spec.shape is None:
        return "HWC", natural
    fitting = []
    for layout in (each for each in _LAYOUTS if len(each) == spec.rank):
        stated = dict(zip(layout, spec.shape, strict=True)).get("C", 1)
        sizes = {"N": 1, "H": height, "W": width, "C": stated or natural}
        if sizes["C"] in _CHANNELS and spec.admits(tuple(sizes[axis] for axis in layout)):
            # A stated count of channels is the best sign of the layout.
            is_stated = "C" in layout and stated is not None
            fitting.append((not is_stated, layout, sizes["C"]))
    if not fitting:
        raise invalid(
            f"{path} is {height} high and {width} wide, which does not fit the shape "
            f"{describe(spec.shape)}; Headrace does not resize images"
        )
    return min(fitting, key=lambda each: each[0])[1:]
