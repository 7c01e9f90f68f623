"""Check that each model still gives its expected output when trainable, and when saved again.

FOLDER holds cases: a case.json, the model, inputs.npz and expected.npz. With --gradients, also say
how many of a model's weights get a gradient.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import headrace


def arrays(path):
    with np.load(path) as stored:
        return [stored[f"arr_{index}"] for index in range(len(stored.files))]


def compare(results, folder, case, step):
    for name, want in zip(case["outputs"], arrays(folder / "expected.npz"), strict=True):
        got = np.asarray(results[name])
        if want.dtype.kind in "fc":
            is_close = np.allclose(got, want, case["rtol"], case["atol"], equal_nan=True)
        else:
            is_close = got.tolist() == want.tolist()
        assert got.shape == want.shape and is_close, f"{name} is wrong {step}"


def check(folder, with_gradients):
    case = json.loads((folder / "case.json").read_text(encoding="utf-8"))
    keys = ["signature"] if case.get("signature") else ["inputs", "outputs"]
    keys += ["tags"] if case["kind"] == "saved_model" else []
    model = headrace.load(folder / case["path"], trainable=True, **{key: case[key] for key in keys})
    feeds = dict(zip(case["inputs"], arrays(folder / "inputs.npz"), strict=True))
    with tempfile.TemporaryDirectory() as saved:
        model.save(saved)
        compare(headrace.load(saved)(feeds), folder, case, "after a save")
    with headrace.GradientTape(watch_accessed_variables=with_gradients) as tape:
        results = model(feeds)
    compare(results, folder, case, "on a tape")
    if not case.get("stateful"):
        compare(model(feeds), folder, case, "when trainable")
    if with_gradients:
        targets = [each for each in results.values() if each.dtype.is_floating]
        found = tape.gradient(targets, model.trainable_variables)
        count = sum(each is not None for each in found)
        print(f"{folder.name}: {count} of {len(found)} weights get a gradient")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gradients", action="store_true")
    options = parser.parse_args()
    cases, failed = sorted(options.folder.rglob("case.json")), 0
    for path in cases:
        try:
            check(path.parent, options.gradients)
        except Exception as error:
            failed += 1
            print(f"{path.parent.name}: {type(error).__name__}: {error}")
    print(f"{len(cases) - failed} of {len(cases)} cases pass")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
