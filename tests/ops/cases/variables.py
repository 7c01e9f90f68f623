import numpy as np

from tests.ops.table import Scenario

MATRIX = np.arange(1, 13).reshape(4, 3)


def resource(tf, dtype, shape=None):
    name = tf.compat.v1.get_default_graph().unique_name("shared")
    return tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=name)


def both(tf, value):
    """A reference and a resource, the step that sets both, and the step that reads both."""
    raw, value = tf.raw_ops, tf.constant(value)
    ref, handle = raw.VariableV2(shape=value.shape, dtype=value.dtype), resource(tf, value.dtype)
    setting = [raw.Assign(ref=ref, value=value), raw.AssignVariableOp(resource=handle, value=value)]
    return ref, handle, setting, [ref, raw.ReadVariableOp(resource=handle, dtype=value.dtype)]


def hidden(tf, value, dtype=None):
    """The value with no static shape, so that a wrong one gets as far as the kernel."""
    return tf.compat.v1.placeholder_with_default(tf.constant(value, dtype), None)


def resources(tf):
    raw, handle = tf.raw_ops, resource(tf, tf.float32)
    read = raw.ReadVariableOp(resource=handle, dtype=tf.float32)
    known, shape = raw.VarIsInitializedOp(resource=handle), raw.VariableShape(input=handle)
    add = raw.AssignAddVariableOp(resource=handle, value=[1.0, 2.0])
    gather = raw.ResourceGather(resource=handle, indices=[0], dtype=tf.float32)
    destroy = raw.DestroyResourceOp(resource=handle, ignore_lookup_error=False)
    with tf.control_dependencies([read]):
        later = raw.AssignSubVariableOp(resource=handle, value=[0.5, 0.25])
    with tf.control_dependencies([later]):
        after = raw.ReadVariableOp(resource=handle, dtype=tf.float32)
    return [
        *([each] for each in (known, read, shape, add, gather, destroy)),
        [raw.AssignVariableOp(resource=handle, value=[3.0, 4.0])],
        [known, read, shape, gather],
        [add],
        [read, after],
        [raw.DisableCopyOnRead(resource=handle)],
        [raw.AssignAddVariableOp(resource=handle, value=1.0)],
        [raw.AssignVariableOp(resource=handle, value=[1.0], validate_shape=True)],
        [raw.AssignVariableOp(resource=handle, value=[[1.0]])],
        [read, raw.VariableShape(input=handle, out_type=tf.int64)],
        [destroy],
        [known],
        [raw.DestroyResourceOp(resource=handle)],
    ]


def references(tf):
    raw, steps = tf.raw_ops, []
    for make in (raw.Variable, raw.VariableV2):
        ref = make(shape=[2], dtype=tf.int32)
        known, add = raw.IsVariableInitialized(ref=ref), raw.AssignAdd(ref=ref, value=[1, 2])
        wrong = raw.Assign(ref=ref, value=hidden(tf, [1, 2, 3]))
        steps += [[known], [ref + 1], [add], [wrong], [raw.Assign(ref=ref, value=[5, 2**31 - 1])]]
        steps += [[known], [add], [raw.AssignSub(ref=add, value=[3, 3])], [wrong], [ref]]
        steps += [[raw.Assign(ref=ref, value=[[7]], validate_shape=False)], [add]]
    first, second = (raw.VariableV2(shape=[], dtype=tf.string, shared_name="s") for _ in range(2))
    apart = raw.VariableV2(shape=[], dtype=tf.string, shared_name="s", container="other")
    return [*steps, [raw.Assign(ref=first, value="text")], [second], [tf.identity(apart)]]


def temporaries(tf):
    ref = tf.raw_ops.TemporaryVariable(shape=[2], dtype=tf.float32, var_name="sum")
    ref = tf.raw_ops.AssignAdd(ref=tf.raw_ops.Assign(ref=ref, value=[1.0, 2.0]), value=[1.0, 1.0])
    return [[tf.raw_ops.DestroyTemporaryVariable(ref=ref, var_name="sum")]] * 2


def gathers(tf):
    steps = []
    for value in (MATRIX.astype(np.float32), MATRIX.astype(bytes)):
        _, handle, setting, (_, read) = both(tf, value)
        common = {"resource": handle, "dtype": read.dtype}
        steps.append(setting)
        for indices in (2, [[3, 0], [1, 1]], np.zeros(0, int), [4], [-1]):
            steps.append([tf.raw_ops.ResourceGather(indices=indices, **common)])
        steps.append(
            [tf.raw_ops.ResourceGather(indices=[[2], [0], [1], [1]], batch_dims=1, **common)]
        )
        for indices in ([1, 2], [[3], [0]], [[0, 3]], [[0, 0, 0]]):
            steps.append([tf.raw_ops.ResourceGatherNd(indices=indices, **common)])
    return steps


