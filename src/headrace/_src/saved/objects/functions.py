"""Finds an object's traced functions, and their traces that can be stored."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.core.composite import Composite
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorSpec
from headrace._src.core.trackable import AutoTrackable, Trackable
from headrace._src.function.concrete import ConcreteFunction
from headrace._src.function.polymorphic import PolymorphicFunction, _Method, function
from headrace._src.saved.objects.values import NotStorableError, encoded
from headrace._src.saved.objects.walking import children_of

ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


def unbound(value: Any) -> Any:
    return value._function if isinstance(value, _Method) else value


def is_function(value: Any) -> bool:
    return isinstance(value, PolymorphicFunction | _Method | ConcreteFunction)


def is_saved(value: Any) -> bool:
    return isinstance(value, Trackable) or is_function(value)


def parts_of(owner: Any) -> dict[str, Any]:
    """Its children and its functions. Those with an input signature are traced first."""
    methods = {}
    for kind in reversed(type(owner).__mro__) if isinstance(owner, AutoTrackable) else ():
        for name, member in vars(kind).items():
            if isinstance(getattr(member, "__func__", member), PolymorphicFunction):
                methods[name] = getattr(owner, name)
    methods = {name: each for name, each in sorted(methods.items()) if is_function(each)}
    for each in map(unbound, (children_of(owner, is_saved) | methods).values()):
        if isinstance(each, PolymorphicFunction) and each.input_signature is not None:
            _only_trace("", each)
    return {name: unbound(x) for name, x in (children_of(owner, is_saved) | methods).items()}


def traces_of(polymorphic: PolymorphicFunction) -> list[ConcreteFunction]:
    """A loader takes the first that fits a call, so those with the most known sizes come first."""
    if hasattr(polymorphic, "concrete_functions"):  # It was loaded, and has them in its own order.
        return list(polymorphic.concrete_functions)
    if polymorphic.input_signature is not None:
        polymorphic.get_concrete_function()
    kept = []
    for concrete in polymorphic._traces.values():
        try:
            arguments_of(concrete)
            kept.append(concrete)
        except NotStorableError as error:
            warnings.warn(f"a trace of {polymorphic._name} is not saved: {error}", stacklevel=2)

    def openness(concrete: ConcreteFunction) -> tuple[int, int]:
        shapes = [spec.shape._dims for spec in concrete._specs]
        return shapes.count(None), sum(shape.count(None) for shape in shapes if shape)

    return sorted(kept, key=openness)


def arguments_of(concrete: ConcreteFunction) -> Any:
    """The StructuredValue of its positional and keyword arguments."""
    for leaf in concrete._type.leaves:
        if not isinstance(leaf, TensorSpec) and not isinstance(leaf.get(), leaf._kind):
            raise NotStorableError(f"a SavedModel cannot describe a {leaf._kind.__name__}")
    return encoded(concrete.structured_input_signature)


def keywords_of(concrete: ConcreteFunction) -> list[str]:
    """A name for each tensor that it takes."""
    given = getattr(concrete, "_keywords", ())
    names = [str(spec.name) for spec in concrete._specs]
    return list(given) if len(given) == len(names) else names


def traced(python_function: Callable[..., Any], *args: Any, **kwargs: Any) -> ConcreteFunction:
    return function(python_function, autograph=False).get_concrete_function(*args, **kwargs)


def signatures_of(root: Any, given: Any) -> dict[str, ConcreteFunction]:
    """Each takes tensors by keyword and gives a dict. With none given, the root's are found."""
    parts = parts_of(root)
    if (own := parts.get("signatures")) is not None:
        if getattr(own, "_object_identifier", None) != "signature_map":
            raise ValueError("an attribute called `signatures` cannot be saved: loading sets that")
        given = own if given is None else given
    if given is None:
        return _found(root, parts)
    given = given if isinstance(given, Mapping) else {"serving_default": given}
    return {key: _as_signature(key, _only_trace(key, each)) for key, each in given.items()}


def _found(root: Any, parts: Mapping[str, Any]) -> dict[str, ConcreteFunction]:
    """The root's one function that can serve, if there is just one."""
    candidates = {"": root} if is_function(root) else parts
    if "_default_save_signature" in parts:
        candidates = {"": parts["_default_save_signature"]}
    found = []
    for each in map(unbound, filter(is_function, candidates.values())):
        if isinstance(each, ConcreteFunction) or each.input_signature is not None:
            concrete = _only_trace("serving_default", each)
            try:
                found.append(_as_signature("serving_default", concrete))
            except ValueError:
                continue
    return {"serving_default": found[0]} if len(found) == 1 else {}


def _only_trace(key: str, given: Any) -> ConcreteFunction:
    given = unbound(given)
    if isinstance(given, ConcreteFunction):
        return given
    if isinstance(given, PolymorphicFunction) and given.input_signature is not None:
        return next(iter(getattr(given, "concrete_functions", ())), None) or (
            given.get_concrete_function()
        )
    raise ValueError(
        f"the signature {key!r} must be a concrete function, or a function with an "
        f"input_signature; got {given!r:.80}"
    )


def _as_signature(key: str, concrete: ConcreteFunction) -> ConcreteFunction:
    names = keywords_of(concrete)
    if len(set(names)) < len(names):
        raise ValueError(f"the inputs of the signature {key!r} need distinct names, got {names}")
    if any(spec.dtype._kind == "handle" for spec in concrete._specs):
        raise ValueError(f"the signature {key!r} may take only plain tensors")

    def signature_wrapper(**tensors: Tensor) -> dict[str, Any]:
        results = concrete._run([tensors[name] for name in names])
        if hasattr(results, "_asdict"):
            results = results._asdict()
        if not isinstance(results, Mapping):
            listed = results if isinstance(results, list | tuple) else [results]
            results = {} if results is None else {f"output_{n}": x for n, x in enumerate(listed)}
        for name, result in results.items():
            if not isinstance(name, str) or not isinstance(result, Tensor | Composite):
                raise ValueError(
                    f"the signature {key!r} must give one tensor for each name, with no nesting; "
                    f"got {result!r:.80} for {name!r}"
                )
        return dict(results)

    pairs = zip(names, concrete._specs, strict=True)
    specs = {name: TensorSpec(spec.shape, spec.dtype, name) for name, spec in pairs}
    return function(signature_wrapper, autograph=False)._concrete_for((), specs, True)[0]
