"""Each layer as a function, which makes one and calls it."""

import inspect
from typing import Any

from headrace._src.api.v1.layers import convolutions as sliding
from headrace._src.api.v1.layers.base import Layer
from headrace._src.api.v1.layers.core import Dense, Dropout, Flatten
from headrace._src.api.v1.layers.normalization import BatchNormalization

NAMES_ITS_NODES = True


def _function(public_name: str, kind: type[Layer], order: str = "inputs * reuse") -> Any:
    """`order` lists the parameters, with a star for those of the class that it does not name."""
    taken = list(inspect.signature(kind.__init__).parameters.values())[1:-1]
    defaults = {"inputs": inspect.Parameter.empty, "training": False, "reuse": None}
    defaults |= {each.name: each.default for each in taken}
    rest = " ".join(each.name for each in taken if each.name not in order.split())
    signature = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=defaults[name])
            for name in order.replace("*", rest).split()
        ]
    )

    def function(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        call = {key: given.pop(key) for key in ("inputs", "training") if key in given}
        if "reuse" in signature.parameters:  # With a name, its variables' scope is exactly that.
            given.update(_reuse=given.pop("reuse", None), _scope=given.get("name"))
        return kind(**given)(**call)

    function.__name__ = function.__qualname__ = public_name
    function.__doc__, function.__signature__ = kind.__doc__, signature  # type: ignore[attr-defined]
    return function


dense = _function("dense", Dense)
conv1d = _function("conv1d", sliding.Conv1D)
conv2d = _function("conv2d", sliding.Conv2D)
conv3d = _function("conv3d", sliding.Conv3D)
conv2d_transpose = _function("conv2d_transpose", sliding.Conv2DTranspose)
conv3d_transpose = _function("conv3d_transpose", sliding.Conv3DTranspose)
separable_conv1d = _function("separable_conv1d", sliding.SeparableConv1D)
separable_conv2d = _function("separable_conv2d", sliding.SeparableConv2D)
max_pooling1d = _function("max_pooling1d", sliding.MaxPooling1D, "inputs *")
max_pooling2d = _function("max_pooling2d", sliding.MaxPooling2D, "inputs *")
max_pooling3d = _function("max_pooling3d", sliding.MaxPooling3D, "inputs *")
average_pooling1d = _function("average_pooling1d", sliding.AveragePooling1D, "inputs *")
average_pooling2d = _function("average_pooling2d", sliding.AveragePooling2D, "inputs *")
average_pooling3d = _function("average_pooling3d", sliding.AveragePooling3D, "inputs *")
dropout = _function("dropout", Dropout, "inputs * training name")
batch_normalization = _function(
    "batch_normalization",
    BatchNormalization,
    """inputs * training trainable name reuse renorm renorm_clipping renorm_momentum fused
    virtual_batch_size adjustment""",
)


def flatten(inputs: Any, name: str | None = None, data_format: str = "channels_last") -> Any:
    """Join all axes but the first, with the channels varying fastest."""
    return Flatten(data_format, name=name)(inputs)
