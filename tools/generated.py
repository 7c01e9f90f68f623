"""Writes a generated file, or checks that it is fresh."""

import argparse
import sys


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--check", action="store_true", help="only check that it is fresh")
    return parser


def main(description, path, make_text):
    """All of a tool that writes one file."""
    only_check = parser_for(description).parse_args().check
    write_or_check(path, make_text(), only_check)


def write_or_check(path, text, only_check):
    if not only_check:
        scratch = path.with_suffix(".new")  # Another process may be reading the file.
        scratch.write_text(text, encoding="utf-8")
        scratch.replace(path)
    elif not path.exists() or path.read_text(encoding="utf-8") != text:
        sys.exit(f"{path} is out of date: run `make generate`")
