"""Types for annotations and `isinstance`."""

import numpy as np

from headrace._src.core.tensor import Tensor
from headrace._src.function.concrete import ConcreteFunction
from headrace._src.function.polymorphic import PolymorphicFunction

__all__ = ["ConcreteFunction", "PolymorphicFunction", "TensorLike"]

TensorLike = Tensor | int | float | bool | str | bytes | complex | tuple | list | np.ndarray  # type: ignore[type-arg]
