"""A tensor whose rows may differ in length."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import InvalidArgumentError, unimplemented
from headrace._src.core.conversion import convert, dtype_within
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape, TensorSpec
from headrace._src.structures import ragged_making as making
from headrace._src.structures.nested_rows import Nested, broadcast
from headrace._src.structures.ragged_subscripts import subscript
from headrace._src.structures.ragged_text import as_array, as_lists, as_text, is_computed
from headrace._src.structures.row_partition import Partition, cast, longest, size_along
from headrace._src.structures.shaped_spec import NeverDense, ShapedSpec
from headrace._src.structures.sparse import SparseTensor

Name = str | None


def nested(value: Any, hint: Any = None) -> Nested:
    """The parts of a ragged tensor, or of anything that can stand for a dense one."""
    return value._nested if isinstance(value, RaggedTensor) else Nested(convert(value, hint=hint))


def wrapped(parts: Nested) -> Any:
    """A ragged tensor, or a dense one if there are no partitions."""
    return RaggedTensor(parts, None, internal=True) if parts.partitions else parts.flat


def map_broadcast(function: Callable[..., Any], *operands: Any) -> Any:
    """A function of each element, on operands of one dtype of which at least one is ragged."""
    hint = dtype_within(operands)
    partitions, flats = broadcast([nested(each, hint) for each in operands])
    return wrapped(Nested(function(*flats), partitions))


def axis_within(axis: Any, rank: int) -> int:
    """The axis counted from the start."""
    if not -rank <= (axis := operator.index(axis)) < rank:
        raise ValueError(f"the axis must be from {-rank} to {rank - 1}, got {axis}")
    return axis % rank


def _both_ways(operation: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return lambda x, y: map_broadcast(operation, x, y), lambda y, x: map_broadcast(operation, x, y)


def _equality(operation: Callable[[Any, Any], Any], if_unlike: bool) -> Any:
    def compare(x: Any, y: Any) -> Any:
        if y is None:
            return if_unlike
        operands = [x._nested, nested(y, x.dtype)]
        try:
            partitions, flats = broadcast(operands)
        except InvalidArgumentError:
            return if_unlike
        result = operation(*flats)
        return if_unlike if result.ndim == 0 else wrapped(Nested(result, partitions))

    return compare


def _each(operation: Callable[[Any], Any]) -> Any:
    return lambda x: x.with_flat_values(operation(x.flat_values))


class RaggedTensor(NeverDense):
    """Flat values, divided into rows once or more. The `from_` methods make one."""

    __slots__ = ("__weakref__", "_nested")
    _remedy = "its to_tensor() gives one, and tf.ragged.map_flat_values works on its values"

    def __init__(self, values: Any, row_partition: Any, internal: bool = False) -> None:
        if not internal:
            raise ValueError("use tf.ragged.constant, or a method such as from_row_lengths")
        self._nested: Nested = values

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: Name = None, validate: bool = True
    ) -> Any:
        """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""
        return wrapped(making.by_splits(nested(values), row_splits, validate))

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: Name = None, validate: bool = True
    ) -> Any:
        """Each row takes the next so many values."""
        return wrapped(making.by_lengths(nested(values), row_lengths, validate))

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: Name = None, validate: bool = True
    ) -> Any:
        """Each row runs from its start to that of the next."""
        return wrapped(making.by_starts(nested(values), row_starts, validate))

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: Name = None, validate: bool = True
    ) -> Any:
        """Each row ends before its limit."""
        return wrapped(making.by_limits(nested(values), row_limits, validate))

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: Any = None,
        name: Name = None,
        validate: bool = True,
    ) -> Any:
        """Each value goes to the row that its id names. The ids must be sorted."""
        return wrapped(making.by_row_ids(nested(values), value_rowids, nrows, validate))

    @classmethod
    def from_uniform_row_length(
        cls,
        values: Any,
        uniform_row_length: Any,
        nrows: Any = None,
        validate: bool = True,
        name: Name = None,
    ) -> Any:
        """Every row takes the same number of values."""
        return wrapped(making.by_width(nested(values), uniform_row_length, nrows, validate))

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: Name = None, validate: bool = True
    ) -> Any:
        """`from_row_splits` for each level, listed from the outermost."""
        parts = nested(flat_values)
        for splits in _inside_out(nested_row_splits):
            parts = making.by_splits(parts, splits, validate)
        return wrapped(parts)

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: Name = None, validate: bool = True
    ) -> Any:
        """`from_row_lengths` for each level, listed from the outermost."""
        parts = nested(flat_values)
        for lengths in _inside_out(nested_row_lengths):
            parts = making.by_lengths(parts, lengths, validate)
        return wrapped(parts)

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: Name = None,
        validate: bool = True,
    ) -> Any:
        """`from_value_rowids` for each level, listed from the outermost."""
        parts, levels = nested(flat_values), _inside_out(nested_value_rowids)
        counts = [None] * len(levels) if nested_nrows is None else _inside_out(nested_nrows)
        for ids, rows in zip(levels, counts, strict=True):
            parts = making.by_row_ids(parts, ids, rows, validate)
        return wrapped(parts)

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: Name = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> Any:
        """The rows of a dense tensor, cut to `lengths` or stripped of trailing `padding`."""
        dtype = dtypes.as_dtype(row_splits_dtype)
        return wrapped(making.from_dense(convert(tensor), lengths, padding, ragged_rank, dtype))

    @classmethod
    def from_sparse(
        cls, st_input: Any, name: Name = None, row_splits_dtype: Any = dtypes.int64
    ) -> Any:
        """The rows of a sparse matrix, which must be filled from the left."""
        sparse = SparseTensor.from_value(st_input)
        if sparse.shape.rank != 2:
            raise ValueError(f"the sparse tensor must have rank 2, got the shape {sparse.shape}")
        indices, values, shape = sparse._components
        return wrapped(
            making.from_entries(indices, values, shape, dtypes.as_dtype(row_splits_dtype))
        )

    @property
    def _top(self) -> Partition:
        return self._nested.partitions[0]

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._nested.flat.dtype

    @property
    def shape(self) -> TensorShape:
        """The shape as far as it is known, with None for each ragged dimension."""
        flat, partitions = self._nested
        if flat.shape.rank is None:
            return TensorShape(None)
        edges = self._top.splits.shape[0]
        widths = [each.static_width for each in partitions]
        return TensorShape([edges and edges - 1, *widths, *flat.shape[1:]])

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    @property
    def ragged_rank(self) -> int:
        """How many times the flat values are divided into rows."""
        return self._nested.depth

    @property
    def values(self) -> Any:
        """The rows, one after another."""
        return wrapped(self._nested.inner())

    @property
    def flat_values(self) -> Any:
        """The dense tensor beneath all the partitions."""
        return self._nested.flat

    @property
    def row_splits(self) -> Any:
        """Where each row starts in `values`, and where the last one ends."""
        return self._top.splits

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        """The row splits of each level, from the outermost."""
        return tuple(each.splits for each in self._nested.partitions)

    @property
    def uniform_row_length(self) -> Any:
        """The length of every row, or None if they may differ."""
        return None if self._top.width is None else cast(self._top.width, self._top.dtype)

    def nrows(self, out_type: Any = None, name: Name = None) -> Any:
        """The number of rows."""
        return self._nested.rows(self._top.dtype if out_type is None else dtypes.as_dtype(out_type))

    def row_starts(self, name: Name = None) -> Any:
        """Where each row starts in `values`."""
        return self.row_splits[:-1]

    def row_limits(self, name: Name = None) -> Any:
        """Where each row ends in `values`."""
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: Name = None) -> Any:
        """The length of each slice along the axis."""
        if (axis := axis if axis in (0, 1) else axis_within(axis, self._nested.rank)) == 0:
            return self.nrows()
        (flat, partitions), dtype = self._nested, self._top.dtype
        if axis <= len(partitions):
            return wrapped(Nested(partitions[axis - 1].lengths(), partitions[: axis - 1]))
        shape, own = raw.Shape(flat, out_type=dtype), axis - len(partitions)
        return wrapped(Nested(raw.Fill(shape[:own], shape[own]), partitions))

    def nested_row_lengths(self, name: Name = None) -> tuple[Any, ...]:
        """The row lengths of each level, from the outermost."""
        return tuple(each.lengths() for each in self._nested.partitions)

    def value_rowids(self, name: Name = None) -> Any:
        """The row of each of `values`."""
        return self._top.row_ids()

    def nested_value_rowids(self, name: Name = None) -> tuple[Any, ...]:
        """The row ids of each level, from the outermost."""
        return tuple(each.row_ids() for each in self._nested.partitions)

    def bounding_shape(self, axis: Any = None, name: Name = None, out_type: Any = None) -> Any:
        """The shape of the smallest dense tensor that holds it, or those of its sizes in `axis`."""
        (flat, partitions), dtype = self._nested, self._top.dtype
        sizes = [longest(x.lengths()) if x.width is None else x.width for x in partitions]
        shape = raw.ConcatV2([[self.nrows(), *sizes], raw.Shape(flat, out_type=dtype)[1:]], 0)
        if axis is not None:
            axis = cast(axis, dtypes.int64)
            shape = raw.GatherV2(shape, raw.SelectV2(axis < 0, axis + size_along(shape), axis), 0)
        return cast(shape, dtype if out_type is None else dtypes.as_dtype(out_type))

    def with_values(self, new_values: Any) -> Any:
        """The same rows, over other `values`."""
        return self._over(new_values, self._nested.partitions[:1])

    def with_flat_values(self, new_values: Any) -> Any:
        """The same nested rows, over other `flat_values`."""
        return self._over(new_values, self._nested.partitions)

    def _over(self, values: Any, partitions: Sequence[Partition]) -> Any:
        new, old = nested(values), self._nested.inner(len(partitions))
        if new.flat.ndim == 0:
            raise ValueError("the values of a ragged tensor must have rank 1 or more, got a scalar")
        have, want = wrapped(new).shape[0], wrapped(old).shape[0]
        if None not in (have, want) and have != want:
            raise ValueError(f"the rows hold {want} values, got {have}")
        return wrapped(new.under(*partitions).in_dtype(self._top.dtype))

    def with_row_splits_dtype(self, dtype: Any) -> Any:
        """The same tensor with int32 or int64 row splits."""
        if (dtype := dtypes.as_dtype(dtype)) not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"row splits must be int32 or int64, got {dtype.name}")
        return wrapped(self._nested.in_dtype(dtype))

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """The axes from `outer_axis` to `inner_axis` as one."""
        first, last = (axis_within(axis, self._nested.rank) for axis in (outer_axis, inner_axis))
        if first > last:
            raise ValueError(f"outer_axis must not come after inner_axis, got {first} and {last}")
        return wrapped(self._nested.merged(first, last))

    def to_tensor(self, default_value: Any = None, name: Name = None, shape: Any = None) -> Any:
        """A dense tensor, padded with the default to the longest rows or fitted to `shape`."""
        is_open = isinstance(shape, TensorShape) and shape.rank is None
        return making.to_dense(self._nested, default_value, None if is_open else shape)

    def to_sparse(self, name: Name = None) -> SparseTensor:
        """A sparse tensor with the same entries."""
        return SparseTensor(*raw.RaggedTensorToSparse(self.nested_row_splits, self.flat_values))

    def to_list(self) -> list[Any]:
        """Nested Python lists."""
        return as_lists(self._nested)

    def numpy(self) -> Array:
        """A NumPy array. Rows of different lengths are its objects."""
        return as_array(self._nested)

    def __getitem__(self, key: Any) -> Any:
        return wrapped(subscript(self._nested, key))

    def __iter__(self) -> Iterator[Any]:
        if (rows := self.shape[0]) is None:
            raise TypeError("the number of rows is unknown here; loop over tf.range(x.nrows())")
        return map(self.__getitem__, range(rows))

    def __bool__(self) -> bool:
        raise TypeError("a RaggedTensor is neither true nor false")

    def __hash__(self) -> int:
        raise TypeError("a RaggedTensor is unhashable")

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _equality(operator.eq, False), _equality(operator.ne, True)
    __neg__, __abs__, __invert__ = _each(operator.neg), _each(abs), _each(operator.invert)

    def __repr__(self) -> str:
        if is_computed(self._nested):
            return f"<tf.RaggedTensor {as_text(self.numpy())}>"
        return f"tf.RaggedTensor(values={self.values!s}, row_splits={self.row_splits!s})"

    @property
    def _components(self) -> list[Any]:
        return [self.flat_values, *self.nested_row_splits]

    @property
    def _type_spec(self) -> "RaggedTensorSpec":
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self._top.dtype)


