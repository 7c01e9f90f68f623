"""Behaviours DL: DLPack."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

import headrace as tf
from headrace._src.core.dlpack import header_of
from tests.behaviours.common import HOST, M, plain

to_dlpack, from_dlpack = tf.experimental.dlpack.to_dlpack, tf.experimental.dlpack.from_dlpack
errors = tf.errors
DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
DTYPES += ["float16", "float32", "float64", "bfloat16", "complex64", "complex128", "bool"]


def address(value):
    return np.asarray(value).ctypes.data


def altered(array, **fields):
    """A capsule for the array with other fields, and what has to outlive it."""
    capsule = array.__dlpack__()
    held = [(ctypes.c_int64 * len(x))(*x) if type(x) is list else x for x in fields.values()]
    for name, value in zip(fields, held, strict=True):
        setattr(header_of(capsule), name, value)
    return capsule, held


def test_dl1_an_export_shares_memory_and_keeps_it_alive():
    tensor = tf.constant(np.zeros((4, 3, 2), np.float32))
    capsule, memory = to_dlpack(tensor), weakref.ref(tensor._array)
    header = header_of(capsule)
    assert (header.data, header.byte_offset, header.lanes) == (address(tensor), 0, 1)
    assert address(np.from_dlpack(tensor)) == address(tensor)
    del tensor
    gc.collect()
    assert header.strides[:3] == [6, 2, 1]
    assert memory() is not None
    del capsule
    assert memory() is None


def test_dl1_an_import_shares_memory_and_releases_it():
    array = np.float32(M)
    tensor, memory = from_dlpack(array.__dlpack__()), weakref.ref(array)
    assert address(tensor) == address(array)
    del array
    assert memory() is not None
    del tensor
    assert memory() is None


def test_dl1_a_variable_never_follows_imported_memory():
    array = np.float32(M)
    tensor, assigned = from_dlpack(array.__dlpack__()), tf.Variable(np.zeros((2, 2), np.float32))
    made = tf.Variable(tensor)
    assigned.assign(tensor)
    array[:] = 0
    assert plain([made, assigned]) == [M, M]


def test_dl1_any_tensor_can_be_exported():
    views = [tf.transpose(M), tf.constant(M)[::-1], tf.broadcast_to([1.0, 2.0], [2, 2])]
    for tensor in (*views, tf.Variable(M).read_value()):
        capsule = to_dlpack(tensor)
        assert header_of(capsule).strides[:2] == [2, 1]
        assert plain(from_dlpack(capsule)) == plain(tensor)


def test_dl1_the_protocols_options():
    tensor = tf.constant(M)
    assert tensor.__dlpack_device__() == (1, 0)
    assert address(from_dlpack(tensor.__dlpack__(copy=True))) != address(tensor)
    shared = tensor.__dlpack__(copy=False, dl_device=(1, 0), max_version=(1, 0))
    assert address(from_dlpack(shared)) == address(tensor)
    with pytest.raises(RuntimeError):
        tensor.__dlpack__(stream=1)
    with pytest.raises(BufferError):
        tensor.__dlpack__(dl_device=(2, 0))


@pytest.mark.parametrize("has_strides", [True, False])
@pytest.mark.parametrize("shape", [[], [4], [4, 3, 2]], ids=str)
def test_dl2_a_round_trip_keeps_everything(shape, has_strides):
    tensor = tf.constant(np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
    capsule = to_dlpack(tensor)
    if not has_strides:
        header_of(capsule).strides = None
    back = from_dlpack(capsule)
    assert (back.device, back.dtype, back.shape) == (HOST, tf.float32, shape)
    assert plain(back) == plain(tensor)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    arrays.arrays(
        arrays.floating_dtypes(endianness="=") | arrays.integer_dtypes(endianness="="),
        arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
    )
)
def test_dl2_any_array_survives_both_ways(array):
    back = np.from_dlpack(from_dlpack(array.copy().__dlpack__()))
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize(
    ("shape", "strides"), [([4, 1, 2], [2, 77, 1]), ([1, 3], [-5, 1]), ([4, 0, 2], [9, 9, 9])]
)
def test_dl3_a_stride_that_is_never_taken_may_be_anything(shape, strides):
    array = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    capsule, _held = altered(array, strides=strides)
    tensor = from_dlpack(capsule)
    assert (tensor.shape, plain(tensor + 0)) == (shape, array.tolist())


@pytest.mark.parametrize("view", [np.transpose, np.flipud, lambda x: x[:, :1]])
def test_dl3_other_layouts_are_refused(view):
    with pytest.raises(errors.InvalidArgumentError, match="row-major"):
        from_dlpack(view(np.float32(M)).__dlpack__())


@pytest.mark.parametrize("dtype", DTYPES)
def test_dl4_each_dtype_goes_to_tensorflow_and_back(dtype):
    import tensorflow

    tensor, theirs = tf.cast([0, 1, 100], dtype), tensorflow.experimental.dlpack
    there = theirs.from_dlpack(to_dlpack(tensor))
    assert (there.dtype.name, there.numpy().tolist()) == (dtype, plain(tensor))
    back = from_dlpack(theirs.to_dlpack(tensorflow.constant(tensor.numpy())))
    assert (back.dtype.name, plain(back)) == (dtype, plain(tensor))


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"code": 3}, errors.InvalidArgumentError),
        ({"bits": 24}, errors.InvalidArgumentError),
        ({"lanes": 4}, errors.InvalidArgumentError),
        ({"device_type": 7}, errors.InvalidArgumentError),
        ({"device_type": 2}, errors.UnimplementedError),
    ],
    ids=str,
)
def test_dl4_other_types_and_devices_are_refused(fields, error):
    capsule, _held = altered(np.float32(M), **fields)
    with pytest.raises(error):
        from_dlpack(capsule)


@pytest.mark.parametrize(
    "fields",
    [
        {"shape": [2, -2]},
        {"shape": [2**40, 2**40]},
        {"shape": [0, 2**62]},
        {"ndim": -1},
        {"data": None},
    ],
    ids=str,
)
def test_dl5_impossible_sizes_are_refused(fields):
    capsule, _held = altered(np.float32(M), strides=None, **fields)
    with pytest.raises(errors.InvalidArgumentError):
        from_dlpack(capsule)


def test_dl5_a_capsule_is_used_once():
    capsule = to_dlpack(tf.constant(M))
    assert plain(from_dlpack(capsule)) == M
    with pytest.raises(errors.InvalidArgumentError, match="only once"):
        from_dlpack(capsule)
    with pytest.raises(TypeError, match="capsule"):
        from_dlpack(np.float32(M))


def test_dl6_strings_and_handles_cannot_be_exported():
    for value in (tf.constant(["a"]), tf.Variable(1.0).handle, np.float32(M)):
        with pytest.raises(errors.InvalidArgumentError):
            to_dlpack(value)


def test_dl6_memory_that_is_not_aligned_is_usable():
    array = np.zeros(17, np.uint8)[1:].view(np.float32).reshape(2, 2)
    array[:] = M
    assert not array.flags.aligned
    tensor = from_dlpack(array.__dlpack__())
    assert np.asarray(tensor).flags.aligned
    assert plain(tensor + tensor) == [[2, 4], [6, 8]]
