"""Printing each time that a traced function runs."""

import pprint
import sys
import uuid
from typing import Any

from headrace._src.api.scopes import gives_operation
from headrace._src.api.strings.joining import format
from headrace._src.core.composite import Composite
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor_operators import TensorOperators
from headrace._src.structures import nest
from headrace._src.structures.ragged import RaggedTensor

_MARK = uuid.uuid4().hex[:6]  # Stands for a tensor. Users' text may hold braces, but not this.


class _Slot:
    def __repr__(self) -> str:
        return _MARK


def _stream_name(stream: Any) -> str:
    if stream is sys.stdout or stream is sys.stderr:
        return "stdout" if stream is sys.stdout else "stderr"
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    raise ValueError(
        f"output_stream must be sys.stdout, sys.stderr or a file:// name, got {stream!r}"
    )


@gives_operation
def print(*inputs: Any, **kwargs: Any) -> None:
    """Print values, to sys.stderr unless `output_stream` is given.

    summarize: how many elements to show at each end of an axis (3); -1 shows all.
    sep, end: as for Python's print.
    """
    options = {"output_stream": sys.stderr, "summarize": 3, "sep": " ", "end": "\n", "name": None}
    if unknown := kwargs.keys() - options.keys():
        raise ValueError(f"print has no option {min(unknown)!r}")
    options |= kwargs
    tensors: list[Any] = []
    parts = []

    def slot(leaf: Any) -> Any:
        if isinstance(leaf, RaggedTensor):
            tensors.append(leaf)
            return _Slot()
        if isinstance(leaf, Composite):
            return {type(leaf).__name__: nest.map_structure(slot, leaf._components)}
        if not isinstance(leaf, TensorOperators):
            return leaf
        tensors.append(convert(leaf))
        return _Slot()

    for value in inputs:
        parts.append(
            value if isinstance(value, str) else pprint.pformat(nest.map_structure(slot, value))
        )
    template = str(options["sep"]).join(parts)
    summarize: Any = options["summarize"]
    text = format(template, tensors, _MARK, summarize)
    raw.PrintV2(text, output_stream=_stream_name(options["output_stream"]), end=options["end"])
