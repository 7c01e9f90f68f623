"""The steps of optimisers, by reference and by resource, dense and sparse, from one formula each.

A formula's parameters are the op's inputs, by name, and then its one flag if it has one. It
returns the new value of each variable; those are its first parameters.
"""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.opkit import Array, DType, Shape, Spec, describe, invalid, op, raw
from headrace._src.opkit.indexing import check_indices
from headrace._src.opkit.shapes import merge_shapes
from headrace._src.opkit.types import FLOATS, INDICES, INEXACT
from headrace._src.opkit.variables import current, rounds, sealed, shaped, variable_of

Formula = Callable[..., Sequence[Any]]

_GRADIENTS = ("grad", "delta")
_ALL_FORMS = "Apply ResourceApply SparseApply ResourceSparseApply"
_DENSE = "Apply ResourceApply"
# Their formulas work on the values of a graph too, so that they compile with the gradients.
_TRACEABLE = {"GradientDescent", "Momentum", "KerasMomentum", "Adam", "AdamWithAmsgrad"}
_TRACEABLE |= {"Adagrad", "AdagradV2", "Adadelta", "RMSProp", "CenteredRMSProp"}


def _check_settings(given: dict[str, Array], allow_zero_rate: bool = False) -> None:
    if not (given["lr"] > 0 or (allow_zero_rate and given["lr"] == 0)):
        raise invalid(f"lr must be positive, got {given['lr']}")
    if not given.get("lr_power", 0) <= 0:
        raise invalid(f"lr_power must not be positive, got {given['lr_power']}")
    for name in ("l1", "l2", "l2_shrinkage"):
        if not given.get(name, 0) >= 0:
            raise invalid(f"{name} must not be negative, got {given[name]}")


def _sparse_step(
    formula: Formula,
    old: list[Array],
    given: dict[str, Array],
    indices: Array,
    flag: Sequence[bool],
) -> list[Array]:
    """The formula on the indexed rows. A row that is named twice takes two steps."""
    check_indices(indices, len(old[0]))
    new = [array.copy() for array in old]
    for chosen in rounds(indices):
        rows = indices[chosen]
        others = [x[chosen] if name in _GRADIENTS else x for name, x in given.items()]
        for array, part in zip(new, formula(*(x[rows] for x in new), *others, *flag), strict=True):
            array[rows] = part
    return new


def _step(formula: Formula, names: list[str], count: int, is_reference: bool) -> Any:
    def step(arrays: Sequence[Array], dtype: DType, *flag: bool) -> Array | None:
        variables = [variable_of(handle, dtype) for handle in arrays[:count]]
        given = dict(zip(names[count:], arrays[count:], strict=True))
        indices = given.pop("indices", None)
        gradient = next(x for name, x in given.items() if name in _GRADIENTS)
        with contextlib.ExitStack() as locks:
            for variable in sorted(variables, key=id):  # In one order, so none waits for another.
                locks.enter_context(variable.lock)
            stored = [current(variable) for variable in variables]
            shape = merge_shapes(*(x.shape for x in stored), what="the shapes of the variables")
            if indices is not None:
                shape = indices.shape + shape[1:] if shape else ()
            if gradient.shape != shape:
                found = describe(gradient.shape)
                raise invalid(f"the gradient must have the shape {describe(shape)}, got {found}")
            # These are the only forms whose settings TensorFlow checks.
            if formula is _proximal_adagrad or ("lr_power" in given and indices is not None):
                _check_settings(given, *flag)
            old = [x.astype(gradient.dtype, copy=False) for x in stored]
            if indices is None:
                new = formula(*old, *given.values(), *flag)
            else:
                new = _sparse_step(formula, old, given, indices, flag)
            for variable, array in zip(variables, new, strict=True):
                variable.write(sealed(np.asarray(array, stored[0].dtype)))
        return arrays[0] if is_reference else None

    return step


def _kernel(step: Any, flag: str | None) -> Any:
    """An op's attributes are its kernel's parameters, so each flag needs a kernel."""

    def plain(*arrays: Array, T: DType) -> Any:
        return step(arrays, T)

    def nesterov(*arrays: Array, T: DType, use_nesterov: bool = False) -> Any:
        return step(arrays, T, use_nesterov)

    def slots(*arrays: Array, T: DType, update_slots: bool = True) -> Any:
        return step(arrays, T, update_slots)

    def linear(*arrays: Array, T: DType, multiply_linear_by_lr: bool = False) -> Any:
        return step(arrays, T, multiply_linear_by_lr)

    kernels = {"use_nesterov": nesterov, "update_slots": slots, "multiply_linear_by_lr": linear}
    return kernels[flag] if flag else plain


