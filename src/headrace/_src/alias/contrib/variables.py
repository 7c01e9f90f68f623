"""Choosing variables, and restoring the chosen ones."""

from collections.abc import Callable, Sequence
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.alias.contrib.scopes import add_arg_scope

NAMES_ITS_NODES = True


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """`get_variable`, with a device."""
    first = name, shape, dtype, initializer, regularizer, trainable
    with tf.device(device or ""):
        return tf.get_variable(*first, collections, caching_device, **options)


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = tf.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    **options: Any,
) -> Any:
    keys = [*(collections or ()), tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES]
    # By keyword, so that they overrule what an `arg_scope` gives `variable`.
    options |= {"initializer": initializer, "regularizer": regularizer, "trainable": trainable}
    return variable(name, shape=shape, dtype=dtype, collections=keys, **options)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = tf.GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    """Those whose names begin as the pattern `scope` does, and end in `suffix`."""
    pattern = getattr(scope, "name", scope)
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return tf.get_collection(collection, pattern)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, tf.GraphKeys.MODEL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, tf.GraphKeys.TRAINABLE_VARIABLES)


def get_variables_to_restore(
    include: Sequence[str] | None = None, exclude: Sequence[str] | None = None
) -> list[Any]:
    if isinstance(include, str) or isinstance(exclude, str):
        raise TypeError("include and exclude must be lists of scopes")
    left_out = {id(each) for scope in exclude or () for each in get_variables(scope)}
    scopes = [None] if include is None else include
    return [each for scope in scopes for each in get_variables(scope) if id(each) not in left_out]


def assign_from_checkpoint_fn(
    model_path: Any,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], None] | None:
    """A function of a session that restores these. None if the checkpoint has none of them."""
    if not var_list:
        raise ValueError("there are no variables to restore")
    named = var_list if isinstance(var_list, dict) else {each.op.name: each for each in var_list}
    if ignore_missing_vars:
        reader = tf.train.NewCheckpointReader(model_path)
        if missing := [name for name in named if not reader.has_tensor(name)]:
            tf.logging.warning("%s has no %s", model_path, ", ".join(missing))
        if not (named := {name: each for name, each in named.items() if name not in missing}):
            return None
    saver = tf.train.Saver(named, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
