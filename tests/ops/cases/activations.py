from headrace._src.opkit.types import FLOATS, INTEGERS, WIDE_FLOATS
from tests.ops.table import Case, Rejects, extremes, rand, values

NAMES = ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"]
KINKS = values([-6, -1, 0, 1, 6, 7])

CASES = [
    *(Case(name, rand(3, 13, low=-8, high=8)) for name in NAMES),
    *(Case(name, extremes(30)) for name in NAMES),
    *(Case(name, x, only=WIDE_FLOATS) for name in NAMES for x in (rand(), rand(0, 2))),
    *(Case(f"{name}Grad", rand(3, 13), rand(3, 13, low=-8, high=8)) for name in NAMES),
    *(Case(f"{name}Grad", rand(6), KINKS, only=WIDE_FLOATS) for name in NAMES),
    *(Case(f"{name}Grad", extremes(90), extremes(90), only=WIDE_FLOATS) for name in NAMES),
    *(Case("LeakyRelu", extremes(20), alpha=alpha) for alpha in (0.0, -0.5, 1.0, 3.0)),
    Case("LeakyReluGrad", rand(6), KINKS, alpha=2.5),
    Rejects("ReluGrad", rand(2), rand(1, 2), match="shapes must be equal"),
    Case("BiasAdd", rand(2, 3), rand(3)),
    Case("BiasAdd", extremes(2, 3, 2, 6), extremes(6), only=INTEGERS),
    Case("BiasAdd", rand(2, 3), rand(3), data_format="NCHW", only=FLOATS),
    Case("BiasAdd", rand(2, 3, 4), rand(3), data_format="NCHW", only=FLOATS),
    Case("BiasAdd", rand(2, 3, 4, 2, 5), rand(3), data_format="NCHW", only=FLOATS),
    Case("BiasAdd", rand(0, 3), rand(3), only=FLOATS),
    Rejects("BiasAdd", rand(3), rand(3), match="rank 2 or more"),
    Rejects("BiasAdd", rand(2, 3), rand(1), match="channels and biases"),
    Case("BiasAddV1", rand(2, 2, 3), rand(3)),
    Case("BiasAddGrad", rand(2, 4, 3)),
    Case("BiasAddGrad", extremes(5, 3), only=INTEGERS),
    Case("BiasAddGrad", rand(2, 3, 4, 2), data_format="NCHW", only=FLOATS),
    Case("BiasAddGrad", rand(0, 3), only=FLOATS),
]
