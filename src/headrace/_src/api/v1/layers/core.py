"""Dense, Dropout and Flatten, and what the layers with a kernel and a bias share."""

import math
from typing import Any

from headrace._src.api import products
from headrace._src.api.idioms import cast, size_at, vector
from headrace._src.api.nn import activations, dropout
from headrace._src.api.v1.initializers import Zeros
from headrace._src.api.v1.layers import arguments
from headrace._src.api.v1.layers.base import InputSpec, Standard, channels_of
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

NAMES_ITS_NODES = True
ZEROS = Zeros()


class Affine(Standard):
    """Has weights, each with an initializer, a regularizer and a constraint named after it."""

    def _keep(self, activation: Any, use_bias: bool, **weights: tuple[Any, Any, Any]) -> None:
        self.activation, self.use_bias = arguments.as_activation(activation), use_bias
        for part, (initializer, regularizer, constraint) in weights.items():
            setattr(self, f"{part}_initializer", arguments.as_initializer(initializer))
            setattr(self, f"{part}_regularizer", arguments.as_regularizer(regularizer))
            setattr(self, f"{part}_constraint", constraint)

    def _weight(self, name: str, shape: list[int]) -> Any:
        part, keys = name.partition("_")[0], ("initializer", "regularizer", "constraint")
        return self.add_weight(name, shape, **{x: getattr(self, f"{part}_{x}") for x in keys})

    def _add_bias(self, size: int) -> None:
        self.bias = self._weight("bias", [size]) if self.use_bias else None
        self.built = True

    def _biased(self, x: Tensor, layout: str | None) -> Tensor:
        return x if self.bias is None else activations.bias_add(x, self.bias, layout)

    def _finished(self, x: Tensor, layout: str | None = None) -> Any:
        x = self._biased(x, layout)
        return x if self.activation is None else self.activation(x)


class Dense(Affine):
    """`activation(inputs @ kernel + bias)`, along the last axis."""

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.units, self.input_spec = int(units), InputSpec(min_ndim=2)
        if self.units < 0:
            raise ValueError(f"units must not be negative, got {units}")
        self._keep(
            activation,
            use_bias,
            kernel=(kernel_initializer, kernel_regularizer, kernel_constraint),
            bias=(bias_initializer, bias_regularizer, bias_constraint),
        )

    def build(self, input_shape: Any) -> None:
        if not (self.dtype or "float").startswith(("float", "bfloat", "complex")):
            raise TypeError(f"a dense layer needs floating-point inputs, got {self.dtype}")
        width = channels_of(input_shape, -1)
        self.input_spec = InputSpec(min_ndim=2, axes={-1: width})
        self.kernel = self._weight("kernel", [width, self.units])
        self._add_bias(self.units)

    def call(self, inputs: Any) -> Any:  # type: ignore[override]
        x = cast(inputs, self.kernel.dtype)
        if x.ndim in (2, None):
            return self._finished(products.matmul(x, self.kernel))
        product = products.tensordot(x, self.kernel, [[x.ndim - 1], [0]])
        product.set_shape([*x.shape[:-1], self.units])
        return self._finished(product)


class Dropout(Standard):
    """In training, zeroes each element with the chance `rate` and scales up the rest."""

    def __init__(
        self,
        rate: Any = 0.5,
        noise_shape: Any = None,
        seed: int | None = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        if isinstance(rate, int | float) and not 0 <= rate <= 1:
            raise ValueError(f"rate must be from 0 to 1, got {rate}")
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed
        self._calls = 0

    def call(self, inputs: Any, training: Any = False) -> Any:  # type: ignore[override]
        def dropped() -> Tensor:
            seed = None if self.seed is None else self.seed + self._calls
            self._calls += 1  # Each use of one layer has a mask of its own.
            return dropout.dropout(inputs, self.rate, self.noise_shape, seed)

        return arguments.by_flag(arguments.as_flag(training), dropped, lambda: raw.Identity(inputs))


class Flatten(Standard):
    """Joins all axes but the first, with the channels varying fastest."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = arguments.as_data_format(data_format)
        self.input_spec = InputSpec(min_ndim=1)

    def call(self, inputs: Any) -> Any:  # type: ignore[override]
        x = inputs
        if self.data_format == "channels_first":
            if x.shape.rank is None:
                raise ValueError("with channels_first, the rank of the input must be known")
            if x.shape.rank > 1:
                x = raw.Transpose(x, [0, *range(2, x.shape.rank), 1])
        if (rest := x.shape[1:]).is_fully_defined() and (size := math.prod(rest.as_list())):
            return raw.Reshape(x, [-1, size])
        return raw.Reshape(x, vector([size_at(x, 0), -1]))
