"""Datasets, which variants hold, and the iterators that walk them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from headrace._src.base import forks
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import failed_precondition, invalid
from headrace._src.core.context import Context
from headrace._src.core.spec import Shape, Spec
from headrace._src.opkit.sequences import check_element
from headrace._src.opkit.shapes import merge

Element: TypeAlias = Sequence[Array]


class Walk:
    """One pass over a dataset. It can outlast a call, so `context` is that of the latest."""

    def __init__(self, context: Context) -> None:
        self.context = context


class Dataset(NamedTuple):
    """A recipe: nothing runs until `elements` is walked."""

    dtypes: tuple[DType, ...]
    elements: Callable[[Walk], Iterator[Element]]

    def check_dtypes(self, wanted: tuple[DType, ...]) -> "Dataset":
        if self.dtypes != wanted:
            raise invalid(f"the dataset must hold {list(wanted)}, got {list(self.dtypes)}")
        return self


class DatasetIterator:
    def __init__(self, dtypes: tuple[DType, ...]) -> None:
        self.dtypes = dtypes
        self._lock = forks.reentrant_lock()
        self._walk: tuple[Walk, Iterator[Element]] | None = None

    def start(self, dataset: Dataset, context: Context) -> None:
        walk = Walk(context)
        self._walk = walk, dataset.check_dtypes(self.dtypes).elements(walk)

    def next(self, dtypes: tuple[DType, ...], context: Context) -> Element | None:
        if dtypes != self.dtypes:
            raise invalid(f"the iterator must give {list(dtypes)}, got {list(self.dtypes)}")
        with self._lock:
            if self._walk is None:
                raise failed_precondition("the iterator has not been initialised")
            walk, elements = self._walk
            walk.context = context
            return next(elements, None)


def checked(element: Element, shapes: Sequence[Shape]) -> Element:
    for component, shape in zip(element, shapes, strict=True):
        check_element(shape, component.shape)
    return element


def element_shapes(*inputs: Spec | list[Spec], output_types: Any, output_shapes: Any) -> Any:
    """The shape rule of an op whose outputs are one element, which its kernel has `checked`."""
    merge(len(output_types), len(output_shapes), "the numbers of dtypes and shapes")
    return output_shapes
