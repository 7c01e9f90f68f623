"""Runs a node that no plan can hold through its routines, once it has been called a few times."""

import warnings
from collections.abc import Callable

from headrace._src.base import settings
from headrace._src.base.dtypes import Array
from headrace._src.engine.specialiser import (
    CALLS_BEFORE_COMPILING,
    CompileWarning,
    can_run_native_code,
)
from headrace._src.executor.unrolled import Attempt
from headrace._src.graph.ir import Node
from headrace._src.jit.routines.forms import Form, GaveUp, form_of, may_have_form


def philox_routine() -> Callable[..., int] | None:
    """It gives NumPy's very bits, so it may take over at any time."""
    if settings.compile_mode() == "never" or not can_run_native_code():
        return None
    from headrace._src.jit.routines.philox import fill_blocks

    return fill_blocks


def attempt_for(is_eager: bool, node: Node) -> Attempt | None:
    if not may_have_form(node):
        return None
    form: Form | None = None
    calls_left = 1 if is_eager else CALLS_BEFORE_COMPILING + 1

    def attempt(*arrays: Array) -> list[Array] | None:
        nonlocal form, calls_left
        try:
            if calls_left > 0 and not (calls_left := calls_left - 1) and can_run_native_code():
                form = form_of(node)
            return chosen(*arrays) if (chosen := form) else None
        except (GaveUp, MemoryError):
            return None
        except Exception as error:
            # A fault of the compiler's costs the caller speed, not the result.
            message = f"could not compile {node.name!r}, so NumPy runs it: {error!r}"
            warnings.warn(message, CompileWarning, stacklevel=2)
            form = None
            return None

    return attempt
