"""Constants, placeholders, identities and assertions: the ops that compute nothing."""

from typing import Any

import numpy as np

from headrace._src.opkit import Array, DType, Shape, Spec, describe, invalid, op
from headrace._src.opkit.gradients import differentiates, no_gradients
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.types import ANY, FLOATS


@op("-> output: dtype", dtype=ANY)
def Const(*, value: Array) -> Array:
    return value


HostConst = op("-> output: dtype", name="HostConst", dtype=ANY)(Const.kernel)


@Const.shape
@HostConst.shape
def _const_shape(*, value: Array, dtype: DType) -> Spec:
    if value.dtype != dtype.as_numpy_dtype:
        raise invalid(f"the value must be {dtype.name}, got {value.dtype}")
    return Spec(dtype, value.shape, value)


# Stateful, so that it fails only if it is really run, and two are never taken for one.
@op("-> output: dtype", dtype=ANY, stateful=True, removable=True)
def Placeholder(*, dtype: DType, shape: Shape = None) -> Array:
    raise invalid(f"this input needs a value: {dtype.name}{describe(shape)}")


@op("-> output: dtype", dtype=ANY, stateful=True, removable=True)
def PlaceholderV2(*, dtype: DType, shape: Shape) -> Array:
    return Placeholder.kernel(dtype=dtype, shape=shape)


@op("input: dtype -> output: dtype", dtype=ANY)
def PlaceholderWithDefault(default: Array, *, shape: Shape) -> Array:
    return default


@Placeholder.shape
@PlaceholderV2.shape
@PlaceholderWithDefault.shape
def _declared_shape(*default: Spec, shape: Shape) -> Shape:
    return shape


def _unchanged(x: Any) -> Any:
    return x


def _identity(name: str, signature: str = "input: T -> output: T", **hints: Any) -> None:
    defined = op(signature, name=name, T=ANY, hints=hints)(_unchanged)
    defined.shape(_unchanged)
    defined.expand(_unchanged)
    if name == "StopGradient":
        defined.no_gradient()
    elif name != "PreventGradient":
        defined.gradient(defined.signature.inputs[0].name, takes_slices=True)(_unchanged)


for _name in ("Identity", "StopGradient", "Snapshot", "GuaranteeConst", "DebugGradientIdentity"):
    _identity(_name)
_identity("PreventGradient", message="")
_identity("DeepCopy", "x: T -> y: T")
_identity("RefIdentity", "input: Ref(T) -> output: Ref(T)")
PlaceholderWithDefault.expand(_unchanged)
PlaceholderWithDefault.gradient("input", takes_slices=True)(_unchanged)


@differentiates("PreventGradient", "input")
def _refuse_gradient(grad: Any, *, message: str) -> Any:
    raise LookupError(f"PreventGradient forbids a gradient here: {message}")


IdentityN = op("input: T -> output: T", name="IdentityN", T=ANY.listed())(_unchanged)
IdentityN.shape(_unchanged)
IdentityN.expand(_unchanged)
IdentityN.gradient("input", takes_none=True, takes_slices=True)(_unchanged)


@op("->")
def NoOp() -> None:
    """Exists for its control edges."""


NoOp.shape(NoOp.kernel)


@op("input: T -> output: T", T=ANY)
def EnsureShape(x: Array, *, shape: Shape) -> Array:
    return x


@EnsureShape.shape
def _ensure_shape(x: Spec, *, shape: Shape) -> Shape:
    return merge_shapes(x.shape, shape)


@EnsureShape.expand
def _ensure_expand(x: Any) -> Any:
    return x  # Expansions see known shapes, which the rule has checked.


EnsureShape.gradient("input", takes_slices=True)(_unchanged)


@op("condition: bool, data: T ->", T=ANY.listed(), stateful=True)
def Assert(condition: Array, data: list[Array], *, summarize: int = 3) -> None:
    if not condition.all():
        raise invalid(f"assertion failed: {' '.join(_summary(x, summarize) for x in data)}")


def _summary(x: Array, count: int) -> str:
    shown = x.ravel()[: count if count >= 0 else None]
    words = [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in shown
    ]
    return f"[{' '.join(words)}{'...' if len(shown) < x.size else ''}]"


@Assert.shape
def _assert_shape(condition: Spec, data: list[Spec]) -> None:
    if condition.size not in (None, 1) or (condition.rank or 0) > 1:
        raise invalid(f"the condition must be a scalar, got shape {describe(condition.shape)}")


def _check_numerics(tensor: Array, *, message: str) -> Array:
    if not np.isfinite(tensor).all():
        tests = (("Inf", np.isinf), ("NaN", np.isnan))
        found = " and ".join(name for name, test in tests if test(tensor).any())
        raise invalid(f"{message} : the tensor holds {found} values")
    return tensor


def _numerics_check(name: str) -> None:
    defined = op("tensor: T -> output: T", name=name, T=FLOATS, stateful=True)(_check_numerics)
    defined.shape(_unchanged)
    defined.gradient("tensor")(
        lambda grad, *, message: defined(grad, message=f"in the gradient of: {message}")
    )


_numerics_check("CheckNumerics")
_numerics_check("CheckNumericsV2")
no_gradients("Const Assert")
