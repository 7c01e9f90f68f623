"""How far apart the sequences of two sparse tensors are."""

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, invalid, op
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.sparse import check_bounds, check_order, filled, run_starts, sparse_sizes
from headrace._src.opkit.types import ANY


def _sequences(indices: Array, values: Array, shape: Array) -> dict[tuple[int, ...], Array]:
    check_bounds(indices[:, :-1], shape[:-1])
    check_order(indices)
    starts = run_starts(indices[:, :-1])
    places = map(tuple, indices[starts, :-1].tolist())
    return dict(zip(places, np.split(values, starts[1:]), strict=False))


def _levenshtein(first: Array, second: Array) -> int:
    costs = steps = np.arange(len(second) + 1)
    for done, each in enumerate(first, 1):
        without_insertions = np.minimum(costs[1:] + 1, costs[:-1] + (second != each))
        # A run of insertions costs its length, so the best one is found by a running minimum.
        costs = np.minimum.accumulate(np.append(done, without_insertions) - steps) + steps
    return int(costs[-1])


@op(
    "hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, "
    "truth_indices: int64, truth_values: T, truth_shape: int64 -> output: float32",
    reads=["hypothesis_shape", "truth_shape"],
    T=ANY,
)
def EditDistance(*inputs: Array, normalize: bool = True) -> Array:
    """The Levenshtein distance along the last axis, by default over the truth's length."""
    sizes = tuple(np.maximum(inputs[2], inputs[5])[:-1].tolist())
    distances, nothing = filled(sizes, np.zeros((), np.float32)), inputs[1][:0]
    shape = np.array([*sizes, 0])
    hypotheses, truths = (_sequences(inputs[at], inputs[at + 1], shape) for at in (0, 3))
    for place in hypotheses.keys() | truths.keys():
        truth = truths.get(place, nothing)
        distance = np.float32(_levenshtein(hypotheses.get(place, nothing), truth))
        distances[place] = distance / np.float32(len(truth)) if normalize else distance
    return distances


@EditDistance.shape
def _edit_distance_shape(*inputs: Spec) -> Shape:
    rank = merge(sparse_sizes(*inputs[:3])[1], sparse_sizes(*inputs[3:])[1], "the ranks")
    if rank is not None and rank < 2:
        raise invalid(f"the sparse tensors must have rank 2 or more, got {rank}")
    first, second = inputs[2].constant, inputs[5].constant
    if first is None or second is None:
        return None if rank is None else (None,) * (rank - 1)
    if (sizes := np.maximum(first, second)[:-1]).min() < 0:
        raise invalid(f"the dense shapes must not be negative, got {first} and {second}")
    return tuple(sizes.tolist())


EditDistance.no_gradient()
