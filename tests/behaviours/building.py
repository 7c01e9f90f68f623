"""What the tests of graphs and sessions share."""

import pytest
from google.protobuf import text_format

import headrace as tf
from tests.behaviours.common import plain

v1, ops, errors = tf.compat.v1, tf.raw_ops, tf.errors


@pytest.fixture
def graph():
    """An empty graph that is the default for the length of the test."""
    with tf.Graph().as_default() as entered:
        yield entered


def attr(text):
    return text_format.Parse(text, v1.AttrValue())


def parsed(text):
    return text_format.Parse(text, v1.GraphDef())


def feed(name="feed", dtype=tf.int32, shape=None):
    return v1.placeholder(dtype, shape, name)


def names(graph):
    return [each.name for each in graph.get_operations()]


def run(fetches, feeds=None):
    return plain(v1.Session().run(fetches, feeds))
