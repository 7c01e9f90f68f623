import functools

import numpy as np

from tests.ops.cases.variables import hidden
from tests.ops.table import Scenario

ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)


def at_version(tf, number):
    """Make the graph an old one, so that TensorFlow runs ops that it has since removed."""
    graph = tf.compat.v1.get_default_graph()
    old = tf.compat.v1.GraphDef(versions={"producer": number})
    tf.graph_util.import_graph_def(old)
    assert graph.graph_def_versions.producer == number


class Chain:
    """A new TensorArray, and ops on it that run in the order in which they are made."""

    def __init__(self, tf, version, size, **attrs):
        self.tf, self.version, self.results = tf, version, []
        made = getattr(tf.raw_ops, f"TensorArray{version}")(size=size, dtype=tf.float32, **attrs)
        self.handle = made[0] if version == "V3" else made
        self.last = self.handle.op

    def then(self, name, **given):
        tf = self.tf
        if name != "Close":
            given["flow_in"] = 0.0
        if name in ("Read", "Gather", "Concat", "Pack"):
            given["dtype"] = tf.float32
        if "value" in given:
            given["value"] = hidden(tf, given["value"])
        version = "" if name == "GradWithShape" else self.version
        with tf.control_dependencies([self.last]):
            made = getattr(tf.raw_ops, f"TensorArray{name}{version}")(handle=self.handle, **given)
        outputs = tf.nest.flatten(made)
        self.last = getattr(outputs[0], "op", made)
        if name.startswith("Grad"):
            self.handle = outputs[0]
        else:
            self.results += outputs
        return self


def arrays(version):
    def build(tf):
        if version != "V3":
            at_version(tf, 15)
        new = functools.partial(Chain, tf, version)

        def full(**attrs):
            return new(3, **attrs).then("Scatter", indices=[2, 0, 1], value=ROWS)

        def gradient():
            return full().then("Grad", source="a").then("Write", index=1, value=[1.0, 2.0])

        def parts(lengths, size=None, **attrs):
            return new(size or len(lengths), **attrs).then("Split", value=ROWS, lengths=lengths)

        nothing = np.zeros(0, np.int32)
        chains = [
            full().then("Read", index=0).then("Size").then("Gather", indices=[2, 1]).then("Close"),
            full().then("Read", index=0).then("Read", index=0),
            full(clear_after_read=False).then("Read", index=0).then("Gather", indices=[0, 0]),
            full().then("Read", index=3),
            full().then("Read", index=-1),
            full().then("Write", index=0, value=[1.0, 2.0]),
            full().then("Write", index=3, value=[1.0, 2.0]),
            full(dynamic_size=True).then("Write", index=-1, value=[1.0, 2.0]),
            full(dynamic_size=True).then("Write", index=5, value=[1.0]).then("Size"),
            full().then("Gather", indices=[0], element_shape=[3]),
            full().then("Concat"),
            full().then("Close").then("Read", index=0),
            full(element_shape=[3]),
            new(2).then("Scatter", indices=[2, 0, 1], value=ROWS),
            new(2, dynamic_size=True)
            .then("Scatter", indices=[4, 0, 1], value=ROWS[:, 0])
            .then("Size"),
            new(2).then("Write", index=0, value=[1]),
            new(2).then("Write", index=0, value=[1.0]).then("Read", index=1),
            new(2)
            .then("Write", index=0, value=[1.0])
            .then("Gather", indices=[1, 0], element_shape=[1]),
            new(2)
            .then("Write", index=0, value=1.0)
            .then("Write", index=1, value=[1.0])
            .then("Gather", indices=[0, 1]),
            new(2, element_shape=[2]).then("Read", index=1),
            new(2, element_shape=[2])
            .then("Read", index=1)
            .then("Write", index=1, value=[1.0, 2.0]),
            new(0).then("Gather", indices=nothing, element_shape=[2]),
            new(0, element_shape=[2]).then("Gather", indices=nothing),
            new(0).then("Concat", element_shape_except0=[2]),
            new(0).then("Concat"),
            new(hidden(tf, -1)).then("Size"),
            parts([2, 0, 1]).then("Concat", element_shape_except0=[None]),
            parts([2, 1], 1, dynamic_size=True).then("Read", index=1),
            parts([2, 1], 3),
            parts([2, 2]),
            parts([2, 1])
            .then("Grad", source="a")
            .then("Write", index=1, value=ROWS[:1])
            .then("Concat"),
            gradient().then("Write", index=1, value=[3.0, 4.0]).then("Gather", indices=[0, 1, 2]),
            gradient().then("Write", index=1, value=[3.0]),
            gradient()
            .then("Write", index=1, value=[3.0, 4.0])
            .then("Grad", source="b")
            .then("Size"),
        ]
        if version == "V3":
            chains += [
                new(2, identical_element_shapes=True)
                .then("Write", index=0, value=[1.0])
                .then("Read", index=1),
                full(identical_element_shapes=True, dynamic_size=True).then(
                    "Write", index=3, value=[1.0]
                ),
                full()
                .then("GradWithShape", source="a", shape_to_prepend=[4])
                .then("Read", index=1),
            ]
        if version == "":
            chains += [new(size).then("Unpack", value=ROWS).then("Pack") for size in (3, 4)]
        return [chain.results for chain in chains]

    methods = ["", "Write", "Read", "Size", "Close", "Gather", "Scatter", "Concat", "Split", "Grad"]
    more = {"": ["TensorArrayPack", "TensorArrayUnpack"], "V3": ["TensorArrayGradWithShape"]}
    names = [f"TensorArray{name}{version}" for name in methods] + more.get(version, [])
    return Scenario(" ".join(names), build)


