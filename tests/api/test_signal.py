import numpy as np
import pytest

import headrace
from tests.api.comparing import eager_only, fails, on, table

_numbers = np.random.default_rng(3)
WAVES = _numbers.normal(size=(2, 24)).astype(np.float32)
CUBE = _numbers.normal(size=(3, 4, 5))
SPECTRUM = np.complex64(CUBE + 1j * CUBE[::-1])
ANGLES = 1e-4, "float32 angles and logs are rounded before a function that magnifies the error"

test_fourier = table(
    on(SPECTRUM)(lambda tf, x: [tf.signal.fft(x), tf.signal.fft2d(x), tf.signal.fft3d(x)]),
    on(SPECTRUM)(lambda tf, x: [tf.signal.ifft(x), tf.signal.ifft2d(x), tf.signal.ifft3d(x)]),
    on(CUBE)(lambda tf, x: [tf.signal.rfft(x), tf.signal.rfft2d(x), tf.signal.rfft3d(x)]),
    on(SPECTRUM)(lambda tf, x: [tf.signal.irfft(x), tf.signal.irfft2d(x), tf.signal.irfft3d(x)]),
    on(CUBE)(lambda tf, x: [tf.signal.rfft(x, [8]), tf.signal.rfft2d(x, [6, 3])]),
    on(SPECTRUM)(lambda tf, x: [tf.signal.irfft(x, [13]), tf.signal.irfft2d(x, [3, 5])]),
    lambda tf: [tf.signal.fft([1.0, 2.0]), tf.signal.rfft([1, 2, 3]), tf.signal.irfft([1, 2, 3])],
    eager_only(lambda tf: [tf.signal.fft(CUBE), tf.signal.rfft(CUBE), tf.signal.irfft(CUBE)]),
    fails(lambda tf: tf.signal.fft(tf.constant([1.0, 2.0]))),
    fails(lambda tf: tf.signal.rfft(tf.constant([1, 2]))),
    fails(lambda tf: tf.signal.irfft(tf.constant([1.0, 2.0]))),
    on(CUBE)(lambda tf, x: [tf.signal.fftshift(x), tf.signal.fftshift(x, -1)]),
    on(CUBE)(lambda tf, x: [tf.signal.ifftshift(x), tf.signal.ifftshift(x, (0, 2))]),
)

test_cosine = table(
    on(CUBE)(lambda tf, x: [tf.signal.dct(x, type) for type in (1, 2, 3, 4)]),
    on(CUBE)(lambda tf, x: [tf.signal.dct(x, type, norm="ortho") for type in (2, 3, 4)]),
    on(CUBE)(lambda tf, x: [tf.signal.dct(x, type, n) for type in (1, 2, 3, 4) for n in (3, 8)]),
    lambda tf: [tf.signal.idct(CUBE, type) for type in (1, 2, 3, 4)],
    lambda tf: [tf.signal.idct(WAVES, norm="ortho"), tf.signal.dct([1.0])],
    fails(lambda tf: tf.signal.dct(CUBE, axis=0)),
    fails(lambda tf: tf.signal.dct(CUBE, 1, norm="ortho")),
    fails(lambda tf: tf.signal.dct(CUBE, 5)),
)

test_windows = table(
    lambda tf: [tf.signal.hann_window(n, p) for n in (1, 2, 5, 8) for p in (True, False)],
    lambda tf: [tf.signal.hamming_window(n, dtype=tf.float64) for n in (0, 1, 5, 8)],
    on(6)(lambda tf, n: [tf.signal.hann_window(n), tf.signal.vorbis_window(n)]),
    on(7)(lambda tf, n: [tf.signal.kaiser_window(n), tf.signal.kaiser_window(1)]),
    lambda tf: tf.signal.kaiser_window(8, 4.3, tf.float64),
    lambda tf: [tf.signal.kaiser_bessel_derived_window(n, 4.0) for n in (7, 8)],
    fails(lambda tf: tf.signal.hann_window(4, dtype=tf.int32)),
)

test_frames = table(
    on(WAVES)(lambda tf, x: [tf.signal.frame(x, 5, 3), tf.signal.frame(x, 30, 3)]),
    on(WAVES)(lambda tf, x: tf.signal.frame(x, 7, 5, pad_end=True, pad_value=-1)),
    on(CUBE)(lambda tf, x: [tf.signal.frame(x, 2, 3, True, axis=axis) for axis in (0, 1, -2)]),
    on(4, 2)(lambda tf, length, step: tf.signal.frame([1, 2, 3, 4, 5, 6, 7], length, step)),
    on(CUBE)(lambda tf, x: [tf.signal.overlap_and_add(x, step) for step in (2, 5)]),
    lambda tf: tf.signal.overlap_and_add([[1, 2, 3], [4, 5, 6]], 1),
    fails(lambda tf: tf.signal.frame(1.0, 1, 1)),
)

test_spectrograms = table(
    on(WAVES)(lambda tf, x: [tf.signal.stft(x, 6, 4), tf.signal.stft(x, 8, 3, 6, None, True)]),
    on(WAVES, 5)(lambda tf, x, n: tf.signal.stft(x, n, 4, window_fn=tf.signal.hamming_window)),
    on(SPECTRUM)(lambda tf, x: [tf.signal.inverse_stft(x, n, 2, 8) for n in (6, 8, 10)]),
    lambda tf: tf.signal.inverse_stft(SPECTRUM, 7, 3, None, tf.signal.inverse_stft_window_fn(3)),
    on(WAVES)(lambda tf, x: [tf.signal.mdct(x, 8), tf.signal.mdct(x, 12, None, True, "ortho")]),
    on(WAVES[:, :4])(lambda tf, x: tf.signal.inverse_mdct(x)),
    lambda tf: tf.signal.inverse_mdct(CUBE[..., :4], None, "ortho"),
    fails(lambda tf: tf.signal.mdct(WAVES, 6)),
    on(tolerance=ANGLES)(lambda tf: tf.signal.linear_to_mel_weight_matrix()),
    lambda tf: tf.signal.linear_to_mel_weight_matrix(5, 17, 16000, 0.0, 8000.0, tf.float64),
    fails(lambda tf: tf.signal.linear_to_mel_weight_matrix(upper_edge_hertz=5000.0)),
    on(WAVES)(lambda tf, x: tf.signal.mfccs_from_log_mel_spectrograms(x)),
)


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_transforms_over_many_axes_match_numpy(name, norm):
    x = CUBE if name == "rfft" else np.complex128(SPECTRUM)
    for lengths, axes in [(None, None), ([3, 6], [1, 2]), (None, [-1])]:
        ours = getattr(headrace.signal, f"{name}nd")(headrace.constant(x), lengths, axes, norm)
        theirs = getattr(np.fft, f"{name}n")(x, lengths, axes, norm)
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
