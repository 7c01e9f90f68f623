"""Every op, as a function that takes its inputs and attributes as keywords."""

from headrace._src.api import raw_ops as _raw_ops

__getattr__, __dir__ = _raw_ops.find, _raw_ops.names
