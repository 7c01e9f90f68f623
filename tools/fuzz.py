"""Spoil files and graphs at random, and give them to Headrace in a child with little memory.

A trial must end in a right result, or in an OpError that names the file. Anything else, a crash or
a hang too, is a fault: each kind is printed once, with the trial that `--only` repeats. Linux only.
"""

import argparse
import collections
import faulthandler
import json
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

os.environ["HEADRACE_COMPILE"] = "never"
sys.path.append(str(Path(__file__).parent.parent))  # For the tests' table of ops.

from fuzzing.trials import KINDS, Trials

SPARE_BYTES = 2 << 30
CPU_SECONDS, WALL_SECONDS = 5, 60


def attempt(trials, name, scratch):
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    return getattr(trials, name.partition(":")[0])(random.Random(name), scratch)


def work(trials, names, scratch, report):
    """In the child. Timers end it, as it may be stuck in native code."""
    with open("/proc/self/statm", encoding="ascii") as file:
        cap = int(file.read().split()[0]) * resource.getpagesize() + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(report)
    for timer in (signal.SIGVTALRM, signal.SIGALRM):
        faulthandler.register(timer, report, chain=True)
    for name in names:
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        try:
            ending = ["ran" if attempt(trials, name, scratch) else "refused", ""]
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            ours = [x for x in traceback.extract_tb(error.__traceback__) if "_src" in x.filename]
            places = [f"{Path(x.filename).name}:{x.lineno}" for x in ours[-3:] or [frame]]
            ending = [f"{type(error).__name__} at {' > '.join(places)}", f"{error!s:.400}"]
        print(json.dumps(ending), file=report, flush=True)


def endings(trials, names, scratch):
    """The name, ending and details of each trial. After a crash, a new child goes on."""
    names = collections.deque(names)
    while names:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Graphs may print.
                work(trials, names, scratch, os.fdopen(writer, "w"))
            finally:
                os._exit(0)
        os.close(writer)
        stack = []
        try:
            with os.fdopen(reader) as report:
                for line in report:
                    if line.startswith("["):
                        yield names.popleft(), *json.loads(line)
                    else:
                        stack += re.findall(r'_src/(\S+)", line (\d+)', line)
        finally:
            os.kill(child, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if names:
            places = [":".join(each) for each in stack[:4]]
            cause = signal.strsignal(-status) if status < 0 else "Exit"
            yield names.popleft(), f"{cause} at {places[:1]}", " < ".join(places)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kinds", nargs="+", choices=KINDS, default=KINDS)
    add("--count", type=int, default=1000, help="trials of each kind")
    add("--start", type=int, default=0, help="the first seed")
    add("--seconds", type=float, default=float("inf"), help="stop after this long")
    add("--compiled", type=float, default=0.1, help="the share to compare with compiled code")
    add("--cases", type=Path, help="spoil these published models; see cases.py")
    add("--only", metavar="KIND:SEED", help="one trial, in this process; its files are kept")
    options = parser.parse_args()
    kinds = [options.only.partition(":")[0]] if options.only else options.kinds
    with tempfile.TemporaryDirectory(prefix="headrace-fuzz-") as root:
        os.environ.setdefault("HEADRACE_CACHE", os.path.join(root, "cache"))
        trials = Trials(Path(root), kinds, options.cases, options.compiled)
        warnings.filterwarnings("error", "could not compile")
        if options.only:
            print(scratch := Path(tempfile.mkdtemp(prefix="headrace-trial-")), flush=True)
            print("ran" if attempt(trials, options.only, scratch) else "refused")
            return 0
        seeds = range(options.start, options.start + options.count)
        names = [f"{kind}:{seed}" for seed in seeds for kind in kinds]
        counts, end = collections.Counter(), time.monotonic() + options.seconds
        for name, ending, details in endings(trials, names, Path(root, "trial")):
            counts[ending] += 1
            if counts[ending] == 1 and ending not in ("ran", "refused"):
                print(f"{name}: {ending}\n    {details!r}", flush=True)
            if time.monotonic() > end:
                break
    total, ran, refused = counts.total(), counts.pop("ran", 0), counts.pop("refused", 0)
    faults = f"{counts.total()} faults of {len(counts)} kinds"
    print(f"{total} inputs: {ran} ran, {refused} were refused, {faults}")
    return int(bool(counts))


if __name__ == "__main__":
    sys.exit(main())
