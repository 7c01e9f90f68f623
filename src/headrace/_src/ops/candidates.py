"""Samples of classes, for losses that cannot afford to score every class."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.fs import files
from headrace._src.opkit import Array, Context, Op, Shape, Spec, invalid, op
from headrace._src.opkit.draws import Draws
from headrace._src.opkit.philox import reserve
from headrace._src.opkit.shapes import merge

_SAMPLER = (
    "true_classes: int64 -> sampled_candidates: int64, true_expected_count: float32, "
    "sampled_expected_count: float32"
)
_BLOCKS_PER_SAMPLE = 512
_MOST_TRIES = 1 << 22

Results = tuple[Array, Array, Array]


def _sampled(
    true_classes: Array,
    draw: Callable[[Draws], int],
    chance: Callable[[Array], Array],
    count: int,
    unique: bool,
    classes: int,
    seeding: tuple[Context, int, int],
) -> Results:
    """The samples, and how often each true class and each sample is expected among them."""
    if ((true_classes < 0) | (true_classes >= classes)).any():
        raise invalid(f"true_classes must be in [0, {classes}), got {true_classes.tolist()}")
    if unique and count > classes:
        raise invalid(f"there must be {count} classes for unique samples, got {classes}")
    draws = Draws(reserve(*seeding, _BLOCKS_PER_SAMPLE * count))
    chosen: dict[int, int] = {}
    tries = 0
    while len(chosen) < count:
        if tries == count + _MOST_TRIES:
            raise invalid(f"{count} classes must be likely enough to draw, got {len(chosen)}")
        sample = draw(draws)
        chosen[sample if unique else tries] = sample
        tries += 1
    samples = np.array(list(chosen.values()), np.int64)

    def expected(ids: Array) -> Array:
        each = chance(ids).astype(np.float32)
        return each * count if tries == count else -np.expm1(tries * np.log1p(-each))

    return samples, expected(true_classes), expected(samples)


def _over_range(name: str, distribution: Callable[[int, Array, Context], Any]) -> Op:
    @op(_SAMPLER, name=name, stateful=True)
    def defined(
        true_classes: Array,
        *,
        context: Context,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int = 0,
        seed2: int = 0,
    ) -> Results:
        if range_max < 1:
            raise invalid(f"range_max must be positive, got {range_max}")
        draw, chance = distribution(range_max, true_classes, context)
        seeding = context, seed, seed2
        return _sampled(true_classes, draw, chance, num_sampled, unique, range_max, seeding)

    return defined


def _uniform(classes: int, *_: Any) -> Any:
    return lambda draws: draws.below(classes, 64), lambda ids: np.full(ids.shape, 1 / classes)


def _log_uniform(classes: int, *_: Any) -> Any:
    span = math.log1p(classes)
    return (
        lambda draws: (int(math.exp(draws.double() * span)) - 1) % classes,
        lambda ids: np.log((ids + 2.0) / (ids + 1.0)) / span,
    )


def _learned(classes: int, true_classes: Array, context: Context) -> Any:
    """In proportion to one more than how often each class was true in earlier calls."""
    limits.check_tensor_size([classes], 8)
    counts = context.at(f"{context.node}/counts").state(lambda: np.ones(classes, np.int64))
    before, totals = counts.copy(), counts.cumsum()
    np.add.at(counts, true_classes[(true_classes >= 0) & (true_classes < classes)], 1)
    return (
        lambda draws: int(totals.searchsorted(draws.below(int(totals[-1])), "right")),
        lambda ids: before[ids] / totals[-1],
    )


UniformCandidateSampler = _over_range("UniformCandidateSampler", _uniform)
LogUniformCandidateSampler = _over_range("LogUniformCandidateSampler", _log_uniform)
LearnedUnigramCandidateSampler = _over_range("LearnedUnigramCandidateSampler", _learned)


def _alias_table(weights: Array) -> tuple[list[float], list[int]]:
    """Walker's method: slot i gives i with the first list's chance, else the second's class."""
    shares = (weights.astype(np.float64) * len(weights) / weights.sum(dtype=np.float64)).tolist()
    chances, aliases = [1.0] * len(shares), list(range(len(shares)))
    short = [slot for slot, share in enumerate(shares) if share < 1]
    ample = [slot for slot, share in enumerate(shares) if share >= 1]
    while short and ample:
        taker, giver = short.pop(), ample.pop()
        chances[taker], aliases[taker] = shares[taker], giver
        shares[giver] -= 1 - shares[taker]
        (short if shares[giver] < 1 else ample).append(giver)
    return chances, aliases


