"""How a tensor chooses a branch."""

from headrace._src.base.dtypes import Array


def truth(x: Array) -> bool:
    """A scalar is true unless it is zero or an empty string; anything else, unless it is empty."""
    return x.size > 0 if x.ndim else bool(x)


def chosen_branch(index: Array, count: int) -> int:
    """An index out of range picks the last branch."""
    return int(index) if 0 <= index < count else count - 1
