import itertools

import numpy as np
from tensorflow.python.framework import op_def_registry

from headrace._src.core import registry
from tests.ops.cases.variables import both, hidden
from tests.ops.table import Scenario

SETTINGS = {"lr_power": -0.5, "epsilon": 0.01, "l2": 0.2, "beta1": 0.8, "beta2": 0.9, "rho": 0.7}
# Each entry changes what a good step is given.
CHANGES = [{}, {"l1": 0.0, "lr_power": -0.3}, {"lr": 0.0}, {"l2": -0.1}, {"indices": [4, 4, 4]}]


def optimiser(name):
    definition = op_def_registry.get(name)
    flags = [a.name for a in definition.attr if a.type == "bool" and a.name != "use_locking"]

    def build(tf):
        random, given, setting, reading = np.random.default_rng(0), {}, [], []
        for argument in definition.input_arg:
            if argument.is_ref or argument.type == tf.resource:
                start = random.uniform(*(-0.5, 0.5) if argument.name in SIGNED else (1, 2), (4, 2))
                ref, handle, sets, reads = both(tf, start.astype(np.float32))
                side = 0 if argument.is_ref else 1
                given[argument.name] = (ref, handle)[side]
                setting.append(sets[side])
                reading.append(reads[side])
            elif argument.name in ("grad", "delta"):
                gradient = argument.name
                given[gradient] = random.normal(size=(3 if "Sparse" in name else 4, 2)).astype("f")
            else:
                special = {"indices": [2, 0, 2], "global_step": 3, **SETTINGS}
                given[argument.name] = special.get(argument.name, 0.3)
        run = getattr(tf.raw_ops, name)
        first = [setting, [run(**given | {gradient: hidden(tf, [1.0])})]]
        if not name.startswith("Resource"):  # For a resource, TensorFlow has an internal error.
            first.insert(0, [run(**given)])
        changes = [each for each in CHANGES if not each or each.keys() & given.keys()]
        changes += [{flag: value} for flag in flags for value in (False, True)]
        changes = [{key: each[key] for key in each if key in (*given, *flags)} for each in changes]
        return first + list(
            itertools.chain(*([setting, [run(**given | each)], reading] for each in changes))
        )

    return Scenario(name, build)


SIGNED = ("var", "m", "mg", "mom", "linear", "gradient_accumulator")
CASES = [optimiser(name) for name, family in registry.families().items() if family == "optimisers"]
