"""One ordinary use of each package that check_packages.py tries, as its users would write it.

`python package_uses.py NAME` writes result.json in the current folder. It runs on TensorFlow 1.15
as well, so it keeps to what Python 3.7 has.
"""

import json
import os
import random
import sys
import wave

import numpy as np

GO = """package main

import "fmt"

func main() {
    counts := make(map[string]int)
    for i := 0; i < 3; i++ {
        counts["x"] += i
    }
    fmt.Println(counts)
}
"""
CHINESE = "张三在北京大学学习自然语言处理，他明天要去上海参加会议。"


def numbers(*shape):
    return np.random.RandomState(0).randn(*shape).astype(np.float32)


def melody(rate):
    times = np.arange(rate) / rate
    notes = [
        sum(np.sin(2 * np.pi * pitch * n * times) / n for n in (1, 2, 3)) * np.exp(-2 * times)
        for pitch in (261.6, 329.6, 392.0, 523.3)
    ]
    sound = np.concatenate(notes) * 0.4 + numbers(4 * rate) * 0.003
    with wave.open("melody.wav", "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((sound * 32767).astype("<i2").tobytes())
    return "melody.wav"


def portrait():
    import matplotlib

    return os.path.join(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")


def basic_pitch():
    from basic_pitch.inference import predict

    activations, _, notes = predict(melody(22050))
    return [activations["note"], activations["onset"], sorted(each[:4] for each in notes)]


def guesslang():
    from guesslang import Guess

    guess = Guess()
    assert guess.language_name(GO) == "Go"
    return guess.probabilities(GO)[:5]


def musicnn():
    from musicnn.extractor import extractor

    path = melody(16000)
    return [extractor(path, model, extract_features=False) for model in ("MTT_musicnn", "MSD_vgg")]


def facenet():
    import tensorflow as tf
    from facenet.src.align import detect_face
    from PIL import Image

    with tf.Session(config=tf.ConfigProto(gpu_options=tf.GPUOptions(allow_growth=True))) as session:
        networks = detect_face.create_mtcnn(session, None)
        image = np.asarray(Image.open(portrait()))
        boxes, points = detect_face.detect_face(image, 40, *networks, [0.6, 0.7, 0.7], 0.709)
    assert len(boxes) == 1
    return [boxes, points]


def mtcnn():
    from mtcnn.mtcnn import MTCNN
    from PIL import Image

    (face,) = MTCNN().detect_faces(np.asarray(Image.open(portrait())))
    return [face["box"], face["confidence"], sorted(face["keypoints"].items())]


def nudity():
    from nudity import Nudity

    return np.log(Nudity().score(portrait()))


def bert_tensorflow():
    """It ships no weights, so this trains a tiny model with fixed first values."""
    import tensorflow as tf
    from bert import modeling, optimization

    sizes = modeling.BertConfig(20, 8, 2, 2, 16, max_position_embeddings=8)
    ids = tf.constant([[1, 2, 3], [4, 5, 0]])
    loss = tf.nn.l2_loss(modeling.BertModel(sizes, False, ids, tf.sign(ids)).get_pooled_output())
    # A level rate: in TensorFlow, its schedule races with the update of the step.
    train = optimization.create_optimizer(loss, 0.01, 10**7, 0, False)
    losses = []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for each in tf.trainable_variables():
            each.load(numbers(*each.shape.as_list()) * 0.2, session)
        for _ in range(3):
            session.run(train)
            losses.append(session.run(loss))
    return losses


def cutkum():
    from cutkum.tokenizer import Cutkum

    return Cutkum().tokenize("สารานุกรมไทยสำหรับเยาวชนฯ ภาษาไทยไม่มีช่องว่างระหว่างคำ")


def foolnltk():
    import fool

    return [fool.cut(CHINESE), fool.analysis(CHINESE)]


def jiagu():
    import jiagu

    words = jiagu.seg(CHINESE)
    return [words, jiagu.pos(words), jiagu.ner(CHINESE)]


def tffm():
    import tensorflow as tf
    from tffm import TFFMRegressor

    x = numbers(64, 6)
    model = TFFMRegressor(
        order=2, rank=4, optimizer=tf.train.AdamOptimizer(0.05), n_epochs=10, seed=1, init_std=0.1
    )
    model.core.set_num_features(6)
    model.core.build_graph()
    model.initialize_session()
    for each in model.core.graph.get_collection("trainable_variables"):
        each.load(numbers(1, *each.shape.as_list())[0] * 0.1, model.session)
    model.fit(x, x[:, 0] * x[:, 1] + x[:, 2])
    return model.predict(x)


def gpt_2_simple():
    """It ships no weights, so this fine-tunes a tiny model with fixed first values."""
    import gpt_2_simple as gpt2
    import tensorflow.compat.v1 as tf

    sizes = {"n_vocab": 256, "n_ctx": 1024, "n_embd": 16, "n_head": 2, "n_layer": 2}
    tokens = {letter: n for n, letter in gpt2.src.encoder.bytes_to_unicode().items()}
    texts = {"hparams.json": json.dumps(sizes), "encoder.json": json.dumps(tokens), "vocab.bpe": ""}
    os.makedirs("models/124M")
    for name, text in dict(texts, **{"text.txt": GO * 20}).items():
        with open("models/124M/" + name, "w") as file:
            file.write(text)
    with tf.Graph().as_default(), tf.Session() as session:
        shape = gpt2.src.model.default_hparams()
        shape.override_from_dict(sizes)
        gpt2.src.model.model(shape, tf.placeholder(tf.int32, [1, None]))
        for each in tf.trainable_variables():
            each.load(numbers(*each.shape) * 0.3, session)
        tf.train.Saver().save(session, "models/124M/model.ckpt")
    random.seed(0)
    session = gpt2.start_tf_sess()
    gpt2.finetune(session, "models/124M/text.txt", 3, learning_rate=0.01, sample_length=8)
    text = gpt2.generate(session, prefix="func", length=12, top_k=1, return_as_list=True)
    return [text, tf.train.load_variable("checkpoint/run1", "model/h1/mlp/c_fc/w")]


def dm_sonnet():
    import sonnet as snt
    import tensorflow as tf

    x, norm = tf.constant(numbers(4, 8, 8, 3)), snt.BatchNorm(True, True)
    first = [snt.Conv2D(4, 3), lambda x: norm(x, is_training=True), tf.nn.relu]
    front, cell, head = snt.Sequential(first), snt.LSTM(5), snt.nets.MLP([6, 2])

    def loss():
        steps = tf.transpose(tf.reshape(front(x), [4, 8, -1]), [1, 0, 2])
        outputs, _ = snt.dynamic_unroll(cell, steps, cell.initial_state(4))
        return tf.reduce_mean(tf.square(head(outputs[-1]) - 1))

    loss()
    variables = [x for part in (front, norm, cell, head) for x in part.trainable_variables]
    for each in variables:
        each.assign(numbers(*each.shape) * 0.3)
    optimizer = snt.optimizers.Momentum(0.05, 0.9)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            value = loss()
        optimizer.apply(tape.gradient(value, variables), variables)
        return value

    return [step().numpy() for _ in range(5)]


def t3f():
    import t3f

    train = t3f.to_tt_tensor(numbers(4, 5, 6, 3), max_tt_rank=3)
    rounded = t3f.round(train + train * train, max_tt_rank=4)
    gradient = t3f.gradients(lambda x: t3f.flat_inner(x, rounded), train)
    return [t3f.full(rounded).numpy(), t3f.full(gradient).numpy()]


def tensornetwork():
    import tensornetwork as tn

    tn.set_default_backend("tensorflow")
    a, b = tn.Node(numbers(3, 4, 5)), tn.Node(numbers(5, 4, 2))
    a[2] ^ b[0], a[1] ^ b[1]
    joined = a @ b
    left, right, _ = tn.split_node(joined, [joined[0]], [joined[1]], max_singular_values=1)
    return (left @ right).tensor.numpy()


def eagerpy():
    import eagerpy as ep
    import tensorflow as tf

    def loss(x):
        return ep.crossentropy(x.tanh() * 3, ep.arange(x, 4)).sum() + x.norms.l2() + x.sort()[0, 1]

    return [
        each.numpy() for each in ep.value_and_grad(loss, ep.astensor(tf.constant(numbers(4, 5))))
    ]


def tf_slim():
    import tensorflow.compat.v1 as tf
    import tf_slim as slim
    from tf_slim.nets import resnet_v2

    with tf.Graph().as_default(), tf.Session() as session:
        with slim.arg_scope(resnet_v2.resnet_arg_scope()):
            blocks = [resnet_v2.resnet_v2_block("block", base_depth=4, num_units=2, stride=2)]
            logits, _ = resnet_v2.resnet_v2(tf.constant(numbers(2, 32, 32, 3)), blocks, 5)
        session.run(tf.global_variables_initializer())
        for each in tf.trainable_variables():
            each.load(numbers(*each.shape) * 0.3, session)
        return [[each.name for each in slim.get_model_variables()], session.run(logits)]


if __name__ == "__main__":
    result = globals()[sys.argv[1]]()
    with open("result.json", "w") as output:
        json.dump(result, output, default=lambda array: array.tolist())
