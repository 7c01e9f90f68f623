"""Switches for TensorFlow's own diagnostics, which programs often set as they start."""

import logging
import sys

from headrace._src.base.errors import unimplemented


def get_logger() -> logging.Logger:
    """The logger named `headrace`, or under the alias `tensorflow`, as programs then expect."""
    is_aliased = getattr(sys.modules.get("tensorflow"), "__name__", "").startswith("headrace")
    return logging.getLogger("tensorflow" if is_aliased else "headrace")


def get_log_device_placement() -> bool:
    """False: where each op runs is never logged."""
    return False


def set_log_device_placement(enabled: bool) -> None:
    """Only False is accepted."""
    if enabled:
        raise unimplemented("where each op runs cannot be logged; a tensor's `device` tells it")


def is_traceback_filtering_enabled() -> bool:
    """False: a traceback always has all its frames."""
    return False


def disable_traceback_filtering() -> None:
    """Ask for whole tracebacks, which are the only kind that there is."""
