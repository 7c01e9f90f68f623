"""TF1's functions for logging, on the logger named `headrace`."""

import itertools
import logging
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from headrace._src.api.diagnostics import get_logger

DEBUG, INFO, WARN, ERROR, FATAL = 10, 20, 30, 40, 50
_counts: dict[tuple[str, int], Iterator[int]] = defaultdict(itertools.count)


def log(level: int, msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log a message. If the program has set up no logging, it goes to standard error."""
    if not (logger := get_logger()).hasHandlers():
        logger.addHandler(handler := logging.StreamHandler())
        handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    logger.log(level, msg, *args, **kwargs)


def _at(level: int) -> Any:
    def function(msg: Any, *args: Any, **kwargs: Any) -> None:
        log(level, msg, *args, **kwargs)

    function.__doc__ = f"Log a message at the level {logging.getLevelName(level)}."
    return function


debug, info, warning, error, fatal = map(_at, [DEBUG, INFO, WARN, ERROR, FATAL])


def get_verbosity() -> int:
    """The lowest level that is logged."""
    return get_logger().getEffectiveLevel()


def set_verbosity(v: int) -> None:
    """Log from this level up."""
    get_logger().setLevel(v)


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    """Log a message if the condition holds."""
    if condition:
        log(level, msg, *args)


def _earlier_calls() -> int:
    """How often the line that called our caller has done so before."""
    frame = sys._getframe(2)
    return next(_counts[frame.f_code.co_filename, frame.f_lineno])


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Log a message the first time that this line runs, and every `n` times after."""
    log_if(level, msg, _earlier_calls() % n == 0, *args)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Log a message the first `n` times that this line runs."""
    log_if(level, msg, _earlier_calls() < n, *args)


def flush() -> None:
    """Write out what the logger's handlers hold."""
    for handler in get_logger().handlers:
        handler.flush()
