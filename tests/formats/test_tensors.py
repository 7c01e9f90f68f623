import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from headrace import errors
from headrace._src.base import dtypes
from headrace._src.formats import messages
from headrace._src.formats.tensors import from_array, to_array, to_shape

PLAIN = [x for x in dtypes.ALL_DTYPES if x not in (dtypes.resource, dtypes.variant)]
EVERY_FIELD = r"""float_val: [1.5, nan] double_val: [-0.0, 1e300] int_val: [1, -300]
    half_val: [15360, 49152] scomplex_val: [1, 2, 3, 4] dcomplex_val: [1, 2, 3, 4, 5]
    int64_val: [-1, 9007199254740993] uint32_val: [1, 4294967295] bool_val: [false, true]
    uint64_val: [1, 18446744073709551615] string_val: ["", "a\0"] float8_val: "\1\2" """


def proto(dtype, shape, text=""):
    shape_proto = {"dim": [{"size": size} for size in shape]}
    message = messages.TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=shape_proto)
    return text_format.Merge(text, message)


def assert_as_tensorflow(message):
    expected = tf.io.parse_tensor(message.SerializeToString(), message.dtype)
    array = to_array(message)
    assert array.shape == tuple(expected.shape)
    assert array.dtype == dtypes.numpy_dtype(dtypes.from_number(message.dtype))
    assert not array.flags.writeable
    if array.dtype == object:
        assert array.tolist() == np.array(expected.numpy(), object).tolist()
    elif array.dtype.name.endswith(("int2", "int4")):  # The spare bits may hold anything.
        assert array.tolist() == expected.numpy().tolist()
    else:
        assert array.tobytes() == expected.numpy().tobytes()
    return array


@pytest.mark.parametrize("dtype", PLAIN, ids=repr)
@pytest.mark.parametrize("text", [EVERY_FIELD, ""], ids=["listed", "none"])
def test_values_are_repeated_and_dropped_as_in_tensorflow(dtype, text):
    for shape in [(), (2,), (2, 3), (0, 2)]:
        array = assert_as_tensorflow(proto(dtype, shape, text))
        again = assert_as_tensorflow(from_array(array))
        assert repr(again) == repr(array)


def test_strings_in_tensor_content():
    message = proto(dtypes.string, [3])
    message.tensor_content = b"\2\0\x82\1a\0" + b"x" * 130
    assert assert_as_tensorflow(message).tolist() == [b"a\0", b"", b"x" * 130]


def test_from_array_casts_and_encodes():
    assert to_array(from_array(np.array(["é"]))).tolist() == ["é".encode()]
    assert to_array(from_array(b"a\0")).item() == b"a\0"
    assert to_array(from_array(np.arange(4).reshape(2, 2).T, dtypes.float16))[0, 1] == 2


@pytest.mark.parametrize(
    ("dtype", "shape", "text", "error"),
    [
        (dtypes.int32, [2], 'tensor_content: "abcd"', errors.InvalidArgumentError),
        (dtypes.int8, [2], 'tensor_content: "abcd"', errors.InvalidArgumentError),
        (dtypes.bool_, [1], r'tensor_content: "\2"', errors.InvalidArgumentError),
        (dtypes.string, [2], r'tensor_content: "\1"', errors.InvalidArgumentError),
        (dtypes.string, [1], r'tensor_content: "\5ab"', errors.InvalidArgumentError),
        (dtypes.int32, [-1], "", errors.InvalidArgumentError),
        (dtypes.int32, [], "dtype: DT_INVALID", errors.InvalidArgumentError),
        (dtypes.int32, [1 << 40], "int_val: 1", errors.ResourceExhaustedError),
        (dtypes.int32, [0, 1 << 62, 1 << 62], "", errors.UnimplementedError),
        (dtypes.int32, [1] * 70, "", errors.UnimplementedError),
        (dtypes.variant, [], "variant_val {}", errors.UnimplementedError),
        (dtypes.resource, [], "resource_handle_val {}", errors.UnimplementedError),
    ],
)
def test_refusals(dtype, shape, text, error):
    with pytest.raises(error):
        to_array(proto(dtype, shape, text))


def test_empty_handles():
    assert to_array(proto(dtypes.variant, [0])).shape == (0,)
    assert to_array(proto(dtypes.resource, [])).item() is None


def test_shapes():
    assert to_shape(messages.TensorShapeProto(unknown_rank=True)) is None
    assert to_shape(proto(dtypes.int32, []).tensor_shape) == ()
    assert to_shape(proto(dtypes.int32, [-1, 0, 3]).tensor_shape) == (None, 0, 3)
