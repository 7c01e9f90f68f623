"""Parsing a batch of Example messages, as protobuf's own writers lay them out.

One routine finds each feature's values and counts them. A second decodes them into one array for
each dtype, of which the results are parts.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.graph.ir import Node
from headrace._src.jit.routines.calling import FLOATS, INTS, TEXTS, Form, GaveUp, routine, sized
from headrace._src.jit.routines.common import are_equal, write_indices
from headrace._src.jit.routines.language import Bytes, Floats, Ints, Texts, float_at, inlined
from headrace._src.opkit.strings import elements, objects

# The tags of fields that have a length, which are also those of a Feature's three kinds of list.
_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A
_TEXTS, _FLOATS, _INTS = _FIRST, _SECOND, _THIRD
_KINDS = {dtypes.string: _TEXTS, dtypes.float32: _FLOATS, dtypes.int64: _INTS}
_MISSING, _RAGGED, _SPARSE = -1, -1, -2
# A feature's row in the plan: its kind; its size, if it is dense; where its default is, if any.
_KIND, _SIZE, _DEFAULT, _PLAN_WIDTH = range(4)
_KEY_FACTOR, _KEY_MASK = 31, 2**32 - 1


@inlined
def _varint(data: Bytes, at: int) -> tuple[int, int]:
    """The number at a position, and the position after it."""
    number, shift = 0, 0
    while data[at] >= 128:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return number | data[at] << shift, at + 1


@inlined
def _field(data: Bytes, at: int, end: int, tag: int) -> tuple[int, int]:
    """The start and the end of the contents of a field, which must have this tag."""
    assert at < end and data[at] == tag
    length, start = _varint(data, at + 1)
    assert start <= at + 6 and 0 <= length <= end - start
    return start, start + length


@inlined
def _list_in(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The kind of the Feature that lies there, where its values start, and their number."""
    if at == end:
        return _MISSING, end, _MISSING
    kind, count = data[at], 0
    at, stop = _field(data, at, end, kind)
    assert stop == end and (kind == _TEXTS or kind == _FLOATS or kind == _INTS)  # noqa: SIM109
    if kind == _TEXTS or at == end:
        stop = at
        while stop < end:
            _, stop = _field(data, stop, end, _FIRST)
            count += 1
        return kind, at, count
    at, stop = _field(data, at, end, _FIRST)
    assert stop == end
    if kind == _FLOATS:
        assert (end - at) % 4 == 0
        return kind, at, (end - at) // 4
    stop = at
    while stop < end:
        _, stop = _varint(data[:end], stop)
        count += 1
    return kind, at, count


@inlined
def _number_of(key: Bytes, keys: Texts, slots: Ints) -> int:
    """Which of `keys` it is, or -1."""
    slot, bits = 0, 0
    for at in range(len(key)):
        slot, bits = slot * _KEY_FACTOR + key[at], bits | key[at]
    slot &= len(slots) - 1
    while slots[slot] >= 0:
        if are_equal(key, keys[slots[slot]]):
            return slots[slot]
        slot = slot + 1 & len(slots) - 1
    assert bits < 128  # Or it may not be UTF-8.
    return -1


@inlined
def _scan(data: Bytes, keys: Texts, slots: Ints, plan: Ints, found: Ints) -> None:
    """`found` gets the start and the count of each feature. Of two with one key, the last wins."""
    for number in range(len(keys)):
        found[2 * number + 1] = _MISSING
    at = 0
    while at < len(data):
        at, features_end = _field(data, at, len(data), _FIRST)
        while at < features_end:
            at, entry_end = _field(data, at, features_end, _FIRST)
            key_start, at = _field(data, at, entry_end, _FIRST)
            number = _number_of(data[key_start:at], keys, slots)
            at, end = _field(data, at, entry_end, _SECOND)
            assert end == entry_end
            kind, start, count = _list_in(data, at, end)
            if number >= 0:
                assert kind == _MISSING or kind == plan[_PLAN_WIDTH * number + _KIND]
                found[2 * number], found[2 * number + 1] = start, count
            at = end


@routine
def _locate(
    examples: Texts, keys: Texts, slots: Ints, plan: Ints, found: Ints, splits: Ints
) -> None:
    """`found` has a row for each example, and `splits` one for each feature."""
    width, height = 2 * len(keys), len(examples) + 1
    for number in range(len(keys)):
        splits[number * height] = 0
    for row in range(len(examples)):
        own = found[row * width : (row + 1) * width]
        _scan(examples[row], keys, slots, plan, own)
        for number in range(len(keys)):
            size, count = plan[_PLAN_WIDTH * number + _SIZE], own[2 * number + 1]
            if size >= 0 and count != size:
                assert count == _MISSING and plan[_PLAN_WIDTH * number + _DEFAULT] >= 0
            at = number * height + row
            splits[at + 1] = splits[at] + max(size, max(count, 0))


@inlined
def _decode(data: Bytes, at: int, kind: int, texts: Texts, floats: Floats, ints: Ints) -> None:
    """Fills whichever of the three views is of this kind."""
    if kind == _TEXTS:
        for place in range(len(texts)):
            start, at = _field(data, at, len(data), _FIRST)
            texts[place] = data[start:at]
    elif kind == _FLOATS:
        for place in range(len(floats)):
            floats[place] = float_at(data, at + 4 * place)
    else:
        for place in range(len(ints)):
            ints[place], at = _varint(data, at)


