"""Random ops whose seeds are attributes. Each node has a stream that moves on with every call."""

import math

import numpy as np

from headrace._src.opkit import (
    Array,
    Context,
    DType,
    Op,
    Shape,
    Spec,
    distributions,
    dtypes,
    invalid,
    op,
    rejection,
)
from headrace._src.opkit.adjoints import gamma_gradient
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.philox import BLOCKS_PER_OUTPUT, Philox, fresh, reserve
from headrace._src.opkit.shapes import merge, same_as_first, shape_from
from headrace._src.opkit.types import ANY, FLOATS, INDEX_64, INDICES, REALS


def _for_outputs(context: Context, seed: int, seed2: int, sizes: list[int]) -> Philox:
    return reserve(context, seed, seed2, math.prod(sizes) * BLOCKS_PER_OUTPUT)


def _standard(name: str, sample: distributions.Sampler) -> Op:
    @op(
        "shape: T -> output: dtype",
        name=name,
        dtype=FLOATS,
        T=INDICES,
        reads=["shape"],
        stateful=True,
        removable=True,
    )
    def defined(
        shape: Array, *, context: Context, dtype: DType, seed: int = 0, seed2: int = 0
    ) -> Array:
        sizes = shape.tolist()
        return sample(_for_outputs(context, seed, seed2, sizes), sizes, dtype)

    defined.shape(shape_from)
    return defined


RandomUniform = _standard("RandomUniform", distributions.uniform)
RandomStandardNormal = _standard("RandomStandardNormal", distributions.normal)
TruncatedNormal = _standard("TruncatedNormal", distributions.truncated_normal)


@op(
    "shape: T, minval: Tout, maxval: Tout -> output: Tout",
    Tout=INDICES,
    T=INDICES,
    reads=["shape"],
    stateful=True,
    removable=True,
)
def RandomUniformInt(
    shape: Array, minval: Array, maxval: Array, *, context: Context, seed: int = 0, seed2: int = 0
) -> Array:
    """Integers from minval up to, but not including, maxval."""
    sizes = shape.tolist()
    return distributions.integer_between(
        _for_outputs(context, seed, seed2, sizes), sizes, minval, maxval
    )


RandomUniformInt.shape(distributions.bounded_shape)


@op(
    "shape: shape_dtype -> output: dtype",
    dtype=distributions.WIDE_INTEGERS.default(dtypes.int64),
    shape_dtype=INDEX_64,
    reads=["shape"],
    stateful=True,
    removable=True,
)
def NonDeterministicInts(shape: Array, *, dtype: DType) -> Array:
    """Integers that no seed decides."""
    return distributions.any_integer(fresh(), shape.tolist(), dtype)


NonDeterministicInts.shape(shape_from)