def scatters(name):
    def build(tf):
        steps = []
        for dtype in (np.float32, np.int32):
            ref, handle, setting, reading = both(tf, (MATRIX * [50, -7, 1]).astype(dtype))
            for indices, updates in [
                ([2, 0, 2], [[2, 3, -4], [100, -2, 1], [-3, 5, 2]]),
                ([[1], [3]], 3),
                (1, [4, 5, 6]),
                (np.zeros(0, int), np.zeros((0, 3))),
                ([4], [[1, 1, 1]]),
                ([0], [1, 1, 1]),
            ]:
                given = {"indices": indices, "updates": hidden(tf, np.array(updates, dtype))}
                steps += [setting, [getattr(tf.raw_ops, f"Scatter{name}")(ref=ref, **given)]]
                steps += [[getattr(tf.raw_ops, f"ResourceScatter{name}")(resource=handle, **given)]]
                steps.append(reading)
        return steps

    return Scenario(f"Scatter{name} ResourceScatter{name}", build)


def division_by_zero(tf):
    _, handle, setting, _ = both(tf, [4, 6])
    return [setting, [tf.raw_ops.ResourceScatterDiv(resource=handle, indices=[0], updates=[0])]]


def nd_scatters(name):
    def build(tf):
        ref, handle, setting, reading = both(tf, MATRIX.astype(np.float32))
        steps = []
        for indices, updates, policy in [
            ([[0, 1], [3, 2], [0, 1]], [9.0, -1.0, 4.0], ""),
            ([[2]], [[0.0, 20.0, 8.0]], ""),
            ([[4, 0]], [1.0], ""),
            ([[4, 0], [1, 1]], [1.0, 2.0], "IGNORE"),
            ([[1]], [1.0], ""),
        ]:
            given = {
                "indices": indices,
                "updates": hidden(tf, updates),
                "bad_indices_policy": policy,
            }
            steps += [setting, [getattr(tf.raw_ops, f"ScatterNd{name}")(ref=ref, **given)]]
            steps += [
                [getattr(tf.raw_ops, f"ResourceScatterNd{name}")(ref=handle, **given)],
                reading,
            ]
        if name in ("Add", "Sub"):
            _, handle, setting, reading = both(tf, [True, True, False, False])
            given = {"indices": [[0], [1], [2], [3]], "updates": [True, False, True, False]}
            update = getattr(tf.raw_ops, f"ResourceScatterNd{name}")(ref=handle, **given)
            steps += [setting, [update], reading]
        return steps

    return Scenario(f"ScatterNd{name} ResourceScatterNd{name}", build)


def slices(tf):
    ref, handle, setting, reading = both(tf, MATRIX)
    steps = [setting]
    for begin, end, strides, value, masks in [
        ([0, 2], [4, 0], [2, -1], [[20, 21], [22, 23]], {}),
        ([1], [2], [1], [7, 8, 9], {"shrink_axis_mask": 1}),
        ([0, 1], [0, 0], [1, 1], [[5, 6]], {"ellipsis_mask": 1, "end_mask": 2}),
        ([0], [2], [1], [1, 2], {}),
    ]:
        given = {"begin": begin, "end": end, "strides": strides, **masks}
        given["value"] = hidden(tf, value, tf.int64)
        steps += [[tf.raw_ops.StridedSliceAssign(ref=ref, **given)]]
        steps += [[tf.raw_ops.ResourceStridedSliceAssign(ref=handle, **given)], reading]
    return steps


def counters(tf):
    ref, handle, setting, reading = both(tf, 1)
    first = [tf.raw_ops.CountUpTo(ref=ref, limit=3)]
    second = [tf.raw_ops.ResourceCountUpTo(resource=handle, limit=3, T=tf.int32)]
    return [setting, *[first, second] * 3, reading]


CASES = [
    Scenario(
        "VarHandleOp ReadVariableOp AssignVariableOp AssignAddVariableOp AssignSubVariableOp"
        " VarIsInitializedOp VariableShape DestroyResourceOp DisableCopyOnRead",
        resources,
    ),
    Scenario("Variable VariableV2 Assign AssignAdd AssignSub IsVariableInitialized", references),
    Scenario("TemporaryVariable DestroyTemporaryVariable", temporaries),
    Scenario("ResourceGather ResourceGatherNd", gathers),
    *map(scatters, ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]),
    Scenario("ResourceScatterDiv", division_by_zero),
    *map(nd_scatters, ["Update", "Add", "Sub", "Min", "Max"]),
    Scenario("StridedSliceAssign ResourceStridedSliceAssign", slices),
    Scenario("CountUpTo ResourceCountUpTo", counters),
]
