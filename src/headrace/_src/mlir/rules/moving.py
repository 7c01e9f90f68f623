"""Ops that move elements: reshaping, joining, padding and slicing."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.mlir import hlo
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.rules import ranges
from headrace._src.mlir.terms import Term
from headrace._src.opkit.slicing import Masks, spelled_out

_IDENTITIES = "Identity RefIdentity StopGradient PreventGradient Snapshot GuaranteeConst DeepCopy"

rule(f"{_IDENTITIES} IdentityN PlaceholderWithDefault EnsureShape", is_structural=True)(lambda x: x)
rule("Reshape")(lambda x, shape, *, result: hlo.reshape(x, result.static))
rule("BroadcastTo")(lambda x, shape, *, result: hlo.broadcast(x, result.static))
rule("PadV2")(lambda x, paddings, fill: hlo.pad(x, fill, paddings.known().tolist()))
rule("Pad")(lambda x, paddings: hlo.pad(x, 0, paddings.known().tolist()))


@rule("Shape ShapeN Size Rank", is_structural=True)
def _shape(given: Any, *, op: Any, result: Spec) -> Term | None:
    """These follow from their shape rules, unless the input was refused."""
    if op.name in ("Shape", "Size") and (length := ranges.length_of(given)) is not None:
        return hlo.reshape(raw.Cast(length, DstT=result.dtype), result.static)
    for term in given if isinstance(given, list) else [given]:
        if not term.is_static:
            term.usable()
    return None


def axes_of(axes: Term, x: Term) -> list[int]:
    return [axis % len(x.static) for axis in axes.known().ravel().tolist()]


rule("Transpose")(lambda x, order: hlo.transpose(x, axes_of(order, x)))
rule("ReverseV2")(lambda x, axes: hlo.reverse(x, axes_of(axes, x)))


@rule("ConcatV2")
def _concatenate(parts: list[Term], axis: Term) -> Term:
    kept = [part for part in parts if part.size]
    return hlo.concatenate(kept, axes_of(axis, kept[0])[0]) if len(kept) > 1 else kept[0]


rule("Concat")(lambda axis, parts: raw.ConcatV2(parts, axis))


@rule("BroadcastArgs BroadcastGradientArgs ConcatOffset", is_structural=True)
def _on_shapes(*inputs: Any) -> None:
    """These are computed now, from the values that the module is specialised for."""
    terms = [term for entry in inputs for term in (entry if isinstance(entry, list) else [entry])]
    for term in terms:
        term.known()


@rule("SplitV")
def _split(x: Term, sizes: Term, axis: Term) -> list[Term]:
    (position,), given = axes_of(axis, x), sizes.known().ravel().tolist()
    rest = x.static[position] - sum(given) - 1
    ends = itertools.accumulate((rest if size == -1 else size for size in given), initial=0)
    return [hlo.along(x, position, range(*span)) for span in itertools.pairwise(ends)]


def _element(vector: Term, position: int) -> Term:
    return hlo.reshape(hlo.along(vector, 0, range(position, position + 1)), ())


@rule("Slice", is_dynamic=True)
def _slice(x: Term, begin: Term, size: Term, *, result: Spec) -> Term | None:
    size.known()
    if begin.constant is not None or not result.is_static:
        return None
    room = np.subtract(x.static, result.static) + 1
    active().fail_if(hlo.is_outside(begin, room))
    return hlo.box(x, [_element(begin, axis) for axis in range(len(room))], result.static)


class _Selection:
    """A strided slice, as a box whose place may depend on the data, and ranges within that."""

    def __init__(self, shape: Sequence[int], bounds: Sequence[Term], attrs: Any) -> None:
        masks, (begin, end, strides) = Masks.of(attrs), bounds
        index = spelled_out(len(shape), begin, end, strides, masks) or []
        singles = masks.shrink_axis_mask & ~masks.ellipsis_mask & ~masks.new_axis_mask
        listed = enumerate(begin.ints() or ())
        unknown = [at for at, start in listed if start is None and singles >> at & 1]
        entries = [entry for entry in index if entry is not None]
        if sum(not isinstance(entry, int | slice) for entry in entries) > len(unknown):
            for vector in bounds:
                vector.known()
        self.starts: list[Any] = []
        self.sizes: list[int] = []
        picked = []
        start: Any
        for entry, size in zip(entries, shape, strict=True):
            if isinstance(entry, int | slice):
                chosen = entry if isinstance(entry, slice) else slice(entry, entry + 1 or None)
                start, length = 0, size
            else:
                position = hlo.convert(_element(begin, unknown.pop(0)), dtypes.int64)
                start = hlo.each("select", position < 0, position + size, position)
                active().fail_if(hlo.is_outside(start, size))
                chosen, length = slice(None), 1
            picked.append(range(length)[chosen])
            self.starts.append(start)
            self.sizes.append(length)
        self._falling = [axis for axis, chosen in enumerate(picked) if chosen.step < 0]
        self._ranges = [chosen[::-1] if chosen.step < 0 else chosen for chosen in picked]
        lengths = iter(map(len, picked))
        sized = [(entry, 1 if entry is None else next(lengths)) for entry in index]
        self.shape = [size for entry, size in sized if entry is None or isinstance(entry, slice)]

    def _box(self, x: Term) -> Term:
        return x if tuple(self.sizes) == x.static else hlo.box(x, self.starts, self.sizes)

    def read(self, x: Term) -> Term:
        part = hlo.reverse(hlo.sliced(self._box(x), self._ranges), self._falling)
        return hlo.reshape(part, self.shape)

    def written(self, x: Term, value: Term) -> Term:
        if not all(self._ranges):
            return x
        value = hlo.reshape(value, value.static[max(len(value.static) - len(self.shape), 0) :])
        value = hlo.reshape(hlo.broadcast(value, self.shape), list(map(len, self._ranges)))
        value, box = hlo.reverse(value, self._falling), self._box(x)
        if all(chosen.step == 1 or len(chosen) == 1 for chosen in self._ranges):
            box = hlo.with_box(box, [chosen[0] for chosen in self._ranges], value)
        else:
            pairs = zip(self._ranges, self.sizes, strict=True)
            amounts = [(r[0], n - 1 - r[-1], r.step - 1 if len(r) > 1 else 0) for r, n in pairs]
            mask = hlo.pad(hlo.full(value.static, True, dtypes.bool_), False, amounts)
            box = hlo.each("select", mask, hlo.pad(value, 0, amounts), box)
        return hlo.with_box(x, self.starts, box)


@rule("StridedSlice", is_dynamic=True)
def _strided_slice(x: Term, *bounds: Term, **attrs: Any) -> Term:
    return _Selection(x.static, bounds, attrs).read(x)


@rule("TensorStridedSliceUpdate", is_dynamic=True)
def update_slice(x: Term, begin: Term, end: Term, strides: Term, value: Term, **attrs: Any) -> Term:
    return _Selection(x.static, (begin, end, strides), attrs).written(x, value)


@rule("StridedSliceGrad", is_dynamic=True)
def _spread_slice(shape: Term, *others: Term, **attrs: Any) -> Term:
    return update_slice(hlo.full(shape.known().tolist(), 0, attrs["T"]), *others, **attrs)
