import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import NUMBERS
from tests.ops.table import Case, Gradient, Rejects, Scenario, rand, values


def placeholders(tf):
    unfed = tf.raw_ops.Placeholder(dtype=tf.float32, shape=[2])
    unfed_too = tf.raw_ops.Placeholder(dtype=tf.int32, shape=[])
    default = tf.raw_ops.PlaceholderWithDefault(input=[1, 2], shape=[None])
    return [[unfed], [unfed_too], [default, tf.no_op()]]


def constants(tf):
    filled = tf.constant(7, tf.int64, [2, 3])
    host = tf.compat.v1.get_default_graph().create_op(
        "HostConst", [], [tf.int64], attrs=dict(filled.op.node_def.attr)
    )
    others = [tf.constant([b"a\0", b""]), tf.constant([1.5], tf.bfloat16), tf.constant([[1j]])]
    return [[filled, host.outputs[0], *others]]


def reference(tf):
    variable = tf.raw_ops.VariableV2(shape=[], dtype=tf.int32)
    return [[tf.raw_ops.Assign(ref=tf.raw_ops.RefIdentity(input=variable), value=3)], [variable]]


def assertions(tf):
    return [[tf.raw_ops.Assert(condition=holds, data=["text", [1, 2]])] for holds in (True, False)]


CASES = [
    Scenario("Placeholder PlaceholderWithDefault NoOp", placeholders),
    Rejects(
        "PlaceholderV2",
        dtype=dtypes.int32,
        shape=(2,),
        match="needs a value",
        error="InvalidArgumentError",
    ),
    Scenario("Const HostConst", constants),
    Scenario("RefIdentity", reference),
    Scenario("Assert", assertions),
    *(
        Case(name, rand(*shape))
        for name in ("Identity", "StopGradient", "Snapshot", "GuaranteeConst")
        for shape in ((), (2, 3), (0, 2))
    ),
    Case("DebugGradientIdentity", rand(3), gradient=Gradient(unlike_tensorflow="it needs a graph")),
    Case("DeepCopy", rand(2, 3), only=NUMBERS),
    Case("PreventGradient", rand(3), message="no", gradient=Gradient(not_derivative="refused")),
    Case("IdentityN", [np.float32([1, 2]), np.array([b"a"], object)]),
    Case("EnsureShape", rand(2, 3), shape=(None, 3)),
    Rejects("EnsureShape", rand(2, 3), shape=(None, 4), match="shapes must be equal"),
    Case("CheckNumerics", rand(2, 3), message="m"),
    Case("CheckNumericsV2", rand(0), message="m"),
    Rejects("CheckNumerics", values([1, np.nan]), message="my words", match="my words.*NaN"),
    Rejects("CheckNumericsV2", values([-np.inf]), message="m", match="Inf"),
]
