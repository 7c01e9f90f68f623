"""Writes a model's results: as an .npz, as JSON, or as a summary for a person."""

import base64
import io
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.base.errors import invalid, not_found, unimplemented
from headrace._src.cli import terminal
from headrace._src.core.spec import Spec
from headrace._src.core.tensor import Tensor
from headrace._src.fs import files, paths
from headrace._src.fs.registry import filesystem_of

Results = Mapping[str, Array]

_MOST_VALUES_SHOWN, _ENDS_SHOWN, _LONGEST_STRING_SHOWN = 32, 3, 60


def check_folder(path: str) -> None:
    folder = paths.parent(path) or "."
    if not filesystem_of(path).has("open_to_put") and not files.is_directory(folder):
        raise not_found(f"there is no folder {folder} to write {path} in")


def writer_for(path: str | None) -> Callable[[Results], None]:
    if path is None:
        return _summarise
    if path == "-":
        return lambda results: terminal.say(_as_json(results))
    check_folder(path)
    if path.lower().endswith(".npz"):
        return lambda results: files.write_bytes(path, _as_npz(results))
    if path.lower().endswith(".json"):
        return lambda results: files.write_bytes(path, f"{_as_json(results)}\n".encode())
    raise invalid(f"--output must end in .npz or .json, or be -; got {path!r}")


def as_arrays(results: Mapping[str, Any]) -> Results:
    """One array for each dense result, and one for each part of a sparse or ragged one."""
    arrays = {}
    for key, result in results.items():
        for suffix, tensor in _parts(result).items():
            if (name := key + suffix) in arrays:
                raise invalid(f"two results are named {name!r}; choose one with --fetch")
            if tensor.dtype in (dtypes.resource, dtypes.variant):
                raise unimplemented(
                    f"the output {name!r} is a {tensor.dtype.name}, which has no value to show; "
                    "choose other outputs with --fetch"
                )
            arrays[name] = np.asarray(tensor)
    return arrays


def _parts(result: Any) -> dict[str, Tensor]:
    if isinstance(result, Tensor):
        return {"": result}
    if hasattr(result, "dense_shape"):
        return {f"/{part}": getattr(result, part) for part in ("indices", "values", "dense_shape")}
    splits = {f"/row_splits_{level}": each for level, each in enumerate(result.nested_row_splits)}
    return {"/flat_values": result.flat_values, **splits}


def _in_plain_dtype(array: Array) -> Array:
    """The same values in a dtype that NumPy has by itself."""
    dtype = dtypes.as_dtype(array.dtype)
    if dtype.is_quantized:
        return array.view(array.dtype[0])
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.float32 if dtype.is_floating else np.int8)


def _as_npz(results: Results) -> memoryview:
    # np.savez would take an output named "file" for its own parameter.
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, array in results.items():
            if array.dtype.hasobject:
                if any(each.endswith(b"\0") for each in array.flat):
                    raise invalid(
                        f"a string in {name!r} ends with a zero byte, which an .npz would lose; "
                        "write a .json file instead"
                    )
                array = array.astype(bytes)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, _in_plain_dtype(array), allow_pickle=False)
    return content.getbuffer()


def _as_json(results: Results) -> str:
    plain = {name: _json_value(_in_plain_dtype(array)) for name, array in results.items()}
    return json.dumps(plain, allow_nan=False, default=_json_string)


def _json_value(array: Array) -> Any:
    if array.dtype.kind == "c":
        return {"real": _json_value(array.real), "imag": _json_value(array.imag)}
    if array.dtype.kind != "f":
        return array.tolist()
    # Through text, so that a float32 0.1 is not written as 0.10000000149011612.
    values = array.astype(str).astype(np.float64).astype(object)
    for word, test in ("NaN", np.isnan), ("Infinity", np.isposinf), ("-Infinity", np.isneginf):
        values[test(array)] = word
    return values.tolist()


def _json_string(data: bytes) -> Any:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(data).decode()}


def _summarise(results: Results) -> None:
    is_cut = False
    for name, array in results.items():
        terminal.say(f"{name}  {Spec(dtypes.as_dtype(array.dtype), array.shape)}")
        array = _in_plain_dtype(array)
        if array.size <= _MOST_VALUES_SHOWN:
            lines = _shown(array).split("\n")
        else:
            first, last = array.flat[:_ENDS_SHOWN], array.flat[-_ENDS_SHOWN:]
            ends = [*map(_shown_element, first), "...", *map(_shown_element, last)]
            lines, is_cut = [", ".join(ends), *_statistics(array)], True
        for line in filter(None, lines):
            terminal.say(f"  {line}")
    if is_cut:
        terminal.note("For every value, add --output FILE.npz or FILE.json.")


def _shown(array: Array) -> str:
    return np.array2string(array, 96, separator=", ", formatter={"all": _shown_element})


def _shown_element(element: Any) -> str:
    if not isinstance(element, bytes):
        return f"{element:.6g}" if isinstance(element, np.inexact) else str(element)
    head = element[:_LONGEST_STRING_SHOWN].decode(errors="backslashreplace")
    more = f"... ({len(element):,} bytes)" if len(element) > _LONGEST_STRING_SHOWN else ""
    return f'"{terminal.escaped(head)}"{more}'


def _statistics(array: Array) -> list[str]:
    if array.dtype.kind not in "iuf":
        return []
    lines = []
    if missing := np.count_nonzero(np.isnan(array)):
        lines.append(f"{missing:,} of {array.size:,} values are NaN")
    if missing < array.size:
        where = np.unravel_index(np.nanargmax(array), array.shape)
        with np.errstate(all="ignore"):
            mean = np.nanmean(array, dtype=np.float64)
        lines.append(
            f"least {_shown_element(np.nanmin(array))}, mean {mean:.6g}, "
            f"greatest {_shown_element(array[where])} at {list(map(int, where))}"
        )
    return lines
