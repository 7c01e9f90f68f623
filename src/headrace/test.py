"""Checking gradients, and asking what the machine has."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.gradient_checker": "compute_gradient",
        "api.machine": "gpu_device_name",
        "api.test_case": "TestCase main",
        "api.testing": """is_built_with_cuda is_built_with_gpu_support is_built_with_rocm
            is_gpu_available""",
    },
)
