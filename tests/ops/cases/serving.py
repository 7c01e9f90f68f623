from tests.ops.table import Scenario


def batched(tf):
    weights = tf.constant([[1.0, 2.0], [3.0, 4.0]]) + 1

    @tf.nondifferentiable_batch_function(1, 8, 10, allowed_batch_sizes=[4, 8])
    def model(x):
        return tf.matmul(x, weights)

    return [[model(tf.constant([[1.0, 0.5], [0.0, 2.0], [3.0, 1.0]]))]]


def devices(tf):
    lists = ["GPU", "CPU"], ["CPU"], ["GPU", "TPU"]
    return [[tf.raw_ops.DeviceIndex(device_names=names) for names in lists]]


def identities(tf):
    from tensorflow.compiler.tf2xla.ops import gen_xla_ops

    x, words = tf.constant([1.5, 2.0]), tf.constant(["a"])
    return [
        [gen_xla_ops.xla_sharding(x), *gen_xla_ops.xla_optimization_barrier([x, x + 1])],
        [tf.raw_ops.Copy(input=x), tf.raw_ops.CopyHost(input=words)],
    ]


CASES = [
    Scenario("BatchFunction", batched),
    Scenario("DeviceIndex", devices),
    Scenario("XlaSharding XlaOptimizationBarrier Copy CopyHost", identities),
]
