"""What a release wrote must load whole for ever. Add files for a new format; never rewrite one."""

from pathlib import Path

import pytest

import headrace as hr
import headrace.compat.v1 as v1

STORED = Path(__file__).with_name("stored")


def assert_whole(model):
    assert model.weights["größe"].numpy().tolist() == [1.5, -2.0]
    assert model.names[0].numpy().tolist() == [b"a", "é".encode()]


def test_the_first_checkpoint_loads():
    model = hr.Module()
    model.weights, model.names = {"größe": hr.Variable([0.0, 0.0])}, [hr.Variable(["", ""])]
    table = hr.lookup.experimental.MutableHashTable(hr.string, hr.int64, -1)
    checkpoint = hr.train.Checkpoint(model=model, table=table)
    manager = hr.train.CheckpointManager(checkpoint, STORED / "checkpoint", 1)
    checkpoint.restore(manager.latest_checkpoint).assert_consumed()
    assert_whole(model)
    assert (int(table.lookup("key")), int(checkpoint.save_counter)) == (7, 1)


def test_the_first_saved_model_loads():
    model = hr.saved_model.load(STORED / "model")
    assert_whole(model)
    assert hr.io.read_file(model.note).numpy() == b"kept"
    assert model.power(hr.constant([2.0, 1.0])).numpy().tolist() == [4.5, 4.0]
    assert hr.load(STORED / "model")(x=[2.0, 1.0])["output_0"].numpy().tolist() == [4.5, 4.0]


# These all hold one TF1 graph: y is x @ weights, doubled twice in a loop. The weights began as
# [1.5, -2], and had one step of the node `train`, with a rate and a momentum of 0.5, on x = [1, 2].
X, Y, WEIGHTS = [[2.0, 1.0]], [[-4.0]], [[1.0], [-3.0]]


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("frozen.pb", "y:0"),  # convert_variables_to_constants and io.write_graph
        ("frozen.pbtxt", "y:0"),
        ("converted.pb", "y:0"),  # headrace convert
        ("tf1_checkpoint", "y:0"),  # Saver.save
        ("tf1_model", "y"),  # simple_save
        ("resaved_model", "y:0"),  # model.save
    ],
)
def test_a_stored_graph_runs_and_has_its_weights(name, output):
    assert hr.load(STORED / name)(x=X)[output].numpy().tolist() == Y
    (weights,) = hr.load(STORED / name, trainable=True).trainable_variables
    assert weights.numpy().tolist() == WEIGHTS


def test_training_goes_on_from_the_tf1_checkpoint():
    prefix = v1.train.latest_checkpoint(str(STORED / "tf1_checkpoint"))
    with v1.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        session.run("train", {"x:0": [[0.0, 0.0]]})  # Only the stored momentum moves the weights.
        assert session.run(v1.trainable_variables())[0].tolist() == [[0.75], [-3.5]]


@pytest.mark.parametrize(
    ("name", "x", "y"), [("tf1_model", "x", "y"), ("resaved_model", "x:0", "y:0")]
)
def test_a_stored_saved_model_loads_into_a_session_and_as_objects(name, x, y):
    with v1.Graph().as_default(), v1.Session() as session:
        meta_graph = v1.saved_model.load(session, ["serve"], str(STORED / name))
        keys = meta_graph.signature_def["serving_default"]
        assert session.run(keys.outputs[y].name, {keys.inputs[x].name: X}).tolist() == Y
    serve = hr.saved_model.load(STORED / name).signatures["serving_default"]
    assert serve(**{x: hr.constant(X)})[y].numpy().tolist() == Y


@pytest.mark.parametrize(
    ("name", "compression"), [("plain", ""), ("gzip", "GZIP"), ("zlib", "ZLIB")]
)
def test_stored_records_are_read(name, compression):
    records = v1.io.tf_record_iterator(str(STORED / f"records/{name}.tfrecord"), compression)
    assert list(records) == [b"first", b"", bytes(range(256))]


def test_stored_events_are_read():
    first, *rest = v1.train.summary_iterator(str(STORED / "events/events.out.tfevents.0.host"))
    assert first.file_version == "brain.Event:2"
    assert [
        (event.step, value.tag, hr.make_ndarray(value.tensor).tolist())
        for event in rest
        for value in event.summary.value
    ] == [(3, "loss", 0.5), (3, "note", "é".encode()), (3, "weights", [[1, 2, 2], [2, 3, 1]])]
