"""Text from a model or a file, made safe to print."""


def escaped(text: str) -> str:
    """`text` on one line, with Python's escapes for the characters that do not print."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
