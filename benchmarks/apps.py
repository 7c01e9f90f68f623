"""Compare Headrace's time per call with TensorFlow's, on every case below some folders.

engines.py describes a case. An engine that gives a wrong result gets no time. The exit status is 1
where a case has no ratio, or a ratio above --limit.
"""

import argparse
import math
import sys
from pathlib import Path

from rounds import Figures, add_options, best_of_rounds


def compare(folder, options):
    """Print the case's row, and return our time over TensorFlow's, or None."""
    found = best_of_rounds(["tensorflow", "headrace"], folder, options)
    if failures := [f"{name} {why}" for name, why in found.items() if not isinstance(why, Figures)]:
        print(f"{folder.name:24}{'; '.join(failures)}", flush=True)
        return None
    theirs, ours = found.values()
    ratio = ours.call / theirs.call
    calls = f"{ours.call * 1e3:12.3f}{theirs.call * 1e3:15.3f}{ratio:8.2f}"
    print(f"{folder.name:24}{calls}{ours.first:14.2f}{theirs.first:14.2f}", flush=True)
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--limit", type=float, default=math.inf, help="the highest ratio allowed")
    add_options(parser, rounds=1)
    options = parser.parse_args()
    cases = [path.parent for each in options.folders for path in sorted(each.rglob("case.json"))]
    if not cases:
        parser.error("there is no case.json below those folders")
    print(f"{'':24}{'time per call, ms':>27}{'':8}{'time to the first result, s':>28}")
    print(f"{'case':24}{'Headrace':>12}{'TensorFlow':>15}{'ratio':>8}", end="")
    print(f"{'Headrace':>14}{'TensorFlow':>14}")
    ratios = [compare(case, options) for case in cases]
    if known := [ratio for ratio in ratios if ratio is not None]:
        mean = math.prod(known) ** (1 / len(known))
        print(f"our time over TensorFlow's: geometric mean {mean:.2f}, highest {max(known):.2f}")
    pairs = zip(cases, ratios, strict=True)
    if failed := [case.name for case, ratio in pairs if ratio is None or ratio > options.limit]:
        print("failed, or above the limit:", ", ".join(failed))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
