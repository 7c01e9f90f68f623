"""What op families share. This module gathers the names that nearly every family uses."""

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import invalid, unimplemented
from headrace._src.core.context import Context, box, unbox
from headrace._src.core.op import Op, op
from headrace._src.core.registry import raw
from headrace._src.core.signature import Body, Types
from headrace._src.core.spec import Dimension, Dimensions, Shape, Spec, describe, integer_spec

__all__ = [
    "Array",
    "Body",
    "Context",
    "DType",
    "Dimension",
    "Dimensions",
    "Op",
    "Shape",
    "Spec",
    "Types",
    "box",
    "describe",
    "dtypes",
    "integer_spec",
    "invalid",
    "numpy_dtype",
    "op",
    "raw",
    "unbox",
    "unimplemented",
]
