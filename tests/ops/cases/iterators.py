from tests.ops.table import Scenario


def named(tf):
    numbers = tf.data.Dataset.range(2)
    kind, steps = numbers._flat_structure, []
    for make, get in (
        (tf.raw_ops.Iterator, tf.raw_ops.IteratorGetNext),
        (tf.raw_ops.IteratorV2, tf.raw_ops.IteratorGetNextSync),
    ):
        iterator = make(shared_name=make.__name__, container="", **kind)
        start = tf.raw_ops.MakeIterator(dataset=numbers._variant_tensor, iterator=iterator)
        element = get(iterator=iterator, **kind)
        steps += [element, [start], element, [start], element, element, element]
    optional = tf.raw_ops.IteratorGetNextAsOptional(iterator=iterator, **kind)
    has_value = tf.raw_ops.OptionalHasValue(optional=optional)
    value = tf.raw_ops.OptionalGetValue(optional=optional, **kind)
    return [*steps, [has_value], [start], [has_value, *value]]


def anonymous(tf):
    numbers = tf.data.Dataset.range(3, 5)
    kind = numbers._flat_structure
    handle, deleter = tf.raw_ops.AnonymousIteratorV2(**kind)
    elements = []
    for each in (
        handle,
        tf.raw_ops.AnonymousIterator(**kind),
        tf.raw_ops.AnonymousIteratorV3(**kind),
    ):
        start = tf.raw_ops.MakeIterator(dataset=numbers._variant_tensor, iterator=each)
        with tf.control_dependencies([start]):
            elements += tf.raw_ops.IteratorGetNext(iterator=each, **kind)
    with tf.control_dependencies(elements):
        step = [*elements, tf.raw_ops.DeleteIterator(handle=handle, deleter=deleter)]
    return [step, step]


def one_shot(tf):
    numbers = tf.data.Dataset.range(3).map(lambda x: x * x).batch(2)
    return [[tf.compat.v1.data.make_one_shot_iterator(numbers).get_next()]] * 3


def whole(tf):
    numbers, scale = tf.data.Dataset.range(4), tf.constant(2.0) + 1
    total = numbers.reduce(1.0, lambda state, x: state * scale + tf.cast(x, tf.float32))
    datasets = numbers.batch(4), numbers, numbers.take(0)
    return [[total], *([each.get_single_element()] for each in datasets)]


def table(tf):
    pairs = tf.data.Dataset.from_tensor_slices((["a", "b"], [1.5, 2.5]))
    made = tf.lookup.StaticHashTable(tf.data.experimental.DatasetInitializer(pairs), -1.0)
    return [[tf.compat.v1.tables_initializer()], [made.lookup(tf.constant(["b", "c", "a"]))]]


CASES = [
    Scenario(
        "Iterator IteratorV2 MakeIterator IteratorGetNext IteratorGetNextSync "
        "IteratorGetNextAsOptional",
        named,
    ),
    Scenario("AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3 DeleteIterator", anonymous),
    Scenario("OneShotIterator", one_shot),
    Scenario("DatasetToSingleElement ReduceDataset", whole),
    Scenario("InitializeTableFromDataset", table),
]
