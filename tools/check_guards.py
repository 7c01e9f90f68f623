"""Run native code against guard pages, at length. A read or write out of bounds ends the process.

    python -m tools.check_guards --graphs 1000
    python -m tools.check_guards --graphs 0 --tests tests/jit tests/ops

Random graphs take turns on both sides, on this processor and on narrower ones. `--tests` runs any
tests with guarded plans.
"""

import argparse
import contextlib
import faulthandler
import itertools
import sys
import zlib

import pytest

from headrace._src.core.padded import own_copy
from tests.jit import harness
from tests.jit.guarding import SIDES, guarded
from tests.jit.random_graphs import IMAGE_MOVES, TENSOR_MOVES, RandomGraph


class GuardedTests:
    @pytest.fixture(autouse=True)
    def guards(self, request):
        with guarded(SIDES[zlib.crc32(request.node.nodeid.encode()) % 2]):
            yield


def check_graphs(seeds):
    paths = harness.every_path, contextlib.nullcontext
    kinds = itertools.product(harness._TARGETS, SIDES, (TENSOR_MOVES, IMAGE_MOVES), paths)
    kernels, count = set(), 0
    for seed, (target, side, moves, path) in zip(seeds, itertools.cycle(kinds)):
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)
        graph = RandomGraph(seed, moves, seed % 5 == 0)
        with contextlib.suppress(pytest.skip.Exception), harness.on_target(target):
            with guarded(side), path():
                plans = harness.check(graph, own_copy(graph.input), calls=2, tolerance=1e-4)
            kernels, count = kernels | harness.kernels(plans), count + 1
    print(f"{count} graphs with {len(kernels)} kernels stayed in bounds")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graphs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tests", nargs=argparse.REMAINDER, help="arguments for pytest")
    options = parser.parse_args()
    faulthandler.enable()
    check_graphs(range(options.seed, options.seed + options.graphs))
    return pytest.main(options.tests, plugins=[GuardedTests()]) if options.tests else 0


if __name__ == "__main__":
    sys.exit(main())
