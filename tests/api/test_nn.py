import numpy as np

from tests.api.comparing import eager_only, fails, on, table
from tests.api.test_random import after

_numbers = np.random.default_rng(0)


def rand(*shape, dtype=np.float32):
    return _numbers.normal(size=shape).astype(dtype)


LINE = np.float32([-7, -1, -0.5, 0, 0.5, 2, 6, 7])
LOGITS, CUBE = rand(3, 4), rand(2, 3, 4)
SOFT = np.abs(rand(2, 3, 4))
TABLE = rand(7, 3)
IDS = [[0, 0], [0, 2], [2, 1], [3, 0]], [1, 6, 0, 3], [5, 3]
WEIGHTS = IDS[0], [2.0, 0.5, 1.0, 3.0], IDS[2]
UNSAFE = [[0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 1, 1]], [1, -1, 4, 2], [2, 2, 2]
UNSAFE_WEIGHTS = UNSAFE[0], [1.0, 2.0, -1.0, 3.0], UNSAFE[2]
STEPS, LABELS = rand(6, 2, 5), np.int32([[1, 2, 2], [3, 1, 0]])
SPARSE_LABELS = [[0, 0], [0, 1], [1, 0]], [0, 3, 1], [2, 2]


test_activations = table(
    on(LINE)(lambda tf, x: [tf.nn.relu(x), tf.nn.relu6(x), tf.nn.elu(x), tf.nn.selu(x)]),
    on(LINE)(lambda tf, x: [tf.nn.softsign(x), tf.nn.leaky_relu(x), tf.nn.leaky_relu(x, 0.3)]),
    on(LINE)(lambda tf, x: [tf.nn.gelu(x), tf.nn.gelu(x, approximate=True)]),
    on(LINE)(lambda tf, x: [tf.nn.silu(x), tf.nn.swish(x, beta=2.0), tf.nn.crelu(x)]),
    on(LINE)(lambda tf, x: [tf.nn.sigmoid(x), tf.nn.tanh(x), tf.nn.softplus(x)]),
    on(LOGITS)(lambda tf, x: [tf.nn.softmax(x, 0), tf.nn.log_softmax(x), tf.nn.top_k(x, 2)]),
    on(LOGITS)(lambda tf, x: [tf.nn.l2_normalize(x, 1), tf.nn.in_top_k([0, 1, 2], x, 2)]),
    lambda tf: [tf.nn.relu([-1, 2]), tf.nn.leaky_relu([-1, 2]), tf.nn.relu6([-1, 9])],
    lambda tf: [tf.nn.gelu(np.float64(LINE)), tf.nn.silu(np.float16(LINE))],
    on(np.float64(LINE))(lambda tf, x: [tf.nn.gelu(x, True), tf.nn.silu(x, 0.3)]),
    lambda tf: [tf.nn.crelu(LOGITS, axis=0), tf.nn.bias_add(LOGITS, [1, 2, 3, 4])],
    lambda tf: tf.nn.bias_add(CUBE, [1, 2, 3], "NCW"),
    fails(lambda tf: tf.nn.bias_add(CUBE, [1, 2, 3])),
    fails(lambda tf: tf.nn.bias_add(CUBE, [1, 2, 3], "WCN")),
    fails(lambda tf: tf.nn.gelu([1, 2])),
    on(CUBE)(lambda tf, x: [tf.nn.isotonic_regression(x), tf.nn.isotonic_regression(x, False, 1)]),
    lambda tf: tf.nn.isotonic_regression([1, 3, 3, 2, 2, 0], decreasing=False),
)

