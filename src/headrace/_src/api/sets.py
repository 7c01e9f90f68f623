"""Sets and sequences along the last axis of dense and sparse tensors."""

from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.structures.sparse import SparseTensor

_MEMBERS = (
    *(dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64),
    *(dtypes.uint8, dtypes.uint16, dtypes.string),
)


def _operands(x: Any) -> list[Tensor]:
    parts = [x.indices, x.values, x.dense_shape] if isinstance(x, SparseTensor) else [convert(x)]
    if (dtype := _dtype(parts)) not in _MEMBERS:
        raise TypeError(f"a set holds integers or strings, got {dtype.name}")
    return parts


def _dtype(parts: list[Tensor]) -> dtypes.DType:
    return parts[len(parts) // 2].dtype


def _combined(a: Any, b: Any, operation: str, validate_indices: bool) -> SparseTensor:
    first, second = _operands(a), _operands(b)
    if _dtype(first) is not _dtype(second):
        names = f"{_dtype(first).name} and {_dtype(second).name}"
        raise TypeError(f"a and b must have one dtype, got {names}")
    if len(first) > len(second):  # The op for a mixed pair takes the dense one first.
        first, second = second, first
        operation = {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation)
    kinds = ["Dense" if len(parts) == 1 else "Sparse" for parts in (first, second)]
    op = getattr(raw, f"{kinds[0]}To{kinds[1]}SetOperation")
    found = op(*first, *second, set_operation=operation, validate_indices=validate_indices)
    return SparseTensor(*found)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """The members of a that are not in b, or the other way round."""
    return _combined(a, b, "a-b" if aminusb else "b-a", validate_indices)


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The members of both."""
    return _combined(a, b, "intersection", validate_indices)


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The members of either."""
    return _combined(a, b, "union", validate_indices)


def size(a: Any, validate_indices: bool = True) -> Tensor:
    """The number of distinct members of each set in a SparseTensor."""
    if not isinstance(a, SparseTensor):
        raise TypeError(f"a SparseTensor is needed here, got {type(a).__name__}")
    return raw.SetSize(*_operands(a), validate_indices=validate_indices)


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str = "edit_distance"
) -> Tensor:
    """The Levenshtein distance of each pair of sequences, by default over the truth's length."""
    if not isinstance(hypothesis, SparseTensor) or not isinstance(truth, SparseTensor):
        raise TypeError("hypothesis and truth must be SparseTensors")
    parts = [part for x in (hypothesis, truth) for part in (x.indices, x.values, x.dense_shape)]
    return raw.EditDistance(*parts, normalize=normalize)
