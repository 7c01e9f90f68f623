import numpy as np

from tests.ops.table import Scenario


def with_state(tf, state, *draws):
    """Steps that set a generator's variable, and then draw from it, reading it each time."""
    handle = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[len(state)], shared_name="state")
    read = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.int64)
    steps = [[tf.raw_ops.AssignVariableOp(resource=handle, value=np.int64(state))]]
    for operation, arguments in draws:
        steps += [[operation(resource=handle, **arguments)], [read]]
    return steps


def every_draw(tf):
    ops, common = tf.raw_ops, {"algorithm": 1, "shape": np.int64([2, 3])}
    return with_state(
        tf,
        [-2000, 7, -9],
        (ops.StatefulUniform, common),
        (ops.StatefulStandardNormalV2, common | {"dtype": tf.float64}),
        (ops.StatefulTruncatedNormal, common),
        (ops.StatefulUniformFullInt, common),
        (ops.StatefulUniformInt, common | {"minval": -3, "maxval": 70}),
        (ops.RngSkip, {"algorithm": 1, "delta": 5}),
        (ops.RngReadAndSkip, {"alg": 3, "delta": 2**57 + 1}),
        (ops.RngReadAndSkip, {"alg": 1, "delta": 0}),
    )


def short_state(tf):
    return with_state(tf, [1, 2], (tf.raw_ops.StatefulUniform, {"algorithm": 1, "shape": [3]}))


CASES = [
    Scenario(
        "StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniformFullInt "
        "StatefulUniformInt RngSkip RngReadAndSkip",
        every_draw,
    ),
    Scenario("StatefulUniform", short_state),
]