test_losses = table(
    on(CUBE)(lambda tf, x: tf.nn.l2_loss(x)),
    on(SOFT, CUBE)(lambda tf, y, x: tf.nn.softmax_cross_entropy_with_logits(y, x)),
    on(SOFT, CUBE)(lambda tf, y, x: tf.nn.softmax_cross_entropy_with_logits(y, x, axis=1)),
    on(SOFT[0], LOGITS)(lambda tf, y, x: tf.nn.softmax_cross_entropy_with_logits(y, x, axis=0)),
    lambda tf: tf.nn.softmax_cross_entropy_with_logits([0, 1, 0], [1.0, 2.0, 3.0]),
    lambda tf: tf.nn.softmax_cross_entropy_with_logits(SOFT[0, 0], np.float16(LOGITS)),
    fails(lambda tf: tf.nn.softmax_cross_entropy_with_logits([0, 1, 2], LOGITS)),
    on([0, 3, 1], LOGITS)(lambda tf, y, x: tf.nn.sparse_softmax_cross_entropy_with_logits(y, x)),
    on(LABELS, CUBE)(lambda tf, y, x: tf.nn.sparse_softmax_cross_entropy_with_logits(y, x)),
    lambda tf: tf.nn.sparse_softmax_cross_entropy_with_logits(1, np.float16([1, 2, 3])),
    fails(lambda tf: tf.nn.sparse_softmax_cross_entropy_with_logits([0, 4, 1], LOGITS)),
    fails(lambda tf: tf.nn.sparse_softmax_cross_entropy_with_logits([0, 1], LOGITS)),
    fails(lambda tf: tf.nn.sparse_softmax_cross_entropy_with_logits([[0], [1], [1]], LOGITS)),
    on(SOFT, CUBE * 50)(lambda tf, y, x: tf.nn.sigmoid_cross_entropy_with_logits(y, x)),
    fails(lambda tf: tf.nn.sigmoid_cross_entropy_with_logits([1.0], [1.0, 2.0])),
    fails(lambda tf: tf.nn.sigmoid_cross_entropy_with_logits([1], [1.0])),
    on(SOFT, CUBE)(lambda tf, y, x: tf.nn.weighted_cross_entropy_with_logits(y, x, 3)),
    lambda tf: tf.nn.weighted_cross_entropy_with_logits(SOFT, CUBE, np.float32([1, 2, 3, 4])),
    on(SOFT, CUBE)(lambda tf, y, x: tf.nn.log_poisson_loss(y, x)),
    lambda tf: tf.nn.log_poisson_loss([0.0, 1.0, 4.0], [0.5, 1.0, 2.0], compute_full_loss=True),
    on(LINE)(lambda tf, x: tf.nn.compute_average_loss(x)),
    lambda tf: tf.nn.compute_average_loss([1.0, 2.0], [0.5, 3.0], global_batch_size=8),
    lambda tf: tf.nn.compute_average_loss(LOGITS, [0.5, 3.0, 1.0]),
    lambda tf: tf.nn.scale_regularization_loss([1.0, 2.0]),
)

test_normalization = table(
    on(CUBE)(lambda tf, x: [tf.nn.moments(x, [0, 1]), tf.nn.moments(x, -1, keepdims=True)]),
    lambda tf: [tf.nn.moments(np.float16(CUBE), [0]), tf.nn.moments(tf.constant([1, 2, 6]), 0)],
    lambda tf: tf.nn.moments(CUBE, None),
    on(CUBE, SOFT[0])(lambda tf, x, w: tf.nn.weighted_moments(x, [0, 2], w)),
    lambda tf: tf.nn.weighted_moments(CUBE, [1], [1.0, 0.0, 2.0, 1.0], keepdims=True),
    on(CUBE)(lambda tf, x: tf.nn.sufficient_statistics(x, [0, -1], 0.5, keepdims=True)),
    on(CUBE)(lambda tf, x: tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, [1]))),
    lambda tf: tf.nn.normalize_moments(4.0, LOGITS, SOFT[0], 2.0),
    on(CUBE)(lambda tf, x: tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), None, None, 0.1)),
    lambda tf: tf.nn.batch_normalization(tf.constant(CUBE), 0.5, 2.0, [1.0, 2, 3, 4], 3.0, 1e-3),
    lambda tf: tf.nn.batch_norm_with_global_normalization(CUBE, 0.5, 2.0, 1.0, 3.0, 0.1, False),
    lambda tf: [tf.nn.lrn(CUBE[None]), tf.nn.local_response_normalization(CUBE[None], 1, 2, 3, 1)],
    on(LABELS)(lambda tf, x: [tf.nn.zero_fraction(x), tf.nn.zero_fraction(x[:0])]),
)

test_dropout = table(
    after(3, lambda tf: [tf.nn.dropout(CUBE, 0.3), tf.nn.dropout(CUBE, 0.5, seed=1)]),
    after(3, lambda tf: [tf.nn.dropout(CUBE, 0), tf.nn.dropout(CUBE, tf.constant(0.5))]),
    after(3, lambda tf: tf.nn.dropout(CUBE, 0.5, noise_shape=[None, 1, 4])),
    after(3, lambda tf: tf.nn.dropout(np.float16(CUBE), 0.2, noise_shape=[4])),
    on(CUBE)(lambda tf, x: tf.nn.experimental.stateless_dropout(x, 0.4, [1, 2])),
    lambda tf: tf.nn.experimental.stateless_dropout(CUBE, 0.4, [1, 2], "philox", [2, 1, 1]),
    lambda tf: tf.nn.experimental.general_dropout(CUBE, 0.5, lambda shape, dtype: SOFT),
    fails(lambda tf: tf.nn.dropout(CUBE, 1.0)),
    fails(lambda tf: tf.nn.dropout([1, 2], 0.5)),
    fails(lambda tf: tf.nn.dropout(CUBE, [0.5])),
)

