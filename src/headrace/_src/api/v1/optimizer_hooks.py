"""The private methods of TF1's Optimizer that other people's optimisers define and call."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.api import scopes
from headrace._src.api.arrays import filling
from headrace._src.api.v1.variables import VariableV1
from headrace._src.core.conversion import convert
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.registry import raw

NAMES_ITS_NODES = True


def summed(gradient: IndexedSlices) -> IndexedSlices:
    """With each row once: two steps on one row are not one step with their sum."""
    rows, places = raw.Unique(gradient.indices)
    return IndexedSlices(raw.UnsortedSegmentSum(gradient.values, places, raw.Size(rows)), rows)


class Hooks:
    """A subclass may define a step for resources, for TF1's references, or for both."""

    _others: dict[tuple[str, Any], Any]

    def _slot(self, variable: Any, slot: str, label: str, first: Callable[[], Any]) -> Any:
        raise NotImplementedError

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        """Make the variables that a step needs, unless that is done."""

    def _prepare(self) -> None:
        """Called once before the steps."""

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        """The operation that stands for all the steps."""
        return scopes.group(*update_ops, name=name_scope)

    def _hook(self, kind: str, is_reference: bool) -> tuple[Callable[..., Any], bool] | None:
        """The subclass's method for this kind of step, and whether it is that for references."""
        for wanted in (is_reference, not is_reference):
            name = f"_apply_{kind}" if wanted else f"_resource_apply_{kind}"
            if hasattr(self, name):
                return getattr(self, name), wanted
        return None

    def _hooked_step(self, gradient: Any, variable: Any, is_reference: bool) -> Any:
        """The step as a subclass defines it, or NotImplemented."""
        if not isinstance(gradient, IndexedSlices):
            found = self._hook("dense", is_reference)
            return found[0](gradient, variable) if found else NotImplemented
        if not (found := self._hook("sparse_duplicate_indices", is_reference)):
            if not (found := self._hook("sparse", is_reference)):
                return NotImplemented
            gradient = summed(gradient)
        method, takes_slices = found
        if takes_slices:
            return method(gradient, variable)
        return method(gradient.values, variable, gradient.indices)

    def _zeros_slot(self, var: Any, slot_name: str, op_name: str) -> Any:
        return self._slot(var, slot_name, op_name, lambda: filling.zeros(var.shape, var.dtype))

    def _get_or_make_slot(self, var: Any, val: Any, slot_name: str, op_name: str) -> Any:
        return self._slot(var, slot_name, op_name, lambda: convert(val))

    def _get_or_make_slot_with_initializer(
        self, var: Any, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Any:
        return self._slot(var, slot_name, op_name, lambda: initializer(shape, dtype=dtype))

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Any) -> Any:
        if (key := (name, getattr(colocate_with, "graph", None))) not in self._others:
            self._others[key] = VariableV1(initial_value, False, name=name)
        return self._others[key]

    def _get_non_slot_variable(self, name: str, graph: Any = None) -> Any:
        return self._others.get((name, graph))

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param
