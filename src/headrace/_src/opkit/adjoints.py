"""What the gradient rules of windowed and matrix ops share."""

from collections.abc import Mapping
from typing import Any

from headrace._src.base.dtypes import DType
from headrace._src.core.op import Op
from headrace._src.core.registry import raw


def call_with(op: Op, attrs: Mapping[str, Any], *inputs: Any) -> Any:
    """Call an op with those attributes of a related op that it has too, but for the dtypes."""
    own = op.signature.attributes
    shared = {name: attrs[name] for name in own if name in attrs and own[name].kind != "type"}
    return op(*inputs, **shared)


def as_dtype(x: Any, dtype: DType) -> Any:
    return x if x.dtype is dtype else raw.Cast(x, DstT=dtype)


def product(x: Any, y: Any, adj_x: bool = False, adj_y: bool = False) -> Any:
    return raw.BatchMatMulV2(x, y, adj_x=adj_x, adj_y=adj_y)
