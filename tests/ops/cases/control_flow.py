from tests.ops.table import Scenario


def traced(tf, function, *specs):
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def opaque(tf, value):
    """The value, hidden from constant folding."""
    value = tf.constant(value)
    noise = tf.random.uniform([]) > 2
    return tf.where(noise, tf.zeros_like(value), value)


def calls(tf):
    double = traced(tf, lambda x: (x * 2, x), tf.TensorSpec([None]))
    double.add_to_graph()
    arguments = {"args": [opaque(tf, [1.0, 2.0])], "Tout": [tf.float32] * 2, "f": double}
    return [
        tf.raw_ops.PartitionedCall(**arguments),
        tf.raw_ops.StatefulPartitionedCall(**arguments),
    ]


def branches(tf):
    sides = [traced(tf, lambda x, k=k: x * k, tf.TensorSpec([])) for k in (2.0, 3.0, 4.0)]
    for side in sides:
        side.add_to_graph()
    common = {"input": [opaque(tf, 5.0)], "Tout": [tf.float32]}
    conditions = [True, False, 0, 2.5, [0], [[]]]
    return [
        op(cond=hide(condition), then_branch=sides[0], else_branch=sides[1], **common)
        for op in (tf.raw_ops.If, tf.raw_ops.StatelessIf)
        for condition in conditions
        for hide in (tf.constant, lambda value: opaque(tf, value))
    ] + [
        op(branch_index=hide(index), branches=sides, **common)
        for op in (tf.raw_ops.Case, tf.raw_ops.StatelessCase)
        for index in (0, 1, -1, 7)
        for hide in (tf.constant, lambda value: opaque(tf, value))
    ]


def loops(tf):
    specs = tf.TensorSpec([], tf.int32), tf.TensorSpec([None])
    test = traced(tf, lambda i, x: i < 3, *specs)
    grow = traced(tf, lambda i, x: (i + 1, tf.concat([x, x * 2], 0)), *specs)
    add = traced(tf, lambda i, x: x + tf.cast(i, tf.float32), *specs)
    for function in (test, grow, add):
        function.add_to_graph()
    start = tf.constant([1.0])
    return [
        op(input=[tf.constant(first), start], cond=test, body=grow)
        for op in (tf.raw_ops.While, tf.raw_ops.StatelessWhile)
        for first in (0, 5)
    ] + [
        tf.raw_ops.For(start=a, limit=b, delta=c, input=[start], body=add)
        for a, b, c in [(0, 5, 2), (5, 0, -1), (2, 2, 0), (0, 5, -1)]
    ]


def truths(tf):
    unused = tf.raw_ops.FakeParam(dtype=tf.float32, shape=[2])
    return [[tf.raw_ops.ToBool(input=x) for x in ("", "a", 0.0, [0], [])] + [unused.op]]


def switches(tf):
    steps = []
    for choice in (True, False):
        false, true = tf.raw_ops.Switch(data=opaque(tf, 3), pred=opaque(tf, choice))
        with tf.control_dependencies([true + 1]):
            trigger = tf.raw_ops.ControlTrigger()
        with tf.control_dependencies([trigger]):
            after = tf.constant(9)
        merged = tf.raw_ops.Merge(inputs=[true * 2, -false])
        steps += [list(merged), [true], [false], [after], list(tf.raw_ops.Merge(inputs=[true]))]
    return steps


def frame(tf, operations, start, advance):
    """A loop built by hand from `operations`: Enter, Merge, Switch, NextIteration and Exit."""
    enter, merge, switch, next_iteration, leave = operations
    name = tf.compat.v1.get_default_graph().unique_name("frame")
    entered = enter(data=start, frame_name=name)
    merged = merge(inputs=[entered, entered]).output
    limit = tf.raw_ops.Enter(data=10, frame_name=name, is_constant=True)
    three = tf.raw_ops.Enter(data=3, frame_name=name, is_constant=True)
    done, going = switch(data=merged, pred=tf.raw_ops.LoopCond(input=merged < limit))
    merged.op._update_input(1, next_iteration(data=advance(going, three)))
    return leave(data=done)


def frames(tf):
    names = ["Enter", "Merge", "Switch", "NextIteration", "Exit"]
    plain = [getattr(tf.raw_ops, name) for name in names]
    by_reference = [getattr(tf.raw_ops, f"Ref{name}") for name in names]
    variable = tf.raw_ops.VariableV2(shape=[], dtype=tf.int32)
    counted = frame(tf, by_reference, variable, lambda x, k: tf.raw_ops.AssignAdd(ref=x, value=k))
    return [
        [frame(tf, plain, 1, tf.multiply)],
        [tf.raw_ops.Assign(ref=variable, value=2)],
        [counted],
        [variable],
    ]


CASES = [
    Scenario("PartitionedCall StatefulPartitionedCall", calls),
    Scenario("If StatelessIf Case StatelessCase", branches),
    Scenario("While StatelessWhile For", loops),
    Scenario("ToBool FakeParam", truths),
    Scenario("Switch Merge ControlTrigger", switches),
    Scenario(
        "Enter Exit NextIteration LoopCond RefEnter RefExit RefNextIteration RefSwitch RefMerge",
        frames,
    ),
]
