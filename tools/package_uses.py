"""One ordinary use of each package that check_packages.py tries, as its users would write it.

`python package_uses.py NAME` writes result.json in the current folder. It runs on TensorFlow 1.15
as well, so it keeps to what Python 3.7 has.
"""

import json
import os
import random
import sys
import wave
from pathlib import Path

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


def old_names():
    """What NumPy 1.24 and Python 3.10 removed."""
    import collections.abc
    import inspect

    vars(np).update(bool=bool, float=float, int=int, object=object)
    vars(collections).update({x: getattr(collections.abc, x) for x in collections.abc.__all__})
    vars(inspect).setdefault("getargspec", inspect.getfullargspec)


def level(session):
    """Fixed first values, as the two libraries draw different ones."""
    for each in session.graph.get_collection("trainable_variables"):
        each.load(numbers(1, *each.shape.as_list())[0] * 0.2, session)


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


def stable_baselines():
    old_names()
    import gym
    import stable_baselines as sb

    found = []
    for kind, task, settings in [
        (sb.PPO2, "CartPole-v1", {"n_steps": 16}),
        (sb.A2C, "Pendulum-v0", {}),
        (sb.DQN, "CartPole-v1", {"learning_starts": 8}),
        (sb.SAC, "Pendulum-v0", {"learning_starts": 8, "batch_size": 8}),
        (
            sb.TD3,
            "Pendulum-v0",
            {"learning_starts": 8, "batch_size": 8, "train_freq": 8, "gradient_steps": 2},
        ),
    ]:
        model = kind("MlpPolicy", gym.make(task), seed=1, tensorboard_log="events", **settings)
        model.learn(64).save("model")
        model = kind.load("model")
        level(model.sess)
        found.append(
            model.predict(numbers(5, *model.observation_space.shape), deterministic=True)[0]
        )
    sb.PPO2("MlpLstmPolicy", gym.make("CartPole-v1"), n_steps=8, nminibatches=1, seed=1).learn(16)
    return found


def gpflow():
    old_names()
    import gpflow

    x = numbers(20, 2).astype(float)
    y = np.sin(x[:, :1]) + x[:, 1:] ** 2 / 4
    exact = gpflow.models.GPR(x, y, gpflow.kernels.Matern52(2, ARD=True) + gpflow.kernels.Linear(2))
    gpflow.train.ScipyOptimizer().minimize(exact, maxiter=4)
    sparse = gpflow.models.SVGP(
        x, (y > 0) * 1.0, gpflow.kernels.RBF(2), gpflow.likelihoods.Bernoulli(), x[:5].copy()
    )
    gpflow.train.AdamOptimizer(0.05).minimize(sparse, maxiter=5)
    gpflow.train.NatGradOptimizer(0.1).minimize(
        sparse, var_list=[(sparse.q_mu, sparse.q_sqrt)], maxiter=2
    )
    return [exact.predict_y(x[:3] + 0.1), sparse.predict_y(x[:3]), sparse.compute_log_likelihood()]


def tensorpack():
    import tensorflow as tf
    import tensorpack as tp
    from tensorpack.tfutils.export import ModelExporter

    class Model(tp.ModelDesc):
        def inputs(self):
            return [
                tf.TensorSpec([None, 8, 8, 1], tf.float32, "x"),
                tf.TensorSpec([None], tf.int32, "y"),
            ]

        def build_graph(self, x, y):
            first = tf.random_normal_initializer(stddev=0.1, seed=1)
            with tp.argscope([tp.Conv2D, tp.FullyConnected], kernel_initializer=first):
                x = tp.MaxPooling("pool", tp.Conv2D("conv", x, 4, 3, activation=tp.BNReLU), 2)
                logits = tp.FullyConnected("last", x, 3)
            loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
            tp.summary.add_moving_summary(loss)
            return loss + tp.regularize_cost(".*/W", tf.nn.l2_loss)

        def optimizer(self):
            return tf.train.MomentumOptimizer(0.1, 0.9)

    tp.logger.set_logger_dir("events", "d")
    batch = [numbers(6, 8, 8, 1), np.arange(6, dtype=np.int32) % 3]
    data = tp.QueueInput(tp.DataFromList([batch], shuffle=False))
    plan = tp.TrainConfig(
        model=Model(), data=data, callbacks=[tp.ModelSaver()], steps_per_epoch=3, max_epoch=2
    )
    trainer = tp.SimpleTrainer()
    trainer.GATE_GRADIENTS = True  # Without it, TensorFlow's updates race with its gradients.
    tp.launch_train_with_config(plan, trainer)
    saved = tp.SmartInit("events/checkpoint")
    plan = tp.PredictConfig(
        Model(), session_init=saved, input_names=["x"], output_names=["last/output"]
    )
    ModelExporter(plan).export_compact("frozen.pb")
    ModelExporter(plan).export_serving("served")
    return tp.OfflinePredictor(plan)(batch[0])


