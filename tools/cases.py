"""Published models with what TensorFlow computed, which several checks run.

A case is any folder with a case.json, the model, inputs.npz and expected.npz.
"""

import json
import time
from pathlib import Path

import numpy as np


class WrongResult(Exception):
    pass


class Case:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        self.facts = json.loads((folder / "case.json").read_text(encoding="utf-8"))
        self.path = folder / self.facts["path"]

    @property
    def load_options(self):
        """The keywords for `headrace.load`."""
        keys = ["signature"] if self.facts.get("signature") else ["inputs", "outputs"]
        keys += ["tags"] if self.facts["kind"] == "saved_model" else []
        return {key: self.facts[key] for key in keys}

    @property
    def feeds(self):
        return self._arrays("inputs", "inputs.npz")

    def _arrays(self, side, file):
        with np.load(self.folder / file) as stored:
            return {name: stored[f"arr_{at}"] for at, name in enumerate(self.facts[side])}

    def calls(self, count):
        """Their numbers. Only the first result of a model with state is known."""
        return range(1, 2 if self.facts.get("stateful") else count + 1)

    def compare(self, results, when):
        for name, want in self._arrays("outputs", "expected.npz").items():
            if problem := self._difference(results[name], want):
                raise WrongResult(f"{name}, {when}: {problem}")

    def _difference(self, got, want):
        got = np.array(got, object) if isinstance(got, bytes) else np.asarray(got)
        if got.shape != want.shape:
            return f"shape {got.shape}, expected {want.shape}"
        if want.dtype.kind != "S" and got.dtype != want.dtype:
            return f"dtype {got.dtype}, expected {want.dtype}"
        if want.dtype.kind not in "fc":
            return None if got.tolist() == want.tolist() else "values differ"
        is_close = np.allclose(got, want, self.facts["rtol"], self.facts["atol"], equal_nan=True)
        return None if is_close else f"off by up to {np.abs(got - want).max():.3g}"


def below(*folders):
    return [Case(x.parent) for each in folders for x in sorted(Path(each).rglob("case.json"))]


def check_each(cases, check):
    """Print each failure, and give the exit status. To find no case is a failure too."""
    failures, start = 0, time.monotonic()
    for case in cases:
        try:
            check(case)
        except Exception as error:
            failures += 1
            print(f"{case.name}: {type(error).__name__}: {error!s:.400}", flush=True)
    seconds = time.monotonic() - start
    print(f"{len(cases) - failures} of {len(cases)} cases pass, in {seconds:.0f} s")
    return int(failures > 0 or not cases)
