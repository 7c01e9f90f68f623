"""Where the time of a call goes, as a table and as a Chrome trace."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.base.durations import duration
from headrace._src.base.escaping import escaped
from headrace._src.fs import files

_MOST_NODES_SHOWN = 3


class ProfileStep(NamedTuple):
    """One kernel. In a loop that is not compiled it runs several times, and these are totals."""

    kind: str  # The native kernel, or the op.
    nodes: tuple[str, ...]  # The model's nodes that it computes, in order.
    seconds: float
    flops: int  # Twice the multiply-adds of its products and convolutions.
    calls: int
    reason: str | None  # Why it is not compiled.

    @property
    def compiled(self) -> bool:
        return self.reason is None

    @property
    def gflops(self) -> float:
        """Billions of those operations in a second."""
        return self.flops / self.seconds / 1e9 if self.seconds else 0.0


class Span(NamedTuple):
    """One run of a step, in seconds from the start of the call."""

    step: ProfileStep
    start: float
    seconds: float


class Profile:
    """`steps` are in the order in which they ran, and `seconds` is the time of a whole call."""

    def __init__(self, steps: Sequence[ProfileStep], seconds: float, spans: Sequence[Span]) -> None:
        self.steps = tuple(steps)
        self.seconds = seconds
        self._spans = spans

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write one call as JSON that Perfetto and chrome://tracing open."""
        trace = {"traceEvents": list(map(_trace_event, self._spans)), "displayTimeUnit": "ms"}
        files.write_bytes(os.fsdecode(path), json.dumps(trace).encode())

    def table(self, top: int | None = 30) -> str:
        """The `top` slowest steps, or with None all of them, and then what is not compiled."""
        return "\n".join(self._lines(top))

    def __repr__(self) -> str:
        return self.table()

    def _lines(self, top: int | None) -> Iterator[str]:
        total = sum(step.seconds for step in self.steps) or 1.0

        def spent(steps: Sequence[ProfileStep]) -> tuple[str, str]:
            seconds = sum(step.seconds for step in steps)
            return duration(seconds), f"{seconds / total:.1%}"

        slowest = sorted(self.steps, key=lambda step: -step.seconds)
        native = [step for step in slowest if step.compiled]
        rate = sum(step.flops for step in slowest) / self.seconds / 1e9
        yield (
            f"a call takes {duration(self.seconds)}, at {rate:.1f} GFLOP/s; {len(native)} of its "
            f"{len(slowest)} steps are compiled, with {spent(native)[1]} of the steps' time"
        )
        rows = [("time", "share", "GFLOP/s", "step", "nodes")]
        for step in slowest[:top]:
            kind = step.kind if step.compiled else f"{step.kind} on NumPy"
            kind = kind if step.calls == 1 else f"{step.calls} x {kind}"
            gflops = f"{step.gflops:.1f}" if step.flops else ""
            rows.append((*spent([step]), gflops, kind, _listed(step.nodes)))
        if rest := slowest[len(rows) - 1 :]:
            rows.append((*spent(rest), "", f"{len(rest)} more", ""))
        yield from ("", *_aligned(rows, 3))

        by_reason: dict[str, list[ProfileStep]] = {}
        for step in slowest:
            if step.reason:
                by_reason.setdefault(step.reason, []).append(step)
        rows = [("time", "share", "steps", "not compiled, because", "ops")]
        for reason, steps in by_reason.items():
            kinds = list(dict.fromkeys(step.kind for step in steps))
            rows.append((*spent(steps), str(len(steps)), reason, _listed(kinds)))
        yield from ("", *(_aligned(rows, 3) if by_reason else ["not compiled: nothing"]))


def _listed(names: Sequence[str]) -> str:
    """The first in full, and the others without the scope that all have in common."""
    first, *others = names[:_MOST_NODES_SHOWN]
    scope = first.rpartition("/")[0]
    while scope and not all(name.startswith(f"{scope}/") for name in others):
        scope = scope.rpartition("/")[0]
    shown = ", ".join([first, *(f"...{name[len(scope) :]}" if scope else name for name in others)])
    more = len(names) - _MOST_NODES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown


def _aligned(rows: Sequence[Sequence[str]], numbers: int) -> Iterator[str]:
    """The first `numbers` columns are set to the right."""
    cells = [list(map(escaped, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        left = map(str.rjust, row[:numbers], widths)
        yield "  ".join([*left, *map(str.ljust, row[numbers:], widths[numbers:])]).rstrip()


def _trace_event(span: Span) -> dict[str, Any]:
    step = span.step
    details: dict[str, Any] = {"step": step.kind, "nodes": step.nodes}
    if step.flops:
        details["GFLOP/s"] = round(step.gflops, 2)
    if step.reason:
        details["not compiled"] = step.reason
    return {
        "name": step.nodes[-1],
        "cat": "compiled" if step.compiled else "numpy",
        "ph": "X",
        "ts": span.start * 1e6,
        "dur": span.seconds * 1e6,
        "pid": 0,
        "tid": 0,
        "args": details,
    }
