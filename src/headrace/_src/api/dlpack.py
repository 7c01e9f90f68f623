"""Sharing memory with other array libraries."""

from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.core.dlpack import from_capsule
from headrace._src.core.tensor import Tensor


def to_dlpack(tf_tensor: Tensor) -> Any:
    """A DLPack capsule that shares the tensor's memory, which must not be written to."""
    if not isinstance(tf_tensor, Tensor):
        raise invalid(f"only a tensor can be exported, got a {type(tf_tensor).__name__}")
    return tf_tensor.__dlpack__()


def from_dlpack(dlcapsule: Any) -> Tensor:
    """A tensor that shares the capsule's memory. This uses the capsule up."""
    return Tensor(*from_capsule(dlcapsule))