@routine
def _fill(
    examples: Texts,
    plan: Ints,
    found: Ints,
    splits: Ints,
    default_texts: Texts,
    default_floats: Floats,
    default_ints: Ints,
    texts: Texts,
    floats: Floats,
    ints: Ints,
    indices: Ints,
    shapes: Ints,
) -> None:
    """Each feature takes its part from the front of the results."""
    count, height = len(plan) // _PLAN_WIDTH, len(examples) + 1
    for number in range(count):
        own, ends = plan[_PLAN_WIDTH * number :], splits[number * height : (number + 1) * height]
        kind, default = own[_KIND], own[_DEFAULT]
        if own[_SIZE] == _SPARSE:
            write_indices(ends, indices, shapes)
            indices, shapes = indices[2 * ends[height - 1] :], shapes[2:]
        for row in range(len(examples)):
            size, at = ends[row + 1] - ends[row], 2 * (row * count + number)
            to_texts, texts = texts[: size * (kind == _TEXTS)], texts[size * (kind == _TEXTS) :]
            to_ints, ints = ints[: size * (kind == _INTS)], ints[size * (kind == _INTS) :]
            size *= kind == _FLOATS
            to_floats, floats = floats[:size], floats[size:]
            if found[at + 1] != _MISSING:
                _decode(examples[row], found[at], kind, to_texts, to_floats, to_ints)
            else:
                for place in range(len(to_texts)):
                    to_texts[place] = default_texts[default + place]
                for place in range(len(to_floats)):
                    to_floats[place] = default_floats[default + place]
                for place in range(len(to_ints)):
                    to_ints[place] = default_ints[default + place]


class _Feature(NamedTuple):
    key: bytes
    dtype: DType
    size: int  # Or _RAGGED, or _SPARSE.
    shape: tuple[int, ...] = ()
    default: Sequence[Any] = ()


def _features(node: Node) -> list[_Feature] | None:
    """In the order of the op's results. None unless they are constant, and of a fixed shape."""
    attrs = node.attrs
    given: list[Any] = [value.constant for value in node.inputs[2:]]
    if any(each is None for each in given) or any(None in x for x in attrs["dense_shapes"]):
        return None
    first_default = len(given) - len(attrs["Tdense"])
    keys = (key for array in given[:first_default] for key in elements(array))
    dense = zip(attrs["Tdense"], attrs["dense_shapes"], given[first_default:], strict=True)
    return [
        *(_Feature(next(keys), dtype, _SPARSE) for dtype in attrs["sparse_types"]),
        *(
            _Feature(next(keys), dtype, math.prod(shape), shape, elements(default))
            for dtype, shape, default in dense
        ),
        *(_Feature(next(keys), dtype, _RAGGED) for dtype in attrs.get("ragged_value_types", ())),
    ]


def _slots(keys: list[bytes]) -> Array:
    """The table in which `_number_of` looks for keys."""
    slots = np.full(4 << len(keys).bit_length(), -1, INTS)
    for number, key in enumerate(keys):
        slot = 0
        for byte in key:
            slot = slot * _KEY_FACTOR + byte & _KEY_MASK
        while slots[slot % len(slots)] >= 0:
            slot += 1
        slots[slot % len(slots)] = number
    return slots


def parser(node: Node) -> Form | None:
    if not (features := _features(node)):
        return None
    names = [feature.key for feature in features]
    if len(set(names)) < len(names) or any(x.decode(errors="ignore").encode() != x for x in names):
        return None
    keys, slots = objects(names), _slots(names)
    listed: dict[DType, list[Any]] = {dtype: [] for dtype in _KINDS}
    plan = np.empty((len(features), _PLAN_WIDTH), INTS)
    for row, (_, dtype, size, _, default) in zip(plan, features, strict=True):
        row[:] = _KINDS[dtype], size, len(listed[dtype]) if default else -1
        listed[dtype] += default
    helds = TEXTS, FLOATS, INTS
    defaults = list(map(np.array, listed.values(), helds))
    pool_numbers = [list(_KINDS).index(feature.dtype) for feature in features]
    sparse = len(node.attrs["sparse_types"])
    ragged = sparse + len(node.attrs["Tdense"])
    shapes = [feature.shape for feature in features[sparse:ragged]]
    split_types = [dtypes.numpy_dtype(x) for x in node.attrs.get("ragged_split_types", ())]

    def run(examples: Array, *constants: Array) -> list[Array]:
        if examples.ndim != 1:
            raise GaveUp
        rows = len(examples)
        found = np.empty(sized(2 * rows * len(keys)), INTS)
        splits = np.empty((len(keys), rows + 1), INTS)
        _locate(examples, keys, slots, plan, found, splits)
        counts, totals, cuts = splits[:, -1].tolist(), [0, 0, 0], []
        for pool, count in zip(pool_numbers, counts, strict=True):
            cuts.append((pool, totals[pool], totals[pool] + count))
            totals[pool] += count
        pools = list(map(np.empty, map(sized, totals), helds))
        ends = list(itertools.accumulate(counts[:sparse], initial=0))
        indices, sparse_shapes = np.empty((ends[-1], 2), INTS), np.empty((sparse, 2), INTS)
        _fill(examples, plan, found, splits, *defaults, *pools, indices, sparse_shapes)
        values = [pools[pool][start:stop] for pool, start, stop in cuts]
        return [
            *[indices[start:stop] for start, stop in itertools.pairwise(ends)],
            *values[:sparse],
            *sparse_shapes,
            *[x.reshape(rows, *shape) for x, shape in zip(values[sparse:], shapes, strict=False)],
            *values[ragged:],
            *map(np.asarray, splits[ragged:], split_types),
        ]

    return run
