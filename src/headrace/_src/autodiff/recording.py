"""What a tape keeps of one op: the way from its outputs' gradients to its inputs'."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.op import Op, with_attrs
from headrace._src.core.signature import nest
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor

# From a gradient or None for each output, and whether each input needs one, to those gradients.
Backward: TypeAlias = Callable[[list[Any], list[bool]], Sequence[Any]]


class NoGradientError(InvalidArgumentError, LookupError):
    """TensorFlow's runtime gives the first class for this, and its Python layer the second."""


def refusing(message: str) -> Backward:
    def backward(gradients: list[Any], needed: list[bool]) -> Sequence[Any]:
        raise NoGradientError(None, None, message)

    return backward


def dense(gradient: Any) -> Any:
    return gradient.__tf_tensor__() if type(gradient) is IndexedSlices else gradient


def _filled(gradient: Any, like: Any, rule: Any) -> Any:
    if gradient is None:
        return None if rule.takes_none else filled_like(like, 0)
    if type(gradient) is list:
        return [_filled(*pair, rule) for pair in zip(gradient, like, strict=True)]
    return gradient if rule.takes_slices else dense(gradient)


def backward_of(
    op: Op, inputs: Sequence[Any], outputs: Sequence[Any], attrs: Any, watched: list[bool]
) -> Backward:
    """It keeps only what the rules for the watched inputs name."""
    if GRADIENT_ATTR in attrs:
        own = attrs[GRADIENT_ATTR].rule
        return lambda gradients, needed: own(gradients)
    if op.gradient_rules is None:
        return refusing(
            f"no gradient is defined for the op {op.name}. To cut the gradient there, use "
            "stop_gradient, or register the op as not differentiable."
        )
    signature, count = op.signature, len(inputs)
    plans = getattr(attrs, "plans", {})
    key = id(op.gradient_rules), *watched
    if key not in plans:
        plans[key] = op.gradient_rules, _plan(op, attrs, watched)  # The rules keep their id taken.
    plan = plans[key][1]
    if op.has_list_input:
        inputs = nest(signature.inputs, attrs, inputs)
    if not op.has_one_output:
        outputs = nest(signature.outputs, attrs, outputs)
    arguments = [*inputs, *outputs]
    kept = [step[0].kept(arguments) for step in plan]

    def backward(gradients: list[Any], needed: list[bool]) -> Sequence[Any]:
        if not op.has_one_output:
            gradients = nest(signature.outputs, attrs, gradients)
        results: list[Any] = [None] * count
        for (rule, targets, flat, keywords), held in zip(plan, kept, strict=False):
            if not any(map(needed.__getitem__, flat)):
                continue
            values = held.copy()
            for slot, output in rule.gradient_slots:
                given = gradients[output]
                values[slot] = given if type(given) is Tensor else _filled(given, held[slot], rule)
            found = rule.function(*values, **keywords)
            for target, entry in zip(
                targets, (found,) if len(targets) == 1 else found, strict=True
            ):
                if type(target) is int:
                    results[target] = entry
                elif entry is not None:
                    results[target[0] : target[-1] + 1] = entry
        return results

    return backward


def _plan(op: Op, attrs: Any, watched: list[bool]) -> list[tuple[Any, ...]]:
    """Each rule for a watched input, with its inputs' places, nested and flat, and attributes."""
    places = nest(op.signature.inputs, attrs, range(len(watched)))
    plan = []
    for rule in op.gradient_rules or ():
        targets = [places[target] for target in rule.targets]
        if any(watched[position] for position in _flat(targets)):
            keywords = with_attrs(rule.function, attrs) if rule.takes_attrs else {}
            plan.append((rule, targets, _flat(targets), keywords))
    return plan


def _flat(places: list[Any]) -> list[int]:
    return [each for place in places for each in (place if type(place) is list else [place])]
