"""TF1 functions that later versions renamed or dropped."""

import datetime
from typing import Any

from headrace._src.api.maths.clipping import clip_by_norm
from headrace._src.api.v1.variable_scopes import name_scope
from headrace._src.base.errors import unimplemented
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.structures.sparse import SparseTensor


class AggregationMethod:
    """How `gradients` sums the parts of a gradient. Each is a hint."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def forward_compatible(year: int, month: int, day: int) -> bool:
    """Whether what TensorFlow added on this date may be used: true of any date that has passed."""
    return datetime.date(year, month, day) < datetime.date.today()


def op_scope(values: Any, name: Any, default_name: str | None = None) -> Any:
    """`name_scope`, with its first order of parameters."""
    return name_scope(name, default_name, values)


def convert_to_tensor_or_indexed_slices(value: Any, dtype: Any = None, name: Any = None) -> Any:
    """A tensor, unless it is IndexedSlices."""
    return _unless(IndexedSlices, value, dtype)


def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: Any = None) -> Any:
    """A tensor, unless it is a SparseTensor."""
    return _unless(SparseTensor, value, dtype)


def _unless(kind: Any, value: Any, dtype: Any) -> Any:
    if not isinstance(value, kind):
        return convert(value, dtype)
    if dtype is not None and value.dtype != dtype:
        raise ValueError(f"the value must have the dtype {dtype}, got {value.dtype.name}")
    return value


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Any:
    """Scaled down, if need be, until its norm over its number of elements is `clip_norm`."""
    t = convert(t)
    return clip_by_norm(t, clip_norm * raw.Cast(raw.Size(t), DstT=t.dtype))


def load_op_library(library_filename: Any) -> Any:
    """Always an error: such a library is linked to TensorFlow's C++."""
    raise unimplemented(
        f"{library_filename} holds ops built on TensorFlow's C++, which Headrace cannot load; "
        "headrace.extend.register_op adds an op in Python"
    )
