"""Functions that give one element for each string."""

from typing import Any

from headrace._src.api.overrides import elementwise
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw

Name = str | None


@elementwise
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: Name = None,
) -> Any:
    """Each element as text."""
    return raw.AsString(
        convert(input),
        precision=precision,
        scientific=scientific,
        shortest=shortest,
        width=width,
        fill=fill,
    )


@elementwise
def to_number(input: Any, out_type: Any = dtypes.float32, name: Name = None) -> Any:
    """The number that each string spells."""
    return raw.StringToNumber(input, out_type=out_type)


@elementwise
def length(input: Any, unit: str = "BYTE", name: Name = None) -> Any:
    """The length of each string, in the unit "BYTE" or "UTF8_CHAR"."""
    return raw.StringLength(input, unit=unit)


@elementwise
def lower(input: Any, encoding: str = "", name: Name = None) -> Any:
    """Each string in lower case. Only with the encoding "utf-8" does that go beyond ASCII."""
    return raw.StringLower(input, encoding=encoding)


@elementwise
def upper(input: Any, encoding: str = "", name: Name = None) -> Any:
    """Each string in upper case. Only with the encoding "utf-8" does that go beyond ASCII."""
    return raw.StringUpper(input, encoding=encoding)


@elementwise
def strip(input: Any, name: Name = None) -> Any:
    """Each string without the white space at its ends."""
    return raw.StringStrip(input)


@elementwise
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: Name = None) -> Any:
    """Up to `len` units of each string from `pos`, which counts from the end if negative."""
    return raw.Substr(input, pos, len, unit=unit)


@elementwise
def join(inputs: Any, separator: str = "", name: Name = None) -> Any:
    """The strings at each position of the inputs, joined. A scalar serves for every position."""
    return raw.StringJoin(inputs, separator=separator)


@elementwise
def regex_full_match(input: Any, pattern: Any, name: Name = None) -> Any:
    """Whether the RE2 pattern matches the whole of each string."""
    if isinstance(pattern, str):
        return raw.StaticRegexFullMatch(input, pattern=pattern)
    return raw.RegexFullMatch(input, pattern)


@elementwise
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: Name = None
) -> Any:
    r"""Each string with the RE2 pattern's matches rewritten. `\1` stands for the first group."""
    if isinstance(pattern, str) and isinstance(rewrite, str):
        return raw.StaticRegexReplace(
            input, pattern=pattern, rewrite=rewrite, replace_global=replace_global
        )
    return raw.RegexReplace(input, pattern, rewrite, replace_global=replace_global)


@elementwise
def to_hash_bucket(input: Any, num_buckets: int, name: Name = None) -> Any:
    """The bucket of each string, by TensorFlow's oldest hash."""
    return raw.StringToHashBucket(input, num_buckets=num_buckets)


@elementwise
def to_hash_bucket_fast(input: Any, num_buckets: int, name: Name = None) -> Any:
    """The bucket of each string, by its FarmHash fingerprint."""
    return raw.StringToHashBucketFast(input, num_buckets=num_buckets)


@elementwise
def to_hash_bucket_strong(input: Any, num_buckets: int, key: Any, name: Name = None) -> Any:
    """The bucket of each string, by SipHash with a key of two integers."""
    return raw.StringToHashBucketStrong(input, num_buckets=num_buckets, key=key)


@elementwise
def unicode_script(input: Any, name: Name = None) -> Any:
    """ICU's number for the script of each code point."""
    return raw.UnicodeScript(input)


@elementwise
def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 65533,
    replace_control_characters: bool = False,
    name: Name = None,
) -> Any:
    """Each string in another encoding."""
    return raw.UnicodeTranscode(
        input,
        input_encoding=input_encoding,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )
