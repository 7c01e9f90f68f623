"""Walks Headrace's public modules beside TensorFlow's."""

import importlib
import inspect

import tensorflow

import headrace

OUT_OF_SCOPE = ("data", "distribute", "estimator", "keras", "lite")


def public_names(owner):
    return sorted(name for name in dir(owner) if not name.startswith("_"))


def modules(path="tf", ours=headrace, theirs=tensorflow):
    """(dotted name, our module, TensorFlow's or None) for each public module that is in scope."""
    yield path, ours, theirs
    for name in public_names(ours):
        is_skipped = name in OUT_OF_SCOPE or path == "tf.raw_ops" or name == "v2"  # v2 is the top.
        member = None if is_skipped else getattr(ours, name)
        # An alias, such as one module under a second name, is walked where it is at home.
        if inspect.ismodule(member) and member.__name__ == f"{ours.__name__}.{name}":
            yield from modules(f"{path}.{name}", member, _counterpart(theirs, name))


def legacy(name):
    """TF1's `layers` or `rnn_cell`, as TF_USE_LEGACY_KERAS=1 gives them. Keras 3 stays in place."""
    return importlib.import_module(f"tf_keras.api._v1.keras.__internal__.legacy.{name}")


def _counterpart(theirs, name):
    return legacy(name) if name in ("layers", "rnn_cell") else getattr(theirs, name, None)


def shared(ours, theirs):
    """(name, ours, TensorFlow's) for each public member that both have."""
    skipped = {*OUT_OF_SCOPE, "FLAGS"}  # A look at TensorFlow's FLAGS parses the command line.
    for name in sorted({*public_names(ours)} & {*public_names(theirs)} - skipped):
        yield name, getattr(ours, name), getattr(theirs, name)
