from headrace._src.opkit.types import COMPLEX, FLOATS, REALS
from tests.ops.table import Case, Gradient, Rejects, extremes, rand, values

FUNCTIONS = [
    *("Neg", "Abs", "Square", "Sqrt", "Rsqrt", "Reciprocal", "Inv", "Sigmoid", "Sign"),
    *("Floor", "Ceil", "Round", "Rint", "Exp", "Expm1", "Log", "Log1p"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan"),
    *("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
]
DERIVATIVES = ["SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad"]

CASES = [
    *(Case(name, rand(3, 7)) for name in FUNCTIONS),
    *(Case(name, extremes(10), only=REALS) for name in FUNCTIONS),
    *(Case(name, rand(*shape)) for name in ("Sigmoid", "Rsqrt", "Sign") for shape in [(), (0, 2)]),
    *(Case(name, values([-2.5, -1.5, 0.5, 1.5, 2.5]), only=FLOATS) for name in ("Round", "Rint")),
    Case("Sign", values([0, 2j]), only=COMPLEX),
    *(Case(name, rand(3, 4), rand(3, 4)) for name in DERIVATIVES),
    *(Case(name, extremes(80), extremes(80), only=FLOATS) for name in DERIVATIVES),
    Case(
        "TanhGrad", rand(1, 2), rand(2), gradient=Gradient(unlike_tensorflow="its shape is wrong")
    ),
    Rejects("TanhGrad", rand(2), rand(), match="sizes"),
]

for case in CASES:
    if case.name == "Sign":
        case.gradient = Gradient(not_complex_derivative="it is zero by definition")