def _define(name: str, formula: Formula, names: list[str], count: int, flag: Any, T: Any) -> None:
    is_reference = not name.startswith("Resource")
    kinds = dict.fromkeys(names[:count], "Ref(T)" if is_reference else "resource")
    kinds |= {"indices": "Tindices", "global_step": "int64"}
    text = ", ".join(f"{each}: {kinds.get(each, 'T')}" for each in names)
    text += " -> out: Ref(T)" if is_reference else " ->"

    def rule(*inputs: Spec) -> Shape:
        for each, spec in zip(names[count:], inputs[count:], strict=True):
            if each not in _GRADIENTS:
                spec.dims(1 if each == "indices" else 0, each)
            elif "indices" in names:
                spec.at_least(1, each)
        return () if is_reference else None

    types = {"T": T, "Tindices": INDICES} if "indices" in names else {"T": T}
    define = op(text, name=name, hints={"use_locking": False}, stateful=True, widen=True, **types)
    defined = define(_kernel(_step(formula, names, count, is_reference), flag))
    defined.shape(rule)

    def update(*inputs: Any, **attrs: Any) -> Sequence[Any]:
        is_whole = [at < count or each in _GRADIENTS for at, each in enumerate(names)]
        shapes = [inputs[0].shape if each else () for each in is_whole]
        return formula(*map(shaped, inputs, shapes), *([attrs[flag]] if flag else []))

    if name.partition("Apply")[2] in _TRACEABLE and "indices" not in names:
        defined.update(update)


def _greater(x: Any, y: Any) -> Any:
    return raw.Maximum(x, y) if isinstance(x, Spec) else np.maximum(x, y)


def _root(x: Any) -> Any:
    return raw.Sqrt(x) if isinstance(x, Spec) else np.sqrt(x)


def _optimiser(
    name: str, count: int, forms: str = _ALL_FORMS, T: Any = INEXACT
) -> Callable[[Formula], Formula]:
    """Define each form of an optimiser that updates `count` variables."""

    def define(formula: Formula) -> Formula:
        parameters = inspect.signature(formula).parameters
        flag = next((key for key, each in parameters.items() if each.annotation is bool), None)
        dense = [key for key in parameters if key != flag]
        sparse = [x for key in dense for x in (["grad", "indices"] if key in _GRADIENTS else [key])]
        for form in forms.split():
            _define(form + name, formula, sparse if "Sparse" in form else dense, count, flag, T)
        return formula

    return define


@_optimiser("GradientDescent", 1, _DENSE)
def _gradient_descent(var: Any, alpha: Any, delta: Any) -> Any:
    return [var - delta * alpha]


@_optimiser("Momentum", 2)
def _momentum(var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, use_nesterov: bool) -> Any:
    accum = accum * momentum + grad
    return var - (grad * lr + accum * momentum * lr if use_nesterov else accum * lr), accum


@_optimiser("KerasMomentum", 2, "ResourceApply ResourceSparseApply")
def _keras_momentum(
    var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, use_nesterov: bool
) -> Any:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


def _averaged(average: Any, value: Any, decay: Any) -> Any:
    return average + (value - average) * (1 - decay)


@_optimiser("Adam", 3, _DENSE)
def _adam(
    var: Any,
    m: Any,
    v: Any,
    beta1_power: Any,
    beta2_power: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    grad: Any,
    use_nesterov: bool,
) -> Any:
    rate = lr * _root(1 - beta2_power) / (1 - beta1_power)
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    return var - direction * rate / (_root(v) + epsilon), m, v


@_optimiser("AdamWithAmsgrad", 4, "ResourceApply", FLOATS)
def _amsgrad(
    var: Any,
    m: Any,
    v: Any,
    vhat: Any,
    beta1_power: Any,
    beta2_power: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    grad: Any,
) -> Any:
    rate = lr * _root(1 - beta2_power) / (1 - beta1_power)
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    vhat = _greater(vhat, v)
    return var - m * rate / (_root(vhat) + epsilon), m, v, vhat


