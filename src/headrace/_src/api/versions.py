"""What a program can ask about the TensorFlow that it runs on."""

import headrace

VERSION = headrace.__version__
GIT_VERSION = f"headrace-{headrace.__headrace_version__}"
COMPILER_VERSION = "none"
GRAPH_DEF_VERSION_MIN_CONSUMER = GRAPH_DEF_VERSION_MIN_PRODUCER = 0


def get_build_info() -> dict[str, bool]:
    """Which accelerators' libraries it was built with: none."""
    return dict.fromkeys(["is_cuda_build", "is_rocm_build", "is_tensorrt_build"], False)
