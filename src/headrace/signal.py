"""Fourier and cosine transforms, windows and spectrograms."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.signal.cosine": "dct idct",
        "api.signal.fourier": """fft fft2d fft3d fftnd fftshift ifft ifft2d ifft3d ifftnd ifftshift
            irfft irfft2d irfft3d irfftnd rfft rfft2d rfft3d rfftnd""",
        "api.signal.framing": "frame overlap_and_add",
        "api.signal.spectrograms": """inverse_mdct inverse_stft inverse_stft_window_fn
            linear_to_mel_weight_matrix mdct mfccs_from_log_mel_spectrograms stft""",
        "api.signal.windows": """hamming_window hann_window kaiser_bessel_derived_window
            kaiser_window vorbis_window""",
    },
)
