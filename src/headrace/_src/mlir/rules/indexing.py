"""Gathers and scatters. XLA clamps or drops an index out of range, so each is checked first."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.mlir import hlo
from headrace._src.mlir.hlo import compare, each
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.terms import Term
from headrace._src.mlir.text import integers

# How a scatter combines an old element with a new one, by the end of the op's name.
COMBINATIONS = {"Update": None, "Add": "add", "Sub": "subtract", "Min": "minimum", "Max": "maximum"}


def take(x: Term, indices: Term, axis: int = 0) -> Term:
    """The slices along an axis. The indices are not checked."""
    before, after, count = x.static[:axis], x.static[axis + 1 :], len(indices.static)
    shape = (*before, *indices.static, *after)
    if not x.size or not indices.size:
        return hlo.full(shape, 0, x.dtype)
    kept = [at for at in range(len(shape)) if not axis <= at < axis + count]
    numbers = f"offset_dims = {kept}, collapsed_slice_dims = [{axis}], start_index_map = [{axis}]"
    return hlo.emit(
        "gather",
        [x, indices],
        x.dtype,
        shape,
        dimension_numbers=f"#stablehlo.gather<{numbers}, index_vector_dim = {count}>",
        slice_sizes=integers([*before, 1, *after]),
    )


def _scattered(x: Term, rows: Term, updates: Term, combine: Any) -> Term:
    numbers = f"update_window_dims = {[*range(1, len(x.static))]}, inserted_window_dims = [0]"
    numbers += ", scatter_dims_to_operand_dims = [0], index_vector_dim = 1"
    return hlo.emit(
        "scatter",
        [x, rows, updates],
        x.dtype,
        x.static,
        regions=[hlo.combiner(x.dtype, combine)],
        scatter_dimension_numbers=f"#stablehlo.scatter<{numbers}>",
    )


def put(x: Term, rows: Term, updates: Term, combine: str | None) -> Term:
    """`x` with these rows updated, or overwritten if `combine` is None. Bad rows are dropped."""
    count = rows.size or 0
    if not count or not x.size:
        return x
    rows = hlo.reshape(hlo.convert(rows, dtypes.int64), [count])
    shape = (count, *x.static[1:])
    updates = hlo.reshape(updates, shape) if updates.static else hlo.broadcast(updates, shape)
    if combine is not None:
        if x.dtype.is_bool:
            combine = {"add": "or", "subtract": "xor"}.get(combine, combine)
        elif combine == "subtract":  # XLA may combine updates with one another first.
            updates, combine = each("negate", updates), "add"
        return _scattered(x, rows, updates, combine)
    if count > 1:  # The last of several updates to a row wins, in whatever order XLA takes them.
        order = hlo.iota([count], 0, dtypes.int64)
        last = _scattered(hlo.full(x.static[:1], -1, dtypes.int64), rows, order, "maximum")
        rows = each("select", compare("EQ", take(last, rows), order), rows, -1)
    return _scattered(x, rows, updates, lambda old, new: new)


def _put_numbers(x: Term, rows: Term, updates: Term, combine: str | None) -> Term:
    """As in the kernels, a minimum or a maximum never takes a NaN."""
    if combine in ("minimum", "maximum") and x.dtype.is_floating:
        neutral = np.inf if combine == "minimum" else -np.inf
        updates = each("select", compare("EQ", updates, updates), updates, neutral)
    return put(x, rows, updates, combine)


def scatter(x: Term, indices: Term, updates: Term, combine: str | None) -> Term:
    active().fail_if(hlo.is_outside(indices, x.static[0]))
    return _put_numbers(x, indices, updates, combine)


def _rows_of(indices: Term, sizes: tuple[int, ...], policy: str) -> Term:
    """The flat row for each of a matrix's coordinates, or -1 for those out of range."""
    indices = raw.Cast(indices, DstT=dtypes.int64)
    is_bad = raw.Any(hlo.is_outside(indices, np.array(sizes, np.int64)), [1])
    if policy != "IGNORE":
        active().fail_if(is_bad)
    steps = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int64)
    return raw.SelectV2(is_bad, -1, raw.Sum(indices * steps, [1]))


