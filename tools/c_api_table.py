"""Write the list of functions in docs/c-api.md."""

import textwrap
from pathlib import Path

import generated

from headrace._src.capi import table

PAGE = Path(__file__).parent.parent / "docs" / "c-api.md"
MARK = "<!-- tools/c_api_table.py writes the rest of this page. -->"


def paragraph(start, names):
    return textwrap.fill(start + ", ".join(f"`{name}`" for name in names) + ".", 100)


def listing():
    headers = [x for x in table.headers() if x.path != table.PRIVATE_HEADER]
    headers = sorted((x for x in headers if x.modules or x.lacking), key=lambda each: each.path)
    rows = [f"| `{x.path}` | {len(x.modules)} | {len(x.lacking) or ''} |" for x in headers]
    parts = ["\n".join(["| Header | Functions | Absent |", "|---|---|---|", *rows])]
    for header in headers:
        parts.append(f"### `{header.path}`")
        if header.modules:
            parts.append(paragraph("", sorted(each.name for each in header.modules)))
        if header.lacking:
            parts.append(paragraph("**Absent:** ", sorted(header.lacking)))
    return "\n\n".join(parts)


def page():
    prose = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return f"{prose}{MARK}\n\n{listing()}\n"


if __name__ == "__main__":
    generated.main(__doc__, PAGE, page)
