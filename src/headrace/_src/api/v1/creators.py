"""Functions of the program's own that stand between it and each new TF1 variable."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

Creator = Callable[..., Any]

_open: contextvars.ContextVar[tuple[Creator, ...]] = contextvars.ContextVar("creators", default=())


@contextlib.contextmanager
def variable_creator_scope(variable_creator: Creator) -> Iterator[None]:
    """Make the block's TF1 variables by calling `variable_creator(next_creator, **arguments)`."""
    token = _open.set((*_open.get(), variable_creator))
    try:
        yield
    finally:
        _open.reset(token)


def through_creators(make: Creator) -> Creator:
    """`make`, behind the open creators. The innermost is called first."""
    return functools.reduce(lambda inner, each: functools.partial(each, inner), _open.get(), make)
