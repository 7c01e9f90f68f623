"""Progress bars on standard error, for long work and on a terminal only."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from headrace._src.base.escaping import escaped

_QUIET_SECONDS = 0.5  # Work that ends sooner shows nothing.
_LONGEST_LABEL = 40
_WITHOUT_COUNTS = "{l_bar}{bar}| {elapsed}<{remaining}"


@contextlib.contextmanager
def progress(
    label: str, total: float | None, unit: str | None = None
) -> Iterator[Callable[[float], object]]:
    """Gives a function to call with each further amount done. The bar is wiped at the end.

    `unit` is "B" for bytes. With no unit, only the share done is shown, which needs a total.
    """
    if sys.stderr is None or sys.stderr.closed or not sys.stderr.isatty():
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
