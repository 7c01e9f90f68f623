"""Second derivatives in a graph or a traced function."""

from typing import Any

from headrace._src.api.graph_gradients import gradients
from headrace._src.api.idioms import joined, listed
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.static import shape_of
from headrace._src.core.tensor import Tensor


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    name: str = "hessians",
) -> list[Tensor]:
    """For each of `xs`, the second derivatives of the sum of `ys`, with its shape twice over."""
    sources = listed(xs)
    results = []
    for source, slope in zip(sources, gradients(ys, sources), strict=True):
        if slope is None:
            raise ValueError(f"ys does not depend on {source!r}")
        if not (count := source.shape.num_elements()):
            raise ValueError(f"each of xs needs a known shape with elements, got {source.shape}")
        flat = raw.Reshape(convert(slope), [-1])
        rows = [gradients(flat[i], source, unconnected_gradients="zero")[0] for i in range(count)]
        shape = shape_of(convert(source))
        results.append(raw.Reshape(raw.Pack(list(map(convert, rows))), joined(shape, shape)))
    return results
