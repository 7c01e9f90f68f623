"""The part of Python in which routines are written. `translator.py` gives it its meaning.

It has assignment, `if`, `while`, `for` over a `range`, `return`, `assert`, `len`, `min`, `max`, and
calls to the primitives here and to `inlined` functions. A variable keeps its first type. An `int`
has 64 bits and wraps; `>>`, `//` and `%` take it as unsigned. A `float` has 32 bits.

Every index and slice is checked, and none counts from the end. Where that or an `assert` fails, the
routine gives up, and the op's NumPy kernel runs instead. So a routine need only know the usual
inputs, and no input can make it touch other memory.
"""

import ast
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# Flat views of arrays. Storing `Bytes` in `Texts` makes a string of them.
Bytes: TypeAlias = Any
Flags: TypeAlias = Any
Floats: TypeAlias = Any
Ints: TypeAlias = Any
Texts: TypeAlias = Any

HELD: dict[str, np.dtype[Any]] = {
    "Bytes": np.dtype(np.uint8),
    "Flags": np.dtype(np.bool_),
    "Floats": np.dtype(np.float32),
    "Ints": np.dtype(np.int64),
    "Texts": np.dtype(object),
}

GAVE_UP, NEEDS_CONVERSION = -1, -2


class Primitive:
    """A function that the translator writes out itself."""

    def __init__(self, name: str) -> None:
        self.name = name


# (Bytes, position) -> the little-endian number there.
four_bytes: Any = Primitive("four_bytes")
eight_bytes: Any = Primitive("eight_bytes")
float_at: Any = Primitive("float_at")
square_root: Any = Primitive("square_root")
# (Texts, position, length) -> the Bytes of a new string there, which must all be written.
new_text: Any = Primitive("new_text")
# (Texts) -> Ints that are equal where two elements are one object. They must only be read.
identities: Any = Primitive("identities")
# (function, an element of Texts) -> the low 64 bits of the integer that it returns.
result_of: Any = Primitive("result_of")


class Definition:
    """A function in this language. As it is, only other such functions can call it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # Read now, lest the file be another release's by the time that the function is needed.
        self._source = inspect.getsource(function)
        self.scope = function.__globals__

    @functools.cached_property
    def tree(self) -> Any:
        return ast.parse(self._source).body[0]

    @functools.cached_property
    def parameters(self) -> list[tuple[str, str]]:
        """The name and the type of each."""
        return [(each.arg, each.annotation.id) for each in self.tree.args.args]


def inlined(function: Callable[..., Any]) -> Any:
    return Definition(function)
