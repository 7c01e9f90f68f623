"""Which ops have a form made of routines. Asking does not load LLVM."""

import importlib
from collections.abc import Callable
from typing import TypeAlias

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.graph.ir import Node

# An op for one node: from flat inputs that the shape rule has passed, to a list of results.
Form: TypeAlias = Callable[..., list[Array]]

_SEGMENTS = [f"SparseSegment{kind}" for kind in ("Sum", "Mean", "SqrtN")]
_MAKERS = {
    name: maker
    for maker, names in {
        "examples.parser": ["ParseExample", "ParseExampleV2"],
        "hashing.buckets": ["StringToHashBucketFast"],
        "hashing.cross": ["SparseCross"],
        "lookups.lookup": ["LookupTableFind", "LookupTableFindV2"],
        "segments.bincount": ["Bincount", "DenseBincount"],
        "segments.embedded_rows": ["_EmbedRows"],
        "segments.sparse_segments": [*_SEGMENTS, *(f"{x}WithNumSegments" for x in _SEGMENTS)],
        "segments.unsorted_sum": ["UnsortedSegmentSum"],
        "sparse.filled_rows": ["SparseFillEmptyRows"],
        "sparse.gathered_texts": ["GatherNd"],
        "sparse.padded_rows": ["RaggedTensorToTensor"],
        "sparse.places": ["Where"],
        "strings.comparison": ["Equal", "NotEqual"],
        "strings.ngrams": ["StringNGrams"],
        "strings.split": ["StringSplit", "StringSplitV2"],
    }.items()
    for name in names
}
_ONLY_ON_STRINGS = ("Equal", "NotEqual", "GatherNd")


class GaveUp(Exception):
    """The input is one that a form leaves to the NumPy kernel."""


def may_have_form(node: Node) -> bool:
    if node.op.name in _ONLY_ON_STRINGS and node.inputs[0].dtype is not dtypes.string:
        return False
    if node.op.name == "Where":
        return node.inputs[0].dtype is dtypes.bool_ and node.inputs[0].rank == 2
    return node.op.name in _MAKERS and not node.fault


def form_of(node: Node) -> Form | None:
    module, _, maker = _MAKERS[node.op.name].partition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), maker)(node)
