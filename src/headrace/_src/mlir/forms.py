"""What is fixed about a value that passes through a branch, a loop or a list.

A value is its form and its parts: the plain tensors that the module really passes. A list's parts
are its length and its element's parts, each of those with a new first axis.
"""

import dataclasses
from collections.abc import Hashable, Iterator
from typing import TypeAlias

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.core.spec import Shape, Spec, describe
from headrace._src.core.weights import identity_of
from headrace._src.mlir import hlo
from headrace._src.mlir.terms import FROM_LOOP, Refusal, Term, refused
from headrace._src.mlir.text import ELEMENTS


@dataclasses.dataclass(frozen=True)
class Dense:
    """A plain tensor. A constant has no parts."""

    dtype: DType
    shape: tuple[int, ...]
    key: Hashable = None
    constant: Array | None = dataclasses.field(default=None, compare=False)


@dataclasses.dataclass(frozen=True)
class Listed:
    """A TensorList with room for `room` elements, whose length is at most `most`.

    `declared` and `capacity` are the shape of an element and the greatest length, as it was made.
    """

    dtype: DType
    declared: Shape
    length: "Form"
    element: "Form"
    room: int
    most: int
    capacity: int = -1


@dataclasses.dataclass(frozen=True)
class Refused:
    refusal: Refusal = dataclasses.field(compare=False)


# None is the form of what was never set. It joins any other, and then reads as zeros.
Form: TypeAlias = Dense | Listed | Refused | None


_UNSET = Refusal("it reads a value that no branch can give")


def form_of(term: Term) -> Form:
    if term.refusal:
        return None if term.refusal is _UNSET else Refused(term.refusal)
    if (array := term.constant) is not None:
        key = id(array.item()) if term.dtype is dtypes.resource else identity_of(array)
        return Dense(term.dtype, term.static, key, array)
    return Dense(term.dtype, term.static) if term.name else term.form


def parts_of(term: Term) -> list[Term]:
    return [term] if term.name else list(term.parts)


def term_of(form: Form, parts: Iterator[Term], dtype: DType) -> Term:
    """The value of this form, from as many of the parts as it has."""
    match form:
        case Dense(constant=None):
            return next(parts)
        case Dense():
            return Term(Spec(dtype, form.shape, form.constant))
        case Refused():
            return refused(Spec(dtype, None), form.refusal)
    if form is None:
        return unset(dtype)
    term = Term(Spec(dtype, ()))
    term.form, term.parts = form, [next(parts) for _ in layout(form)]
    return term


def unset(dtype: DType) -> Term:
    """What a branch leaves for a value that only another computes."""
    return refused(Spec(dtype, None), _UNSET)


def is_unset(term: Term) -> bool:
    return term.refusal is _UNSET and term.dtype in ELEMENTS


def layout(form: Form, lead: tuple[int, ...] = ()) -> list[Spec]:
    """The Spec of each part."""
    match form:
        case Dense(constant=None):
            return [Spec(form.dtype, lead + form.shape)]
        case Listed():
            return layout(form.length, lead) + layout(form.element, (*lead, form.room))
    return []


def loosened(form: Form) -> Form:
    """The form without a constant's value."""
    if not isinstance(form, Dense):
        return form
    if form.dtype not in ELEMENTS:
        return Refused(Refusal(f"there are no {form.dtype.name} tensors there"))
    return Dense(form.dtype, form.shape)


def joined(first: Form, second: Form) -> Form:
    """The narrowest form that can hold values of both."""
    if isinstance(first, Refused) or second is None or first == second:
        return first
    if isinstance(first, Dense) and isinstance(second, Dense):
        if first.shape == second.shape:
            return loosened(first)
        shapes = f"{describe(first.shape)} and {describe(second.shape)}"
        return Refused(Refusal(f"a value must keep one shape, got {shapes}", FROM_LOOP))
    if isinstance(first, Listed) and isinstance(second, Listed):
        element = joined(first.element, second.element)
        if any(each.element is None and each.most for each in (first, second)):
            element = loosened(element)  # Those that are unset are zeros.
        if isinstance(element, Refused):
            return element
        length = joined(first.length, second.length)
        room, most = max(first.room, second.room), max(first.most, second.most)
        return dataclasses.replace(first, length=length, element=element, room=room, most=most)
    if first is None or isinstance(second, Refused):
        return second
    return Refused(Refusal("a variant here is not always a list"))


def converted(
    old: Form, parts: Iterator[Term], new: Form, lead: tuple[int, ...] = ()
) -> list[Term]:
    """The parts of a value in a wider form."""
    if old is None:
        return [hlo.full(spec.static, 0, spec.dtype) for spec in layout(new, lead)]
    if isinstance(old, Listed) and isinstance(new, Listed):
        length = converted(old.length, parts, new.length, lead)
        items = converted(old.element, parts, new.element, (*lead, old.room))
        return length + [hlo.pad_along(x, len(lead), 0, new.room - old.room) for x in items]
    if not layout(new):
        return []
    assert isinstance(old, Dense)
    if old.constant is None:
        return [next(parts)]
    return [hlo.broadcast(hlo.constant(old.constant, old.dtype), lead + old.shape)]


def parts_as(term: Term, form: Form) -> list[Term]:
    return converted(form_of(term), iter(parts_of(term)), form)


def length_of(handle: Term) -> Term:
    return term_of(handle.form.length, iter(handle.parts), dtypes.int32)


def with_length(handle: Term, length: Term) -> Term:
    """The same list, whose length has turned out to be this constant."""
    form = dataclasses.replace(handle.form, length=form_of(length))
    return term_of(form, iter(handle.parts[len(layout(handle.form.length)) :]), dtypes.variant)
