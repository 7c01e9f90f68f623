"""One call into NumPy for the ops that work out sizes and positions, in place of their kernels."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import numpy_dtype
from headrace._src.graph.ir import Node
from headrace._src.opkit.slicing import Masks, numpy_index


def shortcut(node: Node) -> tuple[Callable[..., Any], int] | None:
    """A function, and how many of the op's inputs it takes. A list of inputs counts as one."""
    if not node.inputs or node.fault:
        return None
    (first, *others), result = node.inputs, node.outputs[0]
    is_index = {first.dtype, result.dtype} <= {dtypes.int32, dtypes.int64}
    match node.op.name, [value.constant for value in others]:
        case "StridedSlice", [np.ndarray() as begin, np.ndarray() as end, np.ndarray() as step]:
            return operator.itemgetter(numpy_index(begin, end, step, Masks.of(node.attrs))), 1
        case "StridedSlice", _ if others[2].known_ints() == (1,) and not any(Masks.of(node.attrs)):
            return (lambda x, begin, end: x[begin.item() : end.item()]), 3
        case "Pack", _ if is_index and result.rank == 1:
            return np.array, 1
        case "Pack", [] if node.attrs["axis"] == 0:
            return (lambda values: values[0][None]), 1
        case "ConcatV2", [*_, np.ndarray() as axis]:
            return functools.partial(np.concatenate, axis=axis.item()), 1
        case "Cast", _ if is_index:
            return operator.methodcaller("astype", numpy_dtype(result.dtype)), 1
    return None
