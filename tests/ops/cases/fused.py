from headrace._src.base import dtypes
from tests.ops.table import Case, Rejects, rand

ONE = {"only": [dtypes.float32]}
SAME = {"strides": [1, 2, 2, 1], "padding": "SAME"}
BIAS, NORM = [rand(4)], [rand(4), rand(4), rand(4), rand(4, low=0.5, high=2)]
PADDINGS = [[0, 0], [2, 1], [0, 2], [0, 0]]


def by_name(name):
    """TensorFlow's own kernel for an op that has no Python wrapper."""

    def oracle(tf, *inputs, **attrs):
        flat = tf.nest.flatten(inputs)

        @tf.function(autograph=False)
        def run(*tensors):
            value = tf.compat.v1.AttrValue
            kinds = {bool: "b", int: "i", float: "f", str: "s"}
            typed = {"T": value(type=flat[0].dtype.as_datatype_enum)}
            if name == "_FusedConv2D":
                typed["TArgs"] = value(list={"type": [typed["T"].type] * len(inputs[2])})
                typed["num_host_args"] = value(i=0)
            for key, given in (attrs | {"num_args": len(inputs[2])}).items():
                members = given if isinstance(given, list) else [given]
                kind = kinds[type(members[0])]
                members = [each.encode() if kind == "s" else each for each in members]
                held = {"list": {kind: members}} if isinstance(given, list) else {kind: members[0]}
                typed[key] = value(**held)
            graph = tf.compat.v1.get_default_graph()
            return graph.create_op(name, list(tensors), name="fused", attrs=typed).outputs

        return run(*flat)

    return oracle


def by_steps(name):
    """The unfused ops, for the fusions that only some builds of TensorFlow have kernels for."""

    def oracle(tf, x, weights, arguments, *unused, fused_ops, **attrs):
        steps = {
            "BiasAdd": lambda y: tf.nn.bias_add(y, arguments[0], attrs.get("data_format")),
            "Add": lambda y: y + arguments[1],
            "Prelu": lambda y: tf.where(y > 0, y, y * arguments[1]),
            "Relu": tf.nn.relu,
            "Relu6": tf.nn.relu6,
            "Tanh": tf.tanh,
            "Sigmoid": tf.sigmoid,
            "GeluExact": tf.nn.gelu,
            "GeluApproximate": lambda y: tf.nn.gelu(y, approximate=True),
            "_FusedHardSwish": lambda y: y * tf.nn.relu6(y + 3) / 6,
            "_MklSwish": tf.nn.silu,
        }
        y = (
            x @ weights
            if name == "MatMul"
            else getattr(tf.raw_ops, name)(input=x, filter=weights, **attrs)
        )
        for step in fused_ops:
            y = steps[step](y)
        return y

    return oracle


def matmul(arguments, *steps, oracle=None, **attrs):
    oracle = oracle or by_name("_FusedMatMul")
    inputs = rand(3, 4), rand(4, 4), arguments
    return Case("_FusedMatMul", *inputs, fused_ops=list(steps), oracle=oracle, **ONE, **attrs)


def convolution(arguments, *steps, oracle=None, **attrs):
    oracle = oracle or by_name("_FusedConv2D")
    inputs = rand(2, 3, 6, 3), rand(3, 2, 3, 4), arguments, []
    attrs = SAME | attrs
    return Case("_FusedConv2D", *inputs, fused_ops=list(steps), oracle=oracle, **ONE, **attrs)


def batch_norm(tf, x, scale, offset, mean, variance, sides, activation_mode, **attrs):
    vectors = {"scale": scale, "offset": offset, "mean": mean, "variance": variance}
    y, *statistics = tf.raw_ops.FusedBatchNormV3(x=x, **vectors, **attrs)
    y = sum(sides, y)
    return tf.nn.relu(y) if activation_mode == "Relu" else y, *statistics


