"""Puts new nodes in the place of old ones, which stay to hand on the results under their names."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.session.operation import Operation


@contextlib.contextmanager
def in_place_of(operation: Operation, controls: Iterable[Operation]) -> Iterator[list[Operation]]:
    """New nodes wait for `controls` alone, and have this one's turn. The list gets them."""
    graph, start, added = operation.graph, operation.graph.version, list[Any]()
    with graph.control_dependencies(None), graph.control_dependencies(controls):
        yield added
    added += graph._operations[start:]
    *outer, turn = operation._rank
    for number, each in enumerate(added, start):
        each._rank = (*outer, turn - 1, number, 0)


def hand_on(operation: Operation, results: Sequence[Tensor], added: Sequence[Operation]) -> None:
    """Make the operation an identity of these results, which also waits for calls among `added`."""
    for tensor in operation._inputs:
        tensor._consumers.remove(operation)
    for control in operation._controls:
        control._control_outputs.remove(operation)
    operation._inputs, operation._controls = list(map(operation.graph._tensor_for, results)), []
    for tensor in operation._inputs:
        tensor._consumers.append(operation)
    operation._op, operation._type = raw.IdentityN, "IdentityN"
    operation._attrs = {"T": tuple(each.dtype for each in results)}
    operation._stored, operation._is_imported = {}, False
    operation._add_control_inputs(x for x in added if x._op and x._op.takes_functions)
