"""Parsing SequenceExample messages: a context like an Example, and lists of features."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from headrace._src.opkit import Array, DType, Shape, Spec, dtypes, invalid, op
from headrace._src.opkit.features import (
    FEATURE_TYPES,
    as_sparse,
    batch_shape,
    check_block,
    check_count,
    dense_output_shapes,
    extract,
    flattened,
    key_names,
    padded,
    sparse_shapes,
    splits_shape,
    transposed,
    values_of,
)
from headrace._src.opkit.parsing import parse_all
from headrace._src.opkit.sparse import splits_of
from headrace._src.opkit.strings import elements, lengths_of
from headrace._src.opkit.types import INDICES

_Outputs = tuple[list[Array], ...]
_FEATURES, _SPLITS = FEATURE_TYPES.default(()), INDICES.listed().default(())
_TYPES: dict[str, Any] = dict.fromkeys(
    (
        "context_sparse_types",
        "Tcontext_dense",
        "feature_list_sparse_types",
        "feature_list_dense_types",
    ),
    _FEATURES,
)
_KINDS = ("context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")
_COUNTS = {f"N{kind}": 0 for kind in _KINDS}  # These only repeat the lengths of other attributes.


def _sparse_outputs(part: str) -> str:
    return (
        f"{part}_sparse_indices: N{part}_sparse * int64, "
        f"{part}_sparse_values: {part}_sparse_types, {part}_sparse_shapes: N{part}_sparse * int64"
    )


_CONTEXT = f"{_sparse_outputs('context')}, context_dense_values: Tcontext_dense"
_LISTS = f"{_sparse_outputs('feature_list')}, feature_list_dense_values: feature_list_dense_types"
_LENGTHS = "feature_list_dense_lengths: Nfeature_list_dense * int64"


def _steps(maps: list[Any], key: str, dtype: DType) -> tuple[Array, Array, Array]:
    """A feature list's values, the steps in each example, and the values in each step."""
    lists = [each[key].feature if key in each else () for each in maps]
    values, lengths = flattened(values_of(chain.from_iterable(lists), key, dtype), dtype)
    return values, lengths_of(lists), lengths


def _dense_list(
    maps: list[Any], key: str, dtype: DType, shape: Any, may_be_missing: bool
) -> tuple[Array, Array]:
    if not may_be_missing and not all(key in each for each in maps):
        raise invalid(f"the feature list {key!r} is required, got an example without it")
    values, steps, lengths = _steps(maps, key, dtype)
    if (wrong := lengths != (size := math.prod(shape))).any():
        raise invalid(f"each step of {key!r} must have {size} values, got {lengths[wrong][0]}")
    zero = np.array(b"" if dtype is dtypes.string else 0, values.dtype)
    return padded(values, steps, shape, zero), steps


def _parse(
    serialized: Array,
    keys: Sequence[Sequence[str]],
    may_be_missing: Sequence[bool],
    defaults: list[Array],
    shapes: tuple[tuple[Shape, ...], tuple[Shape, ...]],
    attrs: dict[str, Any],
) -> _Outputs:
    """The outputs of the second version. `keys` are sparse, dense and ragged, for each part."""
    examples = parse_all("SequenceExample", elements(serialized))
    is_batch = serialized.ndim == 1

    def wanted(at: int, types: str, *more: Any) -> Any:
        return zip(keys[at], attrs.get(types, ()), *more, strict=True)

    context = extract(
        [example.context.feature for example in examples],
        is_batch,
        wanted(0, "context_sparse_types"),
        wanted(1, "Tcontext_dense", shapes[0], defaults),
        wanted(2, "context_ragged_value_types"),
    )
    maps = [example.feature_lists.feature_list for example in examples]
    sparse = [
        as_sparse(*_steps(maps, *each), is_batch=is_batch)
        for each in wanted(3, "feature_list_sparse_types")
    ]
    dense = [
        [part if is_batch else part[0, ...] for part in _dense_list(maps, *each)]
        for each in wanted(4, "feature_list_dense_types", shapes[1], may_be_missing)
    ]
    ragged = [_steps(maps, *each) for each in wanted(5, "feature_list_ragged_value_types")]
    splits = [(values, splits_of(steps), splits_of(lengths)) for values, steps, lengths in ragged]
    return *context, *transposed(sparse, 3), *transposed(dense, 2), *transposed(splits, 3)


def _shapes(
    batch: Shape, counts: Sequence[int | None], defaults: list[Spec], attrs: dict[str, Any]
) -> tuple[list[Shape], ...]:
    """The shapes for `_parse`, which gets `counts` keys of each kind."""

    def count_of(at: int, kind: str, *lists: str) -> int:
        lengths = [len(attrs.get(name, ())) for name in lists]
        check_count(f"{kind} keys and types", counts[at], attrs.get(f"N{kind}"), *lengths)
        return lengths[0]

    sparse = count_of(0, "context_sparse", "context_sparse_types")
    count_of(1, "context_dense", "Tcontext_dense")
    ragged = count_of(
        2, "context_ragged", "context_ragged_value_types", "context_ragged_split_types"
    )
    sparse_lists = count_of(3, "feature_list_sparse", "feature_list_sparse_types")
    dense_lists = count_of(
        4, "feature_list_dense", "feature_list_dense_types", "feature_list_dense_shapes"
    )
    ragged_lists = count_of(
        5,
        "feature_list_ragged",
        "feature_list_ragged_value_types",
        "feature_list_ragged_split_types",
    )
    blocks = [check_block(shape, False) for shape in attrs["feature_list_dense_shapes"]]
    return (
        *sparse_shapes(sparse, batch),
        dense_output_shapes(batch, defaults, attrs["context_dense_shapes"], may_vary=False),
        [(None,)] * ragged,
        [splits_shape(batch)] * ragged,
        *sparse_shapes(sparse_lists, batch, 2),
        [None if batch is None else (*batch, None, *block) for block in blocks],
        [batch] * dense_lists,
        [(None,)] * ragged_lists,
        [splits_shape(batch)] * ragged_lists,
        [(None,)] * ragged_lists,
    )


