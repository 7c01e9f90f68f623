"""The ops behind `tf.random.Generator`, whose counter and key live in a variable."""

import math

import numpy as np

from headrace._src.core.variable import VariableState
from headrace._src.opkit import (
    Array,
    DType,
    Shape,
    Spec,
    Types,
    distributions,
    dtypes,
    invalid,
    op,
    philox,
    unbox,
)
from headrace._src.opkit.binomial import binomial, binomial_shape
from headrace._src.opkit.rejection import COUNTS
from headrace._src.opkit.shapes import shape_from
from headrace._src.opkit.types import FLOATS, INDEX_64, INDICES

_FLOAT_32 = FLOATS.default(dtypes.float32)
_INPUTS = "resource: resource, algorithm: int64, shape: shape_dtype"


def _advance(resource: Array, algorithm: Array, outputs: int) -> philox.Philox:
    """The generator as it was."""
    variable = unbox(resource, VariableState)
    with variable.lock:
        state = variable.read().copy()
        if state.dtype != np.int64 or state.ndim != 1 or len(state) < 3:
            found = Spec(variable.dtype, state.shape)
            raise invalid(f"the state must be an int64 vector of 3 or more, got {found}")
        philox.check_algorithm(int(algorithm))
        low, high, key = state[:3].tolist()
        source = philox.from_parts(key, low, high)
        moved = source.counter + outputs * philox.BLOCKS_PER_OUTPUT % 2**64
        state[:2] = philox.counter_array(moved).view(np.int64)
        variable.write(state)
    return source


@op("resource: resource, alg: int32, delta: uint64 -> value: int64", stateful=True)
def RngReadAndSkip(resource: Array, alg: Array, delta: Array) -> Array:
    """The counter and key, from before the counter moves on by `delta` outputs."""
    source = _advance(resource, alg, int(delta))
    return np.append(philox.counter_array(source.counter), np.uint64(source.key)).view(np.int64)


@op("resource: resource, algorithm: int64, delta: int64 ->", stateful=True)
def RngSkip(resource: Array, algorithm: Array, delta: Array) -> None:
    """Move the counter on by `delta` outputs."""
    _advance(resource, algorithm, int(delta))


@RngSkip.shape
def _skip_shape(resource: Spec, algorithm: Spec, delta: Spec) -> None:
    algorithm.dims(0, "the algorithm")
    delta.dims(0, "delta")


@RngReadAndSkip.shape
def _read_shape(resource: Spec, alg: Spec, delta: Spec) -> Shape:
    _skip_shape(resource, alg, delta)
    return (3,)


def _standard_shape(resource: Spec, algorithm: Spec, shape: Spec) -> Shape:
    algorithm.dims(0, "the algorithm")
    return shape_from(shape)


def _standard(name: str, sample: distributions.Sampler, results: Types) -> None:
    @op(
        f"{_INPUTS} -> output: dtype",
        name=name,
        dtype=results,
        shape_dtype=INDEX_64,
        reads=["shape"],
        stateful=True,
    )
    def defined(resource: Array, algorithm: Array, shape: Array, *, dtype: DType) -> Array:
        sizes = shape.tolist()
        return sample(_advance(resource, algorithm, math.prod(sizes)), sizes, dtype)

    defined.shape(_standard_shape)


_standard("StatefulUniform", distributions.uniform, _FLOAT_32)
_standard("StatefulStandardNormalV2", distributions.normal, _FLOAT_32)
_standard("StatefulTruncatedNormal", distributions.truncated_normal, _FLOAT_32)
_standard(
    "StatefulUniformFullInt",
    distributions.any_integer,
    distributions.WIDE_INTEGERS.default(dtypes.uint64),
)


@op(
    f"{_INPUTS}, minval: dtype, maxval: dtype -> output: dtype",
    dtype=INDEX_64,
    shape_dtype=INDEX_64,
    reads=["shape"],
    stateful=True,
)
def StatefulUniformInt(
    resource: Array, algorithm: Array, shape: Array, minval: Array, maxval: Array
) -> Array:
    """Integers from minval up to, but not including, maxval."""
    sizes = shape.tolist()
    source = _advance(resource, algorithm, math.prod(sizes))
    return distributions.integer_between(source, sizes, minval, maxval)


@StatefulUniformInt.shape
def _bounded_shape(
    resource: Spec, algorithm: Spec, shape: Spec, minval: Spec, maxval: Spec
) -> Shape:
    algorithm.dims(0, "the algorithm")
    return distributions.bounded_shape(shape, minval, maxval)


@op(
    "resource: resource, algorithm: int64, shape: S, counts: T, probs: T -> output: dtype",
    S=INDICES,
    T=COUNTS.default(dtypes.float64),
    dtype=COUNTS.default(dtypes.int64),
    reads=["shape"],
    stateful=True,
)
def StatefulRandomBinomial(
    resource: Array, algorithm: Array, shape: Array, counts: Array, probs: Array
) -> Array:
    """How many of so many trials succeed."""
    sizes, pairs = shape.tolist(), np.broadcast(counts, probs).size
    source = _advance(resource, algorithm, 50 * (math.prod(sizes) + 3 * pairs))
    return binomial(source, sizes, counts, probs)


@StatefulRandomBinomial.shape
def _binomial_shape(resource: Spec, algorithm: Spec, shape: Spec, *parameters: Spec) -> Shape:
    algorithm.dims(0, "the algorithm")
    return binomial_shape(shape, *parameters)
