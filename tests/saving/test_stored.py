"""What the first release wrote must load whole for ever. Never write these files again."""

from pathlib import Path

import headrace as hr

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
