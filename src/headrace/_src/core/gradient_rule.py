"""One gradient rule of an op, and what a tape has to keep for it.

The rule's first parameter gets the gradient of the first output. The others say by their names what
they want, and the tape keeps nothing else:

    NAME         an input or output of the op; `result` is the first output
    like_NAME    only its dtype and shape, as a `Like`
    grad_NAME    the gradient of another output

A list argument gives a list. Keyword-only parameters are attributes. The rule returns the gradient
of its input, or a tuple if it is for several; None means that there is none.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.signature import Signature

GRADIENT_ATTR = "_gradient"  # A node's own rule, in place of its op's: (gradients) -> gradients.


class GradientRule:
    def __init__(
        self,
        signature: Signature,
        inputs: Sequence[str],
        function: Callable[..., Any],
        takes_none: bool,
        takes_slices: bool,
    ) -> None:
        self._signature = signature
        self.targets = [[each.name for each in signature.inputs].index(name) for name in inputs]
        self.function = function
        code = function.__code__
        self.takes_attrs = bool(code.co_kwonlyargcount or code.co_flags & inspect.CO_VARKEYWORDS)
        self.takes_none = takes_none
        self.takes_slices = takes_slices

    @functools.cached_property
    def parameters(self) -> list[tuple[str, int]]:
        """Each one's kind, and its place among the op's inputs and then its outputs."""
        inputs, outputs = self._signature.inputs, self._signature.outputs
        places = {"result": len(inputs)}
        places |= {each.name: len(inputs) + index for index, each in enumerate(outputs)}
        gradients = {f"grad_{name}": place for name, place in places.items()}
        places |= {each.name: index for index, each in enumerate(inputs)}
        code = self.function.__code__
        found = [("gradient", len(inputs))]
        for name in code.co_varnames[1 : code.co_argcount]:
            if name in places:
                found.append(("tensor", places[name]))
            elif name in gradients:
                found.append(("gradient", gradients[name]))
            else:
                found.append(("like", places[name.removeprefix("like_")]))
        return found