def _with_no_ragged(entries: Sequence[Any], nothing: Any) -> list[Any]:
    return [*entries[:2], nothing, *entries[2:], nothing]


@op(
    "serialized: string, debug_name: string, context_sparse_keys: string, "
    "context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string, "
    "feature_list_dense_keys: string, feature_list_ragged_keys: string, "
    "feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: Tcontext_dense "
    f"-> {_CONTEXT}, context_ragged_values: context_ragged_value_types, "
    f"context_ragged_row_splits: context_ragged_split_types, {_LISTS}, {_LENGTHS}, "
    "feature_list_ragged_values: feature_list_ragged_value_types, "
    "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
    "feature_list_ragged_inner_splits: feature_list_ragged_split_types",
    hints={name: 0 for name in _COUNTS if name != "Ncontext_dense"},
    context_ragged_value_types=_FEATURES,
    context_ragged_split_types=_SPLITS,
    feature_list_ragged_value_types=_FEATURES,
    feature_list_ragged_split_types=_SPLITS,
    **_TYPES,
)
def ParseSequenceExampleV2(
    serialized: Array,
    debug_name: Array,
    *inputs: Any,
    context_dense_shapes: tuple[Shape, ...] = (),
    feature_list_dense_shapes: tuple[Shape, ...] = (),
    **attrs: Any,
) -> _Outputs:
    """Sparse, dense and ragged features from one sequence example or a vector of them."""
    keys = [key_names([each]) for each in inputs[:6]]
    shapes = context_dense_shapes, feature_list_dense_shapes
    return _parse(serialized, keys, elements(inputs[6]), inputs[7], shapes, attrs)


@ParseSequenceExampleV2.shape
def _second_version_shape(serialized: Spec, debug_name: Spec, *inputs: Any, **attrs: Any) -> Any:
    check_count("dense feature lists and flags for missing ones", inputs[4].size, inputs[6].size)
    counts = [keys.size for keys in inputs[:6]]
    return _shapes(batch_shape(serialized, debug_name), counts, inputs[7], attrs)


@op(
    "serialized: string, debug_name: string, context_dense_defaults: Tcontext_dense "
    f"-> {_CONTEXT}, {_LISTS}, {_LENGTHS}",
    hints=_COUNTS,
    **_TYPES,
)
def ParseSequenceExample(
    serialized: Array,
    debug_name: Array,
    defaults: list[Array],
    *,
    feature_list_dense_missing_assumed_empty: tuple[str, ...],
    context_sparse_keys: tuple[str, ...],
    context_dense_keys: tuple[str, ...],
    feature_list_sparse_keys: tuple[str, ...],
    feature_list_dense_keys: tuple[str, ...],
    context_dense_shapes: tuple[Shape, ...] = (),
    feature_list_dense_shapes: tuple[Shape, ...] = (),
    **attrs: Any,
) -> _Outputs:
    """Sparse and dense features from a vector of sequence examples."""
    lists = feature_list_sparse_keys, feature_list_dense_keys
    keys = _with_no_ragged((context_sparse_keys, context_dense_keys, *lists), ())
    optional = [key in feature_list_dense_missing_assumed_empty for key in feature_list_dense_keys]
    shapes = context_dense_shapes, feature_list_dense_shapes
    outputs = _parse(serialized, keys, optional, defaults, shapes, attrs)
    return outputs[:4] + outputs[6:11]


@ParseSequenceExample.shape
def _first_version_shape(
    serialized: Spec, debug_name: Spec, defaults: list[Spec], **attrs: Any
) -> Any:
    batch_shape(serialized, debug_name)
    counts = _with_no_ragged([len(attrs[f"{kind}_keys"]) for kind in _KINDS], 0)
    shapes = _shapes(serialized.dims(1, "serialized"), counts, defaults, attrs)
    return shapes[:4] + shapes[6:11]


@op(
    "serialized: string, feature_list_dense_missing_assumed_empty: string, "
    + "".join(f"{kind}_keys: N{kind} * string, " for kind in _KINDS)
    + f"context_dense_defaults: Tcontext_dense, debug_name: string -> {_CONTEXT}, {_LISTS}",
    hints=_COUNTS,
    **_TYPES,
)
def ParseSingleSequenceExample(
    serialized: Array,
    assumed_empty: Array,
    *inputs: Any,
    context_dense_shapes: tuple[Shape, ...] = (),
    feature_list_dense_shapes: tuple[Shape, ...] = (),
    **attrs: Any,
) -> _Outputs:
    """Sparse and dense features from one sequence example."""
    keys = _with_no_ragged(list(map(key_names, inputs[:4])), ())
    optional = [key in key_names([assumed_empty]) for key in keys[4]]
    shapes = context_dense_shapes, feature_list_dense_shapes
    outputs = _parse(serialized, keys, optional, inputs[4], shapes, attrs)
    return outputs[:4] + outputs[6:10]


@ParseSingleSequenceExample.shape
def _single_shape(serialized: Spec, assumed_empty: Spec, *inputs: Any, **attrs: Any) -> Any:
    for key in chain(*inputs[:4]):
        key.dims(0, "a key")
    counts = _with_no_ragged(list(map(len, inputs[:4])), 0)
    shapes = _shapes(serialized.dims(0, "serialized"), counts, inputs[4], attrs)
    return shapes[:4] + shapes[6:10]
