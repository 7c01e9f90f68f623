"""The Python half of TF_SessionRun. `shim/tensors_in_runs.c` describes the packet."""

import itertools
import math
import struct
from typing import Any

from numpy import ndarray

from headrace._src.base.dtypes import DType
from headrace._src.capi.bindings.sessions import SessionHandle, timeout_of
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import ffi, lib
from headrace._src.capi.tensors import borrowed, dtype_of, new_tensor

_MOST_REMEMBERED = 256
_unpack, _memmove = ffi.unpack, ffi.memmove


class _Heads(dict[tuple[int, ...], bytes]):
    """For one fetch, what goes before a result of each shape; nothing if that is not packed."""

    def __init__(self, dtype: DType, room: int) -> None:
        self.dtype, self._room = dtype, room

    def __missing__(self, shape: tuple[int, ...]) -> bytes:
        words = self.dtype.as_datatype_enum, math.prod(shape) * self.dtype.size, len(shape), *shape
        head = struct.pack(f"{len(words)}q", *words)
        if self.dtype._numpy.hasobject or len(head) + words[1] > self._room:
            head = b""
        if len(self) < _MOST_REMEMBERED:
            self[shape] = head
        return head


def _prepared(handle: SessionHandle, key: bytes) -> Any:
    """The step, the shape, NumPy type and offset of each feed, and the heads of each fetch."""
    words, nodes = iter(memoryview(key).cast("q")), HANDLES["TF_Operation"]
    feed_count, fetch_count, target_count = itertools.islice(words, 3)
    ports = [(nodes[next(words)], next(words)) for _ in range(feed_count + fetch_count)]
    targets = [nodes[next(words)] for _ in range(target_count)]
    step = handle.step(ports[:feed_count], ports[feed_count:], targets)
    found, feeds = [], []
    for _ in range(feed_count):
        number, offset, rank = itertools.islice(words, 3)
        found.append(dtype_of(number))
        feeds.append((tuple(itertools.islice(words, rank)), found[-1]._numpy, offset))
    step.check_dtypes(found)
    heads = [_Heads(each.dtype, lib.HEADRACE_PACKET_BYTES // fetch_count) for each in step.fetches]
    if len(handle.steps) >= _MOST_REMEMBERED:
        handle.steps.clear()
    return handle.steps.setdefault(key, (step, feeds, heads))


def headrace_run(
    handle: SessionHandle,
    options: Any,
    packet: Any,
    key_length: int,
    length: int,
    values: Any,
    results: Any,
) -> bool:
    data = _unpack(packet, length)
    step, feeds, heads = handle.steps.get(key := data[:key_length]) or _prepared(handle, key)
    arrays: list[Any] = []
    for shape, held, offset in feeds:
        arrays.append(
            ndarray(shape, held, data, offset) if offset else borrowed(values[len(arrays)])
        )
    found, answer, index = step(arrays, 0 if options is None else timeout_of(options)), b"", 0
    for known in heads:
        array = found[index]
        if head := known[array.shape]:
            answer += head + array.tobytes()
        else:
            results[index] = new_tensor(array, known.dtype)
        index += 1  # noqa: SIM113  (`enumerate` is a fortieth of a small run.)
    _memmove(packet, answer, len(answer))
    return True
