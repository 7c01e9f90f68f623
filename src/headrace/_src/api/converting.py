"""Converting a function's control flow without tracing it."""

from typing import Any

from headrace._src.base.errors import unimplemented
from headrace._src.function.python_flow.conversion import converted


def to_graph(
    entity: Any, recursive: bool = True, experimental_optional_features: Any = None
) -> Any:
    """The function, with `if`, `while` and `for` that follow tensors, as `function` makes them."""
    if not recursive or experimental_optional_features:
        raise unimplemented("to_graph converts what a function calls too, and has no options")
    return converted(entity)
