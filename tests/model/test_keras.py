"""Models that Keras 3 exports."""

import keras
import numpy as np
import pytest
from keras import layers

from tests.model.making import check_saved, random


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(1)


def exported(folder, inputs, outputs):
    """With weights that are not the initial zeros and ones, which would hide faults."""
    model = keras.Model(inputs, outputs)
    for number, weight in enumerate(model.weights):
        if weight.dtype == "float32" and len(weight.shape) == 1:
            weight.assign_add(0.3 * abs(random(*weight.shape, seed=number)))
    model.export(folder, verbose=False)
    return folder


def test_convolutional(tmp_path):
    image = keras.Input((None, None, 3), name="image")
    x = layers.Conv2D(8, 3, strides=2, padding="same")(layers.Rescaling(0.5, 0.1)(image))
    x = layers.ReLU(6.0)(layers.BatchNormalization()(x))
    x = x + layers.SeparableConv2D(8, 3, padding="same", dilation_rate=2, activation="swish")(x)
    x = layers.Conv2DTranspose(4, 2, strides=2)(layers.MaxPooling2D()(x))
    x = layers.GroupNormalization(2)(layers.UpSampling2D(interpolation="bilinear")(x))
    x = layers.Dropout(0.5)(layers.GlobalAveragePooling2D()(x) + layers.GlobalMaxPooling2D()(x))
    folder = exported(tmp_path, image, layers.Dense(5, "softmax")(x))
    model = check_saved(folder, {"image": random(2, 13, 12, 3)}, {"image": random(1, 8, 9, 3)})
    assert model.inputs["image"].shape.as_list() == [None, None, None, 3]
    assert [spec.shape.as_list() for spec in model.outputs.values()] == [[None, 5]]


def test_recurrent_with_masks(tmp_path):
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(9, 4, mask_zero=True)(tokens)
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)
    steps, state = layers.GRU(5, return_sequences=True, return_state=True)(x)
    folder = exported(tmp_path, tokens, {"steps": steps, "state": layers.Dense(2)(state)})
    padded = np.array([[3, 1, 0, 0], [2, 0, 8, 5], [0, 0, 0, 0]], np.int32)
    check_saved(folder, {"tokens": padded}, {"tokens": padded[:1, :2]})


def test_attention(tmp_path):
    tokens = keras.Input((None,), dtype="int64", name="tokens")
    x = layers.Embedding(9, 8, mask_zero=True)(tokens)
    attention = layers.MultiHeadAttention(2, 4)
    attended, scores = attention(x, x, use_causal_mask=True, return_attention_scores=True)
    x = layers.LayerNormalization()(layers.Add()([x, attended]))
    x = layers.GlobalAveragePooling1D()(layers.Dense(6, "gelu")(x))
    folder = exported(tmp_path, tokens, [x, scores])
    check_saved(
        folder, {"tokens": np.array([[3, 1, 4, 0], [2, 7, 0, 0]])}, {"tokens": np.array([[5]])}
    )


def test_text_and_categories(tmp_path):
    text, colour = (keras.Input((1,), dtype="string", name=name) for name in ("text", "colour"))
    code, size = keras.Input((1,), dtype="int64", name="code"), keras.Input((1,), name="size")
    sentences = ["The cat sat.", "A dog, a cat!", "Naïve dogs sat"]
    words = layers.TextVectorization(output_sequence_length=4)
    counts = layers.TextVectorization(output_mode="tf_idf", ngrams=2)
    words.adapt(sentences)
    counts.adapt(sentences)
    vocabulary = tmp_path / "colours.txt"
    vocabulary.write_text("red\ngreen\n")
    outputs = {
        "words": words(text),
        "counts": counts(text),
        "colour": layers.StringLookup(vocabulary=str(vocabulary), num_oov_indices=3)(colour),
        "hashed": layers.Hashing(7, salt=3)(colour),
        "code": layers.IntegerLookup(vocabulary=[10, 30], output_mode="one_hot")(code),
        "crossed": layers.HashedCrossing(5)((colour, code)),
        "bin": layers.CategoryEncoding(3)(layers.Discretization([0.0, 1.0])(size)),
        "scaled": layers.Normalization(mean=2.0, variance=9.0)(size),
    }
    folder = exported(tmp_path / "model", [text, colour, code, size], outputs)
    feeds = {
        "text": [["the CAT, the dog"], [""], ["naïve birds sat a cat sat"]],
        "colour": [["green"], ["mauve"], [""]],
        "code": np.array([[30], [-4], [10]]),
        "size": np.array([[-1], [1], [0.5]], np.float32),
    }
    check_saved(folder, feeds)
