"""Reversing and rotating the elements along axes."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, describe, invalid, op, raw
from headrace._src.opkit.indexing import check_indices
from headrace._src.opkit.shapes import merge, merge_shapes, normal_axis
from headrace._src.opkit.slicing import along, trace_along
from headrace._src.opkit.types import ANY, INDEX_32, INDEX_64, INDICES

_BACKWARDS = slice(None, None, -1)


@op("tensor: T, axis: Tidx -> output: T", T=ANY, Tidx=INDEX_32, reads=["axis"])
def ReverseV2(x: Array, axes: Array) -> Array:
    index: list[Any] = [slice(None)] * x.ndim
    for axis in axes.tolist():
        index[axis] = _BACKWARDS
    return x[tuple(index)] if index else x


@ReverseV2.shape
def _reverse_axes_shape(x: Spec, axes: Spec) -> Shape:
    axes.dims(1, "the axes")
    if x.rank is not None:
        known = [normal_axis(axis, x.rank) for axis in axes.ints() or () if axis is not None]
        if len(set(known)) < len(known):
            raise invalid(f"each axis may be named once, got {describe(axes.ints())}")
    return x.shape


@op("tensor: T, dims: bool -> output: T", T=ANY, reads=["dims"])
def Reverse(x: Array, chosen: Array) -> Array:
    return ReverseV2.kernel(x, np.flatnonzero(chosen))


@Reverse.shape
def _reverse_shape(x: Spec, chosen: Spec) -> Shape:
    merge(x.rank, chosen.dims(1, "dims")[0], "the rank and the length of dims")
    return x.shape


@Reverse.expand
def _reverse_expand(x: Any, chosen: Any) -> Any:
    axes = np.flatnonzero(chosen.constant).tolist()
    return raw.ReverseV2(x, axes) if axes else x


@op("input: T, seq_lengths: Tlen -> output: T", T=ANY, Tlen=INDEX_64)
def ReverseSequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int = 0) -> Array:
    """Reverses the first `lengths[i]` steps of each sequence `i`, and leaves the rest."""
    steps = x.shape[seq_dim]
    check_indices(lengths, steps + 1, "seq_lengths")
    if (lengths == steps).all():
        return x[along(seq_dim, _BACKWARDS)]
    positions, ends = np.arange(steps), lengths[:, None]
    sources = np.where(positions < ends, ends - 1 - positions, positions)
    moved = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    return np.moveaxis(moved[np.arange(len(ends))[:, None], sources], (0, 1), (batch_dim, seq_dim))


@ReverseSequence.check
def _check_sequence_axes(*, seq_dim: int, batch_dim: int) -> None:
    if min(seq_dim, batch_dim) < 0 or seq_dim == batch_dim:
        wanted = "seq_dim and batch_dim must differ and not be negative"
        raise invalid(f"{wanted}, got {seq_dim} and {batch_dim}")


@ReverseSequence.shape
def _sequence_shape(x: Spec, lengths: Spec, *, seq_dim: int, batch_dim: int) -> Shape:
    (count,) = lengths.dims(1, "seq_lengths")
    if (shape := x.at_least(max(seq_dim, batch_dim) + 1)) is None:
        return None
    batch = merge(shape[batch_dim], count, "the batch size and the length of seq_lengths")
    return (*shape[:batch_dim], batch, *shape[batch_dim + 1 :])


def _cuts(shape: tuple[int, ...], shifts: Array, axes: Array) -> list[tuple[int, int]]:
    """Each axis that moves, with the position that comes to its front."""
    totals = [0] * len(shape)
    for shift, axis in zip(shifts.ravel().tolist(), axes.ravel().tolist(), strict=True):
        totals[axis] += shift
    cuts = [-total % max(size, 1) for total, size in zip(totals, shape, strict=True)]
    return [(axis, cut) for axis, cut in enumerate(cuts) if cut]


@op(
    "input: T, shift: Tshift, axis: Taxis -> output: T",
    T=ANY,
    Tshift=INDICES,
    Taxis=INDICES,
    reads=["shift", "axis"],
)
def Roll(x: Array, shifts: Array, axes: Array) -> Array:
    for axis, cut in _cuts(x.shape, shifts, axes):
        x = np.concatenate((x[along(axis, slice(cut, None))], x[along(axis, slice(cut))]), axis)
    return x


@Roll.shape
def _roll_shape(x: Spec, shifts: Spec, axes: Spec) -> Shape:
    shared = merge_shapes(shifts.shape, axes.shape, what="the shapes of shift and axis")
    if len(shared or ()) > 1:
        raise invalid(f"shift must be a scalar or a vector, got shape {describe(shared)}")
    if shape := x.at_least(1):
        for axis in axes.known_ints() or ():
            normal_axis(axis, len(shape))
    return shape


@Roll.expand
def _roll_expand(x: Any, shifts: Any, axes: Any) -> Any:
    for axis, cut in _cuts(x.static, shifts.constant, axes.constant):
        spans = range(cut, x.static[axis]), range(cut)
        x = raw.ConcatV2([trace_along(x, axis, span) for span in spans], axis)
    return x


ReverseV2.gradient("tensor")(lambda grad, axis: ReverseV2(grad, axis))
Reverse.gradient("tensor")(lambda grad, dims: Reverse(grad, dims))
Roll.gradient("input")(lambda grad, shift, axis: Roll(grad, -shift, axis))


@ReverseSequence.gradient("input")
def _sequence_gradient(grad: Any, seq_lengths: Any, *, seq_dim: int, batch_dim: int) -> Any:
    return ReverseSequence(grad, seq_lengths, seq_dim=seq_dim, batch_dim=batch_dim)
