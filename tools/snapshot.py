"""Adds new public names to the snapshot in tests/promises, and refuses to drop or break an old one.

To take back a name that no release has had, delete its line from the snapshot.
"""

import sys
from pathlib import Path
from typing import NamedTuple

from tools import surface
from tools.generated import write_or_check

SNAPSHOT = Path(__file__).parent.parent / "tests/promises/names.txt"
_HEADING = "# Every public name. `make generate` adds to this file; see tools/snapshot.py.\n"


def to_text(names):
    """A class's members are indented below it, unless an earlier class has the same ones."""
    members = {path: [] for path, text in names.items() if text.startswith("class")}
    tops = []
    for path in sorted(names, key=lambda path: (path.startswith("compat"), path)):
        owner, _, name = path.rpartition(".")
        if owner in members and path not in members:
            members[owner].append(f"    {name}: {names[path]}\n")
        else:
            tops.append(path)
    lines, first = [_HEADING], {}
    for path in tops:
        block = "".join(members.get(path, ()))
        if block.count("\n") > 1 and first.setdefault(block, path) != path:
            block = f"    like: {first[block]}\n"
        lines.append(f"{path}: {names[path]}\n{block}")
    return "".join(lines)


def from_text(text):
    names, members, owner = {}, {}, None
    for line in text.splitlines()[1:]:
        name, description = line.strip().split(": ", 1)
        if not line.startswith(" "):
            names[owner := name], members[name] = description, {}
        else:
            members[owner] |= members[description] if name == "like" else {name: description}
    return names | {f"{path}.{x}": text for path in members for x, text in members[path].items()}


class _Parameter(NamedTuple):
    name: str  # For those that gather the rest, only the stars.
    default: str
    place: int | None
    is_keyword: bool


def _parameters(text):
    words, found, are_positional = [word for word in text[1:-1].split("; ") if word], [], True
    for index, word in enumerate(words):
        name, _, default = word.partition("=")
        place = len(found) if are_positional else None
        if word.startswith("**"):
            found.append(_Parameter("**", "{}", None, True))
        elif word.startswith("*"):
            are_positional = False
            found += [_Parameter("*", "()", place, True)] * (word != "*")
        elif word != "/":
            found.append(_Parameter(name, default, place, "/" not in words[index:]))
    return found


def _takes_the_same_calls(old, new):
    unmatched = _parameters(new)
    for was in _parameters(old):
        for now in unmatched:
            keeps_name = not was.is_keyword or (now.is_keyword and now.name == was.name)
            if keeps_name and was.place in (None, now.place) and was.default in ("", now.default):
                unmatched.remove(now)
                break
        else:
            return False
    return all(each.default for each in unmatched)


def _is_compatible(old, new):
    if old.startswith("(") and new.startswith("("):
        return old == new or _takes_the_same_calls(old, new)
    if old.startswith("class"):
        return {*old.split()} <= {*new.split()}
    if old.startswith("flag") and old.endswith(" required"):
        return new.startswith(old.removesuffix("required"))
    return old == new


def breaks(old, new):
    """A line for each change that could stop a program that was written against `old`."""
    for path, was in old.items():
        if path not in new:
            yield f"{path} is gone"
        elif not _is_compatible(was, new[path]):
            yield f"{path} was {was}, and is {new[path]}"
    for path in sorted(new.keys() - old.keys()):
        if new[path].endswith(" required") and path.rpartition(" ")[0] in old:
            yield f"{path} is new, and required"


def main():
    old, new = from_text(SNAPSHOT.read_text(encoding="utf-8")), surface.describe()
    faults = [
        *breaks(old, new),
        *(f"{name} is not exported, but shows" for name in surface.strays()),
    ]
    if faults:
        sys.exit("\n".join([*faults, "The snapshot is unchanged."]))
    write_or_check(SNAPSHOT, to_text(new), only_check=False)
    for path in sorted(new.keys() - old.keys()):
        print("now public:", path)


if __name__ == "__main__":
    main()