def stacks(version):
    def build(tf):
        def run(actions, capacity=-1):
            size = {"max_size": capacity} if version else {}
            handle = getattr(tf.raw_ops, f"Stack{version}")(elem_type=tf.int32, **size)
            results = []
            for action in actions:
                name = action if isinstance(action, str) else "Push"
                given = {"Push": {"elem": action}, "Pop": {"elem_type": tf.int32}}.get(name, {})
                with tf.control_dependencies(results[-1:]):
                    results.append(
                        getattr(tf.raw_ops, f"Stack{name}{version}")(handle=handle, **given)
                    )
            return results

        return [
            run([1, [2, 3], "Pop", 4, "Pop", "Pop", "Close"]),
            run([1, "Pop", "Pop"]),
            run([1, "Close", "Pop"]),
            run([1.5, "Pop"]),
            run([1, 2, "Pop"], capacity=1),
        ]

    return Scenario(" ".join(f"Stack{x}{version}" for x in ("", "Push", "Pop", "Close")), build)


def recurrence(tf):
    """A TF1 loop and its gradient, as TensorFlow itself builds them."""
    tf.compat.v1.disable_control_flow_v2()
    try:
        x, weight = hidden(tf, ROWS / 5), tf.constant([0.5, -0.25])
        inputs = tf.TensorArray(tf.float32, 3).unstack(x)

        def step(index, state, outputs):
            state = tf.tanh(state * weight + inputs.read(index))
            return index + 1, tf.ensure_shape(state, [2]), outputs.write(index, state)

        start = 0, tf.zeros([2]), tf.TensorArray(tf.float32, 3)
        states = tf.while_loop(lambda index, *rest: index < 3, step, start)[2].stack()
        return [[states], tf.gradients(states * states, [x, weight])]
    finally:
        tf.compat.v1.enable_control_flow_v2()


CASES = [
    Scenario("TensorArrayGradV3 StackPushV2 StackPopV2", recurrence),
    *map(arrays, ["V3", "V2", ""]),
    *map(stacks, ["V2", ""]),
]
