"""StableHLO's operations as functions on terms, for the rules to build with."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType, numpy_dtype
from headrace._src.core.spec import Spec
from headrace._src.mlir.emitter import Block
from headrace._src.mlir.lowering import active
from headrace._src.mlir.terms import Term
from headrace._src.mlir.text import integers, pairs
from headrace._src.opkit.windows import Axis

Sizes = Sequence[int]
Combine = Callable[[Term, Term], Term]


def emit(name: str, operands: Sequence[Term], dtype: DType, shape: Sizes, **more: Any) -> Term:
    return active().emit(name, operands, [Spec(dtype, tuple(shape))], **more)[0]


def constant(value: Any, dtype: DType) -> Term:
    return active().constant(np.asarray(value, numpy_dtype(dtype)), dtype)


def full(shape: Sizes, value: Any, dtype: DType) -> Term:
    if not math.prod(shape):
        return constant(np.zeros(shape), dtype)
    return broadcast(constant(value, dtype), shape)


def broadcast(x: Term, shape: Sizes, axes: Sizes | None = None) -> Term:
    """`axes` are where those of `x` go: by default, to the end."""
    if axes is None:
        axes = range(len(shape) - len(x.static), len(shape))
    if x.static == tuple(shape):
        return x
    return emit("broadcast_in_dim", [x], x.dtype, shape, broadcast_dimensions=integers(axes))


def each(name: str, *operands: Any, dtype: DType | None = None, **attributes: str) -> Term:
    """An elementwise operation. Its operands broadcast, and numbers take the last term's type."""
    like = [x for x in operands if isinstance(x, Term)][-1]
    terms = [x if isinstance(x, Term) else constant(x, like.dtype) for x in operands]
    shape = np.broadcast_shapes(*(x.static for x in terms))
    spread = [broadcast(x, shape) for x in terms]
    return emit(name, spread, dtype or like.dtype, shape, **attributes)


def compare(direction: str, x: Any, y: Any) -> Term:
    way = f"#stablehlo<comparison_direction {direction}>"
    return each("compare", x, y, dtype=dtypes.bool_, comparison_direction=way)


def convert(x: Term, dtype: DType) -> Term:
    return x if x.dtype is dtype else each("convert", x, dtype=dtype)


def bitcast(x: Term, dtype: DType) -> Term:
    """To a type of the same size."""
    return x if x.dtype is dtype else each("bitcast_convert", x, dtype=dtype)


def reshape(x: Term, shape: Sizes) -> Term:
    if x.constant is not None:
        return active().constant(x.constant.reshape(shape), x.dtype)
    return x if x.static == tuple(shape) else emit("reshape", [x], x.dtype, shape)


def transpose(x: Term, order: Sizes) -> Term:
    if list(order) == sorted(order):
        return x
    shape = [x.static[axis] for axis in order]
    return emit("transpose", [x], x.dtype, shape, permutation=integers(order))


def reverse(x: Term, axes: Sizes) -> Term:
    return emit("reverse", [x], x.dtype, x.static, dimensions=integers(axes)) if axes else x


def iota(shape: Sizes, axis: int, dtype: DType = dtypes.int32) -> Term:
    return emit("iota", [], dtype, shape, iota_dimension=f"{axis} : i64")


def concatenate(parts: Sequence[Term], axis: int) -> Term:
    shape = list(parts[0].static)
    shape[axis] = sum(part.static[axis] for part in parts)
    return emit("concatenate", parts, parts[0].dtype, shape, dimension=f"{axis} : i64")


def sliced(x: Term, ranges: Sequence[range]) -> Term:
    """A rising range on each axis."""
    if (shape := tuple(map(len, ranges))) == x.static:
        return x
    if 0 in shape:
        return full(shape, 0, x.dtype)
    starts, limits = integers(r[0] for r in ranges), integers(r[-1] + 1 for r in ranges)
    steps = integers(r.step if len(r) > 1 else 1 for r in ranges)
    return emit(
        "slice", [x], x.dtype, shape, start_indices=starts, limit_indices=limits, strides=steps
    )


def along(x: Term, axis: int, chosen: range) -> Term:
    return sliced(x, [chosen if at == axis else range(n) for at, n in enumerate(x.static)])