@_optimiser("AdaMax", 3, _DENSE, FLOATS)
def _adamax(
    var: Any,
    m: Any,
    v: Any,
    beta1_power: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    grad: Any,
) -> Any:
    m, v = _averaged(m, grad, beta1), np.maximum(beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@_optimiser("AdagradV2", 2)
def _adagrad_v2(var: Any, accum: Any, lr: Any, epsilon: Any, grad: Any, update_slots: bool) -> Any:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (_root(accum) + epsilon), accum


@_optimiser("Adagrad", 2)
def _adagrad(var: Any, accum: Any, lr: Any, grad: Any, update_slots: bool) -> Any:
    return _adagrad_v2(var, accum, lr, 0, grad, update_slots)


@_optimiser("Adadelta", 3)
def _adadelta(
    var: Any, accum: Any, accum_update: Any, lr: Any, rho: Any, epsilon: Any, grad: Any
) -> Any:
    accum = accum * rho + grad * grad * (1 - rho)
    update = _root(accum_update + epsilon) / _root(accum + epsilon) * grad
    return var - update * lr, accum, accum_update * rho + update * update * (1 - rho)


@_optimiser("RMSProp", 3)
def _rmsprop(
    var: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any
) -> Any:
    ms = _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / _root(ms + epsilon)
    return var - mom, ms, mom


@_optimiser("CenteredRMSProp", 4)
def _centered_rmsprop(
    var: Any, mg: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any
) -> Any:
    mg, ms = _averaged(mg, grad, rho), _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / _root(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


@_optimiser("FtrlV2", 3, T=FLOATS)
def _ftrl_v2(
    var: Any,
    accum: Any,
    linear: Any,
    grad: Any,
    lr: Any,
    l1: Any,
    l2: Any,
    l2_shrinkage: Any,
    lr_power: Any,
    multiply_linear_by_lr: bool,
) -> Any:
    new_accum = accum + grad * grad
    scale = new_accum**-lr_power
    pull, shrunk = (scale - accum**-lr_power) * var, grad + 2 * l2_shrinkage * var
    if multiply_linear_by_lr:
        linear, bound, quadratic = linear + (shrunk * lr - pull), l1 * lr, scale + 2 * l2 * lr
    else:
        linear, bound, quadratic = linear + (shrunk - pull / lr), l1, scale / lr + 2 * l2
    var = np.where(abs(linear) > bound, (bound * np.sign(linear) - linear) / quadratic, 0)
    return var, new_accum, linear


@_optimiser("Ftrl", 3, T=FLOATS)
def _ftrl(
    var: Any,
    accum: Any,
    linear: Any,
    grad: Any,
    lr: Any,
    l1: Any,
    l2: Any,
    lr_power: Any,
    multiply_linear_by_lr: bool,
) -> Any:
    return _ftrl_v2(var, accum, linear, grad, lr, l1, l2, 0, lr_power, multiply_linear_by_lr)


def _shrunk(x: Any, amount: Any) -> Any:
    return np.sign(x) * np.maximum(abs(x) - amount, 0)


@_optimiser("ProximalGradientDescent", 1, T=FLOATS)
def _proximal(var: Any, alpha: Any, l1: Any, l2: Any, delta: Any) -> Any:
    moved = var - delta * alpha
    return [(_shrunk(moved, alpha * l1) if l1 > 0 else moved) / (1 + l2 * alpha)]


@_optimiser("ProximalAdagrad", 2, T=FLOATS)
def _proximal_adagrad(var: Any, accum: Any, lr: Any, l1: Any, l2: Any, grad: Any) -> Any:
    accum = accum + grad * grad
    return *_proximal(var, lr / np.sqrt(accum), l1, l2, grad), accum


@_optimiser("AdagradDA", 3, T=FLOATS)
def _adagrad_dual_averaging(
    var: Any,
    gradient_accumulator: Any,
    gradient_squared_accumulator: Any,
    grad: Any,
    lr: Any,
    l1: Any,
    l2: Any,
    global_step: Any,
) -> Any:
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    steps = global_step.astype(grad.dtype)
    pull = _shrunk(total, steps * l1) if l1 > 0 else total
    return -lr * pull / (l2 * steps * lr + np.sqrt(squares)), total, squares


@_optimiser("AddSign", 2, _DENSE, FLOATS)
def _add_sign(var: Any, m: Any, lr: Any, alpha: Any, sign_decay: Any, beta: Any, grad: Any) -> Any:
    m = m * beta + grad * (1 - beta)
    return var - lr * (alpha + sign_decay * np.sign(grad) * np.sign(m)) * grad, m


@_optimiser("PowerSign", 2, _DENSE, FLOATS)
def _power_sign(
    var: Any, m: Any, lr: Any, logbase: Any, sign_decay: Any, beta: Any, grad: Any
) -> Any:
    m = m * beta + grad * (1 - beta)
    return var - lr * np.exp(logbase * sign_decay * np.sign(grad) * np.sign(m)) * grad, m
