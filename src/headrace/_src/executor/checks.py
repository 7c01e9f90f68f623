"""Runs a node's shape rule on its inputs, as seldom as it can.

A rule costs as much as twenty small kernels, and with text or sparse data nearly every call has
new sizes. But most rules only ask which sizes are equal, so one answer serves for many.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.core.op import KERNEL_FAULTS, check_sizes
from headrace._src.core.spec import Spec
from headrace._src.graph.ir import Node
from headrace._src.opkit.core_ops import ELEMENTWISE
from headrace._src.opkit.shapes import same_as_first

Check = Callable[[Sequence[Array]], None]

REMEMBERED_SHAPES = 256
_SMALL = 8  # Sizes up to this may mean something of their own, such as a rank or a pair.
_LEAST_STAND_IN = 128  # No rank is so high.

# Their rules compare large sizes with nothing but each other, and read at most axes.
_COMPARING = {
    name
    for line in (
        "All Any ArgMax ArgMin BiasAdd ConcatV2 Cumsum ExpandDims GatherNd GatherV2 MatMul Max",
        "Mean Min Pack Prod Select Shape Size Softmax Squeeze Sum Transpose Unique Where ZerosLike",
        "LookupTableFindV2 RaggedTensorToSparse SparseCross SparseFillEmptyRows SparseReshape",
        "SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum StringNGrams TensorListSetItem",
        "_EmbedRows",
    )
    for name in line.split()
}
# Likewise, but they read the size of their result, which may be any that is not negative.
_COUNTING = {"Bincount", "DenseBincount", "RaggedBincount", "SparseBincount", "UnsortedSegmentSum"}


def _only_compares(node: Node) -> bool:
    name = node.op.name
    if name == "StridedSlice":  # Ranges are cut to fit, but a single index has to be inside.
        begin = node.inputs[1].known_ints()
        is_small = begin is not None and all(abs(each) <= _SMALL for each in begin)
        return is_small or not node.attrs["shrink_axis_mask"]
    if name == "Reshape":
        return sorted(node.inputs[1].known_ints() or ()) in ([-1], [-1, 1])
    is_listed = name in _COMPARING or name in _COUNTING or name in ELEMENTWISE
    return is_listed or node.op.shape_rule is same_as_first


def _passing_alike(node: Node) -> Callable[[Sequence[Array]], bool]:
    """Whether the rule passes larger stand-ins for the sizes, which are equal where those are."""
    read = node.op.read_positions(node.attrs)
    varying = [at for at in read if node.inputs[at].constant is None]
    counts = varying if node.op.name in _COUNTING else []
    if node.op.name == "StridedSlice" and not node.attrs["shrink_axis_mask"]:
        read = read[2:]
    exact = [at for at in read if at in varying and at not in counts]
    verdicts: dict[Any, bool] = {}

    def verdict(shapes: list[Any], arrays: Sequence[Array]) -> bool:
        known: dict[int, Any] = {at: arrays[at] for at in read}
        known |= {at: np.array(1 << arrays[at].item().bit_length()) for at in counts}
        pairs = enumerate(zip(node.inputs, shapes, strict=True))
        specs = [Spec(value.dtype, shape, known.get(at)) for at, (value, shape) in pairs]
        if any(specs[at].shape != array.shape for at, array in known.items()):
            return False
        try:
            check_sizes(node.op.infer(specs, node.attrs))
        except KERNEL_FAULTS:
            return False
        return True

    def passes(arrays: Sequence[Array]) -> bool:
        stand_ins: dict[int, int] = {}
        shapes = []
        for array in arrays:
            shape = []
            for size in array.shape:
                if size > _SMALL:
                    larger = _LEAST_STAND_IN + (1 << size.bit_length()) + len(stand_ins)
                    size = stand_ins.setdefault(size, larger)
                shape.append(size)
            shapes.append(tuple(shape))
        if len(stand_ins) > 2 * _SMALL:  # Then two of them might be equal.
            return False
        key: tuple[Any, ...] = tuple(shapes)
        for at in exact:
            key += (arrays[at].tobytes(),)
        for at in counts:
            if arrays[at].ndim or arrays[at].item() < 0:
                return False
            key += (arrays[at].item().bit_length(),)
        if (found := verdicts.get(key)) is None:
            if len(verdicts) >= REMEMBERED_SHAPES:
                verdicts.clear()
            found = verdicts[key] = verdict(shapes, arrays)
        return found

    return passes


def checker(node: Node) -> Check | None:
    """What raises the rule's error for inputs that deserve it. None if there can be none."""
    read = [p for p in node.op.read_positions(node.attrs) if node.inputs[p].constant is None]
    if not node.fault and not read and all(value.is_static for value in node.inputs):
        check_sizes(node.outputs)
        return None
    if not node.fault and any(node.functions()) and node.op.name not in ("Case", "StatelessCase"):
        return None  # The nodes inside check their own inputs.
    passed: set[tuple[Any, ...]] = set()
    holds_objects = any(node.inputs[position].dtype is dtypes.string for position in read)
    passes_alike = None

    def check(arrays: Sequence[Array]) -> None:
        nonlocal passes_alike
        if passes_alike and passes_alike(arrays):
            return
        key: tuple[Any, ...] = tuple([array.shape for array in arrays])
        for position in read:
            array = arrays[position]
            key += (tuple(array.flat) if holds_objects else array.tobytes(),)
        if key not in passed:
            node.op.validate(arrays, node.attrs)
            if len(passed) >= REMEMBERED_SHAPES:
                passed.clear()
            passed.add(key)
            if len(passed) == 2 and not passes_alike and _only_compares(node):
                passes_alike = _passing_alike(node)

    return check
