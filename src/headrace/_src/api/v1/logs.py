"""TF1's functions for logging, on the logger named `headrace`."""

import logging
from typing import Any

from headrace._src.api.diagnostics import get_logger

DEBUG, INFO, WARN, ERROR, FATAL = 10, 20, 30, 40, 50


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
