import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Gradient, Rejects, rand, values

EDGES = np.float32(np.arange(-600, 600) / 85).reshape(-1, 4)  # Many lie midway between levels.
SPECIAL = np.float32([np.inf, -np.inf, 0, -0.0, 1e30, 1e-30, 1, np.nan] * 4)
LOWS, HIGHS = [-3.0, 0.0, 0.0, 0.5], [3.0, 6.0, 0.0, 2.0]
SETTINGS = [{}, {"num_bits": 4, "narrow_range": True}, {"num_bits": 16}]
TIES = values([-128, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 127, 300])


def second_version(tf, input, input_min=0.0, input_max=0.0, **attrs):
    low, high = tf.constant(input_min, input.dtype), tf.constant(input_max, input.dtype)
    return tf.raw_ops.QuantizeAndDequantizeV2(input=input, input_min=low, input_max=high, **attrs)


def third_version(tf, input, low, high, num_bits=8, **attrs):
    """TensorFlow's V2 and V4 kernels refuse a given range for each channel."""
    return tf.raw_ops.QuantizeAndDequantizeV3(
        input=input, input_min=low, input_max=high, num_bits=num_bits, **attrs
    )


def rounding(name, *inputs, **attrs):
    is_stood_in = name.endswith("V4") and attrs.get("oracle")
    gradient = Gradient(
        not_derivative="the gradient passes straight through the rounding",
        unlike_tensorflow="the third version, which stands in, has another" if is_stood_in else "",
    )
    return Case(name, *inputs, gradient=gradient, **attrs)


CASES = [
    *(rounding("FakeQuantWithMinMaxArgs", EDGES, **each) for each in SETTINGS),
    rounding("FakeQuantWithMinMaxArgs", EDGES, min=0.5, max=3.5),
    rounding("FakeQuantWithMinMaxArgs", EDGES, min=-6.0, max=-1.0),
    rounding("FakeQuantWithMinMaxArgs", SPECIAL),
    rounding("FakeQuantWithMinMaxArgs", 0.3),
    Rejects("FakeQuantWithMinMaxArgs", EDGES, min=1.0, max=1.0, match="less than"),
    Rejects("FakeQuantWithMinMaxArgs", EDGES, num_bits=17, match="num_bits"),
    Case("FakeQuantWithMinMaxArgsGradient", rand(300, 4), EDGES, min=-1.0, max=2.0),
    *(
        rounding("FakeQuantWithMinMaxVars", EDGES, low, high, **each)
        for low, high in zip(LOWS, HIGHS, strict=True)
        for each in SETTINGS
    ),
    rounding("FakeQuantWithMinMaxVars", SPECIAL, -1.0, 2.0),
    rounding("FakeQuantWithMinMaxVars", SPECIAL, 0.0, 0.0),
    rounding("FakeQuantWithMinMaxVars", rand(8), 2.0, -1.0),
    rounding("FakeQuantWithMinMaxVars", rand(0, 2), -1.0, 2.0),
    Rejects("FakeQuantWithMinMaxVars", EDGES, [0.0, 0.0], 1.0, match="rank 0"),
    Case("FakeQuantWithMinMaxVarsGradient", rand(300, 4), EDGES, -1.0, 2.0),
    Case("FakeQuantWithMinMaxVarsGradient", rand(300, 4), EDGES, 0.0, 0.0),
    *(
        rounding("FakeQuantWithMinMaxVarsPerChannel", EDGES, LOWS, HIGHS, **each)
        for each in SETTINGS
    ),
    rounding("FakeQuantWithMinMaxVarsPerChannel", rand(2, 3, 2, 4), LOWS, HIGHS),
    Rejects("FakeQuantWithMinMaxVarsPerChannel", rand(2, 3), LOWS, HIGHS, match="channels"),
    Case("FakeQuantWithMinMaxVarsPerChannelGradient", rand(5, 6, 4), rand(5, 6, 4), LOWS, HIGHS),
    rounding("QuantizeAndDequantize", rand(9), num_bits=4, oracle=second_version),
    rounding(
        "QuantizeAndDequantize",
        rand(9),
        range_given=True,
        input_min=-1.0,
        input_max=2.0,
        oracle=second_version,
    ),
    *(
        rounding(name, rand(3, 4, 5), *ends, axis=axis, range_given=given, oracle=oracle, **attrs)
        for name, attrs in [
            ("QuantizeAndDequantizeV2", {}),
            ("QuantizeAndDequantizeV2", {"signed_input": False, "num_bits": 3}),
            ("QuantizeAndDequantizeV4", {"narrow_range": True, "num_bits": 5}),
        ]
        for given in (True, False)
        for axis, ends, oracle in [
            (-1, (-2.0, 1.0), None),
            (1, (LOWS, HIGHS), third_version) if given else (1, (0.0, 0.0), None),
        ]
    ),
    *(
        rounding("QuantizeAndDequantizeV2", TIES, -128.0, 127.0, range_given=True, round_mode=mode)
        for mode in ("HALF_UP", "HALF_TO_EVEN")
    ),
    rounding("QuantizeAndDequantizeV2", values([0, 0]), 0.0, 0.0),
    rounding("QuantizeAndDequantizeV2", rand(0, 2), 0.0, 0.0, only=[dtypes.float32]),
    Rejects("QuantizeAndDequantizeV2", rand(3), 2.0, 1.0, range_given=True, match="input_min"),
    Rejects("QuantizeAndDequantizeV2", rand(3), 0.0, 1.0, num_bits=62, match="num_bits"),
    Rejects("QuantizeAndDequantizeV2", rand(3), 0.0, 1.0, axis=1, match="axis"),
    rounding("QuantizeAndDequantizeV3", rand(4, 5), -1.0, 2.0, 6),
    rounding("QuantizeAndDequantizeV3", rand(4, 5), LOWS, HIGHS, 6, axis=0, narrow_range=True),
    Rejects("QuantizeAndDequantizeV3", rand(3), 0.0, 1.0, 0, match="num_bits"),
    Case("QuantizeAndDequantizeV4Grad", rand(4, 5), rand(4, 5), -1.0, 2.0),
    Case("QuantizeAndDequantizeV4Grad", rand(4, 5), rand(4, 5), LOWS, HIGHS, axis=0),
]
