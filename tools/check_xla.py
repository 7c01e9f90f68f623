"""Run model cases and training steps on an XLA device, and say why those that cannot run cannot.

    check_xla.py FOLDER... [--workloads FILE] [--device NAME]

FOLDER holds cases; see cases.py. FILE is a Python file whose `tensorflow_program("headrace", name)`
gives a training step; its losses must be the host's.
"""

import argparse
import collections
import runpy
import sys
from pathlib import Path

import cases
import numpy as np

import headrace as hr
from headrace._src.engine import jax_runtime, xla

STEPS = ("train_mlp", "train_cnn", "train_pinn")
executed = []


def watch():
    """Note each module that XLA runs, and let no NumPy kernel stand in after a failed check."""
    execute = jax_runtime._execute
    jax_runtime._execute = lambda *given: executed.append(None) or execute(*given)
    xla.XlaProgram._on_numpy = property(lambda program: sys.exit("a check failed on the device"))


def outcome_of(case, device):
    model = hr.load(case.path, **case.load_options)
    executed.clear()
    for call in case.calls(2):
        try:
            with hr.device(device):
                results = model(case.feeds)
        except hr.errors.UnimplementedError as error:
            return "refused", error.message.partition("\n")[0]
        case.compare(results, f"on call {call}")
    return ("match" if executed else "match, with nothing left for XLA to compute"), ""


def training_outcome(build, name, device):
    on_host = build("headrace", name)
    with hr.device(device):
        step = build("headrace", name)
        losses = [float(step()) for _ in range(4)]
    wanted = [float(on_host()) for _ in range(4)]
    return "match" if np.allclose(losses, wanted, 1e-4) else f"WRONG: {losses}, not {wanted}"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--workloads", type=Path)
    parser.add_argument("--device", default="/device:XLA_CPU:0")
    options = parser.parse_args()
    if not hr.config.list_logical_devices(options.device.split(":")[-2]):
        sys.exit(f"there is no device {options.device}")
    watch()
    counts, reasons = collections.Counter(), collections.defaultdict(list)
    for case in cases.below(*options.folders):
        try:
            outcome, reason = outcome_of(case, options.device)
        except (Exception, SystemExit) as error:
            outcome, reason = "WRONG", f"{type(error).__name__}: {error!s:.400}"
        counts[outcome] += 1
        if reason:
            reasons[f"{outcome}: {reason}"].append(case.name)
    for reason, names in sorted(reasons.items()):
        print(f"{reason}\n    {', '.join(names)}")
    for outcome, count in counts.most_common():
        print(f"{count} of {counts.total()} cases: {outcome}")
    if options.workloads:
        build = runpy.run_path(str(options.workloads))["tensorflow_program"]
        for name in STEPS:
            outcome = training_outcome(build, name, options.device)
            counts[outcome.partition(":")[0]] += 1
            print(f"{name}: {outcome}")
    return int(counts["WRONG"] > 0)


if __name__ == "__main__":
    sys.exit(main())
