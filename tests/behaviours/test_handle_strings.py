"""Behaviours H: the debug strings of handles."""

import numpy as np
import pytest

import headrace as tf
from headrace._src.base import dtypes
from headrace._src.core.debug_strings import debug_string, enum_name
from headrace._src.formats import messages
from tests.behaviours.common import HOST


def test_h1_an_eager_handle_shows_value_shape_dtype_and_device():
    wanted = f'TensorHandle(3, shape=[], dtype=DT_FLOAT, device="{HOST}")'
    assert debug_string(tf.constant(3.0)) == wanted


def test_h1_dtypes_are_named_as_files_name_them():
    listed = messages.AttrValue.DESCRIPTOR.fields_by_name["type"].enum_type.values_by_number
    for dtype in dtypes.ALL_DTYPES:
        assert enum_name(dtype) == listed[dtype.as_datatype_enum].name


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([[1, 2], [3, 4]], "[[1 2]\n [3 4]], shape=[2,2], dtype=DT_INT32"),
        (["a", "b"], '["a" "b"], shape=[2], dtype=DT_STRING'),
        ([True], "[1], shape=[1], dtype=DT_BOOL"),
        ([], "[], shape=[0], dtype=DT_FLOAT"),
        (range(100), "[0 1 2 ... 97 98 99], shape=[100], dtype=DT_INT32"),
    ],
)
def test_h2_values_print_without_padding(value, text):
    assert debug_string(tf.constant(value)) == f'TensorHandle({text}, device="{HOST}")'


def test_h3_a_long_value_is_cut():
    assert debug_string(tf.constant(["a" * 96])).startswith(f'TensorHandle(["{"a" * 96}"], shape')
    assert debug_string(tf.constant(["a" * 97])).startswith(f'TensorHandle(["{"a" * 97}" [...], s')


def test_h4_printing_never_fails():
    class Lost(tf.Tensor):
        @property
        def device(self):
            raise tf.errors.UnavailableError(None, None, "gone")

    with tf.Executor(asynchronous=True):
        failed = tf.raw_ops.MatMul(a=[[1.0, 2.0]], b=[[1.0]])
        assert debug_string(failed).startswith(
            "TensorHandle(<error computing value>, shape=<error computing shape>, dtype=DT_FLOAT"
        )
    lost = Lost(np.zeros((), np.float32), tf.float32)
    assert debug_string(lost).endswith('device="<error fetching device name>")')
    assert "dtype=DT_RESOURCE" in debug_string(tf.Variable(1.0).handle)


@pytest.mark.parametrize(("shape", "text"), [([2, None], "[2,?]"), (None, "<unknown>")])
def test_h5_a_symbolic_handle_has_no_value(shape, text):
    (traced,) = tf.function(lambda x: x).get_concrete_function(tf.TensorSpec(shape)).inputs
    assert debug_string(traced) == f'TensorHandle(shape={text}, dtype=DT_FLOAT, type="")'
