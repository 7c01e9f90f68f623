"""Going through the rows of tensors: maps, scans and folds."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.api.control_flow import while_loop
from headrace._src.base import dtypes
from headrace._src.base.errors import invalid
from headrace._src.core.composite import Composite, TypeSpec
from headrace._src.core.conversion import convert
from headrace._src.core.eager import active_handler
from headrace._src.core.handlers import current_trace
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.function.python_flow.conversion import converted_if_wanted
from headrace._src.graph import control
from headrace._src.graph.tracing import Trace, refine
from headrace._src.structures import nest
from headrace._src.structures.layout import check_same, join, split
from headrace._src.structures.row_by_row import pieces_of, sparse_row, whole_from
from headrace._src.structures.shaped_spec import NeverDense
from headrace._src.structures.sparse import SparseTensor
from headrace._src.structures.tensor_array import TensorArray


class _Rows:
    """Nested tensors that have one length. With `broadcasts`, one of length 1 fits any."""

    def __init__(self, function: Any, elements: Any, broadcasts: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"fn must be callable, got {function!r:.80}")
        self.function = converted_if_wanted(function)
        leaves, self.layout = split(elements)
        self.leaves: list[Any] = [x if isinstance(x, NeverDense) else convert(x) for x in leaves]
        if not self.leaves or any(each.shape.rank == 0 for each in self.leaves):
            raise ValueError("elems must hold one or more tensors, none of them a scalar")
        self._repeats = [broadcasts and each.shape[0] == 1 for each in self.leaves]
        full = [x for x, flag in zip(self.leaves, self._repeats, strict=True) if not flag]
        lengths = list(map(_length, full or self.leaves))
        if len(known := {each for each in lengths if isinstance(each, int)}) > 1:
            raise ValueError(f"the tensors in elems must have one length, got {sorted(known)}")
        self.count = known.pop() if known else lengths[0]
        for length in lengths:
            if length is not self.count and not isinstance(length, int):
                raw.Assert(length == self.count, ["the tensors in elems must have one length"])

    def at(self, index: Any) -> Any:
        pairs = zip(self.leaves, self._repeats, strict=True)
        return join(self.layout, [_row(each, 0 if repeats else index) for each, repeats in pairs])


def _row(value: Any, index: Any) -> Any:
    return sparse_row(value, index) if isinstance(value, SparseTensor) else value[index]


def _length(value: Any) -> Any:
    if value.shape[0] is not None:
        return value.shape[0]
    if isinstance(value, SparseTensor):
        return raw.Cast(value.dense_shape[0], DstT=dtypes.int32)
    return value.nrows(out_type=dtypes.int32) if hasattr(value, "nrows") else shape_of(value)[0]


class _Piece(NamedTuple):
    """What one step gives towards a result: a row of it, or any number of rows."""

    tensor: Tensor
    is_row: bool


def _mapped(rows: _Rows, wanted: Sequence[Any] | None) -> tuple[list[Any], Any]:
    """The stacked results, flat, and their layout. `wanted` has their specs, if known."""
    forms = set()

    def pieces(index: Any) -> list[_Piece]:
        leaves, layout = split(rows.function(rows.at(index)))
        if wanted is not None and len(leaves) != len(wanted):
            raise ValueError(f"fn must give {len(wanted)} tensors, got {len(leaves)}")
        specs = wanted or [None] * len(leaves)
        groups = [_pieces(leaf, index, spec) for leaf, spec in zip(leaves, specs, strict=True)]
        forms.add((layout, tuple(map(len, groups))))
        if len(forms) > 1:
            raise ValueError("fn must give the same structure for each row")
        return [piece for group in groups for piece in group]

    if current_trace() is None and int(rows.count):
        joined = map(_joined, zip(*map(pieces, range(int(rows.count))), strict=True))
    else:
        joined = _joined_in_loop(rows.count, pieces)
    layout, counts = forms.pop()
    results = []
    for count, spec in zip(counts, wanted or [None] * len(counts), strict=True):
        own = list(itertools.islice(joined, count))
        results.append(own[0] if count == 1 else whole_from(own, spec))
    return results, layout


def _pieces(value: Any, index: Any, spec: Any) -> list[_Piece]:
    if spec is not None and not isinstance(spec, TensorSpec):
        return [_Piece(each, False) for each in pieces_of(value, index, spec)]
    if isinstance(value, NeverDense):
        raise ValueError("fn gives a ragged or sparse tensor, so say so in fn_output_signature")
    tensor = convert(value, hint=spec and spec.dtype)
    if spec is not None and tensor.dtype is not spec.dtype:
        raise invalid(
            f"fn must give {spec.dtype.name}, got {tensor.dtype.name}; "
            "say what it gives in fn_output_signature"
        )
    return [_Piece(tensor, True)]


def _joined(column: Sequence[_Piece]) -> Tensor:
    tensors = [piece.tensor for piece in column]
    if column[0].is_row:
        return raw.Pack(tensors)
    return raw.ConcatV2(tensors, 0) if len(tensors) > 1 else tensors[0]


def _joined_in_loop(count: Any, pieces: Callable[[Any], list[_Piece]]) -> Any:
    """The step is traced first, since it alone knows how many lists there are to fill."""
    trace = Trace("map", active_handler())
    index = trace.parameter(dtypes.int32, ())
    with trace.active():
        found = pieces(index)
        items = [piece.tensor for piece in found]
        lists = [
            raw.TensorListSetItem(trace.parameter(dtypes.variant, ()), index, x) for x in items
        ]
        body = control.Body(trace, [index + 1, *lists])
    start = [convert(0), *(raw.TensorListReserve(-1, count, element_dtype=x.dtype) for x in items)]
    test = control.traced("condition", lambda at, *_: [at < count], start, [()] * len(start))
    return map(_emptied, control.loop(test, body, start)[1:], found, itertools.repeat(count))


def _emptied(filled: Tensor, like: _Piece, count: Any) -> Tensor:
    """The contents of a list of such pieces."""
    dims, dtype = like.tensor._dims, like.tensor.dtype
    inner = dims if dims is None or like.is_row else dims[1:]
    sizes: Any = None if inner is None else [-1 if size is None else size for size in inner]
    if like.is_row:
        result = raw.TensorListStack(filled, -1 if inner is None else sizes, element_dtype=dtype)
    else:
        shape, lengths = -1 if inner is None else [-1, *sizes], convert([], dtypes.int64)
        result = raw.TensorListConcatV2(filled, shape, lengths, element_dtype=dtype)[0]
    length = count if like.is_row and isinstance(count, int) else None
    refine(result, None if inner is None else (length, *inner))
    return result


def _cut(results: Any, back_prop: bool) -> Any:
    return (
        results
        if back_prop
        else nest.map_structure(raw.StopGradient, results, expand_composites=True)
    )


def map_fn(
    fn: Any,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each row, stacked. Without a signature, it must give what the rows are."""
    rows = _Rows(fn, elems)
    signature = dtype if fn_output_signature is None else fn_output_signature
    if signature is None:
        kinds = [x._type_spec if isinstance(x, Composite) else x.dtype for x in rows.leaves]
        layout = rows.layout
    else:
        kinds, layout = split(signature)
    wanted = [x if isinstance(x, TypeSpec) else TensorSpec(None, x) for x in kinds]
    results, found = _mapped(rows, wanted)
    check_same(layout, found, check_types=False)
    return _cut(join(layout, results), back_prop)