def unfused_pad(tf, x, paddings, weights, mode, **attrs):
    """TensorFlow's fused kernels can give the first image's result for the rest of a batch."""
    return tf.nn.conv2d(tf.pad(x, paddings, mode), weights, **attrs)


CASES = [
    Case(
        "FusedPadConv2D",
        rand(2, 4, 5, 2),
        PADDINGS,
        rand(3, 2, 2, 3),
        mode="REFLECT",
        oracle=unfused_pad,
        **SAME,
        **ONE,
    ),
    matmul(BIAS, "BiasAdd", transpose_b=True),
    matmul(BIAS, "BiasAdd", "Elu"),
    matmul(BIAS, "BiasAdd", "LeakyRelu", leakyrelu_alpha=0.3),
    *(
        matmul(BIAS, "BiasAdd", step, oracle=by_steps("MatMul"))
        for step in ("Tanh", "Sigmoid", "GeluExact", "GeluApproximate")
    ),
    *(
        Rejects(
            "_FusedMatMul",
            rand(3, 4),
            rand(4, 4),
            arguments,
            fused_ops=steps,
            match=match,
            error=error,
        )
        for arguments, steps, match, error in [
            (BIAS, ["BiasAdd", "Softplus"], "got Softplus", "UnimplementedError"),
            (NORM, ["BiasAdd"], "take 1 arguments", "InvalidArgumentError"),
            ([rand(1)], ["BiasAdd"], "argument size", "InvalidArgumentError"),
        ]
    ),
    convolution(BIAS, "BiasAdd", "Relu6"),
    convolution(NORM, "FusedBatchNorm", "Relu", epsilon=0.01),
    convolution([*BIAS, rand(2, 2, 3, 4)], "BiasAdd", "Add", "Relu", oracle=by_steps("Conv2D")),
    convolution([*BIAS, rand(1, 1, 4)], "BiasAdd", "Prelu", oracle=by_steps("Conv2D")),
    convolution(BIAS, "BiasAdd", "_FusedHardSwish", oracle=by_steps("Conv2D")),
    convolution(
        BIAS,
        "BiasAdd",
        "_MklSwish",
        oracle=by_steps("Conv2D"),
        data_format="NCHW",
        strides=[1, 1, 2, 1],
        xla=True,
    ),
    Case(
        "_FusedDepthwiseConv2dNative",
        *(rand(1, 5, 6, 2), rand(3, 3, 2, 2), BIAS),
        fused_ops=["BiasAdd", "Relu6"],
        oracle=by_steps("DepthwiseConv2dNative"),
        **SAME,
        **ONE,
    ),
    Case(
        "_FusedBatchNormEx",
        rand(2, 3, 2, 4),
        *NORM,
        [rand(2, 3, 2, 4)],
        activation_mode="Relu",
        oracle=batch_norm,
        **ONE,
    ),
    Case(
        "_FusedBatchNormEx",
        *(rand(2, 3, 2, 4), *NORM, []),
        activation_mode="Identity",
        is_training=False,
        oracle=batch_norm,
        canonical=lambda *outputs: outputs[:3],  # TensorFlow leaves the others unset.
        **ONE,
    ),
    *(
        Case(
            "FusedPadConv2D",
            rand(1, 4, 5, 2),
            PADDINGS,
            rand(3, 2, 2, 3, low=-1, high=1),
            mode=mode,
            **SAME,
        )
        for mode in ("REFLECT", "SYMMETRIC")
    ),
    *(
        Case(
            "FusedResizeAndPadConv2D",
            *(rand(1, 4, 5, 2), size, PADDINGS, rand(3, 2, 2, 3, low=-1, high=1)),
            resize_align_corners=aligned,
            mode=mode,
            strides=[1, 1, 1, 1],
            padding=padding,
        )
        for size, aligned, mode, padding in [
            ([9, 3], False, "REFLECT", "VALID"),
            ([6, 11], True, "SYMMETRIC", "SAME"),
        ]
    ),
]
