"""Regular expressions, in RE2's syntax and with its rules for replacing."""

import functools
import re
from collections.abc import Callable
from operator import methodcaller
from typing import Any

from headrace._src.opkit import Array, Shape, Spec, invalid, op
from headrace._src.opkit.gradients import no_gradients
from headrace._src.opkit.shapes import same_as_first
from headrace._src.opkit.strings import mapped, shown

# Members of a class in brackets. After a hyphen, "[:" may be the end of a range.
_NAMED = rb"(?<!-)\[:[a-z]+:\]|\[(?!:)"
# A class that can match only ASCII, such as Keras's list of punctuation; and any class.
_ASCII_CLASS = rb"\[(?!\^)(?:%s|\\[^0-9A-Za-z\x80-\xff]|[^][\\\x80-\xff])+\]|\\[dsw]| " % _NAMED
_ANY_CLASS = rb"\[\^?+(?:%s|\\.|[^][\\])+\]|\\[DSW]|\\[pP]\{\w+\}" % _NAMED
# One character of a class, or a run of them, which may be a group.
_ONE_CLASS = re.compile(rb"(\()?(?:(%s)|%s)(\+)?(?(1)\))" % (_ASCII_CLASS, _ANY_CLASS))
_PLAIN_TEXT = re.compile(rb"[^][\\.^$*+?(){}|\x80-\xff]+")
# What RE2 steps over after an empty match: a whole character, or else one byte.
_CHARACTER = re.compile(
    rb"(?s)[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xef][\x80-\xbf])[\x80-\xbf]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|.|"
)


@functools.lru_cache(maxsize=256)
def _compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise invalid(f"the pattern must be valid, got {shown(pattern)}: {reason}") from None


def _template(rewrite: bytes) -> tuple[list[bytes | int], bool]:
    """The literal parts and group numbers up to the first bad escape, and whether there is none."""
    parts: list[bytes | int] = []
    for at, piece in enumerate(re.split(rb"(?s)\\(.?)", rewrite)):
        if at % 2 and not (piece.isdigit() or piece == b"\\"):
            return parts, False
        parts.append(int(piece) if at % 2 and piece.isdigit() else piece)
    return parts, True


def _class_replacer(
    members: bytes, takes_runs: bool, parts: list[bytes | int]
) -> Callable[[bytes], bytes]:
    """Replaces these bytes, or runs of them, with no call into Python for each match."""
    match parts:
        case _ if not members:
            return bytes
        case [b""]:
            return methodcaller("translate", None, members)
        case [bytes() as one] if len(one) == 1 and not takes_runs:
            return methodcaller("translate", bytes.maketrans(members, one * len(members)))
    pieces = [rb"\g<0>" if isinstance(x, int) else x.replace(b"\\", rb"\\") for x in parts]
    pattern = b"[%s]%s" % (re.escape(members), b"+" * takes_runs)
    return functools.partial(re.compile(pattern).sub, b"".join(pieces))


@functools.lru_cache(maxsize=256)
def _replacer(pattern: bytes, rewrite: bytes, everywhere: bool) -> Callable[[bytes], bytes]:
    compiled = _compiled(pattern)
    parts, is_valid = _template(rewrite)
    named = [int(digit) for digit in re.findall(rb"(?s)\\(.)", rewrite) if digit.isdigit()]
    if max(named, default=0) > compiled.groups or not (is_valid or everywhere):
        return bytes  # RE2 reports a failure, and TensorFlow keeps the text as it is.
    if is_valid and _PLAIN_TEXT.fullmatch(pattern):
        whole = b"".join(pattern if isinstance(part, int) else part for part in parts)
        return methodcaller("replace", pattern, whole, -1 if everywhere else 1)
    search = compiled.search

    # The binding's own `sub` follows Python on escapes and on empty matches.
    def replace(text: bytes) -> bytes:
        pieces, position, last_end = [], 0, -1
        while position <= len(text) and (match := search(text, position)):
            start, end = match.span()
            if start == end == last_end:  # An empty match may not touch the one before.
                skipped = _CHARACTER.findall(text[position : position + 4])[0]
                pieces.append(skipped)
                position += len(skipped) or 1
                continue
            pieces.append(text[position:start])
            pieces += [match[part] or b"" if isinstance(part, int) else part for part in parts]
            position = last_end = end
            if not everywhere:
                break
        return b"".join(pieces) + text[position:]

    if not (everywhere and is_valid and (found := _ONE_CLASS.fullmatch(pattern))):
        return replace
    members = bytes(byte for byte in range(128) if compiled.fullmatch(bytes([byte])))
    quick = _class_replacer(members, bool(found[3]), parts)
    return quick if found[2] else lambda text: quick(text) if text.isascii() else replace(text)


@op("input: string, pattern: string, rewrite: string -> output: string")
def RegexReplace(
    input: Array, pattern: Array, rewrite: Array, *, replace_global: bool = True
) -> Array:
    """Replaces every match, or the first. In `rewrite`, \\0 to \\9 stand for groups."""
    return mapped(_replacer(pattern.item(), rewrite.item(), replace_global), input)


@op("input: string -> output: string")
def StaticRegexReplace(
    input: Array, *, pattern: bytes, rewrite: bytes, replace_global: bool = True
) -> Array:
    """RegexReplace with a fixed pattern and rewrite."""
    return mapped(_replacer(pattern, rewrite, replace_global), input)


@op("input: string -> output: bool")
def StaticRegexFullMatch(input: Array, *, pattern: bytes) -> Array:
    """RegexFullMatch with a fixed pattern."""
    fullmatch = _compiled(pattern).fullmatch
    return mapped(lambda text: fullmatch(text) is not None, input, bool)


@op("input: string, pattern: string -> output: bool")
def RegexFullMatch(input: Array, pattern: Array) -> Array:
    """Whether the pattern matches the whole of each string."""
    return StaticRegexFullMatch.kernel(input, pattern=pattern.item())


StaticRegexReplace.shape(same_as_first)
StaticRegexFullMatch.shape(same_as_first)


@StaticRegexReplace.check
@StaticRegexFullMatch.check
def _check_pattern(*, pattern: bytes) -> None:
    _compiled(pattern)


@RegexReplace.shape
@RegexFullMatch.shape
def _shape(input: Spec, *scalars: Spec) -> Shape:
    for each in scalars:
        each.dims(0, "a pattern or rewrite")
    return input.shape


no_gradients("RegexReplace")
