"""A base for tests, and asking what the machine has."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.machine": "gpu_device_name",
        "api.test_case": "TestCase main",
        "api.testing": """is_built_with_cuda is_built_with_gpu_support is_built_with_rocm
            is_gpu_available""",
    },
)