test_embeddings = table(
    on(TABLE, LABELS)(lambda tf, x, ids: tf.nn.embedding_lookup(x, ids)),
    on(TABLE, LABELS)(lambda tf, x, ids: tf.nn.embedding_lookup(x, ids, max_norm=1.0)),
    on(TABLE)(lambda tf, x: tf.nn.embedding_lookup([x[:3], x[3:5], x[5:]], [[6, 0, 3], [2, 5, 4]])),
    eager_only(lambda tf: tf.nn.embedding_lookup(tf.Variable(TABLE), 2)),
    eager_only(lambda tf: tf.nn.embedding_lookup(TABLE, tf.ragged.constant([[1, 2], [], [0]]))),
    fails(lambda tf: tf.nn.embedding_lookup(TABLE, [7])),
    lambda tf: tf.nn.embedding_lookup([[1.0, 2.0], [3.0, 4.0]], [0, 3]),
    lambda tf: tf.nn.embedding_lookup_sparse(TABLE, tf.SparseTensor(*IDS), None),
    lambda tf: [
        tf.nn.embedding_lookup_sparse(TABLE, tf.SparseTensor(*IDS), weights, combiner, 1.5)
        for combiner in ("sum", "mean", "sqrtn")
        for weights in (None, tf.SparseTensor(*WEIGHTS))
    ],
    lambda tf: tf.nn.embedding_lookup_sparse(TABLE, tf.ragged.constant([[1, 2], [0]]), None, "sum"),
    lambda tf: [
        tf.nn.safe_embedding_lookup_sparse(TABLE, tf.SparseTensor(*UNSAFE), weights, how, default)
        for how in ("sum", "mean")
        for weights, default in [(None, None), (tf.SparseTensor(*UNSAFE_WEIGHTS), 5)]
    ],
    lambda tf: tf.nn.safe_embedding_lookup_sparse(TABLE, tf.ragged.constant([[1, 2], [], [0]])),
)

test_ctc = table(
    on(LABELS, STEPS)(lambda tf, y, x: tf.nn.ctc_loss(y, x, [3, 2], [6, 4])),
    lambda tf: tf.nn.ctc_loss(LABELS, STEPS.swapaxes(0, 1), [3, 0], [6, 4], False, blank_index=-1),
    lambda tf: tf.nn.ctc_loss(tf.SparseTensor(*SPARSE_LABELS), STEPS, None, [6, 5], blank_index=2),
    fails(lambda tf: tf.nn.ctc_loss(tf.SparseTensor(*SPARSE_LABELS), STEPS, None, [6, 5])),
    on(STEPS)(lambda tf, x: tf.nn.ctc_greedy_decoder(x, [6, 4])),
    lambda tf: tf.nn.ctc_greedy_decoder(STEPS, [6, 4], merge_repeated=False, blank_index=0),
    lambda tf: tf.nn.ctc_beam_search_decoder(STEPS, [6, 4], beam_width=5, top_paths=2),
    on([[1, 1, 2, 2, 1], [1, 2, 2, 4, 5]])(lambda tf, y: tf.nn.collapse_repeated(y, [5, 3])),
    on([[3, 4, 4, 3], [1, 2, 0, 2]])(lambda tf, y: tf.nn.ctc_unique_labels(y)),
)

LAYER, SAMPLED = (TABLE, TABLE[:, 0]), ([0, 2, 5], [[0.5], [0.2]], [0.3, 0.1, 0.4])

test_sampled = table(
    after(
        2, lambda tf: tf.nn.nce_loss(*map(tf.constant, (*LAYER, LABELS[:, :2], TABLE[:2])), 3, 7, 2)
    ),
    after(
        2,
        lambda tf: tf.nn.sampled_softmax_loss(
            *map(tf.constant, (*LAYER, LABELS, TABLE[:2])), 4, 7, 3
        ),
    ),
    on(*LAYER, [[2], [1]], TABLE[:2])(lambda tf, *xs: tf.nn.nce_loss(*xs, 3, 7, 1, SAMPLED, True)),
)
