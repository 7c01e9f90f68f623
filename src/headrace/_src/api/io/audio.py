"""WAV files to samples and back."""

from typing import Any, NamedTuple

from headrace._src.core.registry import raw


class DecodeWav(NamedTuple):
    audio: Any
    sample_rate: Any


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> DecodeWav:
    """A 16-bit file's samples, from -1 to 1 and with a column for each channel, and their rate."""
    return DecodeWav(
        *raw.DecodeWav(contents, desired_channels=desired_channels, desired_samples=desired_samples)
    )


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Any:
    """A 16-bit file of samples from -1 to 1."""
    return raw.EncodeWav(audio, sample_rate)
