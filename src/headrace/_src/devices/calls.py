"""Calls of functions and models where there are several devices."""

from collections.abc import Sequence
from typing import Any

from headrace._src.core.devices import Device
from headrace._src.core.tensor import Tensor


def spread(
    device: Device, op: Any, inputs: Sequence[Tensor], attrs: Any
) -> Sequence[Tensor] | None:
    """The op's outputs, or None if it is to run as any other does."""
    return None
