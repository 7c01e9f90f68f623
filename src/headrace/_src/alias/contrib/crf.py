"""Decoding a linear-chain CRF, outside the graph."""

from typing import Any

import numpy as np


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """The best sequence of tags, and its score. `score` has a row for each step."""
    score = np.asarray(score)
    best, came_from = score[0], []
    for row in score[1:]:
        candidates = best[:, np.newaxis] + transition_params
        came_from.append(candidates.argmax(0))
        best = (row + candidates.max(0)).astype(score.dtype)
    tags = [best.argmax()]
    for sources in reversed(came_from):
        tags.append(sources[tags[-1]])
    return tags[::-1], best.max()
