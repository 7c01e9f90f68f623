"""Times one C program on TensorFlow's library and on Headrace's, changing only the library path.

    python benchmarks/c_api.py MODELS [NAME ...]

The real library runs with oneDNN and without, and the better of the two counts.
"""

import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TENSORFLOW = Path(importlib.util.find_spec("tensorflow").origin).parent
ROUNDS, STARTS, SECONDS = 2, 3, 1.0


def build(folder):
    install = sys.executable, "-m", "headrace", "capi", "install", folder
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    libraries = f"-L{TENSORFLOW}", "-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"
    linker = ["-fuse-ld=gold"] if shutil.which("ld.gold") else []  # The default one takes 15 s.
    source, binary = Path(__file__).with_suffix(".c"), folder / "c_api"
    command = "gcc", "-O2", source, f"-I{TENSORFLOW}/include", *libraries, *linker, "-o", binary
    subprocess.run([*command, "-Wl,--allow-shlib-undefined"], check=True)
    return binary


def measured(binary, environment, seconds, arguments, check):
    """The time from the process's start to its first result, and that of a steady call."""
    start = time.clock_gettime(time.CLOCK_MONOTONIC)
    command = [binary, str(seconds), *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    if done.returncode:
        sys.exit(done.stderr)
    first, steady, *values = map(float, done.stdout.split())
    check(np.array(values))
    return first - start, steady


def compare(binary, libraries, arguments, check):
    """For ours and for the real one: the median first result, and the best steady median."""
    measured(binary, libraries["headrace"], 0.1, arguments, check)  # It fills the kernel cache.
    runs = {name: [] for name in libraries}
    for turn in range(max(ROUNDS, STARTS)):
        for name, environment in libraries.items():
            seconds = SECONDS if turn < ROUNDS else 0
            runs[name].append(measured(binary, environment, seconds, arguments, check))
    firsts = {name: statistics.median(x for x, _ in each) for name, each in runs.items()}
    steadies = {name: min(x for _, x in each[:ROUNDS]) for name, each in runs.items()}
    return [(times.pop("headrace"), min(times.values())) for times in (firsts, steadies)]


def model_case(folder, scratch):
    case = json.loads((folder / "case.json").read_text())
    (fed,) = np.load(folder / "inputs.npz").values()
    (wanted,) = np.load(folder / "expected.npz").values()
    fed.astype(np.float32).tofile(values := scratch / f"{folder.name}.values")
    names = [each[0].partition(":")[0] for each in (case["inputs"], case["outputs"])]

    def check(found):
        np.testing.assert_allclose(found, wanted.ravel(), case["rtol"], case["atol"])

    return [folder / case["path"], values, *names, *map(str, fed.shape)], check


def report(label, ours, real):
    print(f"{label:28}{ours * 1e3:12.4f}{real * 1e3:12.4f}{real / ours:9.2f}x", flush=True)


def main(models, *names):
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        binary = build(scratch)
        real = os.environ | {"LD_LIBRARY_PATH": str(TENSORFLOW), "TF_CPP_MIN_LOG_LEVEL": "3"}
        libraries = {
            "headrace": os.environ | {"LD_LIBRARY_PATH": str(scratch / "lib")},
            "plain": real | {"TF_ENABLE_ONEDNN_OPTS": "0"},
            "onednn": real | {"TF_ENABLE_ONEDNN_OPTS": "1"},
        }
        print(f"{'milliseconds':28}{'Headrace':>12}{'TensorFlow':>12}{'speed':>10}")
        for name in names or ("mlp", "resnet50"):
            first, steady = compare(binary, libraries, *model_case(Path(models, name), scratch))
            report(f"{name}: TF_SessionRun", *steady)
            report(f"{name}: first result", *first)

        def check(found):
            np.testing.assert_equal(found, [2, 4, 6, 8])

        report("TFE_Execute, with its op", *compare(binary, libraries, [], check)[1])


if __name__ == "__main__":
    main(*sys.argv[1:])
