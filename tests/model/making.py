"""Writes models with real TensorFlow, and compares Headrace's results with its own."""

import contextlib
import os
from unittest import mock

import numpy as np
import tensorflow as tf

import headrace as hr

v1 = tf.compat.v1


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def in_each_mode():
    """For a model that is too slow to make twice: loop over this, and load it inside."""
    for mode in ("never", "always"):
        with mock.patch.dict(os.environ, HEADRACE_COMPILE=mode):
            yield mode


@contextlib.contextmanager
def tf1():
    """A session on a new graph, in which loops and branches are TF1's."""
    was_enabled = v1.control_flow_v2_enabled()
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            yield session
    finally:
        if was_enabled:
            v1.enable_control_flow_v2()


def write(path, graph_def):
    path.write_bytes(graph_def.SerializeToString())
    return path


def frozen(folder, build):
    """The path of a GraphDef with the nodes that `build()` makes."""
    with tf1() as session:
        build()
        return write(folder / "graph.pb", session.graph.as_graph_def())


def identity_model(folder, dtype=tf.float32, shape=None):
    """A model from `x` to `y`."""
    path = frozen(folder, lambda: tf.identity(v1.placeholder(dtype, shape, "x"), "y"))
    return hr.load(path)


def assert_same(got, want):
    """Dense, sparse or ragged results, or dicts of them."""
    if isinstance(want, dict):
        assert got.keys() == want.keys()
        for key in want:
            assert_same(got[key], want[key])
    elif isinstance(want, tf.SparseTensor | v1.SparseTensorValue):
        assert isinstance(got, hr.SparseTensor)
        for part in ("indices", "values", "dense_shape"):
            assert_same(getattr(got, part), getattr(want, part))
    elif isinstance(want, tf.RaggedTensor):
        assert isinstance(got, hr.RaggedTensor)
        assert_same(got.row_splits, want.row_splits)
        assert_same(got.values, want.values)
    else:
        assert isinstance(got, hr.Tensor)
        got, want = np.asarray(got), np.asarray(want, object if isinstance(want, bytes) else None)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
        else:
            assert got.tolist() == want.tolist()


def check_graph(session, folder, outputs, *all_feeds):
    """The session's graph, as a file, must give what the session gives on each set of feeds."""
    path = write(folder / "graph.pb", session.graph.as_graph_def())
    names = [output.name for output in outputs]
    wanted = [dict(zip(names, session.run(names, feeds), strict=True)) for feeds in all_feeds]
    for _ in in_each_mode():
        model = hr.load(path, inputs=list(all_feeds[0]), outputs=names)
        for feeds, want in zip(all_feeds, wanted, strict=True):
            assert_same(model(feeds), want)


def check_saved(folder, *all_feeds, signature="serving_default"):
    """A TF2 SavedModel must give what it gives in TensorFlow, call after call."""
    loaded = tf.saved_model.load(str(folder))
    function = loaded.signatures[signature]
    wanted = [
        function(**{key: tf.constant(value) for key, value in feeds.items()}) for feeds in all_feeds
    ]
    for _ in in_each_mode():
        model = hr.load(folder, signature=signature)
        for feeds, want in zip(all_feeds, wanted, strict=True):
            assert_same(model(feeds), want)
    return model
