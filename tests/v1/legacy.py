"""Runs one network on TensorFlow, with tf-keras for its layers, and on Headrace."""

import warnings

import numpy as np

from tests.api.comparing import assert_same
from tests.v1.comparing import in_graph, numbers, ours, theirs
from tools.public_api import legacy


class _Patched:
    def __init__(self, module, **members):
        vars(self).update(members, _module=module)

    def __getattr__(self, name):
        return getattr(self._module, name)


oracle = _Patched(
    theirs, layers=legacy("layers"), nn=_Patched(theirs.nn, rnn_cell=legacy("rnn_cell"))
)
_UNOPTIMISED = theirs.ConfigProto()  # Optimising takes far longer than these runs.
_UNOPTIMISED.graph_options.rewrite_options.disable_meta_optimizer = True
_UNOPTIMISED.graph_options.optimizer_options.opt_level = theirs.OptimizerOptions.L0
TOLERANCE = 2e-4, "gradients are sums of many terms, which are added in another order"


def on_both(program, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Every legacy layer says that it is one.
        with theirs.Graph().as_default(), theirs.Session(config=_UNOPTIMISED) as session:
            wanted = program(oracle, session, *arguments)
    assert_same(in_graph(ours, program, *arguments), wanted, TOLERANCE)


def check_network(network, shape, folder, names_outputs=True, is_open=False):
    """`network(tf, x, training)` restores TensorFlow's checkpoint, and then agrees with it."""
    prefix, generator = f"{folder}/model", np.random.RandomState(0)

    def program(tf, session):
        declared = [None, *([None] * (len(shape) - 2) if is_open else shape[1:-1]), shape[-1]]
        x, training = tf.placeholder(tf.float32, declared), tf.placeholder_with_default(False, [])
        outputs = tf.nest.flatten(network(tf, x, training))
        variables, trained = tf.global_variables(), tf.trainable_variables()
        penalties, updates = tf.losses.get_regularization_losses(), tf.get_collection("update_ops")
        found = [
            [(each.name, each.shape.as_list(), each.dtype.name) for each in variables],
            [[each.name for each in trained], len(penalties), len(updates)],
            [(each.shape.as_list()[1:], each.name if names_outputs else "") for each in outputs],
        ]
        loss = tf.add_n([*penalties, *(tf.reduce_sum(tf.sin(each + 1)) for each in outputs)])
        gradients = tf.gradients(loss, [x, *trained])
        wanted = [outputs, loss, [each for each in gradients if each is not None]]
        if variables and tf is oracle:
            values = {
                each.initializer.inputs[1]: generator.uniform(-0.6, 0.6, each.shape.as_list())
                + ("variance" in each.name or "stddev" in each.name)
                for each in variables
            }
            session.run(tf.global_variables_initializer(), values)
            tf.train.Saver().save(session, prefix, write_meta_graph=False)
        elif variables:
            tf.train.Saver().restore(session, prefix)
        for feeds in ({x: numbers(*shape)}, {x: numbers(*shape), training: True}):
            found += [session.run(wanted, feeds)]
            if updates:
                session.run(updates, feeds)
                found += [session.run(variables)]
            if not training.consumers():
                break
        return found

    on_both(program)
