import struct

import numpy as np

from tests.ops.table import Case, Rejects, rand


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content


def wav(channels=2, frames=5, bits=16, before=b"", extra=b"", after=b""):
    layout = struct.pack("<HHIIHH", 1, channels, 8000, 16000 * channels, 2 * channels, bits)
    data = np.linspace(-32768, 32767, frames * channels).astype("<i2").tobytes()
    body = b"WAVE" + before + chunk(b"fmt ", layout + extra) + chunk(b"data", data) + after
    return np.array(chunk(b"RIFF", body), object)


TONE = np.sin(np.arange(2000) * 0.3).astype(np.float32)[:, None]
POWER = rand(2, 3, 257, low=0, high=9)

CASES = [
    Case("DecodeWav", wav()),
    Case("DecodeWav", wav(frames=0)),
    Case("DecodeWav", wav(), desired_channels=1, desired_samples=3),
    Case("DecodeWav", wav(), desired_channels=3, desired_samples=8),
    Case("DecodeWav", wav(1, before=chunk(b"JUNK", b"abcd"), extra=b"\0\0")),
    Case("DecodeWav", wav(after=chunk(b"LIST", b"notes"))),
    Rejects("DecodeWav", b"not a sound file", match="RIFF"),
    Rejects("DecodeWav", wav(bits=8), match="16-bit"),
    Rejects("DecodeWav", wav(0), match="consistent"),
    Rejects("DecodeWav", np.array(wav().item()[:-1], object), match="20 bytes"),
    Rejects("DecodeWav", np.array(wav().item()[:30], object), match="middle of a header"),
    Rejects("DecodeWav", wav(after=chunk(b"data", b"")), match="one data chunk"),
    Rejects("DecodeWav", wav(before=chunk(b"LIST", b"")), match="format chunk"),
    Case("EncodeWav", rand(9, 2, low=-1.2, high=1.2), 16000),
    Case("EncodeWav", np.float32([[0.5, -0.5, 1.5, 2.5, np.inf, -np.inf]]) / 32768, 8000),
    Case("EncodeWav", rand(0, 1), 8000),
    Rejects("EncodeWav", rand(2, 1), 0, match="positive"),
    Rejects("EncodeWav", rand(2, 0), 8000, match="channels"),
    Case("AudioSpectrogram", rand(100, 2), window_size=20, stride=7),
    Case("AudioSpectrogram", rand(100, 1), window_size=8, stride=30, magnitude_squared=True),
    Case("AudioSpectrogram", TONE, window_size=640, stride=320, magnitude_squared=True),
    Case("AudioSpectrogram", rand(2, 1), window_size=2, stride=1),
    Case("AudioSpectrogram", rand(5, 1), window_size=8, stride=1),
    Rejects("AudioSpectrogram", rand(5, 1), window_size=1, stride=1, match="window_size"),
    Rejects("AudioSpectrogram", rand(5), window_size=2, stride=1, match="rank 2"),
    Case("Mfcc", POWER, 16000),
    Case("Mfcc", POWER, 8000, lower_frequency_limit=0.0, dct_coefficient_count=40),
    Case("Mfcc", POWER, 44100, upper_frequency_limit=7600.0, filterbank_channel_count=20),
    Case("Mfcc", POWER, 4000),
    Case("Mfcc", rand(1, 2, 17, low=0), 16000),
    Case("Mfcc", rand(1, 2, 257), 16000),
    Case("Mfcc", np.zeros((1, 2, 513), np.float32), 16000),
    Case("Mfcc", rand(1, 0, 257), 16000),
    Rejects("Mfcc", POWER, 0, match="positive"),
    Rejects("Mfcc", POWER, 16000, dct_coefficient_count=41, match="1 to 40"),
    Rejects("Mfcc", POWER, 16000, lower_frequency_limit=5000.0, match="rise"),
]
