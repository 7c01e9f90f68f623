"""The backward walk over a tape's entries."""

import functools
from collections.abc import Sequence, Set
from typing import Any

from headrace._src.autodiff.recording import Entry, dense, unchanged
from headrace._src.base import dtypes
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor


def walk(
    record: Sequence[Entry],
    known: Set[int],
    targets: Sequence[Tensor],
    seeds: Sequence[Any],
    sources: Sequence[Tensor],
) -> list[Any]:
    """Each source's gradient, or None. A seed of None stands for ones."""
    kept = {source._identity for source in sources} & known
    reached, entries = set(kept), []
    for entry in record:
        if not reached.isdisjoint(entry[0]):
            reached.update(entry[1])
            entries.append(entry)
    reached &= known
    pending: dict[int, list[Any]] = {}
    for target, seed in zip(targets, seeds, strict=True):
        if target._identity in reached:
            seed = filled_like(target, 1) if seed is None else seed
            pending.setdefault(target._identity, []).append(seed)
    is_reached = reached.__contains__
    for inputs, outputs, backward, tensors, facts in reversed(entries):
        if len(outputs) == 1 and outputs[0] not in kept:
            if (gradients := pending.pop(outputs[0], None)) is None:
                continue
            if len(gradients) > 1:
                gradients = [total_of(gradients)]
            if backward is unchanged and inputs[0] in reached:
                pending.setdefault(inputs[0], []).append(gradients[0])
                continue
        elif pending.keys().isdisjoint(outputs):
            continue
        else:
            gradients = [_taken(pending, identity, identity in kept) for identity in outputs]
        found = backward(gradients, list(map(is_reached, inputs)), tensors, facts)
        if len(found) != len(inputs):
            raise ValueError(f"there must be {len(inputs)} gradients, got {len(found)}")
        for position, identity in enumerate(inputs):
            if (gradient := found[position]) is not None and identity in reached:
                pending.setdefault(identity, []).append(gradient)
    return [_taken(pending, source._identity, True) for source in sources]


def _taken(pending: dict[int, list[Any]], identity: int, is_kept: bool) -> Any:
    if (terms := pending.pop(identity, None)) is None:
        return None
    total = terms[0] if len(terms) == 1 else total_of(terms)
    if is_kept:
        pending[identity] = [total]
    return total


def total_of(terms: Sequence[Any]) -> Any:
    """The sum of gradients, which stays sparse if all of them are."""
    if not all(type(term) is IndexedSlices for term in terms):
        tensors = list(map(dense, terms))
        if tensors[0].dtype is dtypes.variant:
            return raw.AddN(tensors)
        return functools.reduce(raw.AddV2.pair, tensors)
    indices = [term.indices for term in terms]
    if len({each.dtype for each in indices}) > 1:
        indices = [raw.Cast(each, DstT=dtypes.int64) for each in indices]
    values = raw.ConcatV2([term.values for term in terms], 0)
    return IndexedSlices(values, raw.ConcatV2(indices, 0), terms[0].dense_shape)