@op(_SAMPLER, stateful=True)
def FixedUnigramCandidateSampler(
    true_classes: Array,
    *,
    context: Context,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Sequence[float] = (),
    seed: int = 0,
    seed2: int = 0,
) -> Results:
    """In proportion to given weights, or to the last field of each line of a file."""
    if bool(vocab_file) == bool(unigrams):
        raise invalid("exactly one of vocab_file and unigrams must be given")
    if not 0 <= shard < num_shards:
        raise invalid(f"shard must be in [0, {num_shards}), got {shard}")

    def prepared() -> Any:
        given = unigrams
        if vocab_file:
            lines = files.read_bytes(context.files.readable(vocab_file)).splitlines()
            given = [float(line.rpartition(b",")[2]) for line in lines if line]
        limits.check_tensor_size([num_reserved_ids], 4)
        powers = np.array(given, np.float32) ** np.float32(distortion)
        # As in TensorFlow, the ids go on from how many of the reserved ones this shard has.
        reserved = len(range(shard, num_reserved_ids, num_shards))
        weights = np.pad(powers[(shard - reserved) % num_shards :: num_shards], (reserved, 0))
        if len(weights) != range_max:
            raise invalid(f"there must be range_max ({range_max}) weights, got {len(weights)}")
        return weights / weights.sum(), *_alias_table(weights)

    shares, chances, aliases = context.at(f"{context.node}/table").state(prepared)

    def draw(draws: Draws) -> int:
        coin, slot = draws.single(), draws.below(range_max)
        return slot if coin < chances[slot] else aliases[slot]

    seeding = context, seed, seed2
    return _sampled(true_classes, draw, shares.take, num_sampled, unique, range_max, seeding)


@op(_SAMPLER, stateful=True)
def AllCandidateSampler(
    true_classes: Array,
    *,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int = 0,
    seed2: int = 0,
) -> Results:
    """Every class once."""
    return np.arange(num_sampled), np.ones(true_classes.shape), np.ones(num_sampled)


def _rows(true_classes: Spec, num_true: int) -> int | None:
    rows, columns = true_classes.dims(2, "true_classes")
    merge(columns, num_true, "the columns of true_classes and num_true")
    return rows


@UniformCandidateSampler.shape
@LogUniformCandidateSampler.shape
@LearnedUnigramCandidateSampler.shape
@FixedUnigramCandidateSampler.shape
@AllCandidateSampler.shape
def _sampler_shape(true_classes: Spec, *, num_true: int, num_sampled: int) -> tuple[Shape, ...]:
    if num_sampled < 1:
        raise invalid(f"num_sampled must be positive, got {num_sampled}")
    return (num_sampled,), (_rows(true_classes, num_true), num_true), (num_sampled,)


@op(
    "true_classes: int64, sampled_candidates: int64 -> indices: int32, ids: int64, weights: float32"
)
def ComputeAccidentalHits(
    true_classes: Array, sampled_candidates: Array, *, num_true: int, seed: int = 0, seed2: int = 0
) -> Results:
    """Where a true class was sampled: its row, the sample's place, and a logit that hides it."""
    places = {sample: place for place, sample in enumerate(sampled_candidates.tolist())}
    is_hit = np.isin(true_classes, sampled_candidates)
    ids = np.array([places[each] for each in true_classes[is_hit].tolist()], np.int64)
    return is_hit.nonzero()[0], ids, np.full(len(ids), np.finfo(np.float32).min)


@ComputeAccidentalHits.shape
def _hits_shape(true_classes: Spec, sampled: Spec, *, num_true: int) -> tuple[Shape, ...]:
    _rows(true_classes, num_true)
    sampled.dims(1, "sampled_candidates")
    return (None,), (None,), (None,)
