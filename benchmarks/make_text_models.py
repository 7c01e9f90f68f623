"""Build text and recommender models with TensorFlow, as cases for apps.py.

make_text_models.py FOLDER
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # Feature columns need Keras 2.

import tensorflow as tf
import tf_keras as keras

BATCHES = (1, 32, 256)
RANDOM = np.random.default_rng(0)
LETTERS = list("abcdefghijklmnopqrstuvwxyz")
WORDS = sorted({"".join(RANDOM.choice(LETTERS, RANDOM.integers(2, 10))) for _ in range(12000)})
KNOWN = WORDS[::2]


def words(count):
    return [WORDS[at] for at in RANDOM.integers(len(WORDS), size=count)]


def sentences(batch):
    lengths = RANDOM.integers(10, 60, batch)
    return [f"{' '.join(words(length)).capitalize()}, <br />{words(1)[0]}!" for length in lengths]


def head(features):
    hidden = keras.layers.Dense(64, activation="relu")(features)
    return keras.layers.Dense(4, activation="softmax")(hidden)


def text_embedding():
    """A review's words, cleaned, looked up, embedded and averaged."""

    def clean(text):
        text = tf.strings.regex_replace(tf.strings.lower(text), "<br />", " ")
        return tf.strings.regex_replace(text, "[^a-z ]+", "")

    text = keras.Input((), dtype=tf.string)
    ids = keras.layers.TextVectorization(
        standardize=clean, vocabulary=KNOWN, output_sequence_length=64
    )(text)
    embedded = keras.layers.Embedding(len(KNOWN) + 2, 32)(ids)
    model = keras.Model(text, head(keras.layers.GlobalAveragePooling1D()(embedded)))
    return model, model, lambda batch: {"text": sentences(batch)}


def text_bigrams():
    """Counts of words and pairs of words."""
    text = keras.Input((), dtype=tf.string)
    counts = keras.layers.TextVectorization(vocabulary=KNOWN[:2000], ngrams=2, output_mode="count")
    model = keras.Model(text, head(counts(text)))
    return model, model, lambda batch: {"text": sentences(batch)}


def crossed_columns():
    """Wide and deep: hashed and crossed feature columns, with some values missing."""
    column = tf.feature_column
    names = ["city", "item", "job", "shop", "tags"]
    hashed = [column.categorical_column_with_hash_bucket(name, 1000) for name in names]
    age = column.bucketized_column(column.numeric_column("age"), [18, 25, 35, 50, 65])
    pairs = (["city", "item"], ["job", age], ["shop", "tags", "job"])
    crosses = [column.crossed_column(keys, 5000) for keys in pairs]
    columns = [column.embedding_column(each, 8) for each in hashed + crosses]
    layer = keras.layers.DenseFeatures([*columns, age])
    top = keras.Sequential([keras.layers.Dense(64, activation="relu"), keras.layers.Dense(1)])

    def feeds(batch):
        found = {"age": RANDOM.uniform(10, 80, (batch, 1)).astype(np.float32)}
        for name in names:
            width = 6 if name == "tags" else 1
            values = np.array(words(batch * width), object).reshape(batch, width)
            found[name] = np.where(RANDOM.random(values.shape) < 0.1, "", values)
        return dict(sorted(found.items()))

    def predict(*inputs):
        return top(layer(dict(zip(["age", *names], inputs, strict=True))))

    return [layer, top], predict, feeds


def parsed_lookup():
    """Serialised examples, whose strings and integers are looked up and embedded."""
    specs = {f"word{at}": tf.io.FixedLenFeature([], tf.string, "") for at in range(4)}
    specs |= {f"number{at}": tf.io.FixedLenFeature([1], tf.float32) for at in range(6)}
    specs |= {"user": tf.io.FixedLenFeature([], tf.int64), "seen": tf.io.RaggedFeature(tf.string)}
    strings = keras.layers.StringLookup(vocabulary=KNOWN, num_oov_indices=4)
    users = keras.layers.IntegerLookup(vocabulary=list(range(7, 70000, 14)))
    table = keras.layers.Embedding(len(KNOWN) + 4, 16)
    top = keras.Sequential([keras.layers.Dense(64, activation="relu"), keras.layers.Dense(1)])

    def predict(serialized):
        found = tf.io.parse_example(serialized, specs)
        parts = [table(strings(found[f"word{at}"])) for at in range(4)]
        parts += [table(users(found["user"])), tf.reduce_sum(table(strings(found["seen"])), 1)]
        return top(tf.concat(parts + [found[f"number{at}"] for at in range(6)], 1))

    # It comes last in each example, since a case's files would drop a trailing NUL.
    unused = tf.train.Example()
    unused.features.feature["source"].bytes_list.value.append(b"web")

    def example():
        message = tf.train.Example()
        features = message.features.feature
        for at, word in enumerate(words(RANDOM.integers(3, 5))):
            features[f"word{at}"].bytes_list.value.append(word.encode())
        for at in range(6):
            features[f"number{at}"].float_list.value.append(RANDOM.normal())
        features["user"].int64_list.value.append(7 * RANDOM.integers(10000))
        features["seen"].bytes_list.value.extend(map(str.encode, words(RANDOM.integers(12))))
        return message.SerializeToString() + unused.SerializeToString()

    def feeds(batch):
        return {"examples": [example() for _ in range(batch)]}

    return [strings, users, table, top], predict, feeds


def stored(value):
    array = np.asarray(value)
    return array if array.dtype.kind == "f" else array.astype(bytes)


def write(folder, build):
    parts, predict, feeds = build()
    specs = [
        tf.TensorSpec((None, *array.shape[1:]), tf.constant(array).dtype, name)
        for name, array in zip(feeds(1), map(stored, feeds(1).values()), strict=True)
    ]
    function = tf.function(lambda *inputs: {"scores": predict(*inputs)}, input_signature=specs)
    module = tf.Module()
    module.parts = parts
    name = build.__name__
    tf.saved_model.save(module, str(folder / name), function.get_concrete_function())
    case = {"kind": "saved_model", "path": f"../{name}", "tags": ["serve"]}
    case |= {"signature": "serving_default", "inputs": [spec.name for spec in specs]}
    case |= {"outputs": ["scores"], "rtol": 1e-4, "atol": 1e-5}
    for batch in BATCHES:
        arrays = list(map(stored, feeds(batch).values()))
        (place := folder / f"{name}_{batch}").mkdir(exist_ok=True)
        (place / "case.json").write_text(json.dumps(case), encoding="utf-8")
        np.savez(place / "inputs.npz", *arrays)
        np.savez(place / "expected.npz", function(*map(tf.constant, arrays))["scores"])


if __name__ == "__main__":
    for each in (text_embedding, text_bigrams, crossed_columns, parsed_lookup):
        write(Path(sys.argv[1]), each)
