"""Time `import headrace` against `import numpy`, each in new processes.

`import headrace` alone loads nothing, so the last row also asks for `headrace.load`. The exit
status is 1 where `import headrace` takes more than --limit milliseconds longer than NumPy.
"""

import argparse
import math
import subprocess
import sys

STATEMENTS = ["import numpy", "import headrace", "import headrace; headrace.load"]


def milliseconds(statement):
    clock = "time.perf_counter()"
    program = f"import time; start = {clock}; {statement}; print({clock} - start)"
    return 1e3 * float(subprocess.check_output([sys.executable, "-c", program]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--limit", type=float, default=math.inf)
    options = parser.parse_args()
    rounds = [list(map(milliseconds, STATEMENTS)) for _ in range(options.rounds)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    for statement, taken in zip(STATEMENTS, best, strict=True):
        print(f"{statement:32}{taken:8.1f} ms {taken - best[0]:+8.1f} ms against NumPy")
    return int(best[1] - best[0] > options.limit)


if __name__ == "__main__":
    sys.exit(main())
