"""Feeds drawn tensors through TF_SessionRun, on both sides of the size that one packet holds."""

import ctypes
import sys

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

ctypes.CDLL(sys.argv[1]).TF_NewGraph()

from headrace._src.base import dtypes  # noqa: E402
from headrace._src.capi import tensors  # noqa: E402
from headrace._src.capi.native import ffi, lib  # noqa: E402

KINDS = [each for each in dtypes.ALL_DTYPES if each not in (dtypes.resource, dtypes.variant)]
status = lib.TF_NewStatus()


@st.composite
def values(draw):
    dtype = draw(st.sampled_from(KINDS))
    shape = draw(st.lists(st.sampled_from([0, 1, 2, 3, 31, 67]), max_size=2))
    random = np.random.default_rng(draw(st.integers(0, 9)))
    count = int(np.prod(shape))
    if dtype is dtypes.string:
        flat = np.array([random.bytes(x) for x in random.integers(0, 40, count)], object)
    else:
        flat = random.integers(0, 2, count * dtype.size, np.uint8).view(dtypes.numpy_dtype(dtype))
    return flat.reshape(shape), dtype


def node(graph, kind, name, number, inputs):
    description = lib.TF_NewOperation(graph, kind, name.encode())
    for each in inputs:
        lib.TF_AddInput(description, each)
    lib.TF_SetAttrType(description, b"T" if inputs else b"dtype", number)
    return lib.TF_FinishOperation(description, status), 0


@settings(
    max_examples=80,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(values(), min_size=1, max_size=4))
def round_trip(drawn):
    graph, options = lib.TF_NewGraph(), lib.TF_NewSessionOptions()
    numbers = list(enumerate(dtype.as_datatype_enum for _, dtype in drawn))
    feeds = [node(graph, b"Placeholder", f"x{index}", number, []) for index, number in numbers]
    fetches = [node(graph, b"Identity", f"y{index}", x, [feeds[index]]) for index, x in numbers]
    session, count = lib.TF_NewSession(graph, options, status), len(drawn)
    fed = [tensors.owned(tensors.new_tensor(*each)) for each in drawn]
    results = ffi.new("TF_Tensor*[]", count)
    lib.TF_SessionRun(
        session, ffi.NULL, feeds, fed, count, fetches, results, count, ffi.NULL, 0, ffi.NULL, status
    )
    assert not lib.TF_GetCode(status), ffi.string(lib.TF_Message(status))
    for (array, dtype), result in zip(drawn, map(tensors.owned, results), strict=True):
        found = tensors.borrowed(result)
        assert (result.type, found.shape) == (dtype.as_datatype_enum, array.shape)
        content = np.ndarray.tolist if dtype is dtypes.string else np.ndarray.tobytes
        assert content(found) == content(array)
    lib.TF_DeleteSession(session, status)
    lib.TF_DeleteSessionOptions(options)
    lib.TF_DeleteGraph(graph)


round_trip()
print("ok")
