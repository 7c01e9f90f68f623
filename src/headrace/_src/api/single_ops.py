"""The rarer top-level functions, each of which is one op."""

from collections import namedtuple
from typing import Any

from headrace._src.api.constants import identity, is_tensor
from headrace._src.api.scopes import control_dependencies, group, no_op
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.session.defaults import current_graph

RaggedFillEmptyRows = namedtuple(
    "RaggedFillEmptyRows", "output_value_rowids output_values empty_row_indicator reverse_index_map"
)
RaggedFillEmptyRowsGrad = namedtuple("RaggedFillEmptyRowsGrad", "d_values d_default_value")


def fingerprint(data: Any, method: Any = "farmhash64", name: str | None = None) -> Tensor:
    """A hash of each row, as 8 bytes."""
    return raw.Fingerprint(convert(data), method)


def timestamp(name: str | None = None) -> Tensor:
    """The seconds since the start of 1970, when the op runs."""
    return raw.Timestamp()


def tuple(tensors: Any, control_inputs: Any = None, name: str | None = None) -> list[Any]:
    """The same tensors in a list. In a Graph, each is ready only when all are."""
    if current_graph() is None:
        return list(tensors)
    given = [each for each in tensors if each is not None]
    with control_dependencies([group(given, control_inputs or ())]):
        return [x if x is None else identity(x) if is_tensor(x) else no_op() for x in tensors]


def conv(
    input: Any,
    filter: Any,
    strides: Any,
    padding: str,
    explicit_paddings: Any = [],  # noqa: B006 - TensorFlow's default, which nothing changes.
    data_format: str = "CHANNELS_LAST",
    dilations: Any = [],  # noqa: B006
    batch_dims: int = 1,
    groups: int = 1,
    name: str | None = None,
) -> Tensor:
    """A convolution over any number of spatial axes."""
    return raw.Conv(
        input,
        filter,
        strides=strides,
        padding=padding,
        explicit_paddings=explicit_paddings,
        data_format=data_format,
        dilations=dilations,
        batch_dims=batch_dims,
        groups=groups,
    )


def _convolution_gradient(operand: str) -> Any:
    def function(
        input: Any,
        filter: Any,
        out_backprop: Any,
        strides: Any,
        padding: str,
        use_cudnn_on_gpu: bool = True,
        explicit_paddings: Any = [],  # noqa: B006
        data_format: str = "NHWC",
        dilations: Any = [1, 1, 1, 1],  # noqa: B006
        name: str | None = None,
    ) -> Tensor:
        return getattr(raw, f"Conv2DBackprop{operand.title()}V2")(
            input,
            filter,
            out_backprop,
            strides=strides,
            padding=padding,
            explicit_paddings=explicit_paddings,
            data_format=data_format,
            dilations=dilations,
        )

    function.__name__ = function.__qualname__ = f"conv2d_backprop_{operand}_v2"
    function.__doc__ = f"The gradient of a 2-D convolution by its {operand}."
    return function


conv2d_backprop_filter_v2 = _convolution_gradient("filter")
conv2d_backprop_input_v2 = _convolution_gradient("input")


def fftnd(input: Any, fft_length: Any, axes: Any, name: str | None = None) -> Tensor:
    """The Fourier transform over these axes."""
    return raw.FFTND(input, fft_length, axes)


def ifftnd(input: Any, fft_length: Any, axes: Any, name: str | None = None) -> Tensor:
    """The inverse of `fftnd`."""
    return raw.IFFTND(input, fft_length, axes)


def rfftnd(
    input: Any,
    fft_length: Any,
    axes: Any,
    Tcomplex: Any = dtypes.complex64,
    name: str | None = None,
) -> Tensor:
    """The Fourier transform of a real tensor, without the redundant half of the last axis."""
    return raw.RFFTND(input, fft_length, axes, Tcomplex=Tcomplex)


def irfftnd(
    input: Any, fft_length: Any, axes: Any, Treal: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The inverse of `rfftnd`."""
    return raw.IRFFTND(input, fft_length, axes, Treal=Treal)


def ragged_fill_empty_rows(
    value_rowids: Any, values: Any, nrows: Any, default_value: Any, name: str | None = None
) -> RaggedFillEmptyRows:
    """The row ids and values of a ragged matrix, with a default value in each empty row."""
    return RaggedFillEmptyRows(*raw.RaggedFillEmptyRows(value_rowids, values, nrows, default_value))


def ragged_fill_empty_rows_grad(
    reverse_index_map: Any, grad_values: Any, name: str | None = None
) -> RaggedFillEmptyRowsGrad:
    """The gradients of `ragged_fill_empty_rows` by its values and its default."""
    return RaggedFillEmptyRowsGrad(*raw.RaggedFillEmptyRowsGrad(reverse_index_map, grad_values))
