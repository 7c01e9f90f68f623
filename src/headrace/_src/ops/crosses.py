"""Feature crosses: for each row, every combination of one value from each column."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from headrace._src.base import limits
from headrace._src.opkit import Array, DType, Shape, Spec, Types, dtypes, hashes, invalid, op
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.sparse import (
    check_bounds,
    nested_indices,
    positions,
    row_lengths,
    sparse_result,
    sparse_sizes,
    splits_of,
)
from headrace._src.opkit.strings import mapped, objects
from headrace._src.opkit.types import INDICES

_Column: TypeAlias = tuple[Array, Array]  # Flat values, and how many each row has.
_VALUES = Types(dtypes.int64, dtypes.string)
_COLUMNS: dict[str, Any] = {"sparse_types": _VALUES.listed(), "dense_types": _VALUES.listed()}
_INPUTS = "indices: N * int64, values: sparse_types, shapes: N * int64, dense_inputs: dense_types"
_SEPARATOR = b"_X_"


def _sparse_column(indices: Array, values: Array, shape: Array) -> _Column:
    rows = indices[:, 0]
    check_bounds(indices[:, :1], shape[:1])
    if (rows[1:] < rows[:-1]).any():
        raise invalid("sparse entries must be in the order of their rows, got another order")
    limits.check_tensor_size(shape[:1].tolist(), 8)
    return values, np.bincount(rows, minlength=shape[0])


def _dense_column(matrix: Array) -> _Column:
    return matrix.reshape(-1), np.full(len(matrix), matrix.shape[1])


def _columns(*inputs: list[Array]) -> list[_Column]:
    return [*map(_sparse_column, *inputs[:3]), *map(_dense_column, inputs[3])]


def _combinations(columns: list[_Column]) -> tuple[Array, list[Array]]:
    """The number of crosses in each row, and which value of each column each cross takes."""
    if not columns:
        raise invalid("a cross needs at least one column, got none")
    for _, lengths in columns:
        merge(len(columns[0][1]), len(lengths), "the columns' batch sizes")
    all_lengths = np.array([lengths for _, lengths in columns])
    total = all_lengths.prod(axis=0, dtype=np.float64).sum()
    limits.check_tensor_size((int(min(total, 2.0**63)),), 16)
    counts = all_lengths.prod(axis=0)
    rest, choices = positions(counts), []
    for lengths in all_lengths[::-1]:  # The last column varies fastest.
        rest, place = np.divmod(rest, lengths.repeat(counts))
        choices.append(place + splits_of(lengths)[:-1].repeat(counts))
    return counts, choices[::-1]


def _joined(columns: list[_Column], separator: bytes) -> tuple[Array, Array]:
    counts, choices = _combinations(columns)
    texts = [x if x.dtype == object else mapped(b"%d".__mod__, x) for x, _ in columns]
    parts = [text[choice].tolist() for text, choice in zip(texts, choices, strict=True)]
    return counts, objects(map(separator.join, zip(*parts, strict=True)))


def _hashed(columns: list[_Column], buckets: int, key: int | None) -> tuple[Array, Array]:
    """Integer columns count as hashes already."""
    counts, choices = _combinations(columns)
    own = [hashes.fingerprints(x.tolist()) if x.dtype == object else x for x, _ in columns]
    parts = [each.view(np.uint64)[choice] for each, choice in zip(own, choices, strict=True)]
    if key is not None:
        parts.insert(0, np.array([key], np.int64).view(np.uint64))
    crossed = functools.reduce(hashes.combined, parts)
    return counts, (crossed % np.uint64(buckets if buckets > 0 else 2**63 - 1)).view(np.int64)


def _as_sparse(counts: Array, values: Array) -> tuple[Array, Array, Array]:
    indices, shape = nested_indices(counts)
    return indices, values, shape


def _outputs(values: str) -> str:
    return f"output_indices: int64, output_values: {values}, output_shape: int64"


@op(f"{_INPUTS} -> {_outputs('out_type')}", **_COLUMNS, out_type=_VALUES, internal_type=_VALUES)
def SparseCross(
    *inputs: list[Array], hashed_output: bool, num_buckets: int, hash_key: int, out_type: DType
) -> tuple[Array, Array, Array]:
    """The crosses as joined strings or as hashes. As in TensorFlow, `out_type` decides which."""
    if out_type is dtypes.string:
        return _as_sparse(*_joined(_columns(*inputs), _SEPARATOR))
    return _as_sparse(*_hashed(_columns(*inputs), num_buckets, hash_key))


@op(f"{_INPUTS}, sep: string -> {_outputs('string')}", **_COLUMNS)
def SparseCrossV2(*inputs: Any) -> tuple[Array, Array, Array]:
    """The crosses as strings, joined with `sep`."""
    return _as_sparse(*_joined(_columns(*inputs[:4]), inputs[4].item()))


def _rehashed(column: _Column, function: Callable[[list[bytes]], Array]) -> _Column:
    values, lengths = column
    if values.dtype != object:  # TensorFlow hashes only the low four bytes of an integer.
        return function(values.astype("<i4").view("V4").tolist()), lengths
    return function(values.tolist()), lengths


@op(
    f"{_INPUTS}, num_buckets: int64, strong_hash: bool, salt: int64 -> {_outputs('int64')}",
    **_COLUMNS,
)
def SparseCrossHashed(*inputs: Any) -> tuple[Array, Array, Array]:
    """The crosses as hashes: of FarmHash, or if strong, of SipHash with the salt as its key."""
    num_buckets, strong_hash, salt = inputs[4:]
    columns = _columns(*inputs[:4])
    if strong_hash:
        keyed = functools.partial(hashes.keyed_hashes, key=salt.ravel().tolist())
        columns = [_rehashed(column, keyed) for column in columns]
    else:  # Here the integers of sparse columns are hashed, and those of dense ones are not.
        sparse = len(inputs[0])
        columns[:sparse] = [_rehashed(column, hashes.fingerprints) for column in columns[:sparse]]
    return _as_sparse(*_hashed(columns, num_buckets.item(), None))


def _check_columns(
    indices: list[Spec], values: list[Spec], shapes: list[Spec], dense: list[Spec]
) -> None:
    merge(len(indices), len(values), "the numbers of sparse indices and values")
    for parts in zip(indices, values, shapes, strict=True):
        merge(sparse_sizes(*parts)[1], 2, "the rank of a sparse column and 2")
    for matrix in dense:
        matrix.dims(2, "a dense column")


@SparseCross.shape
@SparseCrossV2.shape
@SparseCrossHashed.shape
def _cross_shape(*inputs: Any) -> tuple[Shape, ...]:
    _check_columns(*inputs[:4])
    for option in inputs[4:6]:
        option.dims(0, "each of sep, num_buckets and strong_hash")
    for salt in inputs[6:]:
        merge(salt.size, 2, "the size of the salt and 2")
    return sparse_result(2)


@op(
    "ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types, "
    "sparse_indices: Nsparse * int64, sparse_values: sparse_values_types, "
    "sparse_shape: Nsparse * int64, dense_inputs: dense_types "
    "-> output_values: out_values_type, output_row_splits: out_row_splits_type",
    ragged_values_types=_VALUES.listed(),
    ragged_splits_types=INDICES.listed(),
    sparse_values_types=_VALUES.listed(),
    dense_types=_VALUES.listed(),
    out_values_type=_VALUES,
    out_row_splits_type=INDICES,
)
def RaggedCross(
    values: list[Array],
    splits: list[Array],
    *others: list[Array],
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
) -> tuple[Array, Array]:
    """The crosses of ragged, sparse and dense columns, in the order of the letters R, S and D."""
    sources = {
        "R": ((x, row_lengths(own, len(x))) for x, own in zip(values, splits, strict=True)),
        "S": map(_sparse_column, *others[:3]),
        "D": map(_dense_column, others[3]),
    }
    columns = [next(sources[letter]) for letter in input_order]
    if out_values_type is dtypes.string:
        counts, crossed = _joined(columns, _SEPARATOR)
    else:
        counts, crossed = _hashed(columns, num_buckets, hash_key)
    return crossed, splits_of(counts)


@RaggedCross.shape
def _ragged_cross_shape(
    values: list[Spec], splits: list[Spec], *others: list[Spec], input_order: str
) -> tuple[Shape, Shape]:
    _check_columns(*others)
    merge(len(values), len(splits), "the numbers of ragged values and splits")
    for vector in (*values, *splits):
        vector.dims(1, "each part of a ragged column")
    letters = "D" * len(others[3]) + "R" * len(values) + "S" * len(others[0])
    if sorted(input_order) != list(letters):
        raise invalid(f"input_order must be an order of {letters!r}, got {input_order!r}")
    return (None,), (None,)
