"""How many cores this process may keep busy."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Those of its affinity, or fewer if a container gives it less time than they have."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min([cores, *map(math.ceil, _quotas())])


def _quotas() -> Iterator[float]:
    """In cores. Every group above the process's own limits it too.

    A container often sees its own group at the top, so the folders below that need not exist.
    """
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            words = " ".join(_text(GROUPS / controllers / folder / name) for name in names).split()
            if len(words) == 2 and words[0].isdecimal():  # No limit is "max", or -1.
                yield int(words[0]) / int(words[1])


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
