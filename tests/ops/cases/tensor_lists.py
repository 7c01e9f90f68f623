import numpy as np

from tests.ops.cases.variables import hidden
from tests.ops.table import Scenario

ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)


def shown(tf, handle, dtype="float32"):
    """A step with all that can be learnt about a list."""
    raw = tf.raw_ops
    return [
        raw.TensorListLength(input_handle=handle),
        raw.TensorListElementShape(input_handle=handle, shape_type=tf.int64),
        raw.TensorListStack(input_handle=handle, element_shape=-1, element_dtype=dtype),
    ]


def opaque(tf, handle):
    """The list, with nothing known about it before it runs."""
    return tf.compat.v1.placeholder_with_default(handle, None)


def items(tf):
    raw, steps = tf.raw_ops, []
    for shape in (-1, [-1], [2]):
        fresh = raw.TensorListReserve(element_shape=shape, num_elements=3, element_dtype=tf.float32)
        fresh = opaque(tf, fresh)
        one = raw.TensorListSetItem(input_handle=fresh, index=1, item=[1.0, 2.0])
        changed = [
            raw.TensorListSetItem(input_handle=one, index=index, item=hidden(tf, item), **more)
            for index, item, more in [
                (1, [5.0, 6.0], {}),
                (0, [5.0], {}),
                (3, [5.0, 6.0], {}),
                (-1, [5.0, 6.0], {}),
                (4, [5.0, 6.0], {"resize_if_index_out_of_bounds": True}),
                (0, [5, 6], {}),
            ]
        ]
        changed += [raw.TensorListResize(input_handle=one, size=size) for size in (1, 2, 300, -1)]
        steps += [shown(tf, fresh), *(shown(tf, each) + shown(tf, one) for each in changed)]
        steps += [
            [
                raw.TensorListGetItem(
                    input_handle=h, index=i, element_shape=s, element_dtype=tf.float32
                )
            ]
            for h in (fresh, one)
            for i, s in [(1, -1), (0, -1), (0, [2]), (0, hidden(tf, [3])), (3, -1), (-1, -1)]
        ]
    return steps


def pushes(tf):
    raw = tf.raw_ops
    handle = raw.EmptyTensorList(element_shape=[-1], max_num_elements=2, element_dtype=tf.string)
    lists = [opaque(tf, handle)]
    for item in (["a", "b"], ["c", "d"], ["e", "f"]):
        lists.append(raw.TensorListPushBack(input_handle=lists[-1], tensor=item))
    lists.append(raw.TensorListPushBack(input_handle=lists[0], tensor="scalar"))
    lists.append(raw.TensorListResize(input_handle=lists[1], size=2))
    steps = [shown(tf, each, tf.string) for each in lists]
    for each in lists:
        rest, item = raw.TensorListPopBack(
            input_handle=each, element_shape=[2], element_dtype=tf.string
        )
        steps.append([item, raw.TensorListLength(input_handle=rest)])
    return steps


def stacks(tf):
    raw, steps = tf.raw_ops, []
    for tensor, shape in [
        (ROWS, [-1]),
        (ROWS, [3]),
        (ROWS[0], np.zeros(0, np.int32)),
        (ROWS[:0], [2]),
        (ROWS[:0], -1),
        (ROWS[:, :0], -1),
        (np.array([b"x", b"yz"], object), -1),
        (1.0, -1),
    ]:
        tensor = hidden(tf, tensor)
        handle = opaque(tf, raw.TensorListFromTensor(tensor=tensor, element_shape=shape))
        common = {"input_handle": handle, "element_dtype": tensor.dtype}
        steps.append(shown(tf, handle, tensor.dtype))
        steps.append([raw.TensorListStack(element_shape=[2], num_elements=3, **common)])
        for indices in ([1, 1, 0], np.zeros(0, np.int32), [3]):
            steps.append([raw.TensorListGather(indices=indices, element_shape=-1, **common)])
    return steps


