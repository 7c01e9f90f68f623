"""Train the model of `headrace demo` with TensorFlow, and freeze it into the package."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from headrace._src.cli.demo import digits

TARGET = Path(digits.__file__).with_name("digits.pb")
TRAINING_DIGITS, HELD_OUT_DIGITS, BATCH, EPOCHS = 32_000, 4_000, 64, 3


def network():
    layers = [keras.Input((digits.SIDE, digits.SIDE, 1))]
    for filters, strides in (16, 2), (32, 2), (32, 1):
        layers += [
            keras.layers.Conv2D(filters, 3, strides, "same", use_bias=False),
            keras.layers.BatchNormalization(momentum=0.9),
            keras.layers.ReLU(),
        ]
    head = [keras.layers.MaxPooling2D(), keras.layers.Flatten(), keras.layers.Dense(10)]
    return keras.Sequential(layers + head)


def examples(count, random):
    labels = random.integers(10, size=count)
    return digits.draw(labels, random), labels


def frozen(model):
    """The GraphDef from `images` to `probabilities`."""
    spec = tf.TensorSpec(model.input_shape, name="images")
    call = tf.function(lambda images: tf.nn.softmax(model(images), name="probabilities"))
    graph_def = convert_variables_to_constants_v2(call.get_concrete_function(spec))
    graph_def = graph_def.graph.as_graph_def()
    return tf.compat.v1.graph_util.extract_sub_graph(graph_def, ["probabilities"])


def main():
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model = network()
    rate = keras.optimizers.schedules.CosineDecay(5e-3, EPOCHS * TRAINING_DIGITS // BATCH)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    training, held_out = examples(TRAINING_DIGITS, random), examples(HELD_OUT_DIGITS, random)
    model.fit(*training, BATCH, EPOCHS, verbose=2, validation_data=held_out)
    TARGET.write_bytes(frozen(model).SerializeToString(deterministic=True))
    print(f"wrote {TARGET}: {TARGET.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
