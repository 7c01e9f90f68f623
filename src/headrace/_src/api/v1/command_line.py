"""TF1's `app` and `flags`. They are Abseil's, as in TensorFlow, so a program may mix the two."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from absl import app, flags

_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _ParsedOnUse:
    """Abseil's flags, except that reading one parses the command line if nothing has yet."""

    def __getattr__(self, name: str) -> Any:
        if not flags.FLAGS.is_parsed() and name in flags.FLAGS:
            flags.FLAGS(sys.argv, known_only=True)
        return getattr(flags.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(flags.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(flags.FLAGS, name)

    def __getitem__(self, name: str) -> Any:
        return flags.FLAGS[name]

    def __setitem__(self, name: str, flag: Any) -> None:
        flags.FLAGS[name] = flag

    def __contains__(self, name: str) -> bool:
        return name in flags.FLAGS

    def __iter__(self) -> Any:
        return iter(flags.FLAGS)

    def __len__(self) -> int:
        return len(flags.FLAGS)

    def __dir__(self) -> list[str]:
        return dir(flags.FLAGS)

    def __str__(self) -> str:
        return str(flags.FLAGS)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return flags.FLAGS(*args, **kwargs)


FLAGS = _ParsedOnUse()
flags.disclaim_key_flags()  # Else the help would list a program's flags as this module's.


def _with_old_keywords(define: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(define)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return define(*args, **{_OLD_KEYWORDS.get(key, key): x for key, x in kwargs.items()})

    return wrapper


DEFINE_boolean = _with_old_keywords(flags.DEFINE_boolean)
DEFINE_float = _with_old_keywords(flags.DEFINE_float)
DEFINE_integer = _with_old_keywords(flags.DEFINE_integer)
DEFINE_string = _with_old_keywords(flags.DEFINE_string)


def __getattr__(name: str) -> Any:
    return getattr(flags, name)


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> None:
    """Parse the flags, call `main` with the other arguments, and exit with its result."""
    parse = functools.partial(flags.FLAGS, known_only=True)
    app.run(main or sys.modules["__main__"].main, argv, flags_parser=parse)


def get_data_files_path() -> str:
    """The folder of the file that calls this."""
    return os.path.dirname(sys._getframe(1).f_code.co_filename)


def get_path_to_datafile(path: str) -> str:
    """A path, taken from the folder of the file that calls this."""
    return os.path.join(os.path.dirname(sys._getframe(1).f_code.co_filename), path)
