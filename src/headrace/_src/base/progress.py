"""Progress bars on standard error, for long work and on a terminal only."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from headrace._src.base.escaping import escaped

_QUIET_SECONDS = 0.5  # Work that ends sooner shows nothing.
_TICK_SECONDS = 0.2
_LONGEST_LABEL = 40
_WITHOUT_COUNTS = "{l_bar}{bar}| {elapsed}"

is_allowed = True  # Not inside a C program, whose streams are its own.


def _is_terminal() -> bool:
    return is_allowed and sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()


@contextlib.contextmanager
def progress(
    label: str, total: float | None, unit: str | None = None
) -> Iterator[Callable[[float], object]]:
    """Gives a function to call with each further amount done. The bar is wiped at the end.

    `unit` is "B" for bytes. With no unit, only the share done is shown, which needs a total.
    """
    if not _is_terminal():
        yield lambda amount: None
        return
    from tqdm import tqdm

    label = escaped(label)
    if len(label) > _LONGEST_LABEL:
        label = f"{label[: _LONGEST_LABEL // 2]}...{label[-_LONGEST_LABEL // 2 :]}"
    with tqdm(
        desc=label,
        total=total,
        unit=unit or "",
        unit_scale=unit == "B",
        bar_format=None if unit else _WITHOUT_COUNTS,
        delay=_QUIET_SECONDS,
        miniters=0,
        leave=False,
        dynamic_ncols=True,
    ) as bar:
        yield lambda amount: bar.update(amount if total is None else min(amount, total - bar.n))


@contextlib.contextmanager
def stages(label: str, count: int) -> Iterator[Callable[[], object]]:
    """For a few long steps that report nothing themselves: call the function after each."""
    if not _is_terminal():
        yield lambda: None
        return
    has_ended = threading.Event()
    with progress(label, count) as advance:

        def keep_time() -> None:
            while not has_ended.wait(_TICK_SECONDS):
                advance(0)

        clock = threading.Thread(target=keep_time, daemon=True)
        clock.start()
        try:
            yield lambda: advance(1)
        finally:
            has_ended.set()
            clock.join()
