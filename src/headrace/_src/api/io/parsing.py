"""Serialized Example and SequenceExample messages to tensors."""

from typing import Any

import numpy as np

from headrace._src.api.io.feature_plan import CONTEXT_KINDS, EXAMPLE_KINDS, STEP_KINDS, Plan
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw

Name = str | None
Parsed = dict[str, Any]


def _messages(serialized: Any) -> Any:
    if serialized is None:
        raise ValueError("serialized must be a string or a vector of them, got None")
    return convert(serialized, dtypes.string)


def _scalar(serialized: Any) -> Any:
    if (serialized := _messages(serialized)).ndim is None:
        return raw.EnsureShape(serialized, shape=[])
    if serialized.ndim:
        raise ValueError(f"serialized must be a scalar, got the shape {serialized.shape}")
    return serialized


def _is_batch(serialized: Any, *plans: Plan) -> bool:
    if serialized.ndim is None and any(plan.ragged for plan in plans):
        raise ValueError("to parse a RaggedFeature, the rank of serialized must be known")
    return serialized.ndim != 0


def _if_batch(splits: list[Any], is_batch: bool) -> list[Any]:
    return splits if is_batch else [None] * len(splits)


def parse_example(
    serialized: Any, features: Any, example_names: Any = None, name: Name = None
) -> Parsed:
    """A tensor for each feature, with a row for each Example of a vector."""
    if not features:
        raise ValueError("there must be at least one feature to parse")
    serialized, plan = _messages(serialized), Plan(features, EXAMPLE_KINDS)
    *sparse, dense, flats, splits = raw.ParseExampleV2(
        serialized,
        [] if example_names is None else example_names,
        *plan.keys,
        plan.defaults,
        num_sparse=len(plan.sparse),
        sparse_types=list(plan.sparse.values()),
        ragged_value_types=list(plan.ragged.values()),
        ragged_split_types=plan.splits_dtypes,
        dense_shapes=plan.shapes,
    )
    return plan.results(sparse, dense, [flats, _if_batch(splits, _is_batch(serialized, plan))])


def parse_single_example(
    serialized: Any, features: Any, example_names: Any = None, name: Name = None
) -> Parsed:
    """A tensor for each feature of one Example."""
    return parse_example(_scalar(serialized), features, example_names)


def parse_sequence_example(
    serialized: Any,
    context_features: Any = None,
    sequence_features: Any = None,
    example_names: Any = None,
    name: Name = None,
) -> tuple[Parsed, Parsed, Parsed]:
    """The context's tensors, the feature lists' tensors, and the lengths of the dense lists."""
    if not context_features and not sequence_features:
        raise ValueError("there must be at least one feature to parse")
    serialized = _messages(serialized)
    context = Plan(context_features, CONTEXT_KINDS)
    steps = Plan(sequence_features, STEP_KINDS, is_steps=True)
    found = raw.ParseSequenceExampleV2(
        serialized,
        [] if example_names is None else example_names,
        *context.keys,
        *steps.keys,
        np.array([steps.features[key].allow_missing for key in steps.dense], bool),
        context.defaults,
        Nfeature_list_dense=len(steps.dense),
        feature_list_dense_types=list(steps.dense.values()),
        **_attributes("context", context),
        **_attributes("feature_list", steps),
    )
    is_batch = _is_batch(serialized, context, steps)
    return (
        context.results(found[:3], found[3], [found[4], _if_batch(found[5], is_batch)]),
        steps.results(found[6:9], found[9], [found[11], _if_batch(found[12], is_batch), found[13]]),
        dict(zip(steps.dense, found[10], strict=True)),
    )


def _attributes(part: str, plan: Plan) -> dict[str, Any]:
    return {
        f"N{part}_sparse": len(plan.sparse),
        f"{part}_sparse_types": list(plan.sparse.values()),
        f"{part}_dense_shapes": plan.shapes,
        f"{part}_ragged_value_types": list(plan.ragged.values()),
        f"{part}_ragged_split_types": plan.splits_dtypes,
    }


def parse_single_sequence_example(
    serialized: Any,
    context_features: Any = None,
    sequence_features: Any = None,
    example_name: Any = None,
    name: Name = None,
) -> tuple[Parsed, Parsed]:
    """The tensors of one SequenceExample's context, and those of its feature lists."""
    one = _scalar(serialized)
    return parse_sequence_example(one, context_features, sequence_features, example_name)[:2]
