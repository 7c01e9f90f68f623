"""`headrace inspect`."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._src.cli import terminal
from headrace._src.cli.describing import facts_of
from headrace._src.core.spec import describe
from headrace._src.saved.stored import StoredModel

_MOST_ROWS = 10  # Of variables and of assets.


def execute(options: Namespace) -> None:
    stored = StoredModel(options.model, options.tags)
    facts = facts_of(stored, options.fetch, options.signature, options.allow == "files")
    if options.html is not None:
        from headrace._src.cli.page.writing import write_page

        write_page(stored, facts, options.html)
        terminal.note(f"wrote the page {options.html}")
    if options.json:
        print(json.dumps(facts, indent=1))  # JSON has escapes of its own.
    else:
        _report(facts)


def _report(facts: Mapping[str, Any]) -> None:
    terminal.say(f"{facts['path']}: {facts['kind']}, {facts['parameters']:,} parameters")
    _section("Tags", [_tags(each, facts["tags"]) for each in facts["tag_sets"]])
    signatures = [
        (f"{key}{' (shown)' * (key == facts['signature'])}", _arrow(each))
        for key, each in facts["signatures"].items()
    ]
    _section("Signatures", signatures)
    _section("Inputs", list(map(_tensor, facts["inputs"])))
    _section("Outputs", list(map(_tensor, facts["outputs"])))
    _section("Variables", list(map(_tensor, facts["variables"])), _MOST_ROWS)
    _section("Checkpoint", [(facts["checkpoint"],)] if facts["checkpoint"] else [])
    _section("Assets", [(path,) for path in facts["assets"]], _MOST_ROWS)
    # An equals sign keeps each count on the line of its op.
    counts = ", ".join(f"{terminal.escaped(op)}={count:,}" for op, count in facts["ops"].items())
    _section("Ops", [(line,) for line in textwrap.wrap(counts, 96, break_long_words=False)])
    if facts["can_run"]:
        terminal.say()
        terminal.say("Headrace can run this model.")
    else:
        lines = facts["problem"].split("\n")
        _section("Headrace cannot run this model:", [(line,) for line in lines])


def _section(title: str, rows: Sequence[Sequence[str]], most: int | None = None) -> None:
    if not rows:
        return
    terminal.say()
    terminal.say(title)
    terminal.say_table(rows[:most], indent="  ")
    if most and len(rows) > most:
        terminal.say(f"  and {len(rows) - most:,} more, which --json lists")


def _tags(tags: list[str], shown: list[str]) -> tuple[str]:
    return (f"{','.join(tags) or '(none)'}{' (shown)' * (tags == shown)}",)


def _arrow(signature: Mapping[str, list[str]]) -> str:
    return f"({', '.join(signature['inputs'])}) -> ({', '.join(signature['outputs'])})"


def _tensor(entry: Mapping[str, Any]) -> tuple[str, str]:
    kind = "" if entry.get("kind", "dense") == "dense" else f"{entry['kind']} "
    return entry["name"], f"{kind}{entry['dtype'] or 'unknown'}{describe(entry['shape'])}"
