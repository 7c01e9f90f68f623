"""All that the command prints. Text from a model or a file never acts on the terminal."""

import sys
from collections.abc import Iterable, Sequence

from headrace._src.base.escaping import escaped as escaped


def say(line: str = "") -> None:
    print(escaped(line))


def note(message: str) -> None:
    """Print to standard error, which keeps standard output for results."""
    print("\n".join(map(escaped, message.split("\n"))), file=sys.stderr)


def say_table(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    cells = [list(map(escaped, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say((indent + "  ".join(map(str.ljust, row, widths))).rstrip())
