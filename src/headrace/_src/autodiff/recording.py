"""What a tape keeps of one op: the way from its outputs' gradients to its inputs'."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from headrace._src.base.errors import InvalidArgumentError
from headrace._src.core.eager import MOST_REMEMBERED
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.op import Op, with_attrs
from headrace._src.core.signature import nest
from headrace._src.core.static import Like, filled_like
from headrace._src.core.tensor import Tensor

# From a gradient or None for each output, and whether each input needs one, to those gradients.
Backward: TypeAlias = Callable[[list[Any], list[bool]], Sequence[Any]]
# The identities of the inputs and of the outputs; a `Backward` that also takes the last two; the
# tensors that it keeps; and facts, which are equal wherever it does the same with tensors alike.
Entry: TypeAlias = tuple[
    Sequence[int], Sequence[int], Callable[..., Sequence[Any]], Sequence[Any], Sequence[Any]
]
Recorder: TypeAlias = Callable[[Sequence[int], Sequence[int], Sequence[Any], Sequence[Any]], Entry]

_BUILT_IN = "headrace._src.ops.", "headrace._src.opkit."
_likes: dict[Any, Like] = {}


class NoGradientError(InvalidArgumentError, LookupError):
    """TensorFlow's runtime gives the first class for this, and its Python layer the second."""


def refusing(message: str) -> Backward:
    def backward(gradients: list[Any], needed: list[bool]) -> Sequence[Any]:
        raise NoGradientError(None, None, message)

    return backward


def unchanged(gradients: list[Any], *others: Any) -> Sequence[Any]:
    return gradients


def dense(gradient: Any) -> Any:
    return gradient.__tf_tensor__() if type(gradient) is IndexedSlices else gradient


def like_of(tensor: Tensor) -> Like:
    """One object for all arrays of a dtype and shape."""
    if type(tensor) is not Tensor:
        return Like(tensor)
    try:
        return _likes[tensor._dtype._number, tensor._array.shape]
    except KeyError:
        if len(_likes) >= MOST_REMEMBERED:
            _likes.clear()
        if (like := Like(tensor))._tensor is None:
            _likes[tensor._dtype._number, tensor._array.shape] = like
        return like


def _elements(tensor: Tensor) -> Any:
    """Equals that of another tensor of the same dtype and shape only if their elements do."""
    is_plain = type(tensor) is Tensor and not tensor._array.dtype.hasobject
    return tensor._array.tobytes() if is_plain else object()


def _filled(gradient: Any, like: Any, rule: Any) -> Any:
    if gradient is None:
        return None if rule.takes_none or like is None else filled_like(like, 0)
    if type(gradient) is list:
        return [_filled(*pair, rule) for pair in zip(gradient, like, strict=True)]
    return gradient if rule.takes_slices else dense(gradient)


def recorder_of(op: Op, attrs: Any, watched: Sequence[bool]) -> Recorder:
    """From the identities of the op's flat inputs and outputs, and those tensors, to its entry.

    That keeps only what the rules for the watched inputs name. The code is written out for this
    op, since walking over the rules' parameters at each use would take longer than a small op does.
    """
    signature = op.signature
    inputs = nest(signature.inputs, attrs, range(len(watched)))
    outputs = nest(signature.outputs, attrs, range(len(op.output_dtypes(attrs))))
    sources = [("inputs", x) for x in inputs] + [("outputs", x) for x in outputs]
    # Where each comes from, and its position among the entry's tensors or facts.
    keeping: dict[str, dict[tuple[str, int], int]] = {"tensors": {}, "facts": {}}
    lines: list[str] = []
    given: dict[str, Any] = {}

    def kept(kind: str, place: int) -> str:
        side, at = sources[place]
        held = keeping[name := "tensors" if kind == "tensor" else "facts"]
        members = [f"{name}[{held.setdefault((side, each), len(held))}]" for each in _flat([at])]
        return members[0] if type(at) is int else f"[{', '.join(members)}]"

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
            at = sources[place][1]
            gradient = f"gradients[{at if type(at) is int else _span(at)}]"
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
                lines.append(f"    if {name} is not None: results[{_span(at)}] = {name}")
    tensors = keeping["tensors"]
    read = [each for each in op.read_positions(attrs) if ("inputs", each) in tensors]
    facts = [f"like_of({side}[{at}])," for side, at in keeping["facts"]]
    text = _TEMPLATE.format(
        given=", ".join(given),
        tensors="".join(f"{side}[{at}]," for side, at in tensors),
        facts="".join([*facts, *(f"_elements(inputs[{each}])," for each in read)]),
        count=len(watched),
        lines="\n        ".join(lines),
    )
    record, backward = _maker(text)(**given)
    backward.reads = [tensors["inputs", each] for each in read]
    # A user's rule may do anything, so it has to be called every time.
    modules = (rule.function.__module__ for rule in op.gradient_rules or ())
    backward.is_built_in = all(each.startswith(_BUILT_IN) for each in modules)
    return record


# Only numbers and names made from them are written into this.
_TEMPLATE = """
def make({given}):
    def backward(gradients, needed, tensors, facts):
        results = [None] * {count}
        {lines}
        return results
    def record(taken, made, inputs, outputs):
        return taken, made, backward, ({tensors}), ({facts})
    return record, backward
"""


@functools.lru_cache(1024)
def _maker(text: str) -> Callable[..., Any]:
    names: dict[str, Any] = {each.__name__: each for each in (Tensor, like_of, _elements, _filled)}
    exec(compile(text, "<gradient recorder>", "exec"), names)
    return names["make"]


def _span(places: list[int]) -> str:
    return f"{places[0]}:{places[-1] + 1}" if places else ":0"


def _flat(places: list[Any]) -> list[int]:
    return [each for place in places for each in (place if type(place) is list else [place])]
