"""The rewrites of graphs on ragged and sparse data keep TensorFlow's results."""

import numpy as np
import pytest
import tensorflow as tf

from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.context import Context, Resources
from headrace._src.engine.program import Program
from tests import graphs
from tests.jit import harness
from tests.jit.harness import normal


def compared(build, dtype, shape, *feeds):
    """Checks each feed in both modes, and gives the names of the ops that are left."""
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(dtype, shape)
        outputs = [tf.identity(each) for each in tf.nest.flatten(build(x))]
    theirs = tf.compat.v1.Session(graph=graph).make_callable(outputs, [x])
    source, resources = graphs.source_of(graph.as_graph_def()), Resources()
    function = source.extract({x.name: source.feed_spec(x.name)}, [each.name for each in outputs])
    for mode in ("never", "always"):
        program = Program(function, resources, mode)
        for feed in feeds:
            try:
                want = list(map(np.asarray, theirs(feed)))
            except tf.errors.InvalidArgumentError:
                with pytest.raises(InvalidArgumentError):
                    program(Context(resources), [feed])
            else:
                harness.assert_close(program(Context(resources), [feed]), want)
    return [node.op.name for node in program.function.nodes]


def words(seed, *shape):
    choices = np.array([b"", b"", b"a", b"b\0", b"\xff", b"word"], object)
    return np.random.default_rng(seed).choice(choices, shape)


def column(combiner, buckets=9, **options):
    def build(texts):
        places = tf.where(tf.not_equal(texts, ""))
        ids = tf.strings.to_hash_bucket_fast(tf.gather_nd(texts, places), buckets)
        sparse = tf.SparseTensor(places, ids, tf.shape(texts, tf.int64))
        table = tf.constant(normal(0, 9, 4))
        return tf.nn.safe_embedding_lookup_sparse(table, sparse, combiner=combiner, **options)

    return build


FEEDS = [
    words(seed, *shape) for seed, shape in enumerate([(9, 1), (8, 3), (2, 200), (3, 0), (0, 2)])
]


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_a_hashed_column_is_one_lookup(combiner):
    left = compared(column(combiner), tf.string, [None, None], *FEEDS)
    assert "_EmbedRows" in left and not {"SparseReshape", "Reshape", "Select"} & set(left)


def test_other_columns():
    compared(column("sum", buckets=1000), tf.string, [None, None], *FEEDS)
    compared(column("mean"), tf.string, [None, None, None], words(0, 2, 3, 4), words(1, 3, 1, 1))
    for options in ({"default_id": 0}, {"default_id": 3}, {"max_norm": 0.5}):
        compared(column("mean", **options), tf.string, [None, None], *FEEDS[:3])


def test_only_a_reshape_to_the_same_sizes_goes():
    def build(x):
        sizes = tf.shape(x)
        rows, width = tf.reduce_prod(sizes[:1]), tf.gather(sizes, 1)
        others = [[width, rows], [sizes[0], sizes[-1]], tf.concat([sizes[1:], sizes[:1]], 0)]
        return [tf.reshape(x, shape) for shape in [[sizes[0], width], *others]]

    assert compared(build, tf.float32, [None, None], normal(0, 2, 3)).count("Reshape") == 3


def test_rows_are_counted_without_a_maximum():
    def build(ids):
        rows = tf.RaggedTensor.from_value_rowids(ids, ids, tf.size(ids, tf.int64), validate=False)
        return rows.row_splits

    feeds = np.array([0, 0, 2]), np.array([0, 7]), np.zeros(0, np.int64)
    assert "Max" not in compared(build, tf.int64, [None], *feeds)
