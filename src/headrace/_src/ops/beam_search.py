"""The op of TF1's `contrib.seq2seq`, which frozen translators and recognisers have."""

import numpy as np

from headrace._src.opkit import Array, Shape, Spec, Types, dtypes, invalid, op
from headrace._src.opkit.shapes import merge


@op(
    "step_ids: T, parent_ids: T, max_sequence_lengths: int32, end_token: T -> beams: T",
    T=Types(dtypes.int32),
)
def GatherTree(steps: Array, parents: Array, lengths: Array, end_token: Array) -> Array:
    """The tokens on the way to each last beam, as [time, batch, beam], filled up with the end."""
    count, batch, width = steps.shape
    beams, places = np.full_like(steps, end_token), np.tile(np.arange(width), (batch, 1))
    for time in reversed(range(count)):
        rows = np.flatnonzero(time < lengths)
        here = places[rows]
        if ((here < 0) | (here >= width)).any():
            raise invalid(f"the parents at step {time + 1} must be in [0, {width}), got {here}")
        beams[time, rows] = steps[time, rows[:, None], here]
        places[rows] = parents[time, rows[:, None], here]
    return np.where(np.logical_or.accumulate(beams == end_token), end_token, beams)


@GatherTree.shape
def _gather_tree_shape(steps: Spec, parents: Spec, lengths: Spec, end_token: Spec) -> Shape:
    pairs = zip(steps.dims(3, "step_ids"), parents.dims(3, "parent_ids"), strict=True)
    count, batch, width = (merge(*pair, "the shapes of the steps and parents") for pair in pairs)
    end_token.dims(0, "end_token")
    return count, merge(batch, lengths.dims(1, "the lengths")[0], "the sizes of the batch"), width
