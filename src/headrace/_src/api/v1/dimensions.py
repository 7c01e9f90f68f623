"""TF1's class for one dimension of a shape."""

import operator
from typing import Any

from headrace._src.core.tensor_shape import DimensionMethods, dimension_object


class _OfShapes(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, DimensionMethods)


class Dimension(metaclass=_OfShapes):
    """A size with a `value`, which is None if it is unknown. A known one is an int as well."""

    def __new__(cls, value: Any) -> Any:
        size = getattr(value, "value", value)
        if size is not None and operator.index(size) < 0:
            raise ValueError(f"a dimension must not be negative, got {size}")
        return dimension_object(size)
