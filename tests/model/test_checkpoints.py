"""TF1 checkpoints with their meta graphs."""

import pytest
import tensorflow as tf

import headrace as hr
from tests.model.making import assert_same, in_each_mode, random, tf1, v1, write

IDS = [4, 0, 6]


def train(folder, steps=1, is_resource=False, **saver_options):
    """Saves after each step of training, and gives the prediction of each checkpoint."""
    with tf1() as session:
        ids, labels = v1.placeholder(tf.int32, [None], "ids"), v1.placeholder(tf.float32, [None, 2])
        table = v1.get_variable(
            "table",
            [7, 2],
            initializer=v1.random_normal_initializer(seed=1),
            partitioner=v1.fixed_size_partitioner(3),
            use_resource=is_resource,
        )
        bias = v1.get_variable("bias", initializer=random(2), use_resource=is_resource)
        logits = tf.nn.embedding_lookup(list(table), ids) + bias
        prediction = tf.nn.softmax(logits, name="prediction")
        loss = v1.losses.mean_squared_error(labels, logits)
        v1.summary.scalar("loss", loss)
        step = v1.train.AdamOptimizer(0.1).minimize(loss, v1.train.get_or_create_global_step())
        saver = v1.train.Saver(**saver_options)
        session.run(v1.global_variables_initializer())
        wanted = []
        for number in range(steps):
            session.run(step, {ids: IDS, labels: random(3, 2)})
            saver.save(session, str(folder / "model.ckpt"), number)
            wanted.append({"prediction:0": session.run(prediction, {ids: IDS})})
    return wanted


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    wanted = train(folder / "first", steps=2)
    return (folder / "first").rename(folder / "moved"), wanted


def test_any_path_to_a_moved_checkpoint(trained, mode):
    folder, wanted = trained
    for suffix in ("", ".meta", ".index", ".data-00000-of-00001"):
        assert_same(hr.load(folder / f"model.ckpt-0{suffix}")(IDS), wanted[0])
    assert_same(hr.load(folder)(IDS), wanted[1])


def test_a_relative_path(trained, monkeypatch):
    folder, wanted = trained
    monkeypatch.chdir(folder)
    assert_same(hr.load("model.ckpt-0")(IDS), wanted[0])
    assert_same(hr.load(".")(IDS), wanted[1])


def test_training_is_left_out_of_the_inputs_and_outputs(trained):
    model = hr.load(trained[0])
    assert (list(model.inputs), list(model.outputs)) == (["ids:0"], ["prediction:0"])


@pytest.mark.parametrize(
    "options",
    [
        {"is_resource": True, "sharded": True},
        {"write_version": 1},
        {"write_version": 1, "sharded": True},
    ],
    ids=["sharded", "old", "old-sharded"],
)
def test_other_forms(tmp_path, options):
    (want,) = train(tmp_path, **options)
    for _ in in_each_mode():
        assert_same(hr.load(tmp_path)(IDS), want)


def test_shards_on_several_devices(tmp_path):
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        total = v1.placeholder(tf.float32, [2])
        for number in range(2):
            with tf.device(f"/cpu:{number}"):
                total = total + v1.Variable(random(2, seed=number))
        session.run(v1.global_variables_initializer())
        v1.train.Saver(sharded=True).save(session, str(tmp_path / "model"))
    assert (tmp_path / "model.data-00001-of-00002").exists()
    assert_same(hr.load(tmp_path)([0, 0]), {total.name: random(2) + random(2, seed=1)})


def copied(trained, folder, *suffixes):
    for suffix in suffixes:
        (folder / f"copy{suffix}").write_bytes((trained[0] / f"model.ckpt-0{suffix}").read_bytes())
    return v1.MetaGraphDef.FromString((trained[0] / "model.ckpt-0.meta").read_bytes())


def test_a_graph_without_a_saver_is_restored_by_name(trained, tmp_path):
    meta = copied(trained, tmp_path, ".index", ".data-00000-of-00001")
    meta.ClearField("saver_def")
    assert_same(hr.load(write(tmp_path / "other.meta", meta))(IDS), trained[1][0])


def test_missing_halves_are_named(trained, tmp_path):
    meta = copied(trained, tmp_path, ".meta")
    with pytest.raises(hr.errors.NotFoundError, match="no checkpoint beside it"):
        hr.load(tmp_path / "copy.meta")
    with pytest.raises(hr.errors.FailedPreconditionError, match="not frozen"):
        hr.load(write(tmp_path / "graph.pb", meta.graph_def))
    copied(trained, tmp_path, ".index")
    with pytest.raises(hr.errors.NotFoundError, match=r"copy.data-00000-of-00001"):
        hr.load(tmp_path / "copy")
    copied(trained, tmp_path, ".data-00000-of-00001")
    (tmp_path / "copy.meta").unlink()
    with pytest.raises(hr.errors.NotFoundError, match="weights but no graph"):
        hr.load(tmp_path / "copy")
