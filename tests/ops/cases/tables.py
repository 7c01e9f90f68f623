import tempfile

import numpy as np

from tests.ops.cases.files import SCRATCH
from tests.ops.cases.variables import hidden
from tests.ops.table import Scenario


class Handle:
    """The ops on one table, of the version that suits its handle."""

    def __init__(self, tf, maker, key_dtype, value_dtype, **attrs):
        self.tf, self.types = tf, (key_dtype, value_dtype)
        attrs |= {} if "empty_key" in attrs else {"key_dtype": key_dtype}
        made = getattr(tf.raw_ops, maker)(value_dtype=value_dtype, **attrs)
        self.version = "V2" if made.dtype == tf.resource else ""
        self.handle = (
            self.tf.compat.v1.placeholder_with_default(made, None) if self.version else made
        )

    def op(self, name, **given):
        return getattr(self.tf.raw_ops, name + self.version)(table_handle=self.handle, **given)

    def pair(self, keys, values):
        return map(hidden, [self.tf] * 2, (keys, values), self.types)

    def write(self, name, keys, values):
        keys, values = self.pair(keys, values)
        return [self.op(name, keys=keys, values=values)]

    def find(self, keys, default):
        keys, default = self.pair(keys, default)
        return [self.op("LookupTableFind", keys=keys, default_value=default), *self.size()]

    def size(self):
        return [self.op("LookupTableSize")]

    def remove(self, keys):
        keys = hidden(self.tf, keys, self.types[0])
        return [self.op("LookupTableRemove", keys=keys)] if self.version else self.size()

    def export(self):
        return list(self.op("LookupTableExport", Tkeys=self.types[0], Tvalues=self.types[1]))

    def sorted_export(self):
        keys, values = self.export()
        order = self.tf.raw_ops.TopKV2(input=keys, k=self.tf.size(keys)).indices
        return [self.tf.gather(keys, order), self.tf.gather(values, order)]


def fixed(version):
    def build(tf):
        words = Handle(tf, f"HashTable{version}", tf.string, tf.int64)
        clash = Handle(tf, f"HashTable{version}", tf.string, tf.int64)
        empty = Handle(tf, f"HashTable{version}", tf.string, tf.int64)
        steps = [
            words.find(["a"], -1),
            words.size(),
            words.export(),
            words.write("InitializeTable", ["a", "b"], [1]),
            words.write("InitializeTable", ["a", "b", "", "a\0"], [1, 2, 3, 4]),
            words.find([["b", "z"], ["", "a\0"]], -1),
            words.find("a", -1),
            words.find([], -1),
            words.find(["y", "z"], [7, 8]),
            words.find(["y", "z"], [7]),
            words.write("LookupTableImport", ["w", "x", "y", "z"], [5, 6, 7, 8]),
            words.write("InitializeTable", ["a"], [1]),
            words.write("LookupTableInsert", ["c"], [3]),
            words.remove(["a"]),
            words.find(["a", "w"], -1),
            [words.op("LookupTableFind", keys=hidden(tf, [1]), default_value=0)],
            clash.write("InitializeTable", ["a", "a"], [1, 2]),
            clash.write("LookupTableImport", ["a", "a"], [1, 1]),
            clash.find(["a"], 0),
            empty.write("LookupTableImport", [], []),
            empty.find(["a"], 0),
        ]
        ends = [-(2**63), 2**63 - 1]
        for keys in (np.arange(-20, 60, 2), np.array([*ends, 0, 5, 10**12]), np.array(ends[1:])):
            numbers = Handle(tf, f"HashTable{version}", tf.int64, tf.string)
            steps += [
                numbers.write("LookupTableImport", keys, keys.astype(bytes).astype(object)),
                numbers.find([*range(-30, 70), *ends], "none"),
                numbers.sorted_export(),
            ]
        return steps

    names = "HashTable InitializeTable LookupTableFind LookupTableSize LookupTableImport"
    return Scenario(" ".join(name + version for name in names.split()), build)


def mutable(version):
    def build(tf):
        scalars = Handle(tf, f"MutableHashTable{version}", tf.int64, tf.float32)
        many = np.arange(100)
        vectors = Handle(
            tf, f"MutableHashTableOfTensors{version}", tf.string, tf.int32, value_shape=[2]
        )
        return [
            scalars.find(many, 0.5),
            scalars.export(),
            scalars.write("LookupTableInsert", [[3, 9], [3, 50]], [[1, 2], [3, 4]]),
            scalars.find(many, -many),
            scalars.remove([9, 9, 11]),
            scalars.find(many, 0.5),
            scalars.write("LookupTableInsert", [7, 8, 50], [5, 6, 7]),
            scalars.write("LookupTableInsert", [7, 8], [5]),
            scalars.find(many, 0.5),
            scalars.sorted_export(),
            scalars.write("LookupTableImport", [1], [2]),
            scalars.find([1, 3], 0),
            vectors.export(),
            vectors.write("LookupTableInsert", ["a", "b"], [[1, 2], [3, 4]]),
            vectors.write("LookupTableInsert", ["a", "b"], [1, 2]),
            vectors.find([["b", "c"]], [8, 9]),
            vectors.find(["c", "a", "d"], [[5, 6], [7, 8], [9, 10]]),
            vectors.find("a", [0, 0]),
            vectors.find(["a"], 0),
        ]

    names = "MutableHashTable MutableHashTableOfTensors LookupTableInsert LookupTableExport"
    names = [name + version for name in names.split()]
    return Scenario(" ".join(names + ["LookupTableRemoveV2"] * bool(version)), build)


