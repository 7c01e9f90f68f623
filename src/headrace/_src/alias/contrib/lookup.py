"""Tables between words and their places in a list or a file."""

from typing import Any

import headrace.compat.v1 as tf

NAMES_ITS_NODES = True
_LINE, _NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER


def HashTable(
    initializer: Any, default_value: Any, shared_name: Any = None, name: Any = None
) -> Any:
    return tf.lookup.StaticHashTable(initializer, default_value)


def _ids(initializer: Any, buckets: int, default_value: int) -> Any:
    if buckets:
        return tf.lookup.StaticVocabularyTable(initializer, buckets)
    return HashTable(initializer, default_value)


def _places(words: Any) -> Any:
    return tf.range(tf.size(words, out_type=tf.int64))


def index_table_from_tensor(
    mapping: Any, num_oov_buckets: int = 0, default_value: int = -1, *, name: Any = None
) -> Any:
    pairs = tf.lookup.KeyValueTensorInitializer(mapping, _places(mapping))
    return _ids(pairs, num_oov_buckets, default_value)


def index_table_from_file(
    vocabulary_file: Any,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    *,
    name: Any = None,
) -> Any:
    columns = tf.string, _LINE, tf.int64, _NUMBER
    lines = tf.lookup.TextFileInitializer(vocabulary_file, *columns, vocab_size)
    return _ids(lines, num_oov_buckets, default_value)


def index_to_string_table_from_tensor(
    mapping: Any, default_value: str = "UNK", name: Any = None
) -> Any:
    return HashTable(tf.lookup.KeyValueTensorInitializer(_places(mapping), mapping), default_value)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: str = "UNK",
    name: Any = None,
) -> Any:
    columns = tf.int64, _NUMBER, tf.string, _LINE
    lines = tf.lookup.TextFileInitializer(vocabulary_file, *columns, vocab_size)
    return HashTable(lines, default_value)
