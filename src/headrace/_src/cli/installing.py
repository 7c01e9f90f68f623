"""`headrace capi install`: the C library, its headers and its pkg-config file."""

import argparse
import os
import shlex
from pathlib import Path

from headrace._src.base.errors import failed_precondition
from headrace._src.capi.installing import LIBRARY, install
from headrace._src.cli import terminal


def execute(options: argparse.Namespace) -> None:
    prefix = Path(os.path.abspath(os.path.expanduser(options.prefix)))
    try:
        install(prefix)
    except OSError as error:
        raise failed_precondition(f"cannot install into {prefix}: {error}") from None
    terminal.say(f"Installed {prefix / 'lib' / LIBRARY}, its headers and tensorflow.pc.")
    terminal.say(f"Run a program on it with LD_LIBRARY_PATH={shlex.quote(str(prefix / 'lib'))}")
