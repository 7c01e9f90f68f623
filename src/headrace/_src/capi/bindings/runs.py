"""The Python half of TF_SessionRun. `shim/tensors_in_runs.c` describes the packet."""

import functools
import itertools
import math
import struct
from typing import Any

import numpy as np

from headrace._src.base.dtypes import DType
from headrace._src.capi.bindings.sessions import SessionHandle, timeout_of
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import ffi, lib
from headrace._src.capi.tensors import borrowed, dtype_of, new_tensor

_MOST_REMEMBERED = 256


class _Heads(dict[tuple[int, ...], bytes]):
    """For one fetch, what goes before a result of each shape; nothing if that is not packed."""

    def __init__(self, position: int, dtype: DType, room: int) -> None:
        self.position, self.dtype, self._room = position, dtype, room

    def __missing__(self, shape: tuple[int, ...]) -> bytes:
        words = self.dtype.as_datatype_enum, math.prod(shape) * self.dtype.size, len(shape), *shape
        head = struct.pack(f"{len(words)}q", *words)
        if self.dtype._numpy.hasobject or len(head) + words[1] > self._room:
            head = b""
        if len(self) < _MOST_REMEMBERED:
            self[shape] = head
        return head


@functools.lru_cache(_MOST_REMEMBERED)
def _memory_at(address: int) -> Any:
    """All from there on. Only the shim knows how much of it is the packet."""
    return ffi.buffer(ffi.cast("char*", address), 1 << 31)


def _prepared(handle: SessionHandle, key: bytes, packet: Any) -> Any:
    """A key holds its packet's address, so these arrays are the feeds whenever it comes again."""
    words, nodes = iter(memoryview(key).cast("q")), HANDLES["TF_Operation"]
    _, feed_count, fetch_count, target_count = itertools.islice(words, 4)
    ports = [(nodes[next(words)], next(words)) for _ in range(feed_count + fetch_count)]
    targets = [nodes[next(words)] for _ in range(target_count)]
    step = handle.step(ports[:feed_count], ports[feed_count:], targets)
    kinds, shapes, arrays = [], [], list[Any]()
    for _ in range(feed_count):
        number, offset, rank = itertools.islice(words, 3)
        kinds.append(dtype := dtype_of(number))
        shapes.append(shape := tuple(itertools.islice(words, rank)))
        arrays.append(np.ndarray(shape, dtype._numpy, packet, offset) if offset else None)
    step.check_dtypes(kinds)
    room = lib.HEADRACE_PACKET_BYTES // max(fetch_count, 1)
    heads = [_Heads(position, each.dtype, room) for position, each in enumerate(step.fetches)]
    if len(handle.steps) >= _MOST_REMEMBERED:
        handle.steps.clear()
    is_whole = all(each is not None for each in arrays)
    return handle.steps.setdefault(key, (step.run, tuple(shapes), arrays, is_whole, heads))


def headrace_run(
    handle: SessionHandle, options: Any, address: int, key_length: int, values: int, results: int
) -> bool:
    key = (packet := _memory_at(address))[:key_length]
    run, shapes, arrays, is_whole, heads = handle.steps.get(key) or _prepared(handle, key, packet)
    if not is_whole:
        tensors = ffi.cast("TF_Tensor**", values)
        arrays = [borrowed(tensors[at]) if x is None else x for at, x in enumerate(arrays)]
    found, answer = run(arrays, shapes, 0 if options is None else timeout_of(options)), b""
    for known in heads:
        array = found[known.position]
        if head := known[array.shape]:
            answer += head + array.tobytes()
        else:
            ffi.cast("TF_Tensor**", results)[known.position] = new_tensor(array, known.dtype)
    packet[: len(answer)] = answer
    return True
