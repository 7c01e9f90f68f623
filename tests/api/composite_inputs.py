"""Rows whose inputs are ragged or sparse, and are also traced with nothing known of their parts."""

import functools

import numpy as np
import tensorflow

from tests.api.comparing import Row


def ragged(pylist, **options):
    return tensorflow.ragged.constant(pylist, **options)


def sparse(dense):
    return tensorflow.sparse.from_dense(dense)


def _rebuilt(tf, like, parts):
    if isinstance(like, tensorflow.SparseTensor):
        indices, values = next(parts), next(parts)
        shape = tf.ensure_shape(next(parts), [like.shape.rank])
        return tf.SparseTensor(indices, values, shape)
    if isinstance(like, tensorflow.RaggedTensor):
        flat = tf.ensure_shape(next(parts), [None, *like.flat_values.shape[1:]])
        splits = [next(parts) for _ in range(like.ragged_rank)]
        return tf.RaggedTensor.from_nested_row_splits(flat, splits)
    return next(parts)


def given(*inputs, **options):
    """As `on`, for inputs of any kind."""
    inputs = [tensorflow.constant(x) if isinstance(x, list) else x for x in inputs]
    arrays = [np.asarray(x) for x in tensorflow.nest.flatten(inputs, expand_composites=True)]

    def row(code):
        @functools.wraps(code)
        def on_parts(tf, *parts):
            remaining = iter(parts)
            return code(tf, *(_rebuilt(tf, like, remaining) for like in inputs))

        return Row(on_parts, *arrays, **options)

    return row
