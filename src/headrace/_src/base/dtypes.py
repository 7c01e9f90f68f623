"""Element types, and how each is held in a NumPy array."""

import functools
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from headrace._src.base.errors import unimplemented

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_REFERENCE_OFFSET = 100  # The enum number of a reference to a type is the type's plus this.
_BY_NAME: dict[str, "DType"] = {}
_BY_NUMBER: dict[int, "DType"] = {}


class DType:
    """The type of a tensor's elements. There is one instance for each type."""

    _number: int
    _name: str
    _kind: str

    def __new__(cls, type_enum: Any, handle_data: Any = None) -> "DType":
        if handle_data is not None:
            raise unimplemented("a dtype carries no handle_data")
        return as_dtype(type_enum)

    @property
    def name(self) -> str:
        """The name in Python, such as `float32`."""
        return self._name

    @property
    def as_datatype_enum(self) -> int:
        """The number in TensorFlow's files."""
        return self._number

    @property
    def as_numpy_dtype(self) -> Any:
        """The NumPy type that holds the elements."""
        return numpy_dtype(self) if self.is_quantized else numpy_dtype(self).type

    @cached_property
    def _numpy(self) -> np.dtype[Any]:
        if self._kind in ("string", "handle"):
            return np.dtype(object)
        if self._kind == "quantized":  # TensorFlow's own choice: a record with one field.
            return np.dtype([(self._name, self._name[1:])])
        if self._name not in np.sctypeDict:
            import ml_dtypes  # Only models with such types pay for the import.

            return np.dtype(getattr(ml_dtypes, self._name))
        return np.dtype(self._name)

    @property
    def size(self) -> int:
        """Bytes per element."""
        return self._numpy.itemsize

    @property
    def is_floating(self) -> bool:
        """Whether this is a real floating-point type."""
        return self._kind == "float"

    @property
    def is_integer(self) -> bool:
        """Whether this is an integer type that is not quantized."""
        return self._kind in ("signed", "unsigned")

    @property
    def is_unsigned(self) -> bool:
        """Whether this is an unsigned integer type."""
        return self._kind == "unsigned"

    @property
    def is_complex(self) -> bool:
        """Whether this is a complex type."""
        return self._kind == "complex"

    @property
    def is_bool(self) -> bool:
        """Whether this is the Boolean type."""
        return self._kind == "bool"

    @property
    def is_quantized(self) -> bool:
        """Whether this is a quantized type."""
        return self._kind == "quantized"

    @property
    def is_numeric(self) -> bool:
        """Whether the elements are numbers, quantized ones included."""
        return self._kind not in ("bool", "string", "handle")

    @property
    def is_numpy_compatible(self) -> bool:
        """Whether the elements can be held in a NumPy array."""
        return self._kind != "handle"

    @property
    def base_dtype(self) -> "DType":
        """The type itself, as there are no reference types."""
        return self

    @property
    def real_dtype(self) -> "DType":
        """The type of a complex number's parts. Any other type is its own."""
        return float32 if self is complex64 else float64 if self is complex128 else self

    @cached_property
    def _range(self) -> Any:
        if not self.is_floating and not self.is_integer:
            raise TypeError(f"the dtype {self._name} has no least and greatest value")
        library: Any = np
        if not issubclass(self._numpy.type, np.number):
            import ml_dtypes as library
        return (library.finfo if self.is_floating else library.iinfo)(self._numpy)

    @property
    def min(self) -> Any:
        """The least finite value."""
        return self._range.min

    @property
    def max(self) -> Any:
        """The greatest finite value."""
        return self._range.max

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of intensities in an image of this type."""
        if self.is_integer:
            return 0, self.max
        if self.is_bool:
            return False, True
        if self.is_floating:
            return 0, 1
        raise ValueError(f"the dtype {self._name} has no range of intensities")

    def is_compatible_with(self, other: Any) -> bool:
        """Whether the other names this type."""
        return self is as_dtype(other)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether the other is this type."""
        return self == other

    def most_specific_common_supertype(self, types: Any) -> "DType | None":
        """This type if all the others are the same, else None."""
        return self if all(self == other for other in types) else None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType) or other is None:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self._number

    def __repr__(self) -> str:
        return f"tf.{self._name}"

    def __str__(self) -> str:
        return f"<dtype: {self._name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self._name,)


