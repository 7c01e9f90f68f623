"""Says what a file or a folder is, when someone has taken it for a model's."""

import re
from collections.abc import Iterable

LFS_POINTER = b"version https://git-lfs"
LFS = "a Git LFS pointer; fetch the file with `git lfs pull`"
ONNX = "an ONNX model; use the model that it was converted from"
_TFLITE = "a TFLite model; use the model that it was converted from"
_EXPORT = "have Keras write a SavedModel, with model.export(folder)"

# What a failed download leaves in the place of a file of any kind.
_STAND_INS = (
    (rb"\s*\Z", "empty"),
    (LFS_POINTER, LFS),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head)", "an HTML page; download the raw file"),
)
_OTHER_FORMATS = (
    (rb"\x89HDF\r\n", f"an HDF5 file, such as a Keras .h5 model; {_EXPORT}"),
    (rb"PK\x03\x04.{26}(metadata|config)\.json", f"a .keras model; {_EXPORT}"),
    (rb"PK\x03\x04", "a zip archive; unpack it, or end its name in .zip"),
    (rb"\x1f\x8b", "a gzip archive; unpack it, or end its name in .tar.gz"),
    (rb".{257}ustar", "a tar archive; unpack it, or end its name in .tar"),
    (rb".{4}TFL3", _TFLITE),
    (rb'\s*\{\s*"', "JSON"),
    (rb"\x93NUMPY", "a NumPy array"),
    (rb"\xff\xfe|\xfe\xff", "UTF-16 text; save it as UTF-8"),
)
_BY_SUFFIX = {
    (".keras", ".h5", ".hdf5"): f"a Keras model or its weights; {_EXPORT}",
    (".tflite",): _TFLITE,
    (".onnx",): ONNX,
}


def stand_in(data: bytes) -> str | None:
    """What a file that starts with these bytes is, if it is what a failed download leaves."""
    return _first_match(_STAND_INS, data)


def by_content(data: bytes) -> str | None:
    """What a file that starts with these bytes is, if people often take that for a graph."""
    return _first_match((*_STAND_INS, *_OTHER_FORMATS), data)


def _first_match(table: Iterable[tuple[bytes, str]], data: bytes) -> str | None:
    return next((f"it is {x}" for start, x in table if re.match(start, data, re.DOTALL)), None)


def by_names(names: Iterable[str]) -> str | None:
    """What a folder with files of these names holds, if that is a model in another format."""
    for name in sorted(names):
        for suffixes, description in _BY_SUFFIX.items():
            if name.lower().endswith(suffixes):
                return f"{name} is {description}"
    return None
