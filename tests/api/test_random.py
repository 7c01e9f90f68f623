import numpy as np
import pytest

import headrace
from tests.api.comparing import eager_only, fails, on, table

LOGITS = np.log(np.float32([[0.1, 0.2, 0.7], [0.5, 0.4, 0.1]]))
SEED = [3, 4]


def after(seed, code):
    def row(tf):
        tf.random.set_seed(seed)
        try:
            return code(tf)
        finally:
            tf.random.set_seed(None)

    row.__wrapped__ = code
    return eager_only(row)


def twice(function):
    return [function(), function()]


def restarted(tf):
    traced = tf.function(lambda: tf.random.uniform([2]))
    first = twice(traced), tf.random.normal([2], seed=1)
    tf.random.set_seed(5)
    return first, traced(), tf.random.normal([2], seed=1)


def in_branches(tf, flag):
    before = tf.random.uniform([2])
    chosen = tf.cond(flag, lambda: tf.random.uniform([2]), lambda: tf.random.normal([2]))
    return before, chosen, tf.random.uniform([2])


def in_loop(tf):
    def body(count, total):
        return count + 1, 2 * total + tf.random.uniform([2])

    start = 0, tf.random.normal([2])
    return tf.while_loop(lambda count, _: count < 3, body, start, parallel_iterations=1)[1]


def nested(tf):
    inner = tf.function(lambda: tf.random.uniform([2]))
    return twice(tf.function(lambda: [tf.random.uniform([2]), inner(), inner()])), inner()


def with_variable(tf):
    made = []

    @tf.function
    def step():
        if not made:
            made.append(tf.Variable(tf.random.normal([2])))
        return made[0] + 0, tf.random.uniform([2])

    return twice(step)


def set_inside(tf):
    @tf.function
    def draw():
        tf.random.set_seed(8)
        return tf.random.uniform([2]), tf.function(lambda: tf.random.normal([2]))()

    return tf.random.uniform([2]), twice(draw), tf.random.uniform([2])


def generator_inside(tf):
    made = []

    @tf.function
    def draw():
        made[:] = made or [tf.random.Generator.from_seed(3)]
        return made[0].normal([2])

    return twice(draw)


test_seeded = table(
    after(1, lambda tf: twice(lambda: [tf.random.uniform([3]), tf.random.normal((2, 2))])),
    after(0, lambda tf: [tf.random.uniform([], seed=0), tf.random.uniform([], seed=2**40)]),
    after(-7, lambda tf: [tf.random.uniform([n], seed=2) for n in (2, 2, 3, 5)]),
    after(None, lambda tf: twice(lambda: tf.random.normal([3], seed=9))),
    after(2, lambda tf: [tf.random.uniform([2], 0, high, seed=1) for high in (1, 5)]),
    after(2, lambda tf: [tf.random.uniform(n, seed=1) for n in ([2], np.int64([2]), (2,))]),
    after(2, lambda tf: tf.random.uniform([2, 2], [-1, 0], [1, 9], tf.float64)),
    after(2, lambda tf: [tf.random.uniform([5], -3, 9, dtype) for dtype in (tf.int32, tf.int64)]),
    after(2, lambda tf: [tf.random.uniform([3], dtype=tf.float16), tf.random.uniform([0], 3, 4)]),
    after(2, lambda tf: [tf.random.normal([3], 2, 0.1), tf.random.truncated_normal([9], 1, 3)]),
    after(2, lambda tf: [tf.random.shuffle([1, 2, 3, 4, 5]), tf.random.shuffle(["a", "b", "c"])]),
    after(2, lambda tf: [tf.random.categorical(LOGITS, 6, dtype) for dtype in (None, tf.int32)]),
    after(2, lambda tf: [tf.random.gamma([3], [0.5, 2]), tf.random.gamma([2], 3.0, [[1], [2]])]),
    after(2, lambda tf: [tf.random.poisson([4], [0.5, 30]), tf.random.poisson([3], 4, tf.int32)]),
    fails(lambda tf: tf.random.uniform([2], dtype=tf.int32)),
    fails(lambda tf: tf.random.uniform([2], 3, 3, tf.int32)),
    fails(lambda tf: tf.random.uniform([2], 0, 3, tf.uint8)),
    fails(lambda tf: tf.random.normal(3)),
    fails(lambda tf: tf.random.normal([-1])),
)

test_seeded_traces = table(
    after(4, lambda tf: twice(tf.function(lambda: twice(lambda: tf.random.uniform([2]))))),
    after(4, lambda tf: twice(tf.function(lambda: twice(lambda: tf.random.normal([2], seed=1))))),
    after(4, lambda tf: [tf.function(lambda: tf.random.uniform([2]))() for _ in range(2)]),
    after(5, restarted),
    after(4, lambda tf: tf.function(lambda flag: in_branches(tf, flag))(tf.constant(False))),
    after(4, lambda tf: twice(tf.function(lambda: in_loop(tf)))),
    after(4, nested),
    after(4, set_inside),
    after(4, generator_inside),
    after(4, with_variable),
)

