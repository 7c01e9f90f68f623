"""What a notebook shows for a model."""

import html
from collections.abc import Mapping
from typing import Any

from headrace._src.core.spec import describe
from headrace._src.model.interface import Interface

_MOST_ROWS = 12  # Of inputs, and of outputs.


def table_of(interface: Interface, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> str:
    rows = [_row("th", "", "name", "dtype", "shape")]
    for role, ports, specs in (
        ("input", interface.inputs, inputs),
        ("output", interface.outputs, outputs),
    ):
        for name, spec in list(specs.items())[:_MOST_ROWS]:
            shape = describe(None if spec.shape.rank is None else tuple(spec.shape))
            kind = role if ports[name].kind == "dense" else f"{ports[name].kind} {role}"
            rows.append(_row("td", kind, name, spec.dtype.name, shape))
        if len(specs) > _MOST_ROWS:
            rows.append(_row("td", "", f"and {len(specs) - _MOST_ROWS:,} more {role}s", "", ""))
    caption = "Headrace model" + (f": {interface.signature}" if interface.signature else "")
    # The classes keep a notebook from typesetting what stands between two dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{html.escape(caption)}</caption>{''.join(rows)}</table>"
    )


def _row(tag: str, *cells: str) -> str:
    shown = (f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(shown)}</tr>"
