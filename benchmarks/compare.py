"""Time Headrace beside its peers, on the models of make_models.py and the steps of programs.py.

Each engine runs in a process of its own, in turn, on all cores, in float32. "first" runs from the
start of the process to the first result, and leaves out the conversion to ONNX. An engine whose
result differs from TensorFlow's gets no time. The exit status is 1 where Headrace has no time, or
the fastest peer's time over Headrace's is below a RATIO given.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import programs
from chart import against_fastest
from rounds import Figures, add_options, best_of_rounds

INFERENCE_PEERS = ["tensorflow", "onnxruntime", "openvino"]


def convert_to_onnx(folder, python):
    if (folder / "model.onnx").exists():
        return
    case = json.loads((folder / "case.json").read_text(encoding="utf-8"))
    command = [python, "-m", "tf2onnx.convert", "--opset", "17", "--output", folder / "model.onnx"]
    command += ["--graphdef", folder / case["path"]]
    command += ["--inputs", ",".join(case["inputs"]), "--outputs", ",".join(case["outputs"])]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    if subprocess.run(command, capture_output=True, env=environment).returncode:
        print(f"{folder.name}: tf2onnx cannot convert the model")


def compare(name, options):
    """Print the workload's rows, and return the time of each engine that has one."""
    case = name if name in programs.PEERS else options.folder / name
    peers = programs.PEERS.get(name, INFERENCE_PEERS)
    peers = [peer for peer in peers if peer not in options.without]
    if "onnxruntime" in peers:
        convert_to_onnx(case, options.peers_python)
    found = best_of_rounds([*peers, "headrace"], case, options)
    for engine, row in found.items():
        print(f"{name:20}{engine:16}{row!s}", flush=True)
    return {engine: row.call for engine, row in found.items() if isinstance(row, Figures)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where make_models.py wrote")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD[=RATIO]")
    parser.add_argument("--save", type=Path, help="a JSON file to add the times to, for chart.py")
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    add_options(parser, rounds=3)
    options = parser.parse_args()
    known = sorted(path.parent.name for path in options.folder.glob("*/case.json"))
    known += programs.PEERS
    entries = [entry.partition("=") for entry in options.workloads or known]
    needs = {name: float(need or 0) for name, _, need in entries}
    if needs.keys() - set(known):
        parser.error(f"with {options.folder}, the workloads are: {', '.join(known)}")
    times = {name: compare(name, options) for name in needs}
    times = {name: each for name, each in times.items() if "headrace" in each and len(each) > 1}
    if options.save:
        earlier = json.loads(options.save.read_bytes()) if options.save.exists() else {}
        options.save.write_text(json.dumps(earlier | times, indent=1), encoding="utf-8")
    ratios = {name: against_fastest(times[name])[0] if name in times else 0 for name in needs}
    print("speed over the fastest peer:", ", ".join(f"{n} {r:.2f}x" for n, r in ratios.items()))
    return int(any(not ratios[name] or ratios[name] < need for name, need in needs.items()))


if __name__ == "__main__":
    sys.exit(main())
