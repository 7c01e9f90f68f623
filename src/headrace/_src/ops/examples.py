"""Parsing Example messages."""

from typing import Any

from headrace._src.formats import messages
from headrace._src.opkit import Array, DType, Shape, Spec, invalid, op
from headrace._src.opkit.features import (
    FEATURE_TYPES,
    batch_shape,
    check_count,
    dense_output_shapes,
    extract,
    key_names,
    sparse_shapes,
    splits_shape,
)
from headrace._src.opkit.parsing import parse_all
from headrace._src.opkit.shapes import same_as_first
from headrace._src.opkit.strings import elements, mapped
from headrace._src.opkit.types import INDICES

_Outputs = tuple[list[Array], ...]


def _outputs(count: str) -> str:
    return (
        f"sparse_indices: {count} * int64, sparse_values: sparse_types, "
        f"sparse_shapes: {count} * int64, dense_values: Tdense"
    )


def _parse(serialized: Array, sparse: Any, dense: Any, ragged: Any = ((), ())) -> _Outputs:
    """Each kind of feature comes as parallel lists: keys, dtypes, and so on."""
    examples = parse_all("Example", elements(serialized))
    maps = [example.features.feature for example in examples]
    wanted: list[Any] = [zip(*lists, strict=True) for lists in (sparse, dense, ragged)]
    *outputs, splits = extract(maps, serialized.ndim == 1, *wanted)
    return *outputs, splits if serialized.ndim else [each[:0] for each in splits]  # As TensorFlow.


@op(
    "serialized: string, names: string, sparse_keys: Nsparse * string, "
    f"dense_keys: Ndense * string, dense_defaults: Tdense -> {_outputs('Nsparse')}",
    sparse_types=FEATURE_TYPES,
    Tdense=FEATURE_TYPES,
)
def ParseExample(
    serialized: Array,
    names: Array,
    sparse_keys: list[Array],
    dense_keys: list[Array],
    dense_defaults: list[Array],
    *,
    sparse_types: tuple[DType, ...],
    Tdense: tuple[DType, ...],
    dense_shapes: tuple[Shape, ...],
) -> _Outputs:
    """Sparse and dense features from a vector of examples."""
    dense = key_names(dense_keys), Tdense, dense_shapes, dense_defaults
    return _parse(serialized, (key_names(sparse_keys), sparse_types), dense)[:4]


@ParseExample.shape
def _first_version_shape(
    serialized: Spec,
    names: Spec,
    sparse_keys: list[Spec],
    dense_keys: list[Spec],
    dense_defaults: list[Spec],
    *,
    sparse_types: tuple[DType, ...],
    dense_shapes: tuple[Shape, ...],
) -> tuple[list[Shape], ...]:
    batch = serialized.dims(1, "serialized")
    batch_shape(serialized, names)
    for key in (*sparse_keys, *dense_keys):
        key.dims(0, "a key")
    check_count("sparse keys and types", len(sparse_keys), len(sparse_types))
    check_count("dense keys and defaults", len(dense_keys), len(dense_defaults))
    dense = dense_output_shapes(batch, dense_defaults, dense_shapes)
    return *sparse_shapes(len(sparse_types), batch), dense


@op(
    "serialized: string, names: string, sparse_keys: string, dense_keys: string, "
    f"ragged_keys: string, dense_defaults: Tdense -> {_outputs('num_sparse')}, "
    "ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types",
    sparse_types=FEATURE_TYPES,
    Tdense=FEATURE_TYPES,
    ragged_value_types=FEATURE_TYPES,
    ragged_split_types=INDICES.listed(),
)
def ParseExampleV2(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    dense_defaults: list[Array],
    *,
    sparse_types: tuple[DType, ...],
    Tdense: tuple[DType, ...],
    ragged_value_types: tuple[DType, ...],
    dense_shapes: tuple[Shape, ...],
) -> _Outputs:
    """Sparse, dense and ragged features from one example or a vector of them."""
    return _parse(
        serialized,
        (key_names([sparse_keys]), sparse_types),
        (key_names([dense_keys]), Tdense, dense_shapes, dense_defaults),
        (key_names([ragged_keys]), ragged_value_types),
    )


@ParseExampleV2.shape
def _second_version_shape(
    serialized: Spec,
    names: Spec,
    sparse_keys: Spec,
    dense_keys: Spec,
    ragged_keys: Spec,
    dense_defaults: list[Spec],
    **attrs: Any,
) -> tuple[list[Shape], ...]:
    batch = batch_shape(serialized, names)
    sparse, ragged = attrs["num_sparse"], len(attrs["ragged_value_types"])
    check_count("sparse keys and types", sparse_keys.size, sparse, len(attrs["sparse_types"]))
    check_count("dense keys and defaults", dense_keys.size, len(dense_defaults))
    check_count("ragged keys and types", ragged_keys.size, ragged, len(attrs["ragged_split_types"]))
    dense = dense_output_shapes(batch, dense_defaults, attrs["dense_shapes"])
    return *sparse_shapes(sparse, batch), dense, [(None,)] * ragged, [splits_shape(batch)] * ragged


@op(
    f"serialized: string, dense_defaults: Tdense -> {_outputs('num_sparse')}",
    sparse_types=FEATURE_TYPES,
    Tdense=FEATURE_TYPES,
)
def ParseSingleExample(
    serialized: Array,
    dense_defaults: list[Array],
    *,
    sparse_keys: tuple[str, ...],
    dense_keys: tuple[str, ...],
    sparse_types: tuple[DType, ...],
    Tdense: tuple[DType, ...],
    dense_shapes: tuple[Shape, ...],
) -> _Outputs:
    """Sparse and dense features from one example."""
    dense = dense_keys, Tdense, dense_shapes, dense_defaults
    return _parse(serialized, (sparse_keys, sparse_types), dense)[:4]


@ParseSingleExample.shape
def _single_shape(
    serialized: Spec, dense_defaults: list[Spec], **attrs: Any
) -> tuple[list[Shape], ...]:
    batch, count = serialized.dims(0, "serialized"), attrs["num_sparse"]
    check_count(
        "sparse keys and types", count, len(attrs["sparse_keys"]), len(attrs["sparse_types"])
    )
    check_count("dense keys and defaults", len(attrs["dense_keys"]), len(dense_defaults))
    dense = dense_output_shapes(batch, dense_defaults, attrs["dense_shapes"])
    return *sparse_shapes(count, batch), dense


@op("json_examples: string -> binary_examples: string")
def DecodeJSONExample(json_examples: Array) -> Array:
    """Each example, from protobuf's JSON form to its binary one."""
    from google.protobuf import json_format

    def convert(text: bytes) -> bytes:
        try:
            return json_format.Parse(text, messages.Example()).SerializeToString(deterministic=True)
        except json_format.ParseError as error:
            raise invalid(f"each string must be an Example in JSON: {error}") from None

    return mapped(convert, json_examples)


DecodeJSONExample.shape(same_as_first)
