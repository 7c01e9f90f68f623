"""Which nodes native code can run. Asking does not load LLVM."""

import math
from collections.abc import Sequence

from headrace._src.base import dtypes
from headrace._src.core.op import Op
from headrace._src.graph.ir import Node
from headrace._src.jit.kernels import arithmetic
from headrace._src.opkit.core_ops import ELEMENTWISE

VIEWS = {"Reshape", "Transpose", "BroadcastTo", "ReverseV2", "StridedSlice"}
CONVOLUTIONS = {"Conv2D", "Conv3D"}
CONTRACTIONS = {"BatchMatMulV2", "Einsum"}
PRODUCTS = {*CONTRACTIONS, *CONVOLUTIONS}
POOLS = {"MaxPool": "Peak", "MaxPool3D": "Peak", "AvgPool": "Mean", "AvgPool3D": "Mean"}
WINDOWS = {"DepthwiseConv2dNative", *POOLS}
CORE = {*ELEMENTWISE, *VIEWS, *PRODUCTS, *WINDOWS, *arithmetic.REDUCTIONS}
CORE |= {"ConcatV2", "PadV2", "GatherV2"}

_MOST_ELEMENTS = 2**31 - 1  # Offset tables hold int32.


def has_lowering(op: Op) -> bool:
    """Whether the op is a core op or may expand into some."""
    return (op.name in CORE or op.expansion is not None) and not op.stateful


def may_compile(node: Node) -> bool:
    """Whether the node may run as native code, whatever its shapes turn out to be."""
    return has_lowering(node.op) and is_numeric(node)


def is_numeric(node: Node) -> bool:
    return all(value.dtype in arithmetic.ELEMENTS for value in (*node.inputs, *node.outputs))


def may_expand(node: Node) -> bool:
    """Whether the node is one that expansions are written for."""
    sizes = [value.size for value in (*node.inputs, *node.outputs)]
    read = node.op.read_positions(node.attrs)
    if not may_compile(node) or any(node.inputs[position].constant is None for position in read):
        return False
    return all(size is not None and (size or at in read) for at, size in enumerate(sizes))


def lowers(node: Node) -> bool:
    """Whether the node, as it stands, is a core op in the form that has a kernel."""
    name, attrs, inputs = node.op.name, node.attrs, node.inputs
    if name == "_Scan":  # Made only with a body that lowers.
        return is_numeric(node) and all((v.size or 0) <= _MOST_ELEMENTS for v in node.outputs)
    if name not in CORE or node.fault or not may_expand(node):
        return False
    if any((value.size or 0) > _MOST_ELEMENTS for value in (*inputs, *node.outputs)):
        return False
    dtype, result = inputs[0].dtype, node.outputs[0].dtype
    if name in arithmetic.ON_FLOATS:
        return dtype.is_floating
    if name in (*arithmetic.ON_FLOAT32, *PRODUCTS, *WINDOWS) and dtype is not dtypes.float32:
        return False
    if name in CONVOLUTIONS or name in WINDOWS:
        return _is_plain_window(node)
    match name:
        case "Cast":
            return not attrs["Truncate"] and not (dtype.is_floating and result is dtypes.uint8)
        case "Equal" | "NotEqual":
            return attrs["incompatible_shape_error"]
        case "StridedSlice":
            return slice_ranges(node) is not None
        case "PadV2":
            return inputs[2].constant is not None
        case "GatherV2":
            return attrs["batch_dims"] == 0 and inputs[1].dtype in (dtypes.int32, dtypes.int64)
        case "BatchMatMulV2":
            return not (attrs["adj_x"] or attrs["adj_y"])
        case "Einsum":
            return einsum_terms(node) is not None
    return True


def _is_plain_window(node: Node) -> bool:
    attrs = node.attrs
    if attrs["padding"] != "VALID" or not attrs["data_format"].endswith("C"):
        return False
    spreads = [attrs[name] for name in ("strides", "dilations", "ksize") if name in attrs]
    is_spatial = all(each[0] == each[-1] == 1 for each in spreads)
    return is_spatial and (node.op.name != "DepthwiseConv2dNative" or node.inputs[1].static[3] == 1)


