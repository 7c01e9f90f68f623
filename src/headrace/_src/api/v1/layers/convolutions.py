"""The layers that slide a window: convolutions and poolings."""

from typing import Any

from headrace._src.api.idioms import size_at, vector
from headrace._src.api.nn import convolutions, pooling
from headrace._src.api.v1.layers import arguments
from headrace._src.api.v1.layers.arguments import op_layout, sizes, with_defaults
from headrace._src.api.v1.layers.base import InputSpec, Standard, channels_of
from headrace._src.api.v1.layers.core import ZEROS, Affine
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor

NAMES_ITS_NODES = True


class _Convolution(Affine):
    rank: int

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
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
        self.groups = kwargs.pop("groups", 1) if self._has_groups else 1
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.filters = int(filters)
        if self.filters < 1 or self.filters % self.groups:
            raise ValueError(f"filters must be a positive multiple of {self.groups}, got {filters}")
        self.kernel_size = sizes(kernel_size, self.rank, "kernel_size")
        self.strides = sizes(strides, self.rank, "strides")
        self.dilation_rate = sizes(dilation_rate, self.rank, "dilation_rate")
        if max(self.strides) > 1 and max(self.dilation_rate) > 1:
            raise ValueError("strides and dilation_rate must not both be above 1")
        paddings = ("valid", "same", "causal")[: 2 + (self.rank == 1)]
        self.padding = arguments.one_of(padding, "padding", *paddings)
        self.data_format = arguments.as_data_format(data_format)
        self.input_spec = InputSpec(min_ndim=self.rank + 2)
        self._keep(
            activation,
            use_bias,
            kernel=(kernel_initializer, kernel_regularizer, kernel_constraint),
            bias=(bias_initializer, bias_regularizer, bias_constraint),
        )

    _has_groups = True

    def build(self, input_shape: Any) -> None:
        axis = -1 - self.rank * (self.data_format == "channels_first")
        channels = channels_of(input_shape, axis)
        self.input_spec = InputSpec(min_ndim=self.rank + 2, axes={axis: channels})
        self._add_kernels(channels)
        self._add_bias(self.filters)

    def _add_kernels(self, channels: int) -> None:
        if channels % self.groups:
            raise ValueError(f"{channels} channels cannot be split into {self.groups} groups")
        shape = [*self.kernel_size, channels // self.groups, self.filters]
        self.kernel = self._weight("kernel", shape)

    def call(self, inputs: Any) -> Any:  # type: ignore[override]
        layout, x = op_layout(self.data_format, self.rank), inputs
        if self.padding == "causal":
            widths = [[0, 0] for _ in range(x.shape.rank or 3)]
            widths[layout.index("W") - 3][0] = self.dilation_rate[0] * (self.kernel_size[0] - 1)
            x = raw.Pad(x, widths)
        if layout[1] == "C" and (x.shape.rank or 0) > len(layout):
            raise ValueError(f"with channels_first, there must be one batch axis, got {x.shape}")
        padding = "SAME" if self.padding == "same" else "VALID"
        return self._finished(self._convolved(x, padding, layout), layout)

    def _convolved(self, x: Tensor, padding: str, layout: str) -> Tensor:
        settings = self.strides, padding, layout, self.dilation_rate
        label = "Conv1D/Squeeze" if self.rank == 1 else f"Conv{self.rank}D"
        return convolutions.convolution(x, self.kernel, *settings, name=label)


class Conv1D(_Convolution):
    """A convolution along sequences. With "causal" padding, no output sees a later input."""

    rank = 1


class Conv2D(_Convolution):
    """A convolution over images."""

    rank = 2
    __init__ = with_defaults(_Convolution.__init__, strides=(1, 1), dilation_rate=(1, 1))


class Conv3D(_Convolution):
    """A convolution over volumes."""

    rank = 3
    __init__ = with_defaults(_Convolution.__init__, strides=(1, 1, 1), dilation_rate=(1, 1, 1))


class _Transposed(_Convolution):
    _has_groups = False

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = (1, 1),
        padding: str = "valid",
        data_format: str = "channels_last",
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
        super().__init__(
            *(filters, kernel_size, strides, padding, data_format, 1, activation, use_bias),
            *(kernel_initializer, bias_initializer, kernel_regularizer, bias_regularizer),
            *(activity_regularizer, kernel_constraint, bias_constraint, trainable, name),
            **kwargs,
        )

    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._weight("kernel", [*self.kernel_size, self.filters, channels])

    def _convolved(self, x: Tensor, padding: str, layout: str) -> Tensor:
        shape = [size_at(x, 0)]
        windows = zip(self.kernel_size, self.strides, strict=True)
        for axis, (size, stride) in enumerate(windows, 1 + (layout[1] == "C")):
            overhang = max(size - stride, 0) if padding == "VALID" else 0
            shape.append(size_at(x, axis) * stride + overhang)
        shape.insert(layout.index("C"), self.filters)
        settings = vector(shape), self.strides, padding, layout
        label = f"conv{self.rank}d_transpose"
        result = convolutions.conv_transpose(x, self.kernel, *settings, name=label)
        result.set_shape([each if isinstance(each, int) else None for each in shape])
        return result


class Conv2DTranspose(_Transposed):
    """The transpose of a convolution over images, which its strides enlarge."""

    rank = 2


class Conv3DTranspose(_Transposed):
    """The transpose of a convolution over volumes, which its strides enlarge."""

    rank = 3
    __init__ = with_defaults(_Transposed.__init__, strides=(1, 1, 1))


class _Separable(_Convolution):
    _has_groups = False

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = None,
        pointwise_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(activity_regularizer=activity_regularizer, trainable=trainable, name=name)
        window = kernel_size, strides, padding, data_format, dilation_rate
        super().__init__(filters, *window, **kwargs)
        self.depth_multiplier = depth_multiplier
        self._keep(
            activation,
            use_bias,
            depthwise=(depthwise_initializer, depthwise_regularizer, depthwise_constraint),
            pointwise=(pointwise_initializer, pointwise_regularizer, pointwise_constraint),
            bias=(bias_initializer, bias_regularizer, bias_constraint),
        )

    def _add_kernels(self, channels: int) -> None:
        spreading = [*self.kernel_size, channels, self.depth_multiplier]
        mixing = [*[1] * self.rank, channels * self.depth_multiplier, self.filters]
        self.depthwise_kernel = self._weight("depthwise_kernel", spreading)
        self.pointwise_kernel = self._weight("pointwise_kernel", mixing)

    def _convolved(self, x: Tensor, padding: str, layout: str) -> Tensor:
        depthwise, pointwise = self.depthwise_kernel, self.pointwise_kernel
        strides, rates, height = self.strides, self.dilation_rate, 1 + (layout[1] == "C")
        if self.rank == 1:
            x = raw.ExpandDims(x, height)
            depthwise, pointwise = raw.ExpandDims(depthwise, 0), raw.ExpandDims(pointwise, 0)
            strides, rates = strides * 2, (1, *rates)
        settings = strides, padding, op_layout(self.data_format, 2), rates
        return convolutions.separable_conv2d(x, depthwise, pointwise, *settings, "separable_conv2d")

    def _biased(self, x: Tensor, layout: str | None) -> Tensor:
        x, height = super()._biased(x, layout), 1 + (self.data_format == "channels_first")
        return raw.Squeeze(x, squeeze_dims=(height,)) if self.rank == 1 else x


class SeparableConv1D(_Separable):
    """Convolves each channel of sequences by itself, and then mixes the channels."""

    rank = 1


class SeparableConv2D(_Separable):
    """Convolves each channel of images by itself, and then mixes the channels."""

    rank = 2
    __init__ = with_defaults(_Separable.__init__, strides=(1, 1), dilation_rate=(1, 1))


class _Pooling(Standard):
    _rank: int
    _takes_mean = False

    def __init__(
        self,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = sizes(pool_size, self._rank, "pool_size")
        self.strides = sizes(strides, self._rank, "strides")
        self.padding = arguments.one_of(padding, "padding", "valid", "same")
        self.data_format = arguments.as_data_format(data_format)
        self.input_spec = InputSpec(ndim=self._rank + 2)

    def call(self, inputs: Any) -> Any:  # type: ignore[override]
        pool = pooling.avg_pool if self._takes_mean else pooling.max_pool
        kind = "AvgPool" if self._takes_mean else "MaxPool"
        label = ("Squeeze", kind, f"{kind}3D")[self._rank - 1]
        layout = op_layout(self.data_format, self._rank)
        return pool(inputs, self.pool_size, self.strides, self.padding.upper(), layout, label)


class MaxPooling1D(_Pooling):
    """The greatest element of each window of sequences."""

    _rank = 1


class MaxPooling2D(_Pooling):
    """The greatest element of each window of images."""

    _rank = 2


class MaxPooling3D(_Pooling):
    """The greatest element of each window of volumes."""

    _rank = 3


class AveragePooling1D(_Pooling):
    """The mean of each window of sequences."""

    _rank, _takes_mean = 1, True


class AveragePooling2D(_Pooling):
    """The mean of each window of images."""

    _rank, _takes_mean = 2, True


class AveragePooling3D(_Pooling):
    """The mean of each window of volumes."""

    _rank, _takes_mean = 3, True
