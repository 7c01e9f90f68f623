"""Gradients as nodes, in a graph or a traced function."""

import types
from collections.abc import Sequence
from typing import Any

from headrace._src.api.idioms import listed
from headrace._src.api.tapes import UnconnectedGradients, wants_zeros
from headrace._src.core.conversion import convert
from headrace._src.core.handlers import current_trace
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor
from headrace._src.graph.tracing import SymbolicTensor, refine
from headrace._src.session.gradients import add_gradients, trace_gradients

NAMES_ITS_NODES = True


def _source(value: Any) -> Tensor:
    """A variable's gradient is that of its handle."""
    return value.handle if hasattr(value, "handle") else convert(value)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """Add nodes for the gradient of the sum of `ys` with respect to each of `xs`.

    grad_ys: the gradient to start from for each of `ys`, in place of ones.
    stop_gradients: tensors to take for constants.
    """
    if (trace := current_trace()) is None:
        raise RuntimeError("gradients works in a graph or a traced function; use a GradientTape")
    fills = wants_zeros(unconnected_gradients)
    targets, given = list(map(convert, listed(ys))), listed(xs)
    seeds = [None] * len(targets) if grad_ys is None else listed(grad_ys)
    if len(seeds) != len(targets):
        raise ValueError(f"there are {len(targets)} ys, but {len(seeds)} grad_ys")
    sources = list(map(_source, given))
    stops = list(map(_source, [] if stop_gradients is None else listed(stop_gradients)))
    if not trace.is_graph:
        seeds = list(map(_seed, seeds, targets))
        found = trace_gradients(trace, targets, seeds, sources, stops)
        return list(map(_zeros_for_none, found, given)) if fills else found
    homes = (x.trace for x in targets if isinstance(x, SymbolicTensor) and x.trace.is_graph)
    graph: Any = next(homes, trace)
    with graph.as_default(), graph.name_scope(name or "gradients"):
        own = [list(map(graph._tensor_for, each)) for each in (targets, sources, stops)]
        seeds = list(map(_seed, seeds, targets))
        found = add_gradients(graph, own[0], seeds, own[1], own[2], _retraced)
        for gradient, each in zip(found, given, strict=True):
            if isinstance(gradient, Tensor) and each.dtype is gradient.dtype:
                refine(gradient, each._dims)
        return list(map(_zeros_for_none, found, given)) if fills else found


def _retraced(function: Any, arguments: Sequence[Tensor]) -> list[Tensor]:
    from headrace._src.saved.reviving.retracing import Retracer  # Only imported TF1 frames need it.

    owner: Any = types.SimpleNamespace(variables={})  # Handles come only as arguments.
    return Retracer(owner).run(function, *arguments)


def _seed(seed: Any, target: Tensor) -> Any:
    if seed is None and target.dtype.is_complex:
        raise TypeError("the gradient of a complex tensor needs an entry in grad_ys")
    if seed is None or isinstance(seed, IndexedSlices):
        return seed
    if (tensor := convert(seed, hint=target.dtype)).dtype is not target.dtype:
        raise TypeError(f"grad_ys must have dtype {target.dtype.name}, got {tensor.dtype.name}")
    return tensor


def _zeros_for_none(gradient: Any, source: Any) -> Any:
    return filled_like(convert(source), 0) if gradient is None else gradient
