"""Runs one TF1 program on TensorFlow and on Headrace, each in a graph of its own."""

import numpy as np
import pytest
import tensorflow

import headrace.compat.v1 as ours
from tests.api.comparing import assert_same

theirs = tensorflow.compat.v1


def numbers(*shape, seed=0):
    return np.random.RandomState(seed).randn(*shape).astype(np.float32)


def in_graph(tf, program, *arguments):
    with tf.Graph().as_default(), tf.Session() as session:
        return program(tf, session, *arguments)


def alike(program):
    """The test that `program(tf, session)` returns the same on both."""

    def test():
        assert_same(in_graph(ours, program), in_graph(theirs, program))

    test.__doc__ = program.__doc__
    return test


def error_of(function, *args, **kwargs):
    """The name of the class of what the call raises."""
    with pytest.raises(Exception) as caught:
        function(*args, **kwargs)
    return caught.type.__name__
