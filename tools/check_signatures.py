"""Runs model cases through `saved_model.load(path).signatures`, all in this process.

    check_signatures.py FOLDER...

A case is a folder with a case.json, inputs.npz and expected.npz. Those without a signature are
passed over.
"""

import json
import sys
from pathlib import Path

import numpy as np

import headrace


def arrays(path):
    with np.load(path) as stored:
        return [stored[f"arr_{index}"] for index in range(len(stored.files))]


def agrees(got, want, case):
    if got.shape != want.shape:
        return False
    if want.dtype.kind not in "fc":
        return got.tolist() == want.tolist() and (want.dtype.kind == "S" or got.dtype == want.dtype)
    return got.dtype == want.dtype and np.allclose(got, want, case["rtol"], case["atol"], True)


def problem_of(folder, case):
    """Why the case fails, or None. Later calls run compiled code."""
    model = headrace.saved_model.load(folder / case["path"], case["tags"])
    inputs = map(headrace.constant, arrays(folder / "inputs.npz"))
    feeds = dict(zip(case["inputs"], inputs, strict=True))
    for call in range(1, 2 if case.get("stateful") else 4):
        results = model.signatures[case["signature"]](**feeds)
        for name, want in zip(case["outputs"], arrays(folder / "expected.npz"), strict=True):
            if not agrees(np.asarray(results[name]), want, case):
                return f"WRONG on call {call}: {name}"
    return None


def main(folders):
    paths = [path for folder in folders for path in sorted(Path(folder).rglob("case.json"))]
    cases = {path.parent: json.loads(path.read_text(encoding="utf-8")) for path in paths}
    cases = {folder: case for folder, case in cases.items() if case.get("signature")}
    if not cases:
        sys.exit(__doc__)
    failed = 0
    for folder, case in cases.items():
        try:
            problem = problem_of(folder, case)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        if problem:
            failed += 1
            print(f"{folder.name}: {problem:.400}", flush=True)
    print(f"{len(cases) - failed} of {len(cases)} cases pass")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
