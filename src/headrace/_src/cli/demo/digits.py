"""Draws digits as a careless pen would, for the demo's model to learn from and to read."""

import numpy as np

from headrace._src.base.dtypes import Array

SIDE = 28

# The ways to write each digit. A slash lifts the pen, and a point is its column and its row on a
# grid from 0 to 9.
_STYLES = (
    ["40 21 14 17 39 59 77 84 71 50 40", "50 22 26 39 69 76 72 50 31"],
    ["50 55 59", "23 50 55 59", "32 50 59 / 29 89"],
    ["12 30 60 82 74 47 19 89", "21 50 72 65 38 19 17 47 69 89"],
    ["11 40 71 73 44 75 87 69 39 18", "10 80 44 75 87 69 39 18"],
    ["60 16 96 / 60 69", "20 15 85 / 71 69"],
    ["80 20 24 53 85 87 69 39 18", "30 24 64 76 68 49 28 / 30 80"],
    ["70 41 24 17 39 69 87 75 44 16", "50 24 27 49 68 76 55 27"],
    ["10 80 55 39", "12 10 80 49", "10 80 39 / 35 85"],
    ["50 21 23 76 78 59 39 18 26 73 71 50", "40 21 23 44 73 71 40 / 44 16 28 49 78 76 44"],
    ["82 60 30 12 24 55 82 86 69 29", "71 40 21 23 45 73 71 75 69"],
)
_PIXELS = (np.arange(SIDE) + 1j * np.arange(SIDE)[:, None] - (SIDE - 1) * (0.5 + 0.5j)).ravel()


def draw(labels: Array, random: np.random.Generator) -> Array:
    """A new float32 image of each digit, [count, SIDE, SIDE, 1], with ink 1 and paper 0."""
    ink = np.array([_ink(_strokes(label, random), random) for label in labels])
    noise = random.normal(size=ink.shape) * random.uniform(0, 0.2, (len(ink), 1))
    return (ink + noise).clip(0, 1).astype(np.float32).reshape(-1, SIDE, SIDE, 1)


def _strokes(digit: int, random: np.random.Generator) -> list[Array]:
    """The pen's paths. A point is a complex number of pixels from the centre."""
    styles = _STYLES[digit]
    width, height, slant, turn, right, down = random.uniform(
        [1.3, 1.8, -0.25, -0.2, -2, -1.5], [2.2, 2.4, 0.25, 0.2, 2, 1.5]
    )
    strokes = []
    for stroke in styles[random.integers(len(styles))].split("/"):
        points = np.array([list(map(int, point)) for point in stroke.split()]) - 4.5
        x, y = (points + random.normal(0, 0.4, points.shape)).T
        path = (x * width + y * height * (slant + 1j)) * np.exp(1j * turn)
        strokes.append(path + complex(right, down))
    return strokes


def _ink(strokes: list[Array], random: np.random.Generator) -> Array:
    starts = np.concatenate([stroke[:-1] for stroke in strokes])[:, None]
    steps = np.concatenate([np.diff(stroke) for stroke in strokes])[:, None]
    offsets = _PIXELS - starts
    along = (offsets / steps).real.clip(0, 1)
    distance = np.abs(offsets - along * steps).min(axis=0)
    radius, pressure = random.uniform([1.3, 0.75], [2.3, 1])
    return (radius - distance).clip(0, 1) * pressure