test_stateless = table(
    on(SEED)(lambda tf, seed: tf.random.stateless_uniform([2, 3], seed)),
    lambda tf: tf.random.stateless_uniform([3], (-1, 2), -2, 5, tf.float64, alg="philox"),
    lambda tf: tf.random.stateless_uniform([5], SEED, 2, 50, tf.int64),
    lambda tf: tf.random.stateless_uniform([5], SEED, None, None, tf.uint32),
    lambda tf: tf.random.stateless_normal([3], SEED, 1.0, 2.0, alg=tf.random.Algorithm.PHILOX),
    lambda tf: tf.random.stateless_truncated_normal([7], SEED, stddev=0.5),
    lambda tf: tf.random.stateless_parameterized_truncated_normal([4, 2], SEED, [0.0, 1.0]),
    lambda tf: tf.random.stateless_categorical(LOGITS, 5, SEED, tf.int32),
    lambda tf: tf.random.stateless_gamma([3, 2], SEED, [0.5, 3.0], 2.0),
    lambda tf: tf.random.stateless_poisson([3, 2], SEED, [2, 40]),
    lambda tf: tf.random.stateless_binomial([9, 2, 2], SEED, [7, 300], [[0.2], [0.9]]),
    lambda tf: tf.random.experimental.stateless_shuffle([1, 2, 3, 4, 5], SEED),
    on(SEED)(lambda tf, seed: [tf.random.split(seed, 3), tf.random.fold_in(seed, 7)]),
    lambda tf: tf.random.experimental.stateless_split(np.int64(SEED)),
    lambda tf: tf.random.experimental.stateless_fold_in(SEED, np.int64(2)),
    fails(lambda tf: tf.random.stateless_normal([2], [1, 2, 3])),
    fails(lambda tf: tf.random.stateless_uniform([2], SEED, dtype=tf.int32)),
    fails(lambda tf: tf.random.stateless_uniform([2], SEED, alg="other")),
)


def drawn(tf, generator):
    return [
        generator.normal([3], 1.0, 2.0),
        generator.uniform((2, 2)),
        generator.uniform([], 2, 5, tf.float64),
        generator.uniform([4], 0, 10, tf.int32),
        generator.uniform([2], None, None, tf.int64),
        generator.truncated_normal([5]),
        generator.uniform_full_int([2]),
        generator.binomial([3, 2], [8.0, 90.0], 0.4),
        generator.make_seeds(2),
        generator.skip(3),
        generator.state.read_value(),
        generator.key,
        generator.algorithm,
    ]


def reset(tf):
    generator = tf.random.Generator.from_non_deterministic_state()
    generator.reset_from_seed(5)
    first = generator.normal([2])
    generator.reset_from_key_counter(7, [1, 2])
    second = tf.random.Generator(generator).normal([2])
    generator.reset([1, 2, 3])
    return first, second, generator.normal([2])


def shared(tf):
    tf.random.set_global_generator(tf.random.Generator.from_seed(2))
    return twice(tf.function(lambda: tf.random.get_global_generator().normal([2])))


test_generator = table(
    eager_only(lambda tf: drawn(tf, tf.random.Generator.from_seed(1234))),
    eager_only(lambda tf: drawn(tf, tf.random.Generator.from_state([1, 2, 3], "philox"))),
    eager_only(lambda tf: tf.random.Generator.from_key_counter(5, [1, 2], 1).normal([2])),
    eager_only(lambda tf: [x.normal([2]) for x in tf.random.Generator.from_seed(1).split(2)]),
    eager_only(reset),
    eager_only(shared),
    lambda tf: [tf.random.create_rng_state(x, "philox") for x in (7, -1, 2**70, [1, 2], [1] * 4)],
    fails(lambda tf: tf.random.Generator.from_state([1, 2], "philox")),
)

TRUE = np.int64([[1, 2], [0, 4]])

test_candidates = table(
    after(1, lambda tf: twice(lambda: tf.random.uniform_candidate_sampler(TRUE, 2, 4, True, 6, 1))),
    after(1, lambda tf: tf.random.log_uniform_candidate_sampler(TRUE, 2, 5, False, 30)),
    after(
        1, lambda tf: twice(lambda: tf.nn.learned_unigram_candidate_sampler(TRUE, 2, 4, True, 9, 3))
    ),
    after(
        1,
        lambda tf: tf.random.fixed_unigram_candidate_sampler(
            TRUE, 2, 9, False, 5, "", 0.75, 1, unigrams=[4, 1, 9, 2]
        ),
    ),
    lambda tf: tf.random.all_candidate_sampler(TRUE, 2, 5, True),
    lambda tf: tf.nn.compute_accidental_hits(TRUE, [4, 3, 1, 2], 2),
)

test_initializers = table(
    lambda tf: [tf.zeros_initializer()([2]), tf.ones_initializer()((1, 2), tf.int32)],
    lambda tf: [
        tf.constant_initializer(2)([2]),
        tf.constant_initializer([1, 2])([2, 1], "float32"),
    ],
    after(
        1, lambda tf: [tf.random_normal_initializer()([3]), tf.random_uniform_initializer()([3])]
    ),
    after(1, lambda tf: list(map(tf.random_normal_initializer(1, 2, seed=3), [[2], [2]]))),
    after(None, lambda tf: list(map(tf.random_uniform_initializer(1, 2, seed=3), [[2], [2]]))),
    eager_only(lambda tf: tf.random_normal_initializer.from_config({"mean": 1}).get_config()),
    fails(lambda tf: tf.constant_initializer([1, 2])([3])),
    fails(lambda tf: tf.constant_initializer(tf.constant(1))),
    fails(lambda tf: tf.random_normal_initializer()([2], tf.int32)),
    fails(lambda tf: tf.zeros_initializer()([2], colour=1)),
)


def test_unseeded_draws_differ():
    assert not np.array_equal(*twice(lambda: headrace.random.normal([8])))


def test_threefry_is_refused():
    with pytest.raises(headrace.errors.UnimplementedError, match="Philox"):
        headrace.random.stateless_normal([2], SEED, alg="threefry")