def vectorized_map(
    fn: Any, elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """`fn` of each row, stacked. It runs as a loop."""
    results, layout = _mapped(_Rows(fn, elems, broadcasts=True), None)
    return join(layout, results)


def _accumulate(
    rows: _Rows, initializer: Any, reverse: bool, keeps: bool
) -> tuple[Any, list[TensorArray]]:
    """The last accumulator, and with `keeps`, all of them."""

    def position(step: Any) -> Any:
        return rows.count - 1 - step if reverse else step

    def written(arrays: list[TensorArray], step: Any, total: Any) -> list[TensorArray]:
        return [
            x.write(position(step), y) for x, y in zip(arrays, nest.flatten(total), strict=False)
        ]

    def body(step: Any, total: Any, arrays: list[TensorArray]) -> tuple[Any, ...]:
        following = rows.function(total, rows.at(position(step)))
        nest.assert_same_structure(total, following, check_types=False)
        return step + 1, following, written(arrays, step, following)

    first = int(initializer is None)
    total = rows.at(position(0)) if first else nest.map_structure(convert, initializer)
    kept = nest.flatten(total) if keeps else []
    arrays = [TensorArray(x.dtype, rows.count, element_shape=x.shape) for x in kept]
    start = first, total, written(arrays, 0, total) if first else arrays
    return while_loop(lambda step, *_: step < rows.count, body, start)[1:]


def scan(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Each value that `fn(accumulator, row)` takes, stacked. By default it starts as a row."""
    total, arrays = _accumulate(_Rows(fn, elems), initializer, reverse, keeps=True)
    return _cut(nest.pack_sequence_as(total, [array.stack() for array in arrays]), back_prop)


def foldl(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `fn(accumulator, row)`, from the first row on."""
    return _cut(_accumulate(_Rows(fn, elems), initializer, False, keeps=False)[0], back_prop)


def foldr(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `fn(accumulator, row)`, from the last row back."""
    return _cut(_accumulate(_Rows(fn, elems), initializer, True, keeps=False)[0], back_prop)
