"""The grammar of a VALUE, and which reader each file goes to."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, numpy_dtype
from headrace._src.base.errors import OpError, invalid, locate
from headrace._src.cli import terminal
from headrace._src.cli.values import arrays, images, numbers, tables
from headrace._src.core.context import box
from headrace._src.core.spec import Spec, describe
from headrace._src.fs import files
from headrace._src.model.casting import as_feed

_SUFFIXES = (*arrays.SUFFIXES, *tables.SUFFIXES, *images.SUFFIXES)
_TOKEN = re.compile(r'(?P<quoted>"(?:[^"\\]|\\.)*+")|[^\[\],"\s](?:[^\[\],"]*[^\[\],"\s])?')
_MOST_BRACKETS = 24  # NumPy 1 allows 32 dimensions in all.


class _Word(str):
    """Text that had no quotes, so it may be a number or a path."""


def _parsed(text: str) -> Any:
    """Nested lists of words and quoted strings: JSON, except that a word needs no quotes."""
    if not text.lstrip().startswith(("[", '"')):
        return _Word(text)
    if text.lower().endswith(_SUFFIXES):  # A file's name may start with a bracket.
        return _Word(text)
    quoted = _TOKEN.sub(lambda found: found["quoted"] or json.dumps({"word": found[0]}), text)
    try:
        return json.loads(quoted, strict=False, object_hook=lambda found: _Word(found["word"]))
    except (ValueError, RecursionError):
        raise invalid(
            f'brackets, commas and quotes must be as in [[1,2],[3,4]] or ["a"], got {text!r:.80}'
        ) from None


class Reader:
    """It says on standard error how it took anything that has no shape or range of its own."""

    def __init__(self, pixels: Sequence[float] | None) -> None:
        self._pixels = pixels
        self.has_read_image = False

    def read(self, name: str, text: str, spec: Spec) -> Array:
        try:
            array = self._built(name, tree := _parsed(text), spec, 0)
        except OpError as error:
            raise locate(error, f"the input {name!r}: ", "") from None
        is_typed = isinstance(tree, str) and not text.lower().endswith(arrays.SUFFIXES)
        if is_typed and array.ndim == 0 and spec.shape in ((None,), (1,)):
            terminal.note(f"{name}: one value, as a batch of one")
            return array[None]
        return array

    def _built(self, name: str, tree: Any, spec: Spec, depth: int) -> Array:
        if isinstance(tree, str):
            return self._leaf(name, tree, spec)
        if depth == _MOST_BRACKETS:
            raise invalid(f"brackets may nest at most {_MOST_BRACKETS} deep")
        inner = Spec(spec.dtype, spec.shape and spec.shape[1:])
        members = [self._built(name, each, inner, depth + 1) for each in tree]
        if not members:
            rest = inner.static if inner.is_static else ()
            return np.empty((0, *rest), numpy_dtype(spec.dtype))
        for member in members:
            if member.shape != members[0].shape:
                shapes = f"{describe(members[0].shape)} and {describe(member.shape)}"
                raise invalid(f"the members of a list must have one shape, got {shapes}")
        # Each is cast first, or NumPy would choose a dtype for them all.
        return np.stack([as_feed(name, member, spec.dtype) for member in members])

    def _leaf(self, name: str, text: str, spec: Spec) -> Array:
        path, suffix = os.path.expanduser(text), os.path.splitext(text)[1].lower()
        is_word = isinstance(text, _Word)
        if spec.dtype is dtypes.string and not (is_word and suffix in arrays.SUFFIXES):
            return box(_bytes_of(text) if is_word else _encoded(text))
        if suffix in arrays.SUFFIXES:
            return arrays.read(path, name)
        if suffix in tables.SUFFIXES:
            array, remarks = tables.read(path, spec)
        elif suffix in images.SUFFIXES:
            array, remarks = images.read(path, spec, self._pixels)
            self.has_read_image = True
        else:
            return _number(text, spec)
        terminal.note(
            f"{name}: {', '.join([f'{text} as {Spec(spec.dtype, array.shape)}', *remarks])}"
        )
        return array


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise invalid(f"{text!r:.60} is not valid Unicode") from None


def _bytes_of(word: str) -> bytes:
    if word.startswith("@"):
        return files.read_bytes(os.path.expanduser(word[1:]))
    if os.path.isfile(os.path.expanduser(word)):
        raise invalid(
            f"{word} could be a file or text; write @{word} for the file's bytes, "
            f"or '{json.dumps(word)}' for the text"
        )
    return _encoded(word)


def _number(text: str, spec: Spec) -> Array:
    if not numbers.is_number(text):
        raise invalid(
            f"it takes {spec}, and {text!r:.80} is no number, no list such as [1,2], "
            f"and no file that ends in {', '.join(_SUFFIXES)}"
        )
    return numbers.array_of([text], spec.dtype, lambda _: "").reshape(())