def _inside_out(levels: Any) -> list[Any]:
    if not isinstance(levels, list | tuple):
        raise TypeError(f"the levels must be in a list or a tuple, got a {type(levels).__name__}")
    return list(reversed(levels))


class RaggedTensorSpec(ShapedSpec):
    """The shape and dtypes of a RaggedTensor that is expected or promised."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
        flat_values_spec: Any = None,
    ) -> None:
        rank = TensorShape(shape).rank
        if flat_values_spec is not None:
            raise unimplemented("the values of a ragged tensor must be dense: no flat_values_spec")
        if ragged_rank is None and rank is None:
            raise ValueError("a RaggedTensorSpec needs a ragged_rank, or a shape of known rank")
        depth = (rank or 0) - 1 if ragged_rank is None else operator.index(ragged_rank)
        if rank is not None and depth >= rank:
            raise ValueError(f"ragged_rank must be below the rank {rank}, got {depth}")
        super().__init__(shape, dtype, depth, dtypes.as_dtype(row_splits_dtype))

    flat_values_spec = None

    @classmethod
    def from_value(cls, value: RaggedTensor) -> "RaggedTensorSpec":
        """The spec that the value has."""
        return value._type_spec

    @property
    def ragged_rank(self) -> int:
        """How many times the flat values are divided into rows."""
        return self._details[0]

    @property
    def row_splits_dtype(self) -> DType:
        """int32 or int64."""
        return self._details[1]

    @property
    def value_type(self) -> type:
        """The class of the values that fit."""
        return RaggedTensor if self.ragged_rank else Tensor

    @property
    def _component_specs(self) -> list[Any]:
        shape, depth = self._shape, self.ragged_rank
        if depth <= 0:
            return [TensorSpec(shape, self._dtype)]
        flat = None if shape.rank is None else [None, *shape[depth + 1 :]]
        edges = [None if shape[0] is None else shape[0] + 1] + [None] * (depth - 1)
        splits = [TensorSpec([count], self.row_splits_dtype) for count in edges]
        return [TensorSpec(flat, self._dtype), *splits]

    def _from_components(self, tensors: Sequence[Any]) -> Any:
        levels = enumerate(tensors[1:], 1)
        return wrapped(Nested(tensors[0], tuple(Partition(x, self._shape[at]) for at, x in levels)))
