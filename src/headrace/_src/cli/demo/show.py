"""Runs the demo's model on new digits, and shows what it read."""

import os
import time
from argparse import Namespace
from pathlib import Path
from statistics import median

import numpy as np

from headrace._src.base import settings
from headrace._src.base.dtypes import Array
from headrace._src.base.durations import duration
from headrace._src.cli.benching import steady_times
from headrace._src.cli.demo import digits
from headrace._src.cli.terminal import say, say_table
from headrace._src.model.loading import load
from headrace._src.model.model import Model

MODEL = Path(__file__).with_name("digits.pb")

_COUNT, _SHOWN, _IN_A_ROW = 500, 10, 5
_CELL_HEIGHT, _CELL_WIDTH = 4, 2  # The pixels that one character stands for.
_SHADES = np.array(list(" .+#"))
_SECONDS_TIMED = 0.3


def execute(options: Namespace) -> None:
    random = np.random.default_rng()
    labels = np.concatenate([random.permutation(10) for _ in range(_COUNT // 10)])
    images = digits.draw(labels, random)
    start = time.perf_counter()
    compiled = _loaded("always")
    scores = _scores(compiled, images)
    first_result = time.perf_counter() - start

    say("A small convolutional network, trained with TensorFlow and frozen to a .pb file,")
    say(f"reads {_COUNT} digits that were drawn just now. These are the first {_SHOWN}:")
    for first in range(0, _SHOWN, _IN_A_ROW):
        row = range(first, first + _IN_A_ROW)
        panels = [[*_art(images[at]), _caption(scores[at], labels[at])] for at in row]
        say()
        say_table(zip(*panels, strict=True))
    say()
    right = np.count_nonzero(scores.argmax(axis=1) == labels)
    say(f"It read {right} of {_COUNT} correctly ({right / _COUNT:.1%}).")

    plain = _loaded("never")
    difference = np.abs(scores - _scores(plain, images)).max()
    say()
    say_table(
        [
            ("", "one digit", f"{_COUNT} digits"),
            (f"native code (threads: {settings.thread_count()})", *_timings(compiled, images)),
            ("NumPy kernels", *_timings(plain, images)),
        ]
    )
    say()
    say(f"Loading, compiling and the first call took {duration(first_result)}.")
    say(f"Native code and the NumPy kernels differ by at most {difference:.1e}.")
    say()
    say(f"The model is {MODEL}")
    say("For one of your own, start with: headrace inspect MODEL")


def _loaded(mode: str) -> Model:
    """A model keeps the compile mode that it was loaded with."""
    before = os.environ.get("HEADRACE_COMPILE", "")
    os.environ["HEADRACE_COMPILE"] = mode
    try:
        return load(MODEL)
    finally:
        os.environ["HEADRACE_COMPILE"] = before


def _scores(model: Model, images: Array) -> Array:
    return model(images)["probabilities:0"].numpy()


def _timings(model: Model, images: Array) -> list[str]:
    def steady(batch: Array) -> str:
        return duration(median(steady_times(lambda: model(batch), _SECONDS_TIMED)))

    return [steady(images[:1]), steady(images)]


def _art(image: Array) -> list[str]:
    cells = image.reshape(-1, _CELL_HEIGHT, digits.SIDE // _CELL_WIDTH, _CELL_WIDTH)
    ink = cells.mean(axis=(1, 3))
    shades = _SHADES[np.digitize(ink / ink.max(), [0.3, 0.45, 0.62])]
    return list(map("".join, shades))


def _caption(scores: Array, label: int) -> str:
    read = scores.argmax()
    return f" read {read} ({scores[read]:.0%})" if read == label else f" read {read}, not {label}"
