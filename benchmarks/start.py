"""Compare the time to the first result, and the peak memory, with OpenVINO's.

It also times a start with an empty kernel cache. The exit status is 1 where a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from rounds import Figures, add_options, best_of_rounds, judged


def with_cache(folder, engines, model, options):
    os.environ["HEADRACE_CACHE"] = str(folder)
    found = best_of_rounds(engines, model, options)
    for engine, row in found.items():
        if not isinstance(row, Figures):
            sys.exit(f"{model.name} on {engine}: {row}")
    return found.values()


def verdicts(model, options):
    once = argparse.Namespace(**vars(options) | {"rounds": 1})
    with tempfile.TemporaryDirectory() as scratch:
        caches = [Path(scratch, str(number)) for number in range(options.rounds)]
        cold = min(row.first for at in caches for row in with_cache(at, ["headrace"], model, once))
        ours, theirs = with_cache(caches[0], ["headrace", "openvino"], model, options)
    first = f"{model.name}: first result, {ours.first:.2f} s over OpenVINO's {theirs.first:.2f}"
    memory = f"{model.name}: memory, {ours.megabytes:.0f} MB over OpenVINO's {theirs.megabytes:.0f}"
    return [
        judged(first, ours.first / theirs.first, 1),
        judged(memory, ours.megabytes / theirs.megabytes, 1.25),
        judged(f"{model.name}: seconds that an empty kernel cache adds", cold - ours.first, 1.5),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where make_models.py wrote")
    parser.add_argument("models", nargs="*", default=["resnet50", "mobilenet_v2"])
    add_options(parser, rounds=5, seconds=0)
    options = parser.parse_args()
    met = [each for name in options.models for each in verdicts(options.folder / name, options)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
