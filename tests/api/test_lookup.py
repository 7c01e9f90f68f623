import gc
import weakref

import numpy as np
import pytest
import tensorflow

import headrace
from tests.api.comparing import assert_same, described, eager_only, fails, on, table
from tests.api.composite_inputs import given, ragged, sparse

KEYS = [["a", "?"], ["c", "other"]]


def entries(tf, keys=("a", "b", "c"), values=(0, 1, 2)):
    key_dtype = tf.int64 if isinstance(keys[0], int) else None
    return tf.lookup.KeyValueTensorInitializer(list(keys), list(values), key_dtype, tf.int64)


def static(tf):
    return tf.lookup.StaticHashTable(entries(tf), -1)


def vocabulary(tf):
    return tf.lookup.StaticVocabularyTable(entries(tf), 5)


def written(tf, made, keys, values):
    made.insert(keys, values)
    made.remove(keys[:1])
    return made.lookup(keys), made.size()


def mutable(tf, default):
    return tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, default)


def dense(tf, default, marker):
    markers = np.int64(marker), np.int64(marker) - 1
    return tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, default, *markers, 8)


test_rows = table(
    on(KEYS)(lambda tf, x: [static(tf).lookup(x), static(tf)[x[0, 0]], static(tf).size()]),
    given(ragged([["b"], [], ["z", "a"]]))(lambda tf, x: [static(tf)[x], vocabulary(tf)[x]]),
    given(sparse([["b", ""], ["", "z"]]))(lambda tf, x: [static(tf)[x], vocabulary(tf)[x]]),
    lambda tf: [tf.sort(static(tf).export()[1]), static(tf).default_value],
    eager_only(lambda tf: [static(tf).key_dtype, vocabulary(tf).value_dtype]),
    on([2, 5])(
        lambda tf, x: tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(tf.range(3), ["x", "y", "z"]), "?"
        )[x]
    ),
    on(KEYS)(lambda tf, x: [vocabulary(tf).lookup(x), vocabulary(tf).size()]),
    on(KEYS)(lambda tf, x: tf.lookup.StaticVocabularyTable(None, 7).lookup(x)),
    on([4, 5, 77])(
        lambda tf, x: tf.lookup.StaticVocabularyTable(entries(tf, (3, 4, 5)), 9, tf.int32).lookup(x)
    ),
    on(["a", "b"])(lambda tf, x: written(tf, mutable(tf, -1.0), x, [1.0, 2.0])),
    on(["a", "b"])(lambda tf, x: written(tf, mutable(tf, [0.0, 9.0]), x, tf.eye(2))),
    on(["a", "b"])(lambda tf, x: mutable(tf, -1.0).lookup(x, tf.constant([3.0, 4.0]))),
    on(np.int64([4, 5]))(lambda tf, x: written(tf, dense(tf, -1.0, -1), x, [1.0, 2.0])),
    on(np.int64([[4, 5], [6, 7]]))(
        lambda tf, x: written(tf, dense(tf, [0.0, 9.0], [-1, -1]), x, tf.eye(2))
    ),
    lambda tf: tuple(dense(tf, -1.0, -1).export()),
    fails(lambda tf: static(tf).lookup(tf.constant([1]))),
    fails(lambda tf: vocabulary(tf).lookup(tf.constant([1]))),
    fails(lambda tf: tf.lookup.StaticHashTable(entries(tf, "aab"), -1)),
    fails(lambda tf: tf.lookup.StaticHashTable(entries(tf), [1, 2])),
    fails(lambda tf: tf.lookup.StaticVocabularyTable(entries(tf), 0)),
    fails(lambda tf: tf.lookup.TextFileInitializer("a", tf.string, -2, tf.int32, -1)),
    fails(lambda tf: tf.lookup.TextFileInitializer("a", tf.string, -3, tf.int64, -1)),
    fails(lambda tf: tf.lookup.TextFileInitializer("a", tf.string, -2, tf.int64, -1, 0)),
)


@pytest.mark.parametrize(
    ("content", "columns", "options"),
    [
        (b"a\nc\n", (-2, -1), {}),
        (b"a\r\nc", (-2, -1), {"value_index_offset": 2}),
        (b"\xef\xbb\xbfa\nc\n", (-2, -1), {}),
        (b"7\ta\n8\tc\n", (1, 0), {}),
        (b"a,7\nc,8\n", (0, 1), {"delimiter": ",", "vocab_size": 1}),
    ],
)
def test_a_vocabulary_file_reads_as_in_tensorflow(tmp_path, content, columns, options):
    (path := tmp_path / "words.txt").write_bytes(content)

    def looked_up(tf):
        source = tf.lookup.TextFileInitializer(
            str(path), tf.string, columns[0], tf.int64, columns[1], **options
        )
        made = tf.lookup.StaticHashTable(source, -1, experimental_is_anonymous=True)
        return described(made[tf.constant(KEYS)])

    assert_same(looked_up(headrace), looked_up(tensorflow))


def test_a_table_made_in_a_trace_is_made_once():
    @headrace.function
    def count(key):
        counts = mutable(headrace, 0.0)
        counts.insert(key, counts.lookup(key) + 1)
        return counts.lookup(key)

    assert [float(count(headrace.constant(key))) for key in "aaba"] == [1, 2, 1, 3]


def test_a_table_goes_with_its_object():
    made = static(headrace)
    storage = weakref.ref(np.asarray(made.resource_handle).item())
    assert made[headrace.constant("b")] == 1
    del made
    gc.collect()
    assert storage() is None
