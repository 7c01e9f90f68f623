"""Tables of numbers, as spreadsheets and programs save them."""

import csv
import io
import re
import textwrap
from collections.abc import Callable
from typing import NamedTuple

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import exhausted, invalid
from headrace._src.cli.values import numbers
from headrace._src.core.spec import Spec, describe
from headrace._src.fs import files

SUFFIXES = (".csv", ".tsv")
MOST_BYTES = 1 << 25

_SEPARATOR_LINE = re.compile(r"\Asep=(.)\s*?$", re.MULTILINE)
_TYPESET = str.maketrans("\N{MINUS SIGN}\N{FULLWIDTH FULL STOP}", "-.")
_MISSING = re.compile(r"(?i)na|n/a|null|none|#\S+")  # Written for a value, and so no heading.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234 can each be read two ways.


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read(path: str, spec: Spec) -> tuple[Array, list[str]]:
    """The table in the input's shape, and remarks on how it was read."""
    rows, separator = _rows(path)
    remarks = []
    if rows and _is_heading(path, rows):
        # A model does not name its columns, so only the user can tell whether this order is right.
        headings = textwrap.shorten(" | ".join(rows.pop(0).cells), 120, placeholder=" ...")
        remarks.append(f"columns in the file's order ({headings})")
    if not rows:
        raise invalid(f"{path} holds no numbers")
    width = len(rows[0].cells)
    cells = [cell.translate(_TYPESET) for row in rows for cell in row.cells]

    def place(index: int) -> str:
        return f"{path}, line {rows[index // width].line}, column {index % width + 1}: "

    if _has_decimal_commas(cells, separator, place):
        remarks.append("with decimal commas")
        cells = [cell.replace(",", ".") for cell in cells]
    array = numbers.array_of(cells, spec.dtype, place)
    return array.reshape(_shape(path, len(rows), width, spec)), remarks


def _rows(path: str) -> tuple[list[_Row], str]:
    """The rows that hold anything, all of one length, and the separator."""
    if files.size(path) > MOST_BYTES:
        raise exhausted(f"{path} has more than {MOST_BYTES:,} bytes; save it as an .npy file")
    try:
        text = io.TextIOWrapper(io.BytesIO(files.read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise invalid(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from None
    if stated := _SEPARATOR_LINE.match(text):
        separator, text = stated[1], text[stated.end() :]
    else:  # Headings may hold any of these, but numbers hold only commas.
        last_line = text.strip(" \n").rpartition("\n")[2]
        separator = next((each for each in ";\t" if each in last_line), ",")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        every = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as fault:
        raise invalid(f"{path}, line {reader.line_num}: {fault}") from None
    rows = [row for row in every if any(row.cells)]
    for row in rows:
        while not row.cells[-1]:
            row.cells.pop()
    _check_rectangle(path, rows, every)
    return rows, separator


def _check_rectangle(path: str, rows: list[_Row], every: list[_Row]) -> None:
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            raise invalid(
                f"{path}: line {rows[0].line} ends at column {len(rows[0].cells)} and line "
                f"{row.line} at {len(row.cells)}; remove any title or notes, and fill every cell"
            )
    for row in every if rows else ():
        # A blank line is only spacing, unless it could be a row whose values are all missing.
        could_be_row = len(row.cells) > 1 or len(rows[0].cells) == 1
        if could_be_row and not any(row.cells) and rows[0].line < row.line < rows[-1].line:
            raise invalid(f"{path}, line {row.line}: the row is empty; delete it, or write nan")


def _is_heading(path: str, rows: list[_Row]) -> bool:
    cells = rows[0].cells
    named = [cell for cell in cells if cell]
    # pandas heads unnamed columns with their positions, and its index with nothing.
    are_positions = named == list(map(str, range(len(named))))
    are_names = all(map(_is_name, named))
    if not cells[0] and (are_positions or are_names):
        raise invalid(
            f"{path}: the first column has no heading, so it may only count the rows; "
            "name it or delete it (in pandas, with index=False)"
        )
    below = [bool(re.search("[.,]", cell)) for row in rows[1:] for cell in row.cells]
    # One 0 is common at the top of a column. But pandas gives every float a decimal mark.
    if are_positions and any(below) and (len(cells) > 1 or all(below)):
        raise invalid(
            f"{path}, line {rows[0].line}: {', '.join(named[:3])} could be numbers or headings; "
            "delete that line, or write its 0 with a decimal mark"
        )
    return are_names


def _is_name(cell: str) -> bool:
    is_value = numbers.is_number(cell) or _MISSING.fullmatch(cell) or re.match(r"\W*\d", cell)
    return not is_value and any(map(str.isalpha, cell))


def _has_decimal_commas(cells: list[str], separator: str, place: Callable[[int], str]) -> bool:
    with_comma = [index for index, cell in enumerate(cells) if "," in cell]
    with_point = [index for index, cell in enumerate(cells) if "." in cell]
    if with_comma and with_point:
        at = max(with_comma[0], with_point[0])
        raise invalid(
            f"{place(at)}the table has both commas and points in its numbers, as in "
            f"{cells[at]!r:.40}; use one decimal mark and no thousands separators"
        )
    # Semicolons come from the countries where a point may group thousands.
    doubtful = with_comma or (with_point if separator == ";" else [])
    if doubtful and all(_GROUPED.fullmatch(cells[index]) for index in doubtful):
        cell = cells[doubtful[0]]
        raise invalid(
            f"{place(doubtful[0])}{cell} could have decimals or thousands; "
            f"write {cell}0 or {cell[:-4]}{cell[-3:]}"
        )
    return bool(with_comma)


def _shape(path: str, height: int, width: int, spec: Spec) -> tuple[int, ...]:
    """The table as it is if that fits; else a vector, a batch of one, or an example a row."""
    shapes: list[tuple[int, ...]] = [(height, width), (1, height, width)]
    if 1 in (height, width):
        shapes.append((height * width,))
    if height == width == 1:
        shapes.append(())
    example = Spec(spec.dtype, spec.shape and spec.shape[1:])
    if example.size == width:
        shapes.append((height, *example.static))
    fitting = list(dict.fromkeys(filter(spec.admits, shapes)))
    if spec.shape is None or len(fitting) == 1:
        return fitting[0]
    table = f"{path} has {height} rows of {width} numbers"
    if fitting:
        raise invalid(
            f"{table}, which fit as {' or '.join(map(describe, fitting))}; use an .npy file"
        )
    raise invalid(f"{table}, which do not fit the shape {describe(spec.shape)}")
