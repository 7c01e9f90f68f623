"""The transforms that turn a 3x3 convolution into fewer multiplies, by Winograd's method.

A tile of the input and the filter are read as polynomials, and evaluated at 0, at pairs of points
p and -p, and at infinity. One matrix product for each pair of points follows, and then the values
are combined into a tile of the output.

A table has a line for each tile: its image, its row and column, and how many of its first rows and
columns belong to the tile before it.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from headrace._src.base.dtypes import Array
from headrace._src.jit.assembly import Code, Register, literal
from headrace._src.jit.kernels.expression import (
    Columns,
    Evaluator,
    Expression,
    any_lane,
    fail_when,
)

# For each size of output tile. These keep rounding errors far smaller than 1 and 2 would.
POINTS = {2: (1.0,), 4: (0.625, 1.5)}
TILE_FIELDS = 5
AXIS_NAMES = ("image", "row", "column")


def _signed(points: Sequence[float]) -> list[float]:
    return [sign * point for point in points for sign in (1, -1)]


def filter_matrix(size: int) -> Array:
    """From a filter's nine taps to its value for each of the tile's products."""
    finite = [0.0, *_signed(POINTS[size])]
    rows = [
        point ** np.arange(3) / np.prod([point - other for other in finite if other != point])
        for point in finite
    ]
    line = np.array([*rows, [0, 0, 1]])
    return np.kron(line, line).astype(np.float32)


def _weighted(code: Code, factors: Sequence[float], values: Sequence[Register]) -> Register:
    terms = [(factor, value) for factor, value in zip(factors, values, strict=True) if factor]
    (first, total), *others = sorted(terms, key=lambda term: term[0] != 1)
    total = total if first == 1 else code.mul(total, first)
    for factor, value in others:
        total = code.add(total, value) if factor == 1 else code.fma(value, factor, total)
    return total


def _evaluated(code: Code, points: Sequence[float], line: Sequence[Register]) -> list[Register]:
    vanishing = polyfromroots(_signed(points)).tolist()
    results = [_weighted(code, vanishing, line[:-1])]
    for point in points:
        rest = polyfromroots(_signed([other for other in points if other != point])).tolist()
        odd, even = _weighted(code, rest, line[1:-2]), _weighted(code, rest, line[2:-1])
        results += [_weighted(code, [1, each], [even, odd]) for each in (point, -point)]
    return [*results, _weighted(code, vanishing, line[1:])]


def _combined(code: Code, points: Sequence[float], line: Sequence[Register]) -> list[Register]:
    pairs = list(zip(line[1:-1:2], line[2:-1:2], strict=True))
    parts = [code.add(*pair) for pair in pairs], [code.sub(*pair) for pair in pairs]
    last = len(line) - 3
    return [
        _weighted(
            code,
            [power == 0, *(point**power for point in points), power == last],
            [line[0], *parts[power % 2], line[-1]],
        )
        for power in range(last + 1)
    ]


def _both_ways(
    code: Code,
    transform: Callable[[Sequence[Register]], list[Register]],
    first: Register,
    strides: tuple[Register, Register],
    side: int,
) -> Iterator[Register]:
    """The transform of a square of vectors in memory, column by column."""
    rows = []
    for _ in range(side):
        line, address = [], first
        for _ in range(side):
            line.append(code.load(address, "float", code.lanes))
            address = code.offset(address, strides[1], "float")
        rows.append(transform(line))
        first = code.offset(first, strides[0], "float")
    for column in zip(*rows, strict=True):
        yield from transform(column)


@contextlib.contextmanager
def _task_tiles(code: Code) -> Iterator[tuple[Register, list[Register]]]:
    """Loop over the task's tiles. Gives where each lies in the first plane, and its table line."""
    start = code.mul(code.task, code.argument("task tiles"))
    stop = code.least(code.add(start, code.argument("task tiles")), code.argument("tiles"))
    with code.flushing_denormals(), code.loop(start, stop) as tile:
        first = code.mul(tile.index, TILE_FIELDS)
        at = code.mul(tile.index, code.argument("tile stride"))
        yield (
            code.offset(code.argument("planes", "ptr"), at, "float"),
            [code.lookup("table", code.add(first, field)) for field in range(TILE_FIELDS)],
        )


def _offset(code: Code, name: str, position: Sequence[Register]) -> Register:
    strides = [code.argument(f"{name} {axis} step") for axis in AXIS_NAMES]
    return functools.reduce(code.add, map(code.mul, position, strides))


class WinogradInputKernel(NamedTuple):
    size: int

    def emit(self, code: Code) -> None:
        side, transform = self.size + 2, functools.partial(_evaluated, code, POINTS[self.size])
        strides = code.argument("source column step"), code.argument("source row step")
        with _task_tiles(code) as (planes, fields):
            at = _offset(code, "source", fields[:3])
            source = code.offset(code.argument("source", "ptr"), at, "float")
            with code.loop(0, code.argument("columns"), code.lanes) as vector:
                first, plane = (
                    code.offset(each, vector.index, "float") for each in (source, planes)
                )
                for value in _both_ways(code, transform, first, strides, side):
                    code.store(value, plane)
                    plane = code.offset(plane, code.argument("plane stride"), "float")


class WinogradOutputKernel(NamedTuple):
    """Fails the run on a result that is not finite: it may have spread from another output."""

    size: int
    is_whole: bool
    epilogue: Expression

    def emit(self, code: Code) -> None:
        size, transform = self.size, functools.partial(_combined, code, POINTS[self.size])
        evaluator, stop = Evaluator(code, self.epilogue), code.argument("columns")
        strides = code.argument("plane stride"), code.mul(code.argument("plane stride"), size + 2)
        held = code.stack("float", size * size * _STRIP)
        with _task_tiles(code) as (planes, (image, top, left, *skipped)):  # noqa: SIM117
            with code.loop(0, stop, _STRIP) as strip:
                end = code.least(code.add(strip.index, _STRIP), stop)
                base = code.offset(held, code.sub(0, strip.index), "float")
                zero = literal(0.0, "float", code.lanes)
                with code.loop(strip.index, end, code.lanes, [zero]) as vector:
                    first, slot = (
                        code.offset(each, vector.index, "float") for each in (planes, base)
                    )
                    (check,) = vector.values
                    values = _both_ways(code, transform, first, strides, size + 2)
                    for number, value in enumerate(values):
                        code.store(value, code.offset(slot, number * _STRIP, "float"))
                        check = code.fma(value, 0.0, check)
                    vector.next = [check]
                fail_when(code, any_lane(code, code.compare("uno", check, check)))
                with code.loop(skipped[0], size) as row, code.loop(skipped[1], size) as column:
                    position = image, code.add(top, row.index), code.add(left, column.index)
                    evaluator.start_row(lambda each: _offset(code, each.name, position))
                    place = code.add(code.mul(row.index, size), column.index)
                    pixel = code.offset(base, code.mul(place, _STRIP), "float")
                    with code.loop(strip.index, end, code.lanes) as vector:
                        slot = code.offset(pixel, vector.index, "float")
                        columns = Columns(code, vector.index, stop, self.is_whole)
                        evaluator.finish([columns], [code.load(slot, "float", code.lanes)])


_STRIP = 128  # Channels of a tile that wait on the stack for the epilogue.