@op("value: T -> output: T", T=ANY, stateful=True, removable=True)
def RandomShuffle(value: Array, *, context: Context, seed: int = 0, seed2: int = 0) -> Array:
    """The rows in a random order."""
    blocks = -(-distributions.swaps_in_shuffle(value) // 4)
    return distributions.shuffled(reserve(context, seed, seed2, blocks), value)


RandomShuffle.shape(same_as_first)


@op(
    "logits: T, num_samples: int32 -> output: output_dtype",
    T=FLOATS,
    output_dtype=INDEX_64,
    reads=["num_samples"],
    stateful=True,
    removable=True,
)
def Multinomial(
    logits: Array, num_samples: Array, *, context: Context, seed: int = 0, seed2: int = 0
) -> Array:
    """Classes drawn in proportion to the softmax of each row."""
    count = int(num_samples)
    source = _for_outputs(context, seed, seed2, [len(logits), 8 * -(-count // 4)])
    return distributions.categorical(source, logits, count)


Multinomial.shape(distributions.categorical_shape)


@op("image: T, size: int64 -> output: T", T=REALS, reads=["size"], stateful=True, removable=True)
def RandomCrop(
    image: Array, size: Array, *, context: Context, seed: int = 0, seed2: int = 0
) -> Array:
    """A window of this height and width, anywhere in the image."""
    height, width = size.tolist()
    words = reserve(context, seed, seed2, 1).words(2).tolist()
    spare_rows, spare_columns = image.shape[0] - height, image.shape[1] - width
    left = words.pop(0) % (spare_columns + 1) if spare_columns else 0
    top = words[0] % (spare_rows + 1)
    return image[top : top + height, left : left + width]


@RandomCrop.shape
def _crop_shape(image: Spec, size: Spec) -> Shape:
    *available, channels = image.dims(3, "image")
    wanted = shape_from(size, "size") or (None, None)
    if size.size not in (None, 2):
        raise invalid(f"size must have 2 elements, got {size.size}")
    for have, want in zip(available, wanted, strict=True):
        if have is not None and want is not None and want > have:
            raise invalid(f"the crop must fit in the image, got {want} out of {have}")
    return (*wanted, channels)


@op(
    "shape: S, alpha: T -> output: T",
    S=INDICES,
    T=FLOATS - dtypes.bfloat16,
    reads=["shape"],
    stateful=True,
    removable=True,
)
def RandomGamma(
    shape: Array, alpha: Array, *, context: Context, seed: int = 0, seed2: int = 0
) -> Array:
    """`shape` samples for each alpha, with a scale of 1."""
    sizes = [*shape.tolist(), *alpha.shape]
    return rejection.gamma(_for_outputs(context, seed, seed2, sizes), sizes, alpha)


@op(
    "shape: S, rate: R -> output: dtype",
    S=INDICES,
    R=rejection.COUNTS.default(dtypes.float64),
    dtype=rejection.COUNTS.default(dtypes.int64),
    reads=["shape"],
    stateful=True,
    removable=True,
)
def RandomPoissonV2(
    shape: Array, rate: Array, *, context: Context, dtype: DType, seed: int = 0, seed2: int = 0
) -> Array:
    """`shape` samples for each rate."""
    sizes = [*shape.tolist(), *rate.shape]
    return rejection.poisson(_for_outputs(context, seed, seed2, sizes), sizes, rate, dtype)


RandomPoisson = op(
    "shape: S, rate: dtype -> output: dtype",
    name="RandomPoisson",
    S=INDICES,
    dtype=FLOATS - dtypes.bfloat16,
    reads=["shape"],
    stateful=True,
    removable=True,
)(RandomPoissonV2.kernel)


@RandomGamma.shape
@RandomPoisson.shape
@RandomPoissonV2.shape
def _per_parameter_shape(shape: Spec, parameter: Spec) -> Shape:
    sizes = shape_from(shape)
    return None if sizes is None or parameter.shape is None else sizes + parameter.shape


@op(
    "shape: T, means: dtype, stdevs: dtype, minvals: dtype, maxvals: dtype -> output: dtype",
    dtype=FLOATS - dtypes.bfloat16,
    T=INDICES,
    reads=["shape"],
    stateful=True,
    removable=True,
)
def ParameterizedTruncatedNormal(
    shape: Array, *parameters: Array, context: Context, seed: int = 0, seed2: int = 0
) -> Array:
    """Each parameter is one value, or one for each index along the first axis."""
    sizes = shape.tolist()
    means, stdevs, minvals, maxvals = parameters
    count, batches, size = math.prod(sizes), sizes[0], math.prod(sizes[1:])
    if means.size == stdevs.size == 1 and minvals.ndim == maxvals.ndim == 0:
        batches, size = -(-count // 100), 100  # TensorFlow regroups, which shows in its stream.
    source = reserve(context, seed, seed2, batches * 500 * (size + 3))
    if not count:
        return np.empty(sizes)
    return (
        rejection.bounded_normal(source, batches, size, parameters).ravel()[:count].reshape(sizes)
    )


@ParameterizedTruncatedNormal.shape
def _parameterized_shape(shape: Spec, *parameters: Spec) -> Shape:
    if (sizes := shape_from(shape)) == ():
        raise invalid("the shape must have a first axis, got []")
    for parameter in parameters:
        if parameter.shape and (length := parameter.dims(1, "each parameter")[0]) != 1 and sizes:
            merge(length, sizes[0], "a parameter's length and the first dimension")
    return sizes


RandomGamma.gradient("alpha")(gamma_gradient)
no_gradients("RandomUniform RandomStandardNormal TruncatedNormal ParameterizedTruncatedNormal")
no_gradients("Multinomial RandomCrop RandomShuffle")