def scatters(tf):
    raw, lists = tf.raw_ops, []
    for indices in ([4, 0, 2], [1, 1, 0], [0, 1], [0, -1, 1]):
        given = {"tensor": ROWS, "indices": hidden(tf, indices)}
        lists.append(raw.TensorListScatter(element_shape=[2], **given))
        for length in (-1, 3, 7, -2):
            lists.append(raw.TensorListScatterV2(element_shape=-1, num_elements=length, **given))
        for length in (4, 600) if min(indices) >= 0 else ():
            into = raw.TensorListFromTensor(tensor=tf.ones([length, 2]), element_shape=[2])
            lists.append(raw.TensorListScatterIntoExistingList(input_handle=into, **given))
    return [shown(tf, each) for each in lists]


def concatenations(tf):
    raw, steps = tf.raw_ops, []
    for lengths, shape, size in [
        ([2, 0, 1], -1, 3),
        ([2, 1], [-1, 2], 3),
        ([1, 1, 1], [-1, -1], 4),
        ([1, 1, 1], [1, 2], 4),
        ([3], [-1, 2], 0),
        ([2, 2], -1, 2),
        ([1, 1], -1, 2),
        ([3], [-1, 3], 1),
    ]:
        handle = raw.TensorListSplit(tensor=hidden(tf, ROWS), element_shape=shape, lengths=lengths)
        handle = raw.TensorListResize(input_handle=opaque(tf, handle), size=size)
        common = {"input_handle": handle, "element_dtype": tf.float32}
        # TensorFlow's first version refuses a list whose shape is fully declared.
        for given in (None, [None, 2]) if shape != [1, 2] else ():
            steps.append(list(raw.TensorListConcat(element_shape=given, **common)))
        for leading in (np.zeros(0, np.int64), [0, 0, 4, 5]):
            steps.append(
                list(raw.TensorListConcatV2(element_shape=-1, leading_dims=leading, **common))
            )
    return steps


def batches(tf):
    raw = tf.raw_ops
    lists = tf.stack(
        [raw.TensorListFromTensor(tensor=ROWS[k:], element_shape=[2]) for k in range(3)]
    )
    pushed = raw.TensorListPushBackBatch(input_handles=lists, tensor=-ROWS)
    joined = raw.TensorListConcatLists(input_a=pushed, input_b=lists, element_dtype=tf.float32)
    short = raw.TensorListPushBackBatch(input_handles=lists, tensor=hidden(tf, ROWS[:2]))
    return [shown(tf, each) for batch in (pushed, joined, short) for each in tf.unstack(batch, 3)]


def optionals(tf):
    raw = tf.raw_ops
    full = opaque(tf, raw.OptionalFromValue(components=[ROWS, "a"]))
    both = [tf.float32, tf.string]
    return [[raw.OptionalHasValue(optional=each) for each in (full, raw.OptionalNone())]] + [
        raw.OptionalGetValue(optional=optional, output_types=types, output_shapes=shapes)
        for optional, types, shapes in [
            (full, both, [[None, 2], []]),
            (full, both, [[None, 3], []]),
            (full, both[::-1], [None, None]),
            (full, both[:1], [None]),
            (raw.OptionalNone(), both, [None, None]),
        ]
    ]


def loop(tf):
    """A list that outgrows a chunk, read from one end and written from the other."""

    @tf.function(autograph=False)
    def run(x):
        source = tf.TensorArray(tf.float32, 300).unstack(x)
        step = lambda i, out: (i + 1, out.write(299 - i, source.read(i) * 2))  # noqa: E731
        start = 0, tf.TensorArray(tf.float32, 300)
        return tf.while_loop(lambda i, out: i < 300, step, start)[1].stack()

    return [[run(tf.range(300.0))]]


CASES = [
    Scenario(
        "TensorListReserve TensorListSetItem TensorListGetItem TensorListResize TensorListLength"
        " TensorListElementShape",
        items,
    ),
    Scenario("EmptyTensorList TensorListPushBack TensorListPopBack", pushes),
    Scenario("TensorListFromTensor TensorListStack TensorListGather", stacks),
    Scenario("TensorListScatter TensorListScatterV2 TensorListScatterIntoExistingList", scatters),
    Scenario("TensorListSplit TensorListConcat TensorListConcatV2", concatenations),
    Scenario("TensorListPushBackBatch TensorListConcatLists", batches),
    Scenario("OptionalFromValue OptionalNone OptionalHasValue OptionalGetValue", optionals),
    Scenario("TensorListSetItem", loop),
]