def scatter_nd(x: Term, indices: Term, updates: Term, combine: str | None, policy: str) -> Term:
    if not updates.size:
        return x
    depth = indices.static[-1] if len(indices.static) > 1 else 1
    sizes, width = x.static[:depth], math.prod(x.static[depth:])
    rows = _rows_of(hlo.reshape(indices, [updates.size // width, depth]), sizes, policy)
    matrix = hlo.reshape(x, [math.prod(sizes), width])
    return hlo.reshape(_put_numbers(matrix, rows, updates, combine), x.static)


@rule("GatherV2")
def _gather(params: Term, indices: Term, axis: Term, *, batch_dims: int) -> Term | None:
    position = axis.known().item() % len(params.static)
    if batch_dims:
        return None
    active().fail_if(hlo.is_outside(indices, params.static[position]))
    return take(params, indices, position)


@rule("GatherNd")
def _gather_nd(params: Term, indices: Term, *, bad_indices_policy: str, result: Spec) -> Term:
    *outer, depth = indices.static
    sizes, count = params.static[:depth], math.prod(outer)
    rows = _rows_of(hlo.reshape(indices, [count, depth]), sizes, bad_indices_policy)
    found = take(hlo.reshape(params, [math.prod(sizes), math.prod(params.static[depth:])]), rows)
    if bad_indices_policy == "IGNORE":
        found = each("select", hlo.reshape(rows < 0, [count, 1]), 0, found)
    return hlo.reshape(found, result.static)


@rule("ScatterNd")
def _scatter_to_zeros(
    indices: Term, updates: Term, shape: Term, *, bad_indices_policy: str, result: Spec
) -> Term:
    zeros = hlo.full(result.static, 0, result.dtype)
    return scatter_nd(zeros, indices, updates, "add", bad_indices_policy)


def _tensor_scatter(combine: str | None) -> Callable[..., Term]:
    return lambda *inputs, bad_indices_policy: scatter_nd(*inputs, combine, bad_indices_policy)  # type: ignore[call-arg]


def _inplace(combine: str | None) -> Callable[..., Term]:
    return lambda x, rows, updates: put(x, raw.FloorMod(rows, x.static[0]), updates, combine)


for _name, _combine in COMBINATIONS.items():
    rule(f"TensorScatter{_name}")(_tensor_scatter(_combine))
for _name in ("Update", "Add", "Sub"):
    rule(f"Inplace{_name}")(_inplace(COMBINATIONS[_name]))
rule("ScatterNdNonAliasingAdd")(_tensor_scatter("add"))


def _segments(combine: str, drops_large_ids: bool) -> Callable[..., Term]:
    def lower(data: Term, ids: Term, count: Term, *, result: Spec) -> Term:
        dtype = data.dtype
        if not drops_large_ids and data.size:
            active().fail_if(raw.Cast(ids, DstT=dtypes.int64) >= result.static[0])
        start = {"add": 0, "multiply": 1}.get(combine)
        if start is None:
            start = dtype.min if combine == "maximum" else dtype.max
        wide = dtypes.float32 if dtype.is_floating and dtype.size < 4 else dtype
        found = put(hlo.full(result.static, start, wide), ids, hlo.convert(data, wide), combine)
        return hlo.convert(found, dtype)

    return lower


for _name, _how in {"Sum": "add", "Prod": "multiply", "Max": "maximum", "Min": "minimum"}.items():
    rule(f"UnsortedSegment{_name}", is_narrow=True)(_segments(_how, False))
    rule(f"Segment{_name}V2", is_narrow=True)(_segments(_how, True))


@rule("ReverseSequence")
def _reverse_sequences(x: Term, lengths: Term, *, seq_dim: int, batch_dim: int) -> Term:
    count, steps = x.static[batch_dim], x.static[seq_dim]
    active().fail_if(hlo.is_outside(lengths, steps + 1))
    places, ends = hlo.iota([count, steps], 1, lengths.dtype), hlo.reshape(lengths, [count, 1])
    sources = each("select", places < ends, ends - 1 - places, places)
    others = [axis for axis in range(len(x.static)) if axis not in (batch_dim, seq_dim)]
    moved = hlo.transpose(x, order := [batch_dim, seq_dim, *others])
    rows = sources + hlo.iota([count, steps], 0, lengths.dtype) * steps
    found = take(hlo.reshape(moved, [count * steps, *moved.static[2:]]), rows)
    return hlo.transpose(found, np.argsort(order).tolist())


def _by_positions(name: str, *moved: str) -> None:
    """Lower an op that only copies elements of the `moved` inputs, or leaves zeros.

    Its kernel, given each element's position in place of its value, says where they all go.
    """

    def lower(*inputs: Any, op: Any, result: Spec, **attrs: Any) -> Term:
        sources, arrays = [hlo.constant([0], result.dtype)], []
        for argument, entry in zip(op.signature.inputs, inputs, strict=True):
            for term in entry if argument.is_list else [entry]:
                if argument.name not in moved:
                    arrays.append(term.known())
                    continue
                start = sum(each.static[0] for each in sources)
                arrays.append(np.arange(start, start + term.size).reshape(term.static))
                sources.append(hlo.reshape(term, [term.size]))
        (positions,) = op.run(arrays, attrs | {"T": dtypes.int64}, active().context)
        return take(raw.ConcatV2(sources, 0), hlo.constant(positions, dtypes.int64))

    rule(name)(lower)


for _name in ("DynamicStitch", "ParallelDynamicStitch"):
    _by_positions(_name, "data")
for _name in ("Diag", "DiagPart", "MatrixDiag", "MatrixDiagPart", "MatrixSetDiag"):
    for _version in ("", "V2", "V3") if _name.startswith("Matrix") else ("",):
        _by_positions(_name + _version, "input", "diagonal", "padding_value")
