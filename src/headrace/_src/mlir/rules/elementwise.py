"""Ops on each element by itself."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import DType
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.mlir import hlo
from headrace._src.mlir.hlo import compare, each
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.terms import Term

_SAME = {
    "Neg": "negate",
    "Abs": "abs",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Floor": "floor",
    "Ceil": "ceil",
    "Sqrt": "sqrt",
    "Rsqrt": "rsqrt",
    "Exp": "exponential",
    "Expm1": "exponential_minus_one",
    "Log": "log",
    "Log1p": "log_plus_one",
    "Sigmoid": "logistic",
    "Tanh": "tanh",
    "Sin": "sine",
    "Cos": "cosine",
    "Tan": "tan",
    "Atan2": "atan2",
    "SelectV2": "select",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "LogicalNot": "not",
    "Invert": "not",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    # StableHLO's own tools turn these into longer formulas.
    **{name: f"chlo.{name.lower()}" for name in ("Erf", "Erfc", "Lgamma", "Sinh", "Cosh")},
    **{name: f"chlo.{name.lower()}" for name in ("Asin", "Acos", "Atan")},
    **{name: f"chlo.{name.lower()}" for name in ("Asinh", "Acosh", "Atanh")},
    "Erfinv": "chlo.erf_inv",
    "NextAfter": "chlo.next_after",
}
_COMPARISONS = {"Less": "LT", "LessEqual": "LE", "Greater": "GT", "GreaterEqual": "GE"}


def _same(operation: Callable[..., Term], name: str) -> Callable[..., Term]:
    return lambda *inputs: operation(name, *inputs)


for _op, _name in _SAME.items():
    rule(_op)(_same(each, _name))
for _op, _name in _COMPARISONS.items():
    rule(_op)(_same(compare, _name))
rule("Equal", is_core=True)(_same(compare, "EQ"))
rule("NotEqual", is_core=True)(_same(compare, "NE"))
rule("Round")(lambda x: x if x.dtype.is_integer else each("round_nearest_even", x))
rule("PopulationCount")(lambda x: hlo.convert(each("popcnt", x), dtypes.uint8))


def _arithmetic(name: str, kin: tuple[str, ...]) -> Callable[..., Term]:
    """XLA would merge the constants of two steps, and then (x + 1e8) - 1e8 is x."""

    def lower(*pair: Term) -> Term:
        if not pair[0].dtype.is_floating:
            return each(name, *pair)
        if all(x.constant is not None or _has_constant(x, kin) for x in pair):
            pair = tuple(_rounded(x) if x.step[0] in kin else x for x in pair)
        result = each(name, *pair)
        return _rounded(result) if active().rounds_each_step and name == "multiply" else result

    return lower


def _has_constant(x: Term, kin: tuple[str, ...]) -> bool:
    return x.step[0] in kin and any(term.constant is not None for term in x.step[1])


def _rounded(x: Term) -> Term:
    """The same value, but no compiler can merge the step that gave it with the next."""
    return each("select", compare("EQ", x, x), x, np.nan)


rule("AddV2")(_arithmetic("add", ("AddV2", "Sub")))
rule("Sub")(_arithmetic("subtract", ("AddV2", "Sub")))
rule("Mul")(_arithmetic("multiply", ("Mul",)))
rule("Digamma")(lambda x: each("select", compare("EQ", x, 0), -np.inf, each("chlo.digamma", x)))


@rule("RealDiv")
def divide(x: Term, y: Term) -> Term:
    """XLA would multiply by a constant or broadcast divisor's reciprocal, so that 41 / 41 < 1.

    It would also make x / (y * y) of x / y / y, the gradient, which is NaN once y * y underflows.
    """
    is_fixed = y.constant is not None or not y.origins
    is_spread = y.shape != x.shape or y.step[0] == "BroadcastTo"
    if (is_fixed or is_spread) and x.dtype.is_floating and not _is_power_of_two(y.constant):
        y = each("select", compare("EQ", x, x), y, np.nan)
    quotient = each("divide", _apart(x), _apart(y))
    return _rounded(quotient) if active().rounds_each_step else quotient


def _apart(x: Term) -> Term:
    return _rounded(x) if x.step[0] in ("RealDiv", "Div") and x.dtype.is_floating else x


def _is_power_of_two(array: Any) -> bool:
    return array is not None and array.size == 1 and abs(math.frexp(array.item())[0]) == 0.5


def _checked(name: str, x: Term, y: Term) -> Term:
    if x.dtype.is_integer:
        active().fail_if(raw.Equal(y, 0))
    return each(name, x, y)


def _is_past_zero(remainder: Term, y: Term) -> Term:
    """Where rounding toward zero was not rounding down."""
    return compare("NE", remainder, 0) & compare("NE", remainder < 0, y < 0)


rule("Mod TruncateMod")(lambda x, y: _checked("remainder", x, y))
rule("TruncateDiv", is_core=True)(lambda x, y: _checked("divide", x, y))
rule("Div")(lambda x, y: _checked("divide", x, y) if x.dtype.is_integer else x / y)


@rule("FloorDiv", is_core=True)
def _floor_divide(x: Term, y: Term) -> Term:
    is_past = _is_past_zero(each("remainder", x, y), y)
    return _checked("divide", x, y) - hlo.convert(is_past, x.dtype)


@rule("FloorMod")
def _floor_remainder(x: Term, y: Term) -> Term:
    remainder = _checked("remainder", x, y)
    return each("select", _is_past_zero(remainder, y), remainder + y, remainder)


@rule("Pow", is_core=True)
def _power(x: Term, y: Term) -> Term:
    if not x.dtype.is_integer:
        return each("power", x, y)
    # XLA looks only at the low bits of an integer exponent.
    active().fail_if(y < 0)
    bits = 8 * x.dtype.size - 1 if y.constant is None else int(y.constant.max()).bit_length()
    result = hlo.constant(1, x.dtype)
    for bit in range(max(bits, 1)):
        result = each("select", compare("NE", each("and", y, 1 << bit), 0), result * x, result)
        x = x * x
    return result


def _shift(name: str, x: Term, y: Term) -> Term:
    return each(name, x, raw.Minimum(raw.Maximum(y, 0), 8 * x.dtype.size - 1))


rule("LeftShift")(lambda x, y: _shift("shift_left", x, y))
rule("RightShift")(
    lambda x, y: _shift(f"shift_right_{'logical' if x.dtype.is_unsigned else 'arithmetic'}", x, y)
)


def _part(name: str, z: Term) -> Term:
    return each(name, z, dtype=z.dtype.real_dtype)


rule("Real")(lambda z: _part("real", z))
rule("Imag")(lambda z: _part("imag", z))
rule("ComplexAbs")(lambda z: _part("abs", z))
rule("Angle")(lambda z: each("atan2", _part("imag", z), _part("real", z)))
rule("Complex")(lambda real, imag, *, Tout: each("complex", real, imag, dtype=Tout))
rule("Sign", is_core=True)(lambda z: each("sign", z))


@rule("Conj")
def conjugate(z: Term) -> Term:
    if not z.dtype.is_complex:
        return z
    return each("complex", _part("real", z), -_part("imag", z), dtype=z.dtype)


@rule("SquaredDifference", is_core=True)
def _squared_difference(x: Term, y: Term) -> Term:
    return (difference := x - y) * conjugate(difference)


@rule("SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad", is_core=True)
def _derivative(y: Term, dy: Term, *, op: Any) -> Term | None:
    """The two need only have one size."""
    return None if dy.shape == y.shape else op(y, hlo.reshape(dy, y.static))


def _zero_where_zero(position: int, formula: Callable[..., Term]) -> Callable[..., Term]:
    return lambda *pair: each("select", compare("EQ", pair[position], 0), 0, formula(*pair))


# The expansions leave these to complex numbers.
rule("DivNoNan", is_core=True)(_zero_where_zero(1, divide))
rule("MulNoNan", is_core=True)(_zero_where_zero(1, functools.partial(each, "multiply")))
rule("Xdivy", is_core=True)(_zero_where_zero(0, divide))


@rule("Cast", is_core=True)
def _cast(x: Term, *, DstT: DType, Truncate: bool) -> Term | None:
    if Truncate and not (x.dtype.is_integer or x.dtype.is_bool) and DstT.size < x.dtype.size:
        return None
    if x.dtype.is_complex and not DstT.is_complex:
        return raw.Cast(_part("real", x), DstT=DstT)
    if x.dtype.is_bool and DstT.is_floating:  # XLA takes a product with this for a choice: no NaN.
        return each("select", x, hlo.constant(1, DstT), hlo.constant(0, DstT))
    if DstT.is_bool:
        return compare("NE", x, 0)
    if DstT.is_complex and not x.dtype.is_complex:
        return each("complex", hlo.convert(x, DstT.real_dtype), 0, dtype=DstT)
    if x.dtype.is_floating and DstT.is_integer:
        return _to_integer(x if x.dtype.size >= 4 else hlo.convert(x, dtypes.float32), DstT)
    if DstT.is_floating and DstT.size < 4:  # The kernel rounds twice, by way of float32.
        x = hlo.convert(x, dtypes.float32)
    return hlo.convert(x, DstT)


def _to_integer(x: Term, dtype: DType) -> Term:
    """As in the kernel, NaN and what does not fit become the least integer."""
    if dtype.is_unsigned:
        lower, upper = (_to_integer(part, dtypes.int64) for part in (x, x - 2.0**63))
        whole = each("select", x >= 2.0**63, each("or", upper, dtypes.int64.min), lower)
        return hlo.bitcast(whole, dtype)
    fits = raw.Abs(x) < 2.0 ** (8 * dtype.size - 1)
    return each("select", fits, hlo.convert(x, dtype), dtype.min)


@rule("Bitcast")
def _bitcast(x: Term, *, result: Spec) -> Term | None:
    if x.dtype.is_complex or result.dtype.is_complex:
        return None
    return hlo.emit("bitcast_convert", [x], result.dtype, result.static)


@rule("CheckNumerics CheckNumericsV2")
def _check_numerics(x: Term) -> Term:
    active().fail_if(~(raw.Abs(x) < np.inf))
    return x


@rule("Assert", is_structural=True)
def _assert(condition: Term, data: list[Term]) -> list[Term]:
    active().fail_if(~condition)
    return []
