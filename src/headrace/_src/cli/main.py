"""The command's flags, and the boundary that turns each failure into one message."""

import argparse
import importlib
import io
import math
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from headrace import __headrace_version__, __version__
from headrace._src.base.errors import OpError
from headrace._src.cli import terminal

_FAILED, _MISUSED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141

_VALUES = """\
a VALUE is one of:
  x.npy, x.npz      an array; with no NAME=, an .npz feeds each of its arrays by name
  x.csv, x.tsv      a table of numbers, one row for each example
  x.png, x.jpg      an image (or BMP, GIF, WebP); most need --pixels
  0.7, [[1,2,3]]    numbers, or true and false
  hello, ["a","b"]  text, for a string input
  @clip.wav         a file's bytes, for a string input
  [a.png,b.png]     a batch of any of these
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        terminal.note(f"{self.prog}: {message} (see {self.prog} --help)")
        self.exit(_MISUSED)


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"it must be a number above 0, got {text!r}")


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .pb, .pbtxt or .meta file, a SavedModel or a checkpoint")
    add("--fetch", metavar="NAME", action="append", help="an output or any tensor; may repeat")
    _add_source_flags(parser)


def _add_source_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--signature", metavar="KEY", help="which signature of a SavedModel")
    add("--tags", metavar="TAG,...", help="which graph of a SavedModel")
    add("--allow", choices=["files"], help="let the model write files, and read any")


def _add_call_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.epilog, parser.formatter_class = _VALUES, argparse.RawDescriptionHelpFormatter
    add("--input", metavar="NAME=VALUE", action="append", default=[], help="a feed; may repeat")
    add("--pixels", metavar=("BLACK", "WHITE"), nargs=2, type=float, help="the range of an image")
    add("--timeout", metavar="SECONDS", type=_seconds, help="stop a call that takes longer")


def _add_device_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="NAME", help="XLA_CPU:0 or GPU:0, to run through XLA")


def _parser() -> argparse.ArgumentParser:
    # An abbreviation that works today would be a promise too.
    parser = _Parser("headrace", description="Runs TensorFlow models.", allow_abbrev=False)
    version = f"headrace {__headrace_version__} (matches TensorFlow {__version__})"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(required=True)

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(module=f"headrace._src.cli.{module}")
        return added

    inspect = command("inspect", "inspecting", "describe a model, and say whether it can run")
    _add_model_flags(inspect)
    inspect.add_argument("--json", action="store_true", help="print JSON, with nothing left out")
    inspect.add_argument("--html", metavar="FILE", help="write a page that shows the graph")

    run = command("run", "running", "run a model once")
    _add_call_flags(run)
    run.add_argument("--output", metavar="FILE", help="an .npz or .json file, or - to print JSON")
    _add_device_flag(run)
    _add_model_flags(run)

    bench = command("bench", "benching", "time a model's first result, and then its steady calls")
    _add_call_flags(bench)
    bench.add_argument("--seconds", type=_seconds, default=2.0, help="of steady calls (default 2)")
    _add_device_flag(bench)
    _add_model_flags(bench)

    profile = command("profile", "profiling", "show where the time of a call goes")
    _add_call_flags(profile)
    add = profile.add_argument
    add("--trace", metavar="FILE", help="write one call as a Chrome trace, in JSON")
    add("--runs", metavar="COUNT", type=int, default=10, help="calls to time (default 10)")
    add("--all", action="store_true", help="list every step, not only the slowest 30")
    _add_model_flags(profile)

    convert = command("convert", "converting", "write a frozen graph, a SavedModel or StableHLO")
    add = convert.add_argument
    add("source", metavar="SOURCE", help="anything that run takes")
    add("target", metavar="TARGET", help="a .pb, .pbtxt or .mlir file, or else a SavedModel")
    add("--inputs", metavar="NAME,...", help="the tensors to start from")
    add("--outputs", metavar="NAME,...", help="the tensors to end at")
    add("--shape", metavar="NAME=SIZE,...", action="append", default=[], help="for .mlir")
    add("--input", metavar="NAME=VALUE", action="append", default=[], help="the same, by example")
    convert.set_defaults(pixels=None)
    _add_source_flags(convert)

    capi = command("capi", "installing", "build a libtensorflow for C, C++, Rust and Go programs")
    capi.add_argument("action", choices=["install"], help="write the library and its headers")
    capi.add_argument("prefix", metavar="PREFIX", help="the folder that gets lib/ and include/")

    alias = command(
        "alias", "aliasing", "let `import tensorflow` give Headrace, in this environment"
    )
    actions = alias.add_subparsers(dest="action", required=True)
    summary = "add a local distribution named tensorflow, or replace it"
    add = actions.add_parser("install", help=summary, allow_abbrev=False).add_argument
    add("--version", metavar="X", default=__version__, help="what it claims (default %(default)s)")
    actions.add_parser("uninstall", help="remove it", allow_abbrev=False)

    summary = "check that filesystems behave as Headrace expects, inside a new folder"
    add = command("check-filesystem", "checking", summary).add_argument
    add("uris", metavar="URI", nargs="*", help="where to check (default: each registered scheme)")
    summary = "a Python module or file, or a C library, that registers a scheme; may repeat"
    add("--plugin", metavar="MODULE_OR_LIBRARY", action="append", default=[], help=summary)

    command("demo", "demo.show", "read newly drawn digits with a small trained model")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: terminal.note(f"warning: {message}")
            importlib.import_module(options.module).execute(options)
        sys.stdout.flush()
    except OpError as error:
        terminal.note(f"headrace: {error.message}")
        return _FAILED
    except MemoryError:
        terminal.note("headrace: out of memory")
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:  # The readers and writers of files raise OpError, so this is stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again.
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        terminal.note(f"headrace: {error}")
        return _FAILED
    return 0
