"""Samples of classes, with how often each true class and each sample is expected among them."""

from typing import Any

from headrace._src.api.idioms import named
from headrace._src.api.random.seeds import seed_attrs
from headrace._src.core.registry import raw


def _sample(
    operation: Any,
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: Any,
    **attrs: Any,
) -> Any:
    attrs |= {"num_true": num_true, "num_sampled": num_sampled, "unique": unique}
    return named(operation, operation(true_classes, **attrs, **seed_attrs(seed)))


def uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Each class below `range_max` is as likely as any other."""
    return _sample(
        raw.UniformCandidateSampler,
        true_classes,
        num_true,
        num_sampled,
        unique,
        seed,
        range_max=range_max,
    )


def log_uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Classes follow Zipf's law, so lower ones are likelier."""
    return _sample(
        raw.LogUniformCandidateSampler,
        true_classes,
        num_true,
        num_sampled,
        unique,
        seed,
        range_max=range_max,
    )


def learned_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Classes are as likely as they were often true in earlier calls."""
    return _sample(
        raw.LearnedUnigramCandidateSampler,
        true_classes,
        num_true,
        num_sampled,
        unique,
        seed,
        range_max=range_max,
    )


def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Any = (),
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Classes are as likely as their weights, raised to the power `distortion`."""
    return _sample(
        raw.FixedUnigramCandidateSampler,
        true_classes,
        num_true,
        num_sampled,
        unique,
        seed,
        range_max=range_max,
        vocab_file=vocab_file,
        distortion=distortion,
        num_reserved_ids=num_reserved_ids,
        num_shards=num_shards,
        shard=shard,
        unigrams=unigrams,
    )


def all_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Every class below `num_sampled`, once."""
    return _sample(raw.AllCandidateSampler, true_classes, num_true, num_sampled, unique, seed)


def compute_accidental_hits(
    true_classes: Any,
    sampled_candidates: Any,
    num_true: int,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Where a true class was sampled: its row, the sample's place, and a logit that hides it."""
    hits = raw.ComputeAccidentalHits(
        true_classes, sampled_candidates, num_true=num_true, **seed_attrs(seed)
    )
    return named(raw.ComputeAccidentalHits, hits)
