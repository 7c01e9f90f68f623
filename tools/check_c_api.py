"""The long checks of the C library, of which the tests run short forms.

    python tools/check_c_api.py [ROUNDS]

It creates, runs and deletes graphs, sessions, contexts and tensors 100,000 times, and shows how
memory grew. Then it runs every C test under AddressSanitizer, which looks for leaks too.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.capi import building

# GCC 12's search for leaks crashes on the thread-local data of libraries loaded late.
OPTIONS = "detect_leaks=1:intercept_tls_get_addr=0"
# `import jax` alone loses ten of Python's strings, and Ray's core frees nothing when it ends.
OTHERS_LEAKS = {"experimental.cc": "leak:resize_compact\n", "remote.c": "leak:_raylet.so\n"}


def is_flat(workshop, rounds):
    found = workshop.transcript(building.PROGRAMS / "host.c", "ours", ROUNDS=rounds)
    print(f"{rounds} rounds: {found.get('memory_stays_flat', '').strip()}{found['']}")
    return not found[""] and "FAILED" not in "".join(found.values())


def is_clean(workshop, source):
    known = OTHERS_LEAKS.get(source.name, "")
    allowed = workshop.once(f"{source.stem}.allowed", lambda path: path.write_text(known))
    options = {
        "ASAN_OPTIONS": OPTIONS,
        "LSAN_OPTIONS": f"suppressions={allowed}:print_suppressions=0",
    }
    found = workshop.transcript(source, "ours", **options, ROUNDS="300")
    faults = [found.pop(""), *(each for each in found.values() if "FAILED" in each)]
    print(f"{source.name}: {''.join(faults) or 'clean'}")
    return not any(faults)


def main(rounds="100000"):
    building.PATIENCE = 3600
    with tempfile.TemporaryDirectory() as folder:
        results = [is_flat(building.Workshop(Path(folder, "plain")), rounds)]
        # The sanitizer must find C++'s runtime at the start, or it stops at Ray's first exception.
        flags = "-O1 -g -fsanitize=address -Wl,--no-as-needed -lstdc++"
        sanitized = building.Workshop(Path(folder, "sanitized"), flags)
        results += [is_clean(sanitized, source) for source in building.sources()]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
