"""Lookup tables: making, filling, reading and writing them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base.errors import data_loss, out_of_range
from headrace._src.fs import files, mistakes
from headrace._src.opkit import (
    Array,
    Context,
    DType,
    Shape,
    Spec,
    describe,
    dtypes,
    invalid,
    op,
    raw,
    unbox,
)
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.tables import DenseTable, FixedTable, Table
from headrace._src.opkit.types import ANY, INDICES

_KEYS = INDICES | dtypes.string
_HANDLES = {"": "Ref(string)", "V2": "resource"}
_LINE_NUMBER, _WHOLE_LINE = -1, -2


def _check_dtypes(table: Table, key_dtype: DType, value_dtype: DType) -> Table:
    if table.key_dtype is not key_dtype or table.value_dtype is not value_dtype:
        held = f"{table.key_dtype.name} to {table.value_dtype.name}"
        raise invalid(f"the table must map {key_dtype.name} to {value_dtype.name}, got {held}")
    return table


def _shared(context: Context, container: str, name: str, made: Table) -> Table:
    table = context.shared("table", container, name, lambda: made)
    return _check_dtypes(table, made.key_dtype, made.value_dtype)


def _define_maker(name: str, shared: Any, anonymous: Any, inputs: Any = ("", "")) -> list[Any]:
    """The three ops for a kind of table: by reference, by name, and anew on each run."""
    options: dict[str, Any] = {"key_dtype": _KEYS, "value_dtype": ANY}
    options |= {"stateful": True, "removable": True}
    hints = {"use_node_name_sharing": False}  # A table without a name goes by its node's anyway.
    made = [
        op(f"{text} -> table_handle: {handle}", name=name + version, hints=hints, **options)(shared)
        for text, (version, handle) in zip(inputs, _HANDLES.items(), strict=True)
    ]
    text = f"{inputs[1]} -> table_handle: resource"
    made.append(op(text, name=f"Anonymous{name}", **options)(anonymous))
    for each in made:
        each.shape(_maker_shape)
    return made


def _maker_shape(*markers: Spec) -> Shape:
    shape = merge_shapes(*(each.shape for each in markers), what="the shapes of the special keys")
    if shape is not None and (len(shape) > 1 or 0 in shape):
        raise invalid(f"a key must be a scalar or a vector with elements, got {describe(shape)}")
    return ()


def _define_scalar_maker(name: str, kind: type[Table]) -> None:
    def anonymous(*, key_dtype: DType, value_dtype: DType) -> Table:
        return kind(key_dtype, value_dtype)

    def shared(
        *,
        key_dtype: DType,
        value_dtype: DType,
        container: str = "",
        shared_name: str = "",
        context: Context,
    ) -> Table:
        table = context.shared(
            "table", container, shared_name, lambda: kind(key_dtype, value_dtype)
        )
        return _check_dtypes(table, key_dtype, value_dtype)

    _define_maker(name, shared, anonymous)


_define_scalar_maker("HashTable", FixedTable)
_define_scalar_maker("MutableHashTable", Table)


def _of_vectors(*, key_dtype: DType, value_dtype: DType, value_shape: Shape = ()) -> Table:
    return Table(key_dtype, value_dtype, Spec(value_dtype, value_shape).static)


def _shared_of_vectors(
    *,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape = (),
    container: str = "",
    shared_name: str = "",
    context: Context,
) -> Table:
    made = _of_vectors(key_dtype=key_dtype, value_dtype=value_dtype, value_shape=value_shape)
    return _shared(context, container, shared_name, made)


def _check_value_shape(*, value_shape: Shape) -> None:
    if value_shape is None or len(value_shape) > 1 or None in value_shape:
        raise invalid(
            f"a value must have a known shape of rank 0 or 1, got {describe(value_shape)}"
        )


for _op in _define_maker("MutableHashTableOfTensors", _shared_of_vectors, _of_vectors):
    _op.check(_check_value_shape)


def _dense(
    *markers: Array,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape = (),
    initial_num_buckets: int = 131072,
    max_load_factor: float = 0.8,
) -> Table:
    shape = Spec(value_dtype, value_shape).static
    return DenseTable(
        key_dtype, value_dtype, shape, list(markers), initial_num_buckets, max_load_factor
    )


def _shared_dense(
    *markers: Array,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape = (),
    initial_num_buckets: int = 131072,
    max_load_factor: float = 0.8,
    container: str = "",
    shared_name: str = "",
    context: Context,
) -> Table:
    shape = Spec(value_dtype, value_shape).static
    made = DenseTable(
        key_dtype, value_dtype, shape, list(markers), initial_num_buckets, max_load_factor
    )
    return _shared(context, container, shared_name, made)


def _check_dense(*, value_shape: Shape, initial_num_buckets: int, max_load_factor: float) -> None:
    _check_value_shape(value_shape=value_shape)
    if initial_num_buckets < 4 or initial_num_buckets.bit_count() != 1:
        raise invalid(f"the buckets must number a power of 2 from 4 up, got {initial_num_buckets}")
    if not 0 < max_load_factor < 1:
        raise invalid(f"max_load_factor must be between 0 and 1, got {max_load_factor}")


_MARKERS = "empty_key: key_dtype", "empty_key: key_dtype, deleted_key: key_dtype"
for _op in _define_maker("MutableDenseHashTable", _shared_dense, _dense, _MARKERS):
    _op.check(_check_dense)


def _method(name: str, text: str, rule: Any, **options: Any) -> Callable[[Any], Any]:
    """Define both versions of an op from one kernel. They differ in the type of the handle."""

    def define(kernel: Any) -> Any:
        for version, handle in _HANDLES.items():
            signature = f"table_handle: {handle}{text}"
            op(signature, name=name + version, stateful=True, **options)(kernel).shape(rule)
        return kernel

    return define


def _unknown(*inputs: Spec) -> None:
    """Only the table knows the shapes of its keys and values."""


@_method(
    "LookupTableFind",
    ", keys: Tin, default_value: Tout -> values: Tout",
    _unknown,
    Tin=_KEYS,
    Tout=ANY,
    removable=True,
)
def _find(handle: Array, keys: Array, default: Array, *, Tin: DType, Tout: DType) -> Array:
    table = _check_dtypes(unbox(handle, Table), Tin, Tout)
    with table.lock:
        return table.find(keys, default)


@_method("LookupTableSize", " -> size: int64", lambda handle: (), removable=True)
def _size(handle: Array) -> int:
    table = unbox(handle, Table)
    with table.lock:
        return len(table)


@_method(
    "LookupTableExport",
    " -> keys: Tkeys, values: Tvalues",
    lambda handle: (None, None),
    Tkeys=_KEYS,
    Tvalues=ANY,
    removable=True,
)
def _export(handle: Array, *, Tkeys: DType, Tvalues: DType) -> tuple[Array, Array]:
    table = _check_dtypes(unbox(handle, Table), Tkeys, Tvalues)
    with table.lock:
        return table.export()


@_method("LookupTableInsert", ", keys: Tin, values: Tout ->", _unknown, Tin=_KEYS, Tout=ANY)
def _insert(handle: Array, keys: Array, values: Array, *, Tin: DType, Tout: DType) -> None:
    table = _check_dtypes(unbox(handle, Table), Tin, Tout)
    with table.lock:
        table.insert(keys, values)


@_method("LookupTableImport", ", keys: Tin, values: Tout ->", _unknown, Tin=_KEYS, Tout=ANY)
def _import(handle: Array, keys: Array, values: Array, *, Tin: DType, Tout: DType) -> None:
    table = _check_dtypes(unbox(handle, Table), Tin, Tout)
    with table.lock:
        table.load(keys, values)


@op("table_handle: resource, keys: Tin ->", Tin=_KEYS, stateful=True)
def LookupTableRemoveV2(handle: Array, keys: Array, *, Tin: DType) -> None:
    table = unbox(handle, Table)
    with _check_dtypes(table, Tin, table.value_dtype).lock:
        table.remove(keys)


LookupTableRemoveV2.shape(_unknown)


def _initialize_shape(handle: Spec, keys: Spec, values: Spec) -> None:
    keys.dims(1, "the keys")
    values.dims(1, "the values")


@_method(
    "InitializeTable", ", keys: Tkey, values: Tval ->", _initialize_shape, Tkey=_KEYS, Tval=ANY
)
def _initialize(handle: Array, keys: Array, values: Array, *, Tkey: DType, Tval: DType) -> None:
    unbox(handle, FixedTable)
    _import(handle, keys, values, Tin=Tkey, Tout=Tval)


def _lines(path: str, count: int) -> list[bytes]:
    """The first `count` lines, or all for -1."""
    lines = files.read_bytes(path).replace(b"\r\n", b"\n").removesuffix(b"\r").split(b"\n")
    if lines[0].startswith(mistakes.LFS_POINTER):  # Or every word would be an unknown one.
        raise data_loss(f"{path} is {mistakes.LFS}")
    if not lines[-1]:
        lines.pop()
    if len(lines) < count:
        raise invalid(f"{path} must have {count} lines, got {len(lines)}")
    lines = lines if count < 0 else lines[:count]
    if not lines:
        raise out_of_range(f"{path} must give at least one line")
    if b"" in lines:
        raise invalid(f"{path} must have no empty line, got one at line {lines.index(b'') + 1}")
    return lines


def _column(lines: list[bytes], index: int, delimiter: bytes, dtype: DType, offset: int) -> Array:
    if index == _LINE_NUMBER:
        if dtype is not dtypes.int64:
            raise invalid(f"a table must take line numbers as int64, got {dtype.name}")
        return np.arange(len(lines), dtype=np.int64) + offset
    if index == _WHOLE_LINE and not (dtype.is_integer or dtype is dtypes.string):
        raise invalid(f"a table must take whole lines as strings or integers, got {dtype.name}")
    if index >= 0:
        fields = [line.split(delimiter)[index : index + 1] for line in lines]
        if [] in fields:
            raise invalid(
                f"each line must have {index + 1} columns, not line {fields.index([]) + 1}"
            )
        lines = [field for (field,) in fields]
    texts = np.array(lines, object)
    if dtype is dtypes.string:
        return texts
    if dtype not in (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64):
        raise invalid(f"a table cannot read {dtype.name} from text")
    numbers: Array = raw.StringToNumber.kernel(texts, out_type=dtype)
    # Of the numbers that are written out, TensorFlow adds the offset to 32-bit integers alone.
    return numbers + np.int32(offset) if dtype is dtypes.int32 else numbers


def _text_file_shape(handle: Spec, filename: Spec, **attrs: Any) -> None:
    filename.dims(0, "the filename")
    if len(attrs["delimiter"]) != 1:
        raise invalid(f"the delimiter must be one byte, got {attrs['delimiter']!r}")
    for name, least in (("key_index", -2), ("value_index", -2), ("vocab_size", -1)):
        if attrs[name] < least:
            raise invalid(f"{name} must be {least} or more, got {attrs[name]}")


@_method("InitializeTableFromTextFile", ", filename: string ->", _text_file_shape)
def _initialize_from_text_file(
    handle: Array,
    filename: Array,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: bytes = b"\t",
    offset: int = 0,
    context: Context,
) -> None:
    table = unbox(handle, FixedTable)
    if not filename.item():
        raise invalid("the filename must not be empty")
    lines = _lines(context.files.readable(filename.item()), vocab_size)
    with table.lock:
        if not table.is_filled:  # Several initialisers may share a table, and the first wins.
            keys = _column(lines, key_index, delimiter, table.key_dtype, offset)
            table.load(keys, _column(lines, value_index, delimiter, table.value_dtype, offset))


no_gradients(
    "HashTable HashTableV2 InitializeTable InitializeTableFromTextFile "
    "InitializeTableFromTextFileV2 InitializeTableV2 LookupTableFind LookupTableFindV2 "
    "LookupTableInsert LookupTableInsertV2 LookupTableSize LookupTableSizeV2 "
    "MutableDenseHashTable MutableDenseHashTableV2 MutableHashTable MutableHashTableOfTensors "
    "MutableHashTableOfTensorsV2 MutableHashTableV2"
)