def tensorlayer():
    import tensorflow as tf
    import tensorlayer as tl

    x, y = tf.placeholder(tf.float32, [4, 8, 8, 1]), tf.placeholder(tf.int64, [4])
    net = tl.layers.Conv2d(tl.layers.InputLayer(x), 4, act=tf.nn.relu)
    net = tl.layers.MaxPool2d(tl.layers.BatchNormLayer(net, is_train=True))
    net = tl.layers.ReshapeLayer(net, [4, 4, 16])
    net = tl.layers.DynamicRNNLayer(net, tf.contrib.rnn.BasicLSTMCell, n_hidden=5, return_last=True)
    net = tl.layers.DenseLayer(net, 3)
    loss = tl.cost.cross_entropy(net.outputs, y, "loss")
    step = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        level(session)
        feeds = {x: numbers(4, 8, 8, 1), y: [0, 1, 2, 0]}
        for _ in range(3):
            session.run(step, feeds)
        tl.files.save_npz_dict(net.all_params, "net.npz", session)
        tl.files.load_and_assign_npz_dict("net.npz", session)
        return session.run(net.outputs, feeds)


def cleverhans():
    import tensorflow as tf

    old_names()
    from cleverhans import attacks
    from cleverhans_tutorials.tutorial_models import ModelBasicCNN

    session, images = tf.Session(), np.abs(numbers(2, 28, 28, 1)).clip(0, 1)
    model, bounds = ModelBasicCNN("model", 10, 2), {"clip_min": 0.0, "clip_max": 1.0}
    session.run(tf.global_variables_initializer())
    level(session)
    return [
        kind(model, sess=session).generate_np(images, **bounds, **settings)
        for kind, settings in [
            (attacks.FastGradientMethod, {"ord": 2}),
            (attacks.MomentumIterativeMethod, {"ord": 2, "nb_iter": 3}),
            (attacks.BasicIterativeMethod, {"ord": 2, "nb_iter": 3}),
            (
                attacks.CarliniWagnerL2,
                {"batch_size": 2, "max_iterations": 10, "binary_search_steps": 2},
            ),
            (attacks.DeepFool, {"max_iter": 3}),
            (attacks.SaliencyMapMethod, {"gamma": 0.01, "y_target": np.eye(10)[:2]}),
        ]
    ]


def deepbrain():
    from deepbrain import Extractor

    grid = np.linalg.norm(np.mgrid[-1:1:32j, -1:1:32j, -1:1:32j], axis=0)
    return Extractor().run((grid < 0.7) * (3 + numbers(32, 32, 32) * 0.3))[::4, ::4, ::4]


def bilm():
    import tensorflow as tf
    from bilm import Batcher, BidirectionalLanguageModel, weight_layers
    from bilm.training import LanguageModel, dump_weights

    cnn = {
        "activation": "relu",
        "embedding": {"dim": 4},
        "filters": [[1, 4], [2, 8]],
        "max_characters_per_token": 8,
        "n_characters": 261,
        "n_highway": 1,
    }
    lstm = {
        "cell_clip": 3,
        "dim": 16,
        "n_layers": 2,
        "proj_clip": 3,
        "projection_dim": 8,
        "use_skip_connections": True,
    }
    options = {
        "bidirectional": True,
        "char_cnn": cnn,
        "lstm": lstm,
        "dropout": 0.1,
        "n_tokens_vocab": 5,
        "batch_size": 2,
        "unroll_steps": 3,
        "n_negative_samples_batch": 2,
    }
    os.mkdir("model")
    Path("model/options.json").write_text(json.dumps(options))
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope("lm"):
            tf.train.AdagradOptimizer(0.1).minimize(LanguageModel(options, True).total_loss)
        session.run(tf.global_variables_initializer())
        level(session)
        tf.train.Saver().save(session, "model/model.ckpt")
    dump_weights("model", "weights.hdf5")
    cnn["n_characters"] += 1
    Path("options.json").write_text(json.dumps(options))
    Path("words").write_text("<S>\n</S>\n<UNK>\na\ncat\n")
    with tf.Graph().as_default(), tf.Session() as session:
        ids = tf.placeholder(tf.int32, [None, None, 8])
        mixed = weight_layers(
            "in", BidirectionalLanguageModel("options.json", "weights.hdf5")(ids), 0.1
        )
        session.run(tf.global_variables_initializer())
        feeds = {ids: Batcher("words", 8).batch_sentences([["a", "cat", "sat"], ["cat"]])}
        return [session.run(mixed["weighted_op"], feeds) for _ in range(2)]


