import numpy as np

from tests.ops.cases.variables import hidden
from tests.ops.table import Scenario


def methods(tf, maker, version, types, **attrs):
    """A function that makes a step on a new queue."""
    declared = types[1:] if maker == "PriorityQueue" else types
    handle = getattr(tf.raw_ops, maker + version)(component_types=declared, **attrs)

    def step(name, *components, **given):
        if components:
            given["components"] = list(map(hidden, [tf] * 9, components, types))
        if name.startswith("Dequeue"):
            given["component_types"] = types
        return tf.nest.flatten(getattr(tf.raw_ops, f"Queue{name}{version}")(handle=handle, **given))

    return step


def in_order(version):
    def build(tf):
        types = [tf.int32, tf.string]
        step = methods(tf, "FIFOQueue", version, types, shapes=[[2], []], capacity=9)
        loose = methods(tf, "FIFOQueue", version, types)
        return [
            step("Enqueue", [1, 2], "a"),
            step("Enqueue", [1], "a"),
            step("EnqueueMany", np.arange(10).reshape(5, 2), list("bcdef")),
            step("EnqueueMany", [[1, 2]], ["a", "b"]),
            step("Size") + step("IsClosed"),
            step("Dequeue"),
            *(step("DequeueMany", n=hidden(tf, n)) for n in (2, 0, -1)),
            step("DequeueUpTo", n=1),
            step("Close"),
            step("Close"),
            step("Close", cancel_pending_enqueues=True),
            step("Enqueue", [1, 2], "a"),
            step("EnqueueMany", np.zeros((0, 2)), []),
            step("DequeueMany", n=3),
            step("Size") + step("IsClosed"),
            step("DequeueUpTo", n=3),
            step("DequeueUpTo", n=3),
            step("Dequeue"),
            loose("Enqueue", 1, ["a"]),
            loose("DequeueMany", n=1),
            loose("Dequeue"),
        ]

    names = [
        "Enqueue",
        "EnqueueMany",
        "Dequeue",
        "DequeueMany",
        "DequeueUpTo",
        "Close",
        "Size",
        "IsClosed",
    ]
    return Scenario(
        " ".join([f"FIFOQueue{version}", *(f"Queue{x}{version}" for x in names)]), build
    )


def padding(version):
    def build(tf):
        shapes = [[None, 2], [None]]
        step = methods(tf, "PaddingFIFOQueue", version, [tf.float32, tf.string], shapes=shapes)
        return [
            *(step("Enqueue", np.ones((n, 2)), ["x"] * (3 - n)) for n in (1, 3, 0, 2)),
            step("Enqueue", np.ones((1, 3)), ["x"]),
            *(step("DequeueMany", n=n) for n in (0, 3, 1)),
        ]

    return Scenario(f"PaddingFIFOQueue{version}", build)


def shuffling(version):
    def build(tf):
        attrs = {"shapes": [[]], "min_after_dequeue": 5, "seed": 3, "seed2": -4}
        step = methods(tf, "RandomShuffleQueue", version, [tf.int32], **attrs)
        return [
            step("EnqueueMany", np.arange(1200)),
            step("Dequeue"),
            step("DequeueMany", n=1190),
            step("Close"),
            step("DequeueMany", n=10),
            step("DequeueUpTo", n=10),
        ]

    return Scenario(f"RandomShuffleQueue{version}", build)


def priorities(version):
    def build(tf):
        step = methods(tf, "PriorityQueue", version, [tf.int64, tf.int32], shapes=[[]])
        return [
            step("EnqueueMany", np.arange(30) * 7 % 4, np.arange(30)),
            step("Dequeue"),
            step("Enqueue", -1, 99),
            step("DequeueMany", n=20),
            step("Close"),
            step("DequeueMany", n=20),
            step("Dequeue"),
        ]

    return Scenario(f"PriorityQueue{version}", build)


def mutexes(tf):
    section, count = tf.CriticalSection(), tf.Variable(0)
    bump = section.execute(lambda: count.assign_add(1))
    return [[count.initializer], [bump], [bump]]


def clock(tf):
    first = tf.timestamp()
    with tf.control_dependencies([first]):
        return [[first > 1.6e9, first < 1e10, tf.timestamp() >= first]]


CASES = [
    *(
        make(version)
        for make in (in_order, padding, shuffling, priorities)
        for version in ("V2", "")
    ),
    Scenario("MutexV2 MutexLock ConsumeMutexLock", mutexes),
    Scenario("Timestamp", clock),
]
