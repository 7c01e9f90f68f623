"""Whole files, and the encodings of bytes, tensors and CSV records."""

from itertools import pairwise
from typing import Any

from headrace._src.api.overrides import elementwise
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.structures.sparse import SparseTensor

Name = str | None


def read_file(filename: Any, name: Name = None) -> Any:
    """The file's bytes, as a scalar."""
    return raw.ReadFile(filename)


def write_file(filename: Any, contents: Any, name: Name = None) -> None:
    """Replace the file's bytes, making its folder if need be."""
    raw.WriteFile(filename, contents)


def matching_files(pattern: Any, name: Name = None) -> Any:
    """The sorted paths that match one glob pattern, or any of a vector of them."""
    return raw.MatchingFiles(pattern)


@elementwise
def encode_base64(input: Any, pad: bool = False, name: Name = None) -> Any:
    """Each string in base64, with the alphabet that suits URLs."""
    return raw.EncodeBase64(input, pad=pad)


@elementwise
def decode_base64(input: Any, name: Name = None) -> Any:
    """The inverse of `encode_base64`."""
    return raw.DecodeBase64(input)


@elementwise
def decode_compressed(bytes: Any, compression_type: str = "", name: Name = None) -> Any:
    """Each string inflated from "ZLIB" or "GZIP"."""
    return raw.DecodeCompressed(bytes, compression_type=compression_type)


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: Any = None,
    name: Name = None,
) -> Any:
    """Each string's bytes as a vector of numbers, first cut or padded to `fixed_length`."""
    options = {"out_type": out_type, "little_endian": little_endian}
    if fixed_length is None:
        return raw.DecodeRaw(input_bytes, **options)
    return raw.DecodePaddedRaw(input_bytes, fixed_length, **options)


def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Any = None,
    name: Name = None,
) -> list[Any]:
    """A tensor for each column, with its default's dtype. An empty default makes it required."""
    if select_cols is not None:
        if any(later <= earlier for earlier, later in pairwise([-1, *select_cols])):
            raise ValueError(f"select_cols must rise strictly, from 0 or more, got {select_cols}")
        if len(select_cols) != len(record_defaults):
            raise ValueError(
                f"there must be a default for each of the {len(select_cols)} selected columns, "
                f"got {len(record_defaults)}"
            )
    return raw.DecodeCSV(
        records,
        record_defaults,
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=na_value,
        select_cols=select_cols,
    )


def decode_json_example(json_examples: Any, name: Name = None) -> Any:
    """Each Example, from its JSON form to its binary one."""
    return raw.DecodeJSONExample(json_examples)


def serialize_tensor(tensor: Any, name: Name = None) -> Any:
    """The bytes of a TensorProto that holds the tensor."""
    return raw.SerializeTensor(convert(tensor))


def parse_tensor(serialized: Any, out_type: Any, name: Name = None) -> Any:
    """The inverse of `serialize_tensor`."""
    return raw.ParseTensor(serialized, out_type=out_type)


def serialize_sparse(sp_input: Any, out_type: Any = dtypes.string, name: Name = None) -> Any:
    """A vector of the three parts of a sparse tensor, each serialized."""
    return raw.SerializeSparse(*SparseTensor.from_value(sp_input)._components, out_type=out_type)


def serialize_many_sparse(sp_input: Any, out_type: Any = dtypes.string, name: Name = None) -> Any:
    """`serialize_sparse` for each row."""
    parts = SparseTensor.from_value(sp_input)._components
    return raw.SerializeManySparse(*parts, out_type=out_type)


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: Name = None
) -> SparseTensor:
    """The inverse of `serialize_many_sparse`."""
    indices, values, shape = raw.DeserializeManySparse(serialized_sparse, dtype=dtype)
    shape.set_shape([rank])
    return SparseTensor(indices, values, shape)
