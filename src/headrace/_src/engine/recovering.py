"""A training step that fails still makes the updates which come before the op that failed.

Its plan makes all of them or none, so the step is undone and then repeated op by op.
"""

from collections.abc import Sequence

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import (
    CancelledError,
    DeadlineExceededError,
    OpError,
    ResourceExhaustedError,
)
from headrace._src.core.context import Context
from headrace._src.core.signature import Body
from headrace._src.engine.specialiser import interpreted
from headrace._src.graph.ir import Function
from headrace._src.passes.updates import Deferred


def recovering(original: Function, deferred: Deferred, body: Body) -> Body:
    """`body` runs the deferred function, for a caller that holds the locks."""
    if not deferred.may_fail_late:
        return body
    variables, count = deferred.locked, len(original.parameters)
    silent = [node for node in original.nodes if node.op.name != "PrintV2"]
    repeated = Function(original.name, original.parameters, silent, original.results)

    def run(context: Context, arguments: Sequence[Array]) -> list[Array]:
        before = [variable.array for variable in variables]
        try:
            return body(context, arguments)
        except (CancelledError, DeadlineExceededError, ResourceExhaustedError):
            raise  # These come from no op in particular.
        except OpError:
            restore(before)
            if not fails(context, arguments[:count]):  # It drew other random numbers.
                restore(before)
            raise

    def restore(arrays: Sequence[Array | None]) -> None:
        for variable, array in zip(variables, arrays, strict=True):
            if variable.array is not array:
                variable.write_locked(array)

    def fails(context: Context, arguments: Sequence[Array]) -> bool:
        try:
            interpreted(repeated)(context, arguments)
        except OpError:
            return True
        return False

    return run
