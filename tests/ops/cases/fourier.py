import numpy as np

from headrace._src.base import dtypes
from tests.ops.table import Case, Gradient, Rejects, rand

SUFFIXES = {"": [6], "2D": [3, 5], "3D": [2, 3, 4]}
SINGLE, DOUBLE = [dtypes.float32, dtypes.complex64], [dtypes.float64, dtypes.complex128]


def successor(name):
    return lambda tf, input: getattr(tf.raw_ops, name)(input=input)


def over_axes(name, shape, lengths, axes):
    def oracle(tf, input, fft_length, axes):
        result = getattr(np.fft, f"{name.lower()}n")(input.numpy(), lengths, axes.numpy())
        return result.astype(np.float32 if name == "IRFFT" else np.complex64)

    return Case(f"{name}ND", rand(*shape), lengths, axes, oracle=oracle, only=SINGLE)


CASES = [
    *(Case(name + suffix, rand(2, 3, 4, 7)) for name in ("FFT", "IFFT") for suffix in SUFFIXES),
    *(
        Case(f"Batch{name}{suffix}", rand(2, 3, 4), oracle=successor(name + suffix))
        for name in ("FFT", "IFFT")
        for suffix in SUFFIXES
    ),
    *(
        Case(name + suffix, rand(2, 2, 4, 6), lengths, only=SINGLE)
        for name in ("RFFT", "IRFFT")
        for suffix, lengths in SUFFIXES.items()
    ),
    Case("FFT", rand(2, 0)),
    Case("IFFT2D", rand(0, 2, 2)),
    Case("RFFT", rand(3, 400), [400], only=DOUBLE, Tcomplex=dtypes.complex128),
    Case("IRFFT", rand(3, 5), [9], only=DOUBLE, Treal=dtypes.float64),
    Case(
        "IRFFT",
        rand(3, 5),
        [1],
        only=SINGLE,
        gradient=Gradient(unlike_tensorflow="it credits the bins that were cropped"),
    ),
    Case("RFFT", rand(3, 0), [0], only=SINGLE),
    Case("RFFT", rand(0, 4), [4], only=SINGLE),
    Rejects("FFT2D", rand(3), match="rank 2"),
    Rejects("RFFT", rand(3), [4], match="at least"),
    Rejects("IRFFT", rand(2), [4], match="at least"),
    Rejects("RFFT", rand(3), [2, 2], match="length"),
    Rejects("RFFT", rand(3), [-1], match="negative"),
    Rejects("RFFT", np.zeros(4), [4], match="precision"),
    *(over_axes(name, (4, 3, 5), [3, 6], [0, -1]) for name in ("FFT", "IFFT", "RFFT", "IRFFT")),
    Rejects("FFTND", rand(3, 3), [3, 3], [1, -1], match="differ", error="InvalidArgumentError"),
]
