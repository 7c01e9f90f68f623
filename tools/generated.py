"""Writes a generated file, or checks that it is fresh."""

import sys


def write_or_check(path, text, only_check):
    if not only_check:
        scratch = path.with_suffix(".new")  # Another process may be reading the file.
        scratch.write_text(text, encoding="utf-8")
        scratch.replace(path)
    elif not path.exists() or path.read_text(encoding="utf-8") != text:
        sys.exit(f"{path} is out of date: run `make generate`")
