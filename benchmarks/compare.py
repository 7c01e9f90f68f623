"""Time Headrace beside TensorFlow, ONNX Runtime and OpenVINO on the models of make_models.py.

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

from rounds import Figures, add_options, best_of_rounds

ENGINES = ["tensorflow", "onnxruntime", "openvino", "headrace"]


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


def compare(folder, options):
    """Print the model's rows, and return the fastest peer's time over Headrace's, or 0."""
    convert_to_onnx(folder, options.peers_python)
    found = best_of_rounds(ENGINES, folder, options)
    for engine, row in found.items():
        print(f"{folder.name:16}{engine:16}{row!s}", flush=True)
    times = {engine: row.call for engine, row in found.items() if isinstance(row, Figures)}
    ours = times.pop("headrace", None)
    return min(times.values()) / ours if ours and times else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where make_models.py wrote")
    parser.add_argument("models", nargs="*", metavar="MODEL[=RATIO]")
    add_options(parser, rounds=3)
    options = parser.parse_args()
    present = sorted(path.parent.name for path in options.folder.glob("*/case.json"))
    entries = [entry.partition("=") for entry in options.models or present]
    needs = {name: float(need or 0) for name, _, need in entries}
    if not needs or needs.keys() - set(present):
        parser.error(f"{options.folder} holds these models: {', '.join(present) or 'none'}")
    ratios = {name: compare(options.folder / name, options) for name in needs}
    print("speed over the fastest peer:", ", ".join(f"{n} {r:.2f}x" for n, r in ratios.items()))
    return int(any(not ratios[name] or ratios[name] < need for name, need in needs.items()))


if __name__ == "__main__":
    sys.exit(main())
