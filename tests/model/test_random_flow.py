"""Seeded random nests of TF1 branches and loops, with variables that change inside them."""

import random as seeded

import pytest
import tensorflow as tf

import headrace as hr
from tests.model.making import assert_same, in_each_mode, random, tf1, v1


class Nest:
    def __init__(self, seed, count):
        self.choose, self.count = seeded.Random(seed).choice, count
        self.weight = v1.Variable(random(2), use_resource=self.choose([False, True]))
        self.total = v1.Variable(0, use_resource=self.choose([False, True]))

    def grown(self, depth, *values):
        """A tensor made from `values`: the last is the latest, the others come from further out."""
        kinds = [self.branch, self.loop, self.mapped, self.chain] * 2 if depth else []
        return self.choose([*kinds, self.product, self.constant, self.counted])(depth - 1, *values)

    def product(self, depth, *values):
        return tf.sin(values[-1] * self.weight + self.choose(values))

    def constant(self, depth, *values):
        return self.choose([lambda: tf.constant([0.5, -1.0]), lambda: self.choose(values)])()

    def counted(self, depth, *values):
        with tf.control_dependencies([v1.assign_add(self.total, 1, use_locking=True)]):
            return values[-1] + 1

    def chain(self, depth, *values):
        return self.grown(depth, *values, self.grown(depth, *values))

    def branch(self, depth, *values):
        test = self.choose([self.count > 1, values[-1][0] > 0.1, tf.constant(True)])
        return tf.cond(test, lambda: self.grown(depth, *values), lambda: self.grown(depth, *values))

    def loop(self, depth, *values):
        limit = self.choose([self.count, 2])

        def step(index, x):
            result = self.grown(depth, *values, x)
            with tf.control_dependencies([result]):  # Or TensorFlow may skip its effects.
                return index + 1, tf.identity(result)

        return tf.while_loop(lambda index, x: index < limit, step, (0, values[-1]))[1]

    def mapped(self, depth, *values):
        rows = tf.stack([values[-1], self.choose(values)])
        return tf.reduce_sum(tf.map_fn(lambda row: self.grown(depth, *values, row), rows), 0)


@pytest.mark.parametrize("seed", range(8))
def test_nested_flow(tmp_path, seed):
    calls = [{"x:0": random(2, seed=count), "count:0": count} for count in (0, 3, 1)]
    with tf1() as session:
        x, count = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.int32, [], "count")
        nest = Nest(seed, count)
        # TensorFlow may give a result before all effects are over, so the next call counts them.
        before = tf.square(v1.assign_add(nest.total, 0))
        with tf.control_dependencies([before]):
            names = [nest.chain(2, x).name, before.name]
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
        wanted = [dict(zip(names, session.run(names, feeds), strict=True)) for feeds in calls]
    for _ in in_each_mode():
        model = hr.load(tmp_path, list(calls[0]), names)
        for feeds, want in zip(calls, wanted, strict=True):
            assert_same(model(feeds), want)
