"""The elementwise core ops on vectors, with TensorFlow's NaN and integer behaviour."""

import math
from collections.abc import Callable

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels import transcendental

# How each dtype that native code handles lies in memory. In a register, a bool is one bit.
ELEMENTS = {
    dtypes.float32: "float",
    dtypes.float64: "double",
    dtypes.int32: "i32",
    dtypes.int64: "i64",
    dtypes.uint8: "i8",
    dtypes.bool_: "i8",
}

# Takes the code, the dtype of the operands, and the operands.
Emitter = Callable[..., Register]


def _extreme(is_maximum: bool, checks_second: bool = True) -> Emitter:
    def emit(code: Code, dtype: DType, a: Register, b: Register) -> Register:
        takes_second = _comparison("lt" if is_maximum else "gt")(code, dtype, a, b)
        if dtype.is_floating and checks_second:
            takes_second = code.binary("or", takes_second, code.compare("uno", b, b))
        return code.select(takes_second, b, a)

    return emit


def _comparison(relation: str) -> Emitter:
    def emit(code: Code, dtype: DType, a: Register, b: Register) -> Register:
        if dtype.is_floating:
            return code.compare("une" if relation == "ne" else f"o{relation}", a, b)
        sign = "" if relation in ("eq", "ne") else "u" if dtype.is_unsigned else "s"
        return code.compare(sign + relation, a, b)

    return emit


def _negative(code: Code, dtype: DType, x: Register) -> Register:
    return code.emit(x.element, x.lanes, f"fneg {x}") if dtype.is_floating else code.sub(0, x)


def _absolute(code: Code, dtype: DType, x: Register) -> Register:
    if dtype.is_floating:
        return code.intrinsic("fabs", x)
    return x if dtype.is_unsigned else code.intrinsic("abs", x, literal(0, "i1"))


def _intrinsic(name: str) -> Emitter:
    return lambda code, dtype, *operands: code.intrinsic(name, *operands)


def _untyped(function: Callable[..., Register]) -> Emitter:
    return lambda code, dtype, *operands: function(code, *operands)


ON_ANY_DTYPE: dict[str, Emitter] = {
    "AddV2": _untyped(Code.add),
    "Sub": _untyped(Code.sub),
    "Mul": _untyped(Code.mul),
    "Maximum": _extreme(True),
    "Minimum": _extreme(False),
    "Neg": _negative,
    "Abs": _absolute,
    "Less": _comparison("lt"),
    "LessEqual": _comparison("le"),
    "Greater": _comparison("gt"),
    "GreaterEqual": _comparison("ge"),
    "Equal": _comparison("eq"),
    "NotEqual": _comparison("ne"),
    "LogicalAnd": lambda code, dtype, a, b: code.binary("and", a, b),
    "LogicalOr": lambda code, dtype, a, b: code.binary("or", a, b),
    "LogicalNot": lambda code, dtype, x: code.binary("xor", x, 1),
    "SelectV2": _untyped(Code.select),
}
ON_FLOATS: dict[str, Emitter] = {
    "RealDiv": lambda code, dtype, a, b: code.binary("fdiv", a, b),
    "Round": _intrinsic("rint"),
    **{name: _intrinsic(name.lower()) for name in ("Sqrt", "Floor", "Ceil", "Pow", "Sin", "Cos")},
}
ON_FLOAT32: dict[str, Emitter] = {
    name: _untyped(getattr(transcendental, name.lower()))
    for name in ("Exp", "Expm1", "Log", "Log1p", "Tanh", "Sigmoid", "Erf", "Erfc")
}
# One instruction each, for a second operand that is known to be no NaN.
AGAINST_NUMBER = {"Maximum": "AtLeast", "Minimum": "AtMost"}

EMITTERS = ON_ANY_DTYPE | ON_FLOATS | ON_FLOAT32
EMITTERS |= {"AtLeast": _extreme(True, False), "AtMost": _extreme(False, False)}

REDUCTIONS = {"Sum": "AddV2", "Prod": "Mul", "Max": "Maximum", "Min": "Minimum"}
# A max pool's "Peak" passes over NaN, as `AtLeast` does with its second operand.
COMBINERS = REDUCTIONS | {"Peak": "AtLeast", "Mean": "AddV2"}


def neutral(reduction: str, dtype: DType) -> float:
    """The value that leaves a reduction unchanged."""
    if reduction in ("Sum", "Mean", "Prod"):
        return int(reduction == "Prod")
    if reduction == "Peak":
        return float(np.finfo(np.float32).min)
    if dtype.is_floating:
        return -math.inf if reduction == "Max" else math.inf
    least = 0 if dtype.is_unsigned else -(1 << (8 * dtype.size - 1))
    return least if reduction == "Max" else ~least


def cast(code: Code, source: DType, to: DType, x: Register) -> Register:
    element = ELEMENTS[to]
    if source is to:
        return x
    if to.is_bool:
        return _comparison("ne")(code, source, x, 0)
    is_signed = source.is_integer and not source.is_unsigned
    if to.is_floating and source.is_floating:
        return code.convert("fpext" if to.size > source.size else "fptrunc", x, element)
    if to.is_floating:
        return code.convert("sitofp" if is_signed else "uitofp", x, element)
    if source.is_floating:  # What does not fit becomes the least integer, as on x86.
        bound = 1 << (8 * to.size - 1)
        fits = code.compare("olt", code.intrinsic("fabs", x), float(bound))
        return code.select(fits, code.convert("fptosi", x, element), -bound)
    if to.size < source.size:
        return code.convert("trunc", x, element)
    return code.convert("sext" if is_signed else "zext", x, element)
