"""Forward-mode derivatives, from the same rules as gradients.

An op's gradient is linear in the gradients of its outputs. Differentiating it by those turns it
around: that takes a tangent for each input, and gives one for each output.
"""

from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff.recording import dense
from headrace._src.autodiff.tape import Link, Tape
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.static import filled_like
from headrace._src.core.tensor import Tensor


class Accumulator(Link):
    def __init__(self) -> None:
        self.tangents: dict[int, Tensor] = {}

    def apply(self, op: Any, inputs: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        moving = {x._identity: x for x in inputs if x._identity in self.tangents}
        if not moving:
            return self.parent.apply(op, inputs, attrs)
        with handled_by(self.parent):
            first, second = Tape(), Tape()
            first.attach()
            for tensor in moving.values():
                first.watch(tensor)
            outputs = first.apply(op, inputs, attrs)
            first.detach()
            targets = [tensor for tensor in outputs if first.knows(tensor)]
            seeds = [raw.Identity(filled_like(tensor, 0)) for tensor in targets]
            second.attach()
            for seed in seeds:
                second.watch(seed)
            gradients = first.gradients(targets, seeds, list(moving.values()))
            found = {
                key: dense(x) for key, x in zip(moving, gradients, strict=True) if x is not None
            }
            second.detach()
            tangents = second.gradients(
                list(found.values()), [self.tangents[key] for key in found], seeds
            )
            for target, tangent in zip(targets, tangents, strict=True):
                if tangent is not None:
                    self.tangents[target._identity] = dense(tangent)
        return outputs
