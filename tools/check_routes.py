"""Run every frozen graph among some cases through `import_graph_def` and `Session`.

    check_routes.py FOLDER [--only TEXT]

A case is a folder with a case.json, inputs.npz and expected.npz. All run in this one process.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

import headrace as tf


def arrays(path: Path) -> list[Any]:
    with np.load(path) as stored:
        return [stored[f"arr_{index}"] for index in range(len(stored.files))]


def difference(got: Any, want: Any, case: dict[str, Any]) -> str | None:
    got = np.array(got, object) if isinstance(got, bytes) else np.asarray(got)
    if got.shape != want.shape:
        return f"shape {got.shape}, expected {want.shape}"
    if want.dtype.kind == "S":
        return None if got.tolist() == want.tolist() else "strings differ"
    if got.dtype != want.dtype:
        return f"dtype {got.dtype}, expected {want.dtype}"
    if want.dtype.kind not in "fc":
        return None if np.array_equal(got, want) else "values differ"
    is_close = np.allclose(got, want, case["rtol"], case["atol"], equal_nan=True)
    return None if is_close else f"off by up to {np.abs(got - want).max():.3g}"


def problem_with(folder: Path, case: dict[str, Any]) -> str | None:
    path, graph_def = folder / case["path"], tf.compat.v1.GraphDef()
    if path.suffix in (".pbtxt", ".txt"):
        text_format.Parse(path.read_bytes(), graph_def)
    else:
        graph_def.ParseFromString(path.read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    feeds = dict(zip(case["inputs"], arrays(folder / "inputs.npz"), strict=True))
    with tf.compat.v1.Session(graph=graph) as session:
        results = session.run(case["outputs"], feeds)
    expected = arrays(folder / "expected.npz")
    for name, got, want in zip(case["outputs"], results, expected, strict=True):
        if problem := difference(got, want, case):
            return f"WRONG: {name}: {problem}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="run the cases with this text in their names")
    options = parser.parse_args()
    count, failures, start = 0, 0, time.monotonic()
    for path in sorted(options.folder.rglob("case.json")):
        case = json.loads(path.read_text(encoding="utf-8"))
        if case["kind"] != "graphdef" or options.only not in path.parent.name:
            continue
        count += 1
        try:
            problem = problem_with(path.parent, case)
        except Exception as error:
            problem = f"{type(error).__name__}: {str(error)[:300]}"
        if problem:
            failures += 1
            print(f"{path.parent.name}: {problem}", flush=True)
    print(f"{count - failures} of {count} frozen cases pass, in {time.monotonic() - start:.0f} s")
    return int(failures > 0 or not count)


if __name__ == "__main__":
    sys.exit(main())
