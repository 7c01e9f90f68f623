"""What a tape keeps of one op: the way from its outputs' gradients to its inputs'."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.gradient_rule import GRADIENT_ATTR
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.op import Op, with_attrs
from headrace._src.core.signature import nest
from headrace._src.core.static import Like, filled_like
from headrace._src.core.tensor import Tensor

# From a gradient or None for each output, and whether each input needs one, to those gradients.
Backward: TypeAlias = Callable[[list[Any], list[bool]], Sequence[Any]]


class NoGradientError(InvalidArgumentError, LookupError):
    """TensorFlow's runtime gives the first class for this, and its Python layer the second."""


def refusing(message: str) -> Backward:
    def backward(gradients: list[Any], needed: list[bool]) -> Sequence[Any]:
        raise NoGradientError(None, None, message)

    return backward


def unchanged(gradients: list[Any], needed: list[bool]) -> Sequence[Any]:
    return gradients


def dense(gradient: Any) -> Any:
    return gradient.__tf_tensor__() if type(gradient) is IndexedSlices else gradient


def _filled(gradient: Any, like: Any, rule: Any) -> Any:
    if gradient is None:
        return None if rule.takes_none or like is None else filled_like(like, 0)
    if type(gradient) is list:
        return [_filled(*pair, rule) for pair in zip(gradient, like, strict=True)]
    return gradient if rule.takes_slices else dense(gradient)


def backward_of(
    op: Op, inputs: Sequence[Any], outputs: Sequence[Any], attrs: Any, watched: Sequence[bool]
) -> Backward:
    """It keeps only what the rules for the watched inputs name."""
    if GRADIENT_ATTR in attrs:
        own = attrs[GRADIENT_ATTR].rule
        return lambda gradients, needed: own(gradients)
    if (rules := op.gradient_rules) is None:
        return refusing(
            f"no gradient is defined for the op {op.name}. To cut the gradient there, use "
            "stop_gradient, or register the op as not differentiable."
        )
    recorders, key = getattr(attrs, "recorders", {}), tuple(watched)
    if (known := recorders.get(key)) is None or known[0] is not rules:
        known = recorders[key] = rules, _recorder(op, attrs, key)
    return known[1](inputs, outputs)


def _recorder(op: Op, attrs: Any, watched: Sequence[bool]) -> Callable[..., Backward]:
    """A function from the op's flat inputs and outputs to its `Backward`.

    It is written out for this op, since walking over the rules' parameters at each use of it would
    take several times as long as a small op does.
    """
    signature = op.signature
    inputs = nest(signature.inputs, attrs, range(len(watched)))
    outputs = nest(signature.outputs, attrs, range(len(op.output_dtypes(attrs))))
    sources = [("inputs", x) for x in inputs] + [("outputs", x) for x in outputs]
    keeping: dict[str, str] = {}
    lines: list[str] = []
    given: dict[str, Any] = {}

    def kept(kind: str, place: int) -> str:
        side, at = sources[place]
        keeping[f"{kind}_{place}"] = _entry(side, at, "{}" if kind == "tensor" else "Like({})")
        return f"{kind}_{place}"

    for number, rule in enumerate(op.gradient_rules or ()):
        targets = [inputs[target] for target in rule.targets]
        if not any(watched[position] for position in _flat(targets)):
            continue
        keywords = with_attrs(rule.function, attrs) if rule.takes_attrs else {}
        given[f"rule_{number}"] = rule
        given[f"function_{number}"] = functools.partial(rule.function, **keywords)
        arguments = []
        for kind, place in rule.parameters:
            if kind != "gradient":
                arguments.append(kept(kind, place))
                continue
            gradient = _entry("gradients", sources[place][1], "{}")
            # An only output always has a gradient, so nothing need be kept to make zeros from.
            like = "None" if op.has_one_output else kept("like", place)
            filled = f"_filled({gradient}, {like}, rule_{number})"
            arguments.append(f"{gradient} if type({gradient}) is Tensor else {filled}")
        found = [f"found_{index}" for index in range(len(targets))]
        lines.append(f"if {' or '.join(f'needed[{each}]' for each in _flat(targets))}:")
        lines.append(f"    {', '.join(found)} = function_{number}({', '.join(arguments)})")
        for name, at in zip(found, targets, strict=True):
            if type(at) is int:
                lines.append(f"    results[{at}] = {name}")
            elif at:
                lines.append(f"    if {name} is not None: results[{at[0]}:{at[-1] + 1}] = {name}")
    text = _TEMPLATE.format(
        given=", ".join(given),
        keeping="\n        ".join(f"{name} = {value}" for name, value in keeping.items()),
        count=len(watched),
        lines="\n            ".join(lines),
    )
    return _maker(text)(**given)


# Only numbers and names made from them are written into this.
_TEMPLATE = """
def make({given}):
    def record(inputs, outputs):
        {keeping}
        def backward(gradients, needed):
            results = [None] * {count}
            {lines}
            return results
        return backward
    return record
"""


@functools.lru_cache(1024)
def _maker(text: str) -> Callable[..., Any]:
    names: dict[str, Any] = {"Tensor": Tensor, "Like": Like, "_filled": _filled}
    exec(compile(text, "<gradient recorder>", "exec"), names)
    return names["make"]


def _entry(side: str, at: int | list[int], form: str) -> str:
    """Code for one argument of the op, from a flat list: a member, or a list of them."""
    if isinstance(at, int):
        return form.format(f"{side}[{at}]")
    start, stop = (at[0], at[-1] + 1) if at else (0, 0)
    return f"[{form.format('each')} for each in {side}[{start}:{stop}]]"


def _flat(places: list[Any]) -> list[int]:
    return [each for place in places for each in (place if type(place) is list else [place])]
