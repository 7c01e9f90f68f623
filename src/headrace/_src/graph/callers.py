"""Finds the call that the user's code is making to the API, and the `name` that it gave.

A module of ours that sets `NAMES_ITS_NODES = True` counts as the user's code here.
"""

import re
import sys
from types import FrameType

NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")

# Reading a variable is part of the call that wants its value.
_READS = ("gather_nd", "read_value", "sparse_read")


def _is_ours(frame: FrameType) -> bool:
    names = frame.f_globals
    if not names.get("__name__", "").startswith("headrace._src."):
        return False
    return "NAMES_ITS_NODES" not in names or frame.f_code.co_name in _READS


def entry_frame() -> FrameType:
    """The frame of the function of ours that the user's code is calling."""
    frame = entry = sys._getframe(1)
    while frame.f_back is not None and _is_ours(frame.f_back):
        frame = frame.f_back
        code = frame.f_code
        is_decorator = code.co_varnames[:2] == ("args", "kwargs")
        entry = entry if is_decorator else frame
    return entry


def name_given(frame: FrameType) -> str | None:
    code = frame.f_code
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    given = frame.f_locals.get("name") if "name" in parameters else None
    if code.co_name in ("einsum", "group", "print") and "kwargs" in code.co_varnames:
        given = frame.f_locals["kwargs"].get("name")
    return given if isinstance(given, str) and given else None