def _defined(number: int, name: str, kind: str) -> DType:
    dtype = _BY_NAME[name] = _BY_NUMBER[number] = object.__new__(DType)
    dtype._number, dtype._name, dtype._kind = number, name, kind
    return dtype


float32 = _defined(1, "float32", "float")
float64 = _defined(2, "float64", "float")
int32 = _defined(3, "int32", "signed")
uint8 = _defined(4, "uint8", "unsigned")
int16 = _defined(5, "int16", "signed")
int8 = _defined(6, "int8", "signed")
string = _defined(7, "string", "string")
complex64 = _defined(8, "complex64", "complex")
int64 = _defined(9, "int64", "signed")
bool_ = _defined(10, "bool", "bool")
qint8 = _defined(11, "qint8", "quantized")
quint8 = _defined(12, "quint8", "quantized")
qint32 = _defined(13, "qint32", "quantized")
bfloat16 = _defined(14, "bfloat16", "float")
qint16 = _defined(15, "qint16", "quantized")
quint16 = _defined(16, "quint16", "quantized")
uint16 = _defined(17, "uint16", "unsigned")
complex128 = _defined(18, "complex128", "complex")
float16 = _defined(19, "float16", "float")
resource = _defined(20, "resource", "handle")
variant = _defined(21, "variant", "handle")
uint32 = _defined(22, "uint32", "unsigned")
uint64 = _defined(23, "uint64", "unsigned")
float8_e5m2 = _defined(24, "float8_e5m2", "float")
float8_e4m3fn = _defined(25, "float8_e4m3fn", "float")
float8_e4m3fnuz = _defined(26, "float8_e4m3fnuz", "float")
float8_e4m3b11fnuz = _defined(27, "float8_e4m3b11fnuz", "float")
float8_e5m2fnuz = _defined(28, "float8_e5m2fnuz", "float")
int4 = _defined(29, "int4", "signed")
uint4 = _defined(30, "uint4", "unsigned")
int2 = _defined(31, "int2", "signed")
uint2 = _defined(32, "uint2", "unsigned")
float4_e2m1fn = _defined(33, "float4_e2m1fn", "float")

ALL_DTYPES = tuple(_BY_NUMBER.values())


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """How arrays hold `dtype`. Strings are `bytes` objects; handles are any object."""
    return dtype._numpy


def from_number(number: int) -> DType:
    """The type with this number in a file. A reference gives the type that it refers to."""
    found = _BY_NUMBER.get(number) or _BY_NUMBER.get(number - _REFERENCE_OFFSET)
    if found is None:
        raise unimplemented(f"there is no dtype with the number {number}")
    return found


def from_name(name: str) -> DType | None:
    """The type with this Python name, if there is one."""
    return _BY_NAME.get(name)


@functools.lru_cache(64)  # NumPy takes microseconds to spell a dtype's name.
def _of_numpy(held: np.dtype[Any]) -> DType | None:
    return _BY_NAME.get(
        "string" if held.kind in "OSU" else held.names[0] if held.names else held.name
    )


def as_dtype(type_value: Any) -> DType:
    """The DType for a DType, a name, an enum number or a NumPy type."""
    if isinstance(type_value, DType):
        return type_value
    if isinstance(type_value, int):
        found = _BY_NUMBER.get(type_value)
    elif isinstance(type_value, str):
        found = _BY_NAME.get(_ALIASES.get(type_value, type_value))
    elif type_value is float:
        found = float32
    else:
        found = _of_numpy(np.dtype(type_value))
    if found is None or type_value is None:
        raise TypeError(f"{type_value!r} does not name a dtype")
    return found


_ALIASES = {"half": "float16", "float": "float32", "double": "float64"}
