"""Pooling by a ratio that need not be whole, over cells of random sizes."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._src.opkit import (
    Array,
    Context,
    Dimension,
    Op,
    Shape,
    Spec,
    dtypes,
    invalid,
    op,
    philox,
    pools,
    unimplemented,
    windows,
)
from headrace._src.opkit.gradients import shape_of
from headrace._src.opkit.reducing import divide_toward_zero
from headrace._src.opkit.shapes import merge, merge_shapes, shape_from
from headrace._src.opkit.types import INDICES, WIDE_FLOATS

_TYPES = WIDE_FLOATS | INDICES
_SEQUENCES = "row_pooling_sequence: int64, col_pooling_sequence: int64"


def _pooled_size(size: int, ratio: float) -> int:
    if not (count := math.floor(np.float32(size) / np.float32(ratio))):
        raise invalid(f"the pooling ratio must not exceed the size, got {ratio} and {size}")
    return count


def _shuffled_bounds(size: int, count: int, stream: philox.Philox) -> Array:
    widths = [size // count + (cell < size % count) for cell in range(count)]
    for cell, word in enumerate(stream.words(count)[:-1].tolist()):
        other = cell + word % (count - cell)
        widths[cell], widths[other] = widths[other], widths[cell]
    return np.cumsum([0, *widths])


def _even_bounds(size: int, count: int, stream: philox.Philox) -> Array:
    """Multiples of the ratio from a random offset, rounded up."""
    ratio, width = size / count, size // count
    high, low = stream.words(2).tolist()
    uniform = ((high & 0xFFFFF) << 32 | low) / 2**52
    offset = uniform * min((width + 2) / ratio - 1, (size + 1 - width) / ratio - (count - 1))
    inner = np.ceil(ratio * (np.arange(1, count) + offset)).astype(np.int64) - 1
    return np.concatenate([[0], inner, [size]])


def _cells(shape: tuple[int, ...], bounds: Any, overlapping: bool) -> Iterator[tuple[Any, Array]]:
    """For each offset within a cell: the pixels there, and which cells are that large."""
    axes = []
    for size, edges in zip(shape[1:3], bounds, strict=True):
        if edges[0] < 0 or edges[-1] > size or (np.diff(edges) < 1).any():
            raise invalid(f"a pooling sequence must rise from 0 to {size}, got {edges.tolist()}")
        starts, stops = edges[:-1], np.minimum(edges[1:] + overlapping, size)
        steps = [starts + offset for offset in range((stops - starts).max(initial=0))]
        axes.append([(np.minimum(step, stops - 1), step < stops) for step in steps])
    for rows, has_row in axes[0]:
        for columns, has_column in axes[1]:
            yield np.s_[:, rows[:, None], columns], (has_row[:, None] & has_column)[..., None]


def _maxima(x: Array, bounds: Any, overlapping: bool) -> Array:
    best = windows.lowest(x.dtype)
    for pixels, _ in _cells(x.shape, bounds, overlapping):
        best = np.fmax(best, x[pixels])
    return best


def _averages(x: Array, bounds: Any, overlapping: bool) -> Array:
    cells = list(_cells(x.shape, bounds, overlapping))
    sums: Any = sum(np.where(inside, x[pixels], 0) for pixels, inside in cells)
    counts: Any = sum(inside.astype(x.dtype) for _, inside in cells)
    if x.dtype.kind == "f":
        return sums / counts
    return divide_toward_zero(sums, counts)


def _pool_shape(x: Spec, *, pooling_ratio: tuple[float, ...]) -> tuple[Shape, Shape, Shape]:
    batch, *sizes, depth = x.dims(4)
    counts: list[Dimension] = [
        None if size is None else _pooled_size(size, ratio)
        for size, ratio in zip(sizes, pooling_ratio[1:3], strict=True)
    ]
    rows, columns = (count and count + 1 for count in counts)
    return (batch, *counts, depth), (rows,), (columns,)


def _check(*, pooling_ratio: tuple[float, ...], deterministic: bool, seed: int, seed2: int) -> None:
    if len(pooling_ratio) != 4 or not all(ratio >= 1 for ratio in pooling_ratio):
        raise invalid(f"pooling_ratio must be 4 numbers from 1 up, got {list(pooling_ratio)}")
    if pooling_ratio[0] != 1 or pooling_ratio[3] != 1:
        raise unimplemented(f"only rows and columns can be pooled, got {list(pooling_ratio)}")
    if (seed or seed2) and not deterministic:
        raise invalid(f"seeds must be 0 unless deterministic is set, got {seed} and {seed2}")


def _define(name: str, pool: Callable[[Array, Any, bool], Array]) -> Op:
    @op(f"value: T -> output: T, {_SEQUENCES}", name=name, T=_TYPES, stateful=True, removable=True)
    def defined(
        x: Array,
        *,
        context: Context,
        pooling_ratio: tuple[float, ...],
        pseudo_random: bool = False,
        overlapping: bool = False,
        deterministic: bool = False,
        seed: int = 0,
        seed2: int = 0,
    ) -> tuple[Array, ...]:
        # Every call starts the stream afresh, so a deterministic node always picks the same cells.
        key = seed
        if not (seed or seed2):
            key = (context.state(philox.fresh) if deterministic else philox.fresh()).key
        bounds, used = [], 0
        for size, ratio in zip(x.shape[1:3], pooling_ratio[1:3], strict=True):
            count, stream = _pooled_size(size, ratio), philox.from_parts(key, used, seed2)
            bounds.append(
                (_even_bounds if pseudo_random else _shuffled_bounds)(size, count, stream)
            )
            used += 1 if pseudo_random else -(-count // 4)
        return pool(x, bounds, overlapping), *bounds

    defined.check(_check)
    defined.shape(_pool_shape)
    return defined


FractionalMaxPool = _define("FractionalMaxPool", _maxima)
FractionalAvgPool = _define("FractionalAvgPool", _averages)


@op(f"orig_input: T, orig_output: T, out_backprop: T, {_SEQUENCES} -> output: T", T=_TYPES)
def FractionalMaxPoolGrad(
    x: Array, y: Array, grad: Array, rows: Array, columns: Array, *, overlapping: bool = False
) -> Array:
    """Each gradient goes to the first maximum of its cell."""
    positions = pools.flat_positions(x.shape)
    best, where = np.zeros_like(grad), np.full(grad.shape, -1)
    for pixels, _ in _cells(x.shape, (rows, columns), overlapping):
        is_better = (x[pixels] > best) | (where < 0)
        np.copyto(best, x[pixels], where=is_better)
        np.copyto(where, positions[pixels], where=is_better)
    return pools.scattered(x.shape, where, grad)


@op(
    f"orig_input_tensor_shape: int64, out_backprop: T, {_SEQUENCES} -> output: T",
    T=_TYPES,
    reads=["orig_input_tensor_shape"],
)
def FractionalAvgPoolGrad(
    shape: Array, grad: Array, rows: Array, columns: Array, *, overlapping: bool = False
) -> Array:
    """Each gradient is shared equally within its cell. TensorFlow sums these in float64."""
    result = np.zeros(shape.tolist(), np.float64)
    cells = list(_cells(result.shape, (rows, columns), overlapping))
    shares = grad.astype(np.float64) / sum(inside for _, inside in cells)
    for pixels, inside in cells:
        np.add.at(result, pixels, np.where(inside, shares, 0))
    return result


def _gradient_shape(x: Spec, grad: Spec, *sequences: Spec) -> Shape:
    shape, given = x.dims(4), grad.dims(4, "out_backprop")
    for count, sequence in zip(given[1:3], sequences, strict=True):
        wanted = None if count is None else count + 1
        merge(wanted, sequence.dims(1, "a pooling sequence")[0], "the counts of cell boundaries")
    batch, depth = merge(shape[0], given[0], "batch sizes"), merge(shape[3], given[3], "depths")
    return (batch, *shape[1:3], depth)


@FractionalMaxPoolGrad.shape
def _max_gradient_shape(x: Spec, y: Spec, grad: Spec, rows: Spec, columns: Spec) -> Shape:
    return _gradient_shape(x, Spec(grad.dtype, merge_shapes(y.shape, grad.shape)), rows, columns)


@FractionalAvgPoolGrad.shape
def _average_gradient_shape(shape: Spec, grad: Spec, rows: Spec, columns: Spec) -> Shape:
    return _gradient_shape(Spec(grad.dtype, shape_from(shape)), grad, rows, columns)


@FractionalMaxPool.gradient("value")
def _max_gradient(
    grad: Any,
    value: Any,
    output: Any,
    row_pooling_sequence: Any,
    col_pooling_sequence: Any,
    *,
    overlapping: bool,
) -> Any:
    bounds = row_pooling_sequence, col_pooling_sequence
    return FractionalMaxPoolGrad(value, output, grad, *bounds, overlapping=overlapping)


@FractionalAvgPool.gradient("value")
def _average_gradient(
    grad: Any,
    like_value: Any,
    row_pooling_sequence: Any,
    col_pooling_sequence: Any,
    *,
    overlapping: bool,
) -> Any:
    shape, bounds = shape_of(like_value, dtypes.int64), (row_pooling_sequence, col_pooling_sequence)
    return FractionalAvgPoolGrad(shape, grad, *bounds, overlapping=overlapping)