def pad(x: Term, fill: Any, amounts: Sequence[Sizes]) -> Term:
    """For each axis, the padding before, after, and if there is a third number, between."""
    if not any(map(any, amounts)):
        return x
    low, high, gaps = zip(*[(*each, 0)[:3] for each in amounts], strict=True)
    parts = zip(x.static, low, high, gaps, strict=True)
    return emit(
        "pad",
        [x, fill if isinstance(fill, Term) else constant(fill, x.dtype)],
        x.dtype,
        [before + size + max(size - 1, 0) * gap + more for size, before, more, gap in parts],
        edge_padding_low=integers(low),
        edge_padding_high=integers(high),
        interior_padding=integers(gaps),
    )


def pad_along(x: Term, axis: int, before: int, after: int, fill: Any = 0) -> Term:
    return pad(x, fill, [(before, after) if at == axis else (0, 0) for at in range(len(x.static))])


def _starts(starts: Sequence[Any], rank: int) -> list[Term]:
    dtype = next((x.dtype for x in starts if isinstance(x, Term)), dtypes.int32)
    padded = [*starts, *[0] * (rank - len(starts))]
    return [convert(x, dtype) if isinstance(x, Term) else constant(x, dtype) for x in padded]


def box(x: Term, starts: Sequence[Any], shape: Sizes) -> Term:
    """The part of `x` from these starts. XLA moves one that would stick out, so check first."""
    if not math.prod(shape):
        return full(shape, 0, x.dtype)
    operands = [x, *_starts(starts, len(shape))]
    return emit("dynamic_slice", operands, x.dtype, shape, slice_sizes=integers(shape))


def with_box(x: Term, starts: Sequence[Any], part: Term) -> Term:
    if part.static == x.static or not part.size:
        return part if part.size else x
    operands = [x, part, *_starts(starts, len(x.static))]
    return emit("dynamic_update_slice", operands, x.dtype, x.static)


def combiner(dtype: DType, combine: Combine | str) -> Any:
    """A region that combines two scalars, by a function or by the operation of this name."""
    body = (lambda a, b: each(combine, a, b)) if isinstance(combine, str) else combine
    return active().region([Spec(dtype, ())] * 2, body)


def reduce(x: Term, axes: Sizes, combine: str, start: Any) -> Term:
    if not axes:
        return x
    shape = [size for axis, size in enumerate(x.static) if axis not in axes]
    operands, regions = [x, constant(start, x.dtype)], [combiner(x.dtype, combine)]
    return emit("reduce", operands, x.dtype, shape, regions=regions, dimensions=integers(axes))


def reduce_windows(
    x: Term, taps: Sizes, strides: Sizes, padding: Sequence[Sizes], combine: Any, start: Any
) -> Term:
    axes = zip(x.static, taps, strides, padding, strict=True)
    return emit(
        "reduce_window",
        [x, constant(start, x.dtype)],
        x.dtype,
        [(size + sum(extra) - width) // step + 1 for size, width, step, extra in axes],
        regions=[combiner(x.dtype, combine)],
        window_dimensions=integers(taps),
        window_strides=integers(strides),
        padding=pairs(padding),
    )


def repeated(count: int, step: Callable[..., Sequence[Term]], state: Sequence[Term]) -> list[Term]:
    """The state after `count` steps. Written out, they would take XLA far longer to compile."""
    lowering, carried = active(), [constant(0, dtypes.int32), *state]
    with lowering.inside(Block()) as body:
        done, *given = map(lowering.argument, carried)
        lowering.emit("return", [done + 1, *step(*given)], [])
    test = lowering.region(carried, lambda done, *others: done < count)
    return lowering.emit("while", carried, carried, [test, body])[1:]


def span(axis: Axis) -> int:
    return (axis.taps - 1) * axis.dilation + 1


def after(axis: Axis) -> int:
    """The padding at the end that the last window just fills. It may be negative."""
    return (axis.outputs - 1) * axis.stride + span(axis) - axis.size - axis.before


def least(dtype: DType) -> Any:
    """What no maximum is below."""
    return -np.inf if dtype.is_floating else False if dtype.is_bool else dtype.min


def greatest(dtype: DType) -> Any:
    return np.inf if dtype.is_floating else True if dtype.is_bool else dtype.max


def is_outside(indices: Term, limit: Any) -> Term:
    """Which indices are not in [0, limit)."""
    if indices.constant is not None and not isinstance(limit, Term):
        wide = indices.constant.astype(np.int64)
        return constant((wide < 0) | (wide >= limit), dtypes.bool_)
    if not isinstance(limit, Term) and np.max(limit) > indices.dtype.max:
        indices = convert(indices, dtypes.int64)
    return compare("LT", indices, 0) | compare("GE", indices, limit)