def aif360():
    import pandas as pd
    import tensorflow.compat.v1 as tf
    from aif360.algorithms.inprocessing.adversarial_debiasing import AdversarialDebiasing
    from aif360.datasets import BinaryLabelDataset

    x = numbers(64, 3)
    table = pd.DataFrame(
        {"a": x[:, 0], "b": x[:, 1], "s": (x[:, 2] > 0) * 1.0, "y": (x[:, 0] > 0) * 1.0}
    )
    data = BinaryLabelDataset(df=table, label_names=["y"], protected_attribute_names=["s"])
    model = AdversarialDebiasing(
        [{"s": 0}], [{"s": 1}], "fair", tf.Session(), seed=1, num_epochs=3, batch_size=16
    )
    return model.fit(data).predict(data).scores


def saliency():
    import saliency.tf1 as s
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 6, 6, 1])
        inner = tf.nn.relu(tf.nn.conv2d(x, tf.Variable(numbers(3, 3, 1, 2)), [1] * 4, "SAME"))
        y = tf.reduce_sum(tf.sin(inner), [1, 2, 3])
        session.run(tf.global_variables_initializer())
        return [
            kind(graph, session, y, x).GetMask(numbers(6, 6, 1), feed_dict={})
            for kind in (s.GradientSaliency, s.IntegratedGradients, s.GuidedBackprop)
        ]


def pymanopt():
    import pymanopt
    import tensorflow as tf

    sphere, matrix = pymanopt.manifolds.Stiefel(5, 2), numbers(5, 5).astype(float)

    @pymanopt.function.tensorflow(sphere)
    def cost(x):
        return -tf.linalg.trace(tf.transpose(x) @ (matrix @ matrix.T) @ x)

    solver = pymanopt.optimizers.TrustRegions(verbosity=0)
    return float(solver.run(pymanopt.Problem(sphere, cost), initial_point=np.eye(5, 2)).cost)


def einops():
    import einops
    import tensorflow as tf

    def mixed(x):
        x = einops.reduce(x, "b (h 2) w -> w b h", "max")
        return einops.einsum(einops.repeat(x, "w b h -> w b h 2"), x, "w b h k, w c h -> b c k")

    traced = tf.function(mixed, input_signature=[tf.TensorSpec([None, 4, None])])
    return [each(tf.constant(numbers(3, 4, 5))).numpy() for each in (mixed, traced)]


def tensorflow_graphics():
    import tensorflow as tf
    from tensorflow_graphics.geometry.representation.mesh import normals
    from tensorflow_graphics.geometry.transformation import euler, quaternion, rotation_matrix_3d
    from tensorflow_graphics.image import pyramid
    from tensorflow_graphics.math.interpolation import bspline, slerp
    from tensorflow_graphics.math.optimizer import levenberg_marquardt
    from tensorflow_graphics.nn.loss import chamfer_distance

    points = numbers(6, 3)

    def residuals(angles):
        return (
            rotation_matrix_3d.rotate(points, rotation_matrix_3d.from_euler(angles))
            - points[:, ::-1]
        )

    _, (angles,) = levenberg_marquardt.minimize(residuals, [tf.ones(3) / 3], 3)
    turn = quaternion.from_euler(angles)
    found = [
        euler.from_quaternion(slerp.interpolate(turn, quaternion.inverse(turn), 0.3)),
        normals.vertex_normals(points[:4], [[0, 1, 2], [1, 2, 3]]),
        *pyramid.split(numbers(1, 8, 8, 1), 2),
        bspline.interpolate(points.T, tf.constant([0.5]), 2, False),
        chamfer_distance.evaluate(points, points * 2),
    ]
    return [each.numpy() for each in found]


def graph_nets():
    import sonnet as snt
    import tensorflow as tf
    from graph_nets import modules, utils_tf

    graph = {
        "globals": numbers(2),
        "nodes": numbers(3, 4),
        "edges": numbers(2, 3),
        "senders": [0, 1],
        "receivers": [2, 2],
    }
    graphs = utils_tf.data_dicts_to_graphs_tuple([graph, graph])
    net = modules.GraphNetwork(*[lambda: snt.nets.MLP([4, 2])] * 3)
    net(graphs)
    for each in net.trainable_variables:
        each.assign(numbers(*each.shape) * 0.3)

    @tf.function(input_signature=[utils_tf.specs_from_graphs_tuple(graphs)])
    def gradients(graphs):
        bare = graphs.replace(edges=None, senders=None, receivers=None)
        full = utils_tf.fully_connect_graph_dynamic(bare).replace(edges=tf.ones([18, 3]))
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(net(full).globals)
        return tape.gradient(loss, net.trainable_variables)

    return [each.numpy() for each in gradients(graphs)]


if __name__ == "__main__":
    result = globals()[sys.argv[1]]()
    with open("result.json", "w") as output:
        json.dump(result, output, default=lambda array: array.tolist())
