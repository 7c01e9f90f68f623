"""Layers whose variables are found through variable scopes, as classes and as functions."""

from headrace._src.base.lazy import lazy_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.layers.base": "InputSpec Layer",
        "api.v1.layers.convolutions": """AveragePooling1D AveragePooling2D AveragePooling3D Conv1D
            Conv2D Conv2DTranspose Conv3D Conv3DTranspose MaxPooling1D MaxPooling2D MaxPooling3D
            SeparableConv1D SeparableConv2D""",
        "api.v1.layers.core": "Dense Dropout Flatten",
        "api.v1.layers.functions": """average_pooling1d average_pooling2d average_pooling3d
            batch_normalization conv1d conv2d conv2d_transpose conv3d conv3d_transpose dense dropout
            flatten max_pooling1d max_pooling2d max_pooling3d separable_conv1d separable_conv2d""",
        "api.v1.layers.normalization": "BatchNormalization",
    },
)