def dense(tf):
    steps = []
    for dtype, keys, shape in [
        (tf.int64, [-1, -2, 5, 13, -7, 21, 2**40], []),
        (tf.string, ["", "gone", "a", "bb", "ccc", "d", "e"], [2]),
        (tf.int32, [[0, 0], [0, 1], [1, 0], [2, -3], [4, 5], [6, 7], [8, 9]], []),
    ]:
        markers = {
            "empty_key": tf.constant(keys[0], dtype),
            "deleted_key": tf.constant(keys[1], dtype),
        }
        table, copy = (
            Handle(
                tf,
                "MutableDenseHashTableV2",
                dtype,
                tf.float32,
                value_shape=shape,
                initial_num_buckets=4,
                **markers,
            )
            for _ in range(2)
        )
        values, default = np.arange(4 * np.prod(shape)).reshape(4, *shape), np.full(shape, -1.0)
        buckets, contents = table.export()
        steps += [
            [buckets],
            table.write("LookupTableInsert", keys[2:6], values),
            [buckets],
            table.find(keys[2:], default),
            table.find(keys[5:], values[2:]),
            table.find(keys[:1], default),
            table.write("LookupTableInsert", keys[1:2], values[:1]),
            table.remove(keys[3:4]),
            [copy.op("LookupTableImport", keys=buckets, values=contents)],
            copy.find(keys[2:], default),
        ]
    return steps


def first_dense(tf):
    """TensorFlow now refuses this version whatever it is given; test_state.py runs ours."""
    attrs = {"empty_key": "", "initial_num_buckets": 3}
    return [Handle(tf, "MutableDenseHashTable", tf.string, tf.int64, **attrs).size()]


def anonymous(tf):
    steps = []
    markers = {"empty_key": "", "deleted_key": "-"}
    for maker, attrs, value in [
        ("AnonymousHashTable", {}, 1),
        ("AnonymousMutableHashTable", {}, 1),
        ("AnonymousMutableHashTableOfTensors", {"value_shape": [2]}, [1, 2]),
        ("AnonymousMutableDenseHashTable", markers, 1),
    ]:
        table = Handle(tf, maker, tf.string, tf.int64, **attrs)
        name = "InitializeTable" if maker == "AnonymousHashTable" else "LookupTableInsert"
        with tf.control_dependencies(table.write(name, ["a"], [value])):
            steps.append(table.find(["a", "b"], np.zeros_like(value)))
        steps.append(table.size())
    return steps


def text_files(version):
    def build(tf):
        steps = []
        words, numbers = (tf.string, tf.int64, -2, -1), (tf.int64, tf.string, -1, -2)
        for text, (key_dtype, value_dtype, key_index, value_index), attrs in [
            (b"a\nb\nc", words, {}),
            (b"a\r\nb\r\nc\r\n", words, {"offset": 5}),
            (b"\xef\xbb\xbfa\n b \nc\rd\n\xff\te\n", numbers, {"offset": 1}),
            (b"a\r\r\n\rb\nc\r", numbers, {}),
            (b"a\nb\r\r", numbers, {}),
            (b"a\n\r\nb", words, {}),
            (b"a\n\nb\n", words, {}),
            (b"a\nb\n\n", words, {}),
            (b"a\nb\n\r", words, {}),
            (b"a\nb\n\nc\n", words, {"vocab_size": 2}),
            (b"a\nb\n", words, {"vocab_size": 3}),
            (b"a\nb\n", words, {"vocab_size": 0}),
            (b"a\nb\na\n", words, {}),
            (b"", words, {}),
            (None, words, {}),
            (b"a\t7\tx\nb\t -8 \n\t+9\n", (tf.string, tf.int64, 0, 1), {"offset": 2}),
            (b"a,7\nb,8\na,7\n", (tf.string, tf.int32, 0, 1), {"delimiter": ",", "offset": 2}),
            (b"1.5 a\n-inf b\n1e3 c\n", (tf.string, tf.float32, 1, 0), {"delimiter": " "}),
            (b"a\t7\nb\n", (tf.string, tf.int64, 0, 1), {}),
            (b"a\t7.0\n", (tf.string, tf.int64, 0, 1), {}),
            (b"2\n0\n", (tf.int64, tf.int64, -2, -1), {"offset": 1}),
            (b"2\n0\n", (tf.string, tf.int64, -2, -2), {}),
            (b"a\n", (tf.string, tf.int32, -2, -1), {}),
        ]:
            path = tempfile.mkdtemp(dir=SCRATCH.name) + "/vocabulary.txt"
            if text is not None:
                with open(path, "wb") as file:
                    file.write(text)
            table = Handle(tf, f"HashTable{version}", key_dtype, value_dtype)
            attrs |= {"key_index": key_index, "value_index": value_index}
            fill = [table.op("InitializeTableFromTextFile", filename=path, **attrs)]
            keys = ["a", "b", "c", "", "2"] if key_dtype == tf.string else [0, 1, 2, 3, 4]
            steps += [fill, fill, table.find(keys, "?" if value_dtype == tf.string else -1)]
        return steps

    return Scenario(f"InitializeTableFromTextFile{version}", build)


CASES = [
    *(make(version) for make in (fixed, mutable, text_files) for version in ("V2", "")),
    Scenario("MutableDenseHashTableV2", dense),
    Scenario("MutableDenseHashTable", first_dense),
    Scenario(
        "AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors"
        " AnonymousMutableDenseHashTable",
        anonymous,
    ),
]
