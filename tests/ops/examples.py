"""Serialized Example messages for the rows of the parsing ops."""

import numpy as np
import tensorflow as tf


def feature(values):
    """None gives a feature with no list, and a type gives an empty list of it."""
    if values is None:
        return {}
    kind, values = (values, []) if isinstance(values, type) else (type(values[0]), values)
    return {{float: "float_list", int: "int64_list", bytes: "bytes_list"}[kind]: {"value": values}}


def features(named):
    return {"feature": {key: feature(values) for key, values in named.items()}}


def example(**named):
    return tf.train.Example(features=features(named)).SerializeToString()


def sequence_example(context, **lists):
    steps = {key: {"feature": list(map(feature, rows))} for key, rows in lists.items()}
    message = tf.train.SequenceExample(
        context=features(context), feature_lists={"feature_list": steps}
    )
    return message.SerializeToString()


def texts(*items):
    return np.array([item.encode() for item in items], object)
