"""What real TensorFlow gives for a row, and how close we must come."""

import functools
import keyword

import numpy as np
import tensorflow as tf

from headrace._src.base import dtypes

TOLERANCES = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float16": 1e-2,  # TensorFlow rounds after each step, and we round once.
    "bfloat16": 6e-2,
}


def as_tensor(array):
    return tf.constant(array, tf.as_dtype(dtypes.as_dtype(array.dtype).name))


def _attribute(value):
    if isinstance(value, list | tuple):
        return [_attribute(member) for member in value]
    if isinstance(value, np.ndarray):
        return tf.make_tensor_proto(value)
    return tf.as_dtype(value.as_datatype_enum) if isinstance(value, dtypes.DType) else value


def apply(case, *inputs):
    """The row's op on TensorFlow's tensors."""
    attrs = {name: _attribute(value) for name, value in case.attrs.items()}
    if case.oracle:
        return case.oracle(tf, *inputs, **attrs)
    names = [argument.name for argument in case.op.signature.inputs]
    named = dict(zip(names, inputs, strict=True)) | attrs
    escaped = {f"{name}_" if keyword.iskeyword(name) else name: named[name] for name in named}
    return getattr(tf.raw_ops, case.name)(**escaped)


def call(case, arrays):
    """TensorFlow's outputs, flat."""

    def run(*inputs):
        return apply(case, *inputs)

    inputs = tf.nest.map_structure(as_tensor, arrays)
    result = (tf.function(run, jit_compile=True, autograph=False) if case.xla else run)(*inputs)
    return [as_array(each) for each in tf.nest.flatten(result) if each is not None]


def as_array(result):
    if isinstance(result, tf.Tensor):
        held = dtypes.numpy_dtype(dtypes.as_dtype(result.dtype.name))
        return np.asarray(result.numpy(), held)
    return np.asarray(result, object if isinstance(result, bytes) else None)


def _lacks_kernel(error):
    phrases = ("Could not find device for node", "not in the list of allowed", "No registered")
    return any(phrase in str(error) for phrase in phrases)


def runs(case, kinds):
    """(inputs, outputs) in each of these dtypes that TensorFlow has a kernel for."""
    for dtype in kinds:
        arrays = case.arrays(dtype)
        try:
            yield arrays, call(case, arrays)
        except (tf.errors.OpError, TypeError) as error:
            if not _lacks_kernel(error):
                raise


@functools.cache
def recorded(case):
    found = list(runs(case, case.dtypes()))
    assert found, "TensorFlow ran this row in no dtype"
    return found


def assert_matches(got, want, tolerance=None, canonical=None):
    """Dtypes and shapes exactly; values exactly too, unless they are floating point."""
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    if canonical:
        got, want = canonical(*got), canonical(*want)
    for ours, theirs in zip(got, want, strict=True):
        bound = TOLERANCES.get(theirs.dtype.name)
        if bound is None:
            np.testing.assert_array_equal(ours, theirs, err_msg=f"in {theirs.dtype}")
            continue
        bound = max(bound, tolerance[0]) if tolerance else bound
        ours, wide = ours.astype(np.complex128), theirs.astype(np.complex128)
        # Sums cancel, so the error of a small element follows the size of typical ones.
        finite = np.abs(wide[np.isfinite(wide)])
        finite = finite[finite < 1e30]  # A dtype's limit is a marker, not a typical size.
        scale = max(1.0, float(np.median(finite))) if finite.size else 1.0
        for part in (np.real, np.imag):
            np.testing.assert_allclose(
                part(ours), part(wide), bound, bound * scale, err_msg=f"in {theirs.dtype}"
            )
