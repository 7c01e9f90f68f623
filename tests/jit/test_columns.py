"""Feature columns, compiled on the bet that no id is missing."""

import numpy as np
import pytest
import tensorflow as tf

from headrace._src.base.errors import InvalidArgumentError
from tests.jit import harness
from tests.jit.harness import normal
from tests.jit.test_loops import program_of


def column(combiner):
    """Our run and TensorFlow's of an embedding of [batch, length] ids, where -1 is no id."""
    with tf.Graph().as_default() as graph:
        ids = tf.compat.v1.placeholder(tf.int64, [None, None])
        places = tf.where(tf.not_equal(ids, -1))
        sparse = tf.SparseTensor(places, tf.gather_nd(ids, places), tf.shape(ids, tf.int64))
        found = tf.nn.safe_embedding_lookup_sparse(normal(0, 9, 4), sparse, combiner=combiner)
        result = tf.tanh(found @ normal(1, 4, 3))
    theirs = tf.compat.v1.Session(graph=graph).make_callable([result], [ids])
    return program_of(graph.as_graph_def(), [ids], [result]), theirs


def ids_of(*shape):
    return np.random.default_rng(0).integers(0, 9, shape)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("shape", [(3, 1), (1, 1), (20, 5)])
def test_complete_column_is_one_native_call(combiner, shape):
    ours, theirs = column(combiner)
    with harness.native_runs() as plans:
        harness.assert_close(ours(ids_of(*shape)), theirs(ids_of(*shape)))
    assert len(plans) == 1


@pytest.mark.parametrize("shape", [(4, 3), (4, 1), (700, 3)])
def test_missing_ids_give_tensorflows_answer(shape):
    ours, theirs = column("mean")
    for gaps in [(), (0,), (), (), (1, 2), *[()] * 9, (3,), (), (0, 1, 2, 3), ()]:
        ids = ids_of(*shape)
        for number, row in enumerate(gaps):
            ids[row, number % 2 :] = -1 - number % 3
        with harness.native_runs():
            harness.assert_close(ours(ids), theirs(ids))


def test_id_past_the_table_is_an_error():
    ours, _ = column("sum")
    with pytest.raises(InvalidArgumentError, match="indices"):
        ours(ids_of(4, 2) + 5)
