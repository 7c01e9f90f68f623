"""The ops that take elements out of a dataset."""

import itertools
from typing import Any

import numpy as np

from headrace._src.base.errors import out_of_range
from headrace._src.opkit import Array, Body, Context, DType, Shape, invalid, op, unbox
from headrace._src.opkit.datasets import (
    Dataset,
    DatasetIterator,
    Element,
    Walk,
    checked,
    element_shapes,
)
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.tables import FixedTable
from headrace._src.opkit.types import ANY
from headrace._src.opkit.variants import Optional

_LIST = ANY.listed()
_TAKES: dict[str, Any] = {"stateful": True, "output_types": _LIST}
_MAKES: dict[str, Any] = _TAKES | {"removable": True}

Kinds = tuple[DType, ...]
Shapes = tuple[Shape, ...]


def _anonymous(*, output_types: Kinds, output_shapes: Shapes) -> DatasetIterator:
    return DatasetIterator(output_types)


def _shared(
    *,
    shared_name: str,
    container: str,
    output_types: Kinds,
    output_shapes: Shapes,
    context: Context,
) -> DatasetIterator:
    return context.shared("iterator", container, shared_name, lambda: DatasetIterator(output_types))


def _one_shot(
    *,
    dataset_factory: Body,
    output_types: Kinds,
    output_shapes: Shapes,
    container: str = "",
    shared_name: str = "",
    context: Context,
) -> DatasetIterator:
    def started() -> DatasetIterator:
        iterator = DatasetIterator(output_types)
        iterator.start(unbox(dataset_factory(context, [])[0], Dataset), context)
        return iterator

    return context.shared("iterator", container, shared_name, started)


_MAKERS: dict[str, Any] = {"Iterator": _shared, "IteratorV2": _shared, "OneShotIterator": _one_shot}
_MAKERS |= {"AnonymousIterator": _anonymous, "AnonymousIteratorV3": _anonymous}
for _name, _kernel in _MAKERS.items():
    op("-> handle: resource", name=_name, **_MAKES)(_kernel).shape(lambda: ())


@op("-> handle: resource, deleter: variant", **_MAKES)
def AnonymousIteratorV2(*, output_types: Kinds, output_shapes: Shapes) -> Any:
    return DatasetIterator(output_types), None


@op("handle: resource, deleter: variant ->", stateful=True, removable=True)
def DeleteIterator(handle: Array, deleter: Array) -> None:
    """An iterator goes with its last handle."""


@op("dataset: variant, iterator: resource ->", stateful=True)
def MakeIterator(dataset: Array, iterator: Array, *, context: Context) -> None:
    unbox(iterator, DatasetIterator).start(unbox(dataset, Dataset), context)


def _get_next(
    iterator: Array, *, output_types: Kinds, output_shapes: Shapes, context: Context
) -> Element:
    if (element := unbox(iterator, DatasetIterator).next(output_types, context)) is None:
        raise out_of_range("the dataset has no more elements")
    return checked(element, output_shapes)


for _name in ("IteratorGetNext", "IteratorGetNextSync"):
    _define = op("iterator: resource -> components: output_types", name=_name, **_TAKES)
    _define(_get_next).shape(element_shapes)


@op("iterator: resource -> optional: variant", **_TAKES)
def IteratorGetNextAsOptional(
    iterator: Array, *, output_types: Kinds, output_shapes: Shapes, context: Context
) -> Optional:
    return Optional(unbox(iterator, DatasetIterator).next(output_types, context), output_types)


@op("dataset: variant -> components: output_types", hints={"metadata": b""}, **_TAKES)
def DatasetToSingleElement(
    dataset: Array, *, output_types: Kinds, output_shapes: Shapes, context: Context
) -> Element:
    elements = unbox(dataset, Dataset).check_dtypes(output_types).elements(Walk(context))
    if len(found := list(itertools.islice(elements, 2))) != 1:
        raise invalid(f"the dataset must have one element, got {'more' if found else 'none'}")
    return checked(found[0], output_shapes)


@op(
    "input_dataset: variant, initial_state: Tstate, other_arguments: Targuments"
    " -> components: output_types",
    hints={"use_inter_op_parallelism": True, "metadata": b""},
    Tstate=_LIST,
    Targuments=_LIST,
    **_TAKES,
)
def ReduceDataset(
    dataset: Array,
    state: list[Array],
    captured: list[Array],
    *,
    f: Body,
    output_shapes: Shapes,
    context: Context,
) -> Element:
    for element in unbox(dataset, Dataset).elements(Walk(context)):
        context.remaining()
        state = f(context, [*state, *element, *captured])
    return checked(state, output_shapes)


@op("table_handle: resource, dataset: variant ->", stateful=True)
def InitializeTableFromDataset(handle: Array, dataset: Array, *, context: Context) -> None:
    table = unbox(handle, FixedTable)
    source = unbox(dataset, Dataset).check_dtypes((table.key_dtype, table.value_dtype))
    pairs = [checked(pair, [(), ()]) for pair in source.elements(Walk(context))]
    if not pairs:
        raise invalid("the dataset must have at least one element")
    table.load(*map(np.stack, zip(*pairs, strict=True)))


AnonymousIteratorV2.shape(lambda: ((), ()))
IteratorGetNextAsOptional.shape(lambda iterator: ())
for _op in (DeleteIterator, MakeIterator, InitializeTableFromDataset):
    _op.shape(lambda *inputs: None)
for _op in (DatasetToSingleElement, ReduceDataset):
    _op.shape(element_shapes)
no_gradients("ReduceDataset")
