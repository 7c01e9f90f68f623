"""What `tf.test` says of the build."""

from typing import Any

from headrace._src.api.machine import gpu_device_name


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Whether there is a device of the type GPU."""
    return bool(gpu_device_name())


def is_built_with_gpu_support() -> bool:
    """False."""
    return False


def is_built_with_rocm() -> bool:
    """False."""
    return False


def is_built_with_cuda() -> bool:
    """False."""
    return False