def slice_ranges(node: Node) -> list[range] | None:
    """A StridedSlice's range on each axis, if it has the core form."""
    shape = node.inputs[0].static
    bounds = [value.known_ints() or () for value in node.inputs[1:]]
    if any(value for name, value in node.attrs.items() if name.endswith("_mask")):
        return None
    if len(bounds[0]) != len(shape):
        return None
    parts = list(zip(*bounds, shape, strict=True))
    if not all(0 <= begin < end <= size and step > 0 for begin, end, step, size in parts):
        return None
    return [range(begin, end, min(step, size)) for begin, end, step, size in parts]


def einsum_terms(node: Node) -> tuple[str, str, str] | None:
    """The letters of an Einsum's two operands and its result, if it has the core form."""
    sources, _, result = node.attrs["equation"].partition("->")
    terms = [*sources.split(","), result]
    letters = "".join(terms)
    if len(terms) != 3 or not letters.isalpha() or any(len(set(t)) < len(t) for t in terms):
        return None
    values = (*node.inputs, *node.outputs)
    sizes = set(zip(letters, (size for value in values for size in value.static), strict=True))
    if len(sizes) > len(set(letters)) or any(letters.count(letter) < 2 for letter in letters):
        return None
    return terms[0], terms[1], terms[2]


def product_terms(node: Node) -> Sequence[Sequence[object]]:
    """A label for each axis of a contraction's two operands and of its result."""
    if node.op.name == "Einsum" and (terms := einsum_terms(node)):
        return terms
    leading = [range(2 - len(value.static), 0) for value in (*node.inputs, *node.outputs)]
    return [(*axes, *last) for axes, last in zip(leading, ("mk", "kn", "mn"), strict=True)]


_FILTERS = {*CONVOLUTIONS, "Conv", "DepthwiseConv2dNative", "_FusedConv2D", "FusedPadConv2D"}
_SPREADS = {"Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"}
_FILTER_GRADIENTS = {
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
}
_MATRICES = {"MatMul", "_FusedMatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"}
# Ops that NumPy only makes a view for, and ops whose NumPy kernels take several calls.
_MOVES = {*VIEWS, "Squeeze", "ExpandDims", "Slice", "Split", "SplitV", "Unpack", "Shape", "Size"}
_LONG = {*_FILTERS, *_SPREADS, *_MATRICES, *POOLS, "MaxPoolV2", "Softmax", "LogSoftmax", "LRN"}
_LONG |= {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "LSTMBlockCell", "GRUBlockCell"}
_LONG |= {"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"}
_LONG |= {*_FILTER_GRADIENTS, "MaxPoolGrad", "MaxPoolGradV2", "AvgPoolGrad", "AvgPool3DGrad"}
_LONG |= {"ResizeBilinear", "ResizeBicubic", "PartitionedCall", "_Scan"}


def multiplies(node: Node) -> bool:
    """Whether the node is a product or a convolution."""
    return any(node.op.name in names for names in (_MATRICES, _SPREADS, _FILTERS))


def multiply_adds(node: Node) -> int:
    """Roughly the work in a node, counting what is known of its shapes."""
    name, outputs = node.op.name, sum(value.size or 0 for value in node.outputs)
    sizes = [value.size or 0 for value in node.inputs]
    if name in _MATRICES:
        return math.isqrt(math.prod(sizes[:2]) * outputs)
    if name in _SPREADS and sizes[1]:
        return sizes[2] * sizes[1] // node.inputs[1].static[-1]
    if name in _FILTER_GRADIENTS and outputs and sizes[2]:
        taps = node.outputs[0].static[: -2 if name.startswith("Depthwise") else -1]
        return sizes[2] * math.prod(taps)
    if name in _FILTERS and outputs:
        filters = node.inputs[2 if name == "FusedPadConv2D" else 1]
        summed = slice(-2 if name == "DepthwiseConv2dNative" else -1)
        return outputs * math.prod(filters.static[summed] if filters.size else [])
    return outputs


def gain(node: Node) -> float:
    """About how many cheap NumPy calls compiling the node saves."""
    if node.op.name in _MOVES or node.op.name in _LONG:
        return 3 * (node.op.name in _LONG)
    # Counters and sizes come in runs with about as many inputs and results to copy as ops.
    is_index = all(x.rank == 0 and not x.dtype.is_floating for x in node.outputs)
    return 0.4 if is_index else 1
