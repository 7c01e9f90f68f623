"""Installs published packages beside the alias, each in a new environment, and runs them unedited.

    python tools/check_packages.py                          # all of them
    python tools/check_packages.py --compare basic-pitch    # on real TensorFlow too

It needs uv and a package index, and --compare needs on PATH the Python of the old TensorFlow.
package_uses.py has what is run. The packages are other people's code; --offline runs them with no
network, through Linux's `unshare`.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-4
# For each version of the alias, the Python and the packages of the real thing.
REAL = {
    "1.15.5": ("3.7", "tensorflow==1.15.5 protobuf<3.21"),
    "2.5.0": ("3.9", "tensorflow==2.5.0 protobuf<3.21"),
    "2.15.0": ("3.11", "tensorflow==2.15.0"),
}


class Package(NamedTuple):
    version: str
    alias: str
    others: str = ""  # What it imports and does not ask for, and what its use here needs.
    flags: str = ""  # For the installer, where its own pins or its build no longer work.


PACKAGES = {
    "basic-pitch": Package("0.4.0", "2.15.0", "setuptools<70"),
    "guesslang": Package("2.2.1", "2.5.0"),
    "bert-tensorflow": Package("1.0.1", "1.15.5"),
    "cutkum": Package("2.4", "1.15.5", "setuptools<70 numpy<2"),
    "facenet": Package(
        "1.0.5", "1.15.5", "six matplotlib opencv-python-headless<4.6 numpy<2", "--no-deps"
    ),
    "foolnltk": Package("0.1.7", "1.15.5"),
    "jiagu": Package("0.1.7", "1.15.5"),
    "mtcnn": Package(
        "0.0.9",
        "1.15.5",
        "setuptools<50 wheel matplotlib opencv-python-headless<4.6 numpy<2",
        "--no-deps --no-build-isolation",
    ),
    "nudity": Package("0.2.3", "1.15.5", "matplotlib"),
    "tf-slim": Package("1.1.0", "1.15.5", "six"),
    "tffm": Package("1.0.1", "1.15.5", "six numpy<2"),
    "aif360": Package("0.5.0", "1.15.5", "pandas scikit-learn matplotlib numpy<2", "--no-deps"),
    "bilm": Package("0.1.post5", "1.15.5", "h5py numpy<2"),
    "cleverhans": Package(
        "3.0.1", "1.15.5", "six scipy joblib nose setuptools numpy<2", "--no-deps"
    ),
    "deepbrain": Package("0.1", "1.15.5", "scikit-image", "--no-deps"),
    "gpflow": Package(
        "1.5.1",
        "1.15.5",
        """pandas scipy multipledispatch h5py matplotlib pytest decorator six setuptools<70
        numpy<2""",
        "--no-deps",
    ),
    "saliency": Package("0.2.1", "1.15.5"),
    "stable-baselines": Package(
        "2.10.2",
        "1.15.5",
        """six scipy cloudpickle joblib pandas matplotlib opencv-python-headless<4.6 setuptools<70
        numpy<2""",
        "--no-deps gym==0.17.3",
    ),
    "tensorlayer": Package(
        "1.11.1",
        "1.15.5",
        """six scikit-image scikit-learn matplotlib progressbar2 requests lxml wrapt tqdm
        setuptools<70 numpy<2""",
        "--no-deps",
    ),
    "tensorpack": Package("0.11", "1.15.5", "numpy<2"),
    "musicnn": Package("0.1.0", "2.15.0", "librosa numpy<2", "--no-deps"),
    "gpt-2-simple": Package("0.8.1", "2.15.0"),
    "dm-sonnet": Package("2.0.2", "2.15.0"),
    "eagerpy": Package("0.30.0", "2.15.0"),
    "einops": Package("0.8.1", "2.15.0"),
    "graph-nets": Package("1.1.0", "2.15.0", "dm-sonnet==2.0.2 networkx six future", "--no-deps"),
    "pymanopt": Package("2.2.1", "2.15.0"),
    "tensorflow-graphics": Package("2021.12.3", "2.15.0", "six scipy numpy<2", "--no-deps"),
    "t3f": Package("1.2.0", "2.15.0"),
    "tensornetwork": Package("0.4.6", "2.15.0", "numpy<2"),
}


def run(*command, folder=None):
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True, text=True)


def result_of(name, folder, is_real, is_offline):
    package, python = PACKAGES[name], folder / "venv/bin/python"
    version, base = REAL[package.alias] if is_real else (sys.executable, None)
    run("uv", "venv", "--seed", "--no-python-downloads", "--python", version, folder / "venv")
    wanted = [*(base.split() if is_real else [ROOT]), *package.others.split()]
    install = ["uv", "pip", "install", "--python", python]
    run(*install, *wanted)
    if not is_real:
        run(python, "-m", "headrace", "alias", "install", "--version", package.alias)
        install = [python, "-m", "pip", "install", "--no-compile"]
    run(*install, f"{name}=={package.version}", *package.flags.split())
    if not is_real:  # A real TensorFlow from pip would have taken the alias's place.
        run(python, "-c", "import tensorflow, sys; sys.modules['headrace']")
    use = [python, ROOT / "tools/package_uses.py", name.replace("-", "_")]
    run(*["unshare", "-rn"] * is_offline, *use, folder=folder)
    return json.loads((folder / "result.json").read_text())


def difference(ours, theirs):
    """The largest between two numbers, relative where they are above 1. All else must be equal."""
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return max(map(difference, ours, theirs), default=0)
    if isinstance(ours, float) and isinstance(theirs, float) and math.isfinite(ours - theirs):
        return abs(ours - theirs) / max(1, abs(theirs))
    return 0 if ours == theirs else math.inf


def check(name, options):
    """Whether it passed, and words for the result."""
    results = []
    for is_real in [False, True][: 1 + options.compare]:
        with tempfile.TemporaryDirectory() as folder:
            try:
                results.append(result_of(name, Path(folder), is_real, options.offline))
            except subprocess.CalledProcessError as error:
                where = "TensorFlow" if is_real else "Headrace"
                return False, f"fails on {where}: {' '.join(error.cmd)}\n{error.stderr[-2000:]}"
    if not options.compare:
        return True, f"runs: {results[0]!s:.70}"
    found = difference(*results)
    return found <= TOLERANCE, f"differs from TensorFlow {PACKAGES[name].alias} by {found:.1g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PACKAGES))
    parser.add_argument("--compare", action="store_true", help="run on real TensorFlow as well")
    parser.add_argument("--offline", action="store_true", help="run the packages with no network")
    options = parser.parse_args()
    if unknown := set(options.names) - PACKAGES.keys():
        parser.error(f"there is no use of {min(unknown)}")
    failures = 0
    for name in options.names or PACKAGES:
        has_passed, words = check(name, options)
        print(f"{name} {PACKAGES[name].version} {words}", flush=True)
        failures += not has_passed
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
