"""The default graph's collections, and the keys that TF1 programs agree on."""

from collections.abc import Iterable
from typing import Any

from headrace._src.core.handlers import current_trace
from headrace._src.session.graph import get_default_graph


class GraphKeys:
    """The names of the usual collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    CONCATENATED_VARIABLES = "concatenated_variables"
    GLOBAL_STEP = "global_step"
    ACTIVATIONS = "activations"
    ASSET_FILEPATHS = "asset_filepaths"
    BIASES = "biases"
    COND_CONTEXT = "cond_context"
    EVAL_STEP = "eval_step"
    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    LOCAL_RESOURCES = "local_resources"
    LOSSES = "losses"
    QUEUE_RUNNERS = "queue_runners"
    READY_FOR_LOCAL_INIT_OP = "ready_for_local_init_op"
    READY_OP = "ready_op"
    REGULARIZATION_LOSSES = "regularization_losses"
    RESOURCES = "resources"
    SAVEABLE_OBJECTS = "saveable_objects"
    SAVERS = "savers"
    SUMMARIES = "summaries"
    SUMMARY_OP = "summary_op"
    TABLE_INITIALIZERS = "table_initializer"
    TRAIN_OP = "train_op"
    UPDATE_OPS = "update_ops"
    WEIGHTS = "weights"
    WHILE_CONTEXT = "while_context"


def add_to_collection(name: Any, value: Any) -> None:
    """Append a value to one of the default graph's collections."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: str | Iterable[Any], value: Any) -> None:
    """Append a value to several of the default graph's collections."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """A copy of a collection. With `scope`, the members whose names begin with that pattern."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    """The collection itself, so that changing the list changes it."""
    return get_default_graph().get_collection_ref(key)


def _listing(public_name: str, key: str, which: str) -> Any:
    def function(scope: str | None = None) -> list[Any]:
        return get_collection(key, scope)

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = f"The default graph's variables that {which}."
    return function


global_variables = _listing("global_variables", GraphKeys.GLOBAL_VARIABLES, "a Saver saves")
local_variables = _listing("local_variables", GraphKeys.LOCAL_VARIABLES, "no Saver saves")
model_variables = _listing("model_variables", GraphKeys.MODEL_VARIABLES, "make up the model")
trainable_variables = _listing("trainable_variables", GraphKeys.TRAINABLE_VARIABLES, "are trained")
moving_average_variables = _listing(
    "moving_average_variables", GraphKeys.MOVING_AVERAGE_VARIABLES, "have a moving average"
)


def all_variables() -> list[Any]:
    """The same as `global_variables`."""
    return global_variables()


def last_effect() -> Any:
    """The operation just added to the graph; None where ops keep the program's order anyway."""
    trace = current_trace()
    return trace.last_operation() if trace is not None and trace.is_graph else None
