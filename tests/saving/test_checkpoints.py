"""Checkpoints, written by one library and read by the other."""

import collections
import os

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import headrace as hr
from headrace._src.formats.bundle_writer import Item, write_bundle

Pair = collections.namedtuple("Pair", "low high")
BOTH_WAYS = pytest.mark.parametrize(
    ("writer", "reader"), [(hr, tf), (tf, hr)], ids=["ours", "theirs"]
)
NUMBERS = [
    "bool",
    "int8",
    "uint16",
    "int32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
TENSORS = arrays.arrays(st.sampled_from(NUMBERS), SHAPES) | arrays.arrays(
    object, SHAPES, elements=st.binary(max_size=3) | st.just(b"long" * 50)
)


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.dictionaries(st.text("aé模/.", min_size=1, max_size=4), TENSORS, max_size=5))
def test_tensorflow_reads_any_bundle(tmp_path_factory, tensors):
    prefix = str(tmp_path_factory.mktemp("bundle") / "größe 1")
    write_bundle(prefix, [Item(name, hr.as_dtype(x.dtype), x) for name, x in tensors.items()])
    for library in (tf, hr):
        reader = library.train.load_checkpoint(prefix)
        assert reader.get_variable_to_shape_map() == {k: list(x.shape) for k, x in tensors.items()}
        for name, array in tensors.items():
            found = np.asarray(reader.get_tensor(name), array.dtype)
            np.testing.assert_array_equal(found, array, strict=True)


def test_tensorflow_reads_slices_that_we_merged(tmp_path):
    whole = np.arange(600, dtype=np.int32).reshape(200, 3)
    parts, prefix = [str(tmp_path / "parts" / name) for name in "ab"], str(tmp_path / "whole")
    for _ in range(2):  # The second time, over the first.
        for part, start, count in zip(parts, (0, 130), (130, 70), strict=True):
            slices, tensors = [f"200 3 {start},{count}:-"], [whole[start:][:count]]
            hr.raw_ops.SaveV2(
                prefix=part, tensor_names=["w"], shape_and_slices=slices, tensors=tensors
            )
        hr.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=prefix)
    np.testing.assert_array_equal(tf.train.load_variable(prefix, "w"), whole)
    assert sorted(os.listdir(tmp_path)) == [
        *(f"whole.data-0000{number}-of-00002" for number in range(2)),
        "whole.index",
    ]


def build(tf, number):
    model = tf.Module()
    model.weight = tf.Variable([float(number)])
    model.layers = [1, tf.Module(), [tf.Variable(f"é{number}")]]
    model.layers[1].bias = tf.Variable(tf.cast(number, tf.bfloat16))
    model.layers[1].parent = model
    model.größen = {"a/b.c": tf.Variable(number), "shared": model.weight}
    model.pair = Pair(tf.Variable(number > 0), 2)
    model.random = tf.random.Generator.from_seed(number)
    model.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, -1)
    model.dense = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int32, -1, -1, -2, 4)
    model.table.insert("key", number)
    model.dense.insert(tf.constant(number, tf.int64), 5)
    return model


def contents(tf, model):
    found = [model.weight, model.layers[1].bias, model.layers[2][0], model.größen["a/b.c"]]
    found += [model.pair.low, model.random.state, model.table.lookup(tf.constant("key"))]
    found += [model.dense.lookup(tf.constant([0, 3], tf.int64))]
    return [np.asarray(each.numpy()).tolist() for each in found]


@pytest.mark.parametrize("name", ["model", "root"])
def test_each_library_restores_what_the_other_saves_under_the_same_keys(tmp_path, name):
    listed = []
    for writer, reader in [(hr, tf), (tf, hr)]:
        saved, model, folder = build(writer, 3), build(reader, 0), tmp_path / writer.__name__ / "é"
        prefix = writer.train.Checkpoint(step=writer.Variable(9), **{name: saved}).save(
            folder / "模型"
        )
        assert reader.train.latest_checkpoint(str(folder)) == prefix == f"{folder}/模型-1"
        checkpoint = reader.train.Checkpoint(step=reader.Variable(0), **{name: model})
        checkpoint.restore(prefix).assert_consumed()
        assert contents(reader, model) == contents(writer, saved)
        assert (int(checkpoint.step), int(checkpoint.save_counter)) == (9, 1)
        listed.append((tf.train.list_variables(prefix), sorted(os.listdir(folder))))
    assert listed[0] == listed[1]


def outcomes(status):
    found = []
    for name in ("consumed", "existing_objects_matched", "nontrivial_match"):
        try:
            found.append(getattr(status, f"assert_{name}")() is status)
        except AssertionError:
            found.append(False)
    return found


def statuses(tf, folder):
    def parts(*names):
        return tf.train.Checkpoint(**{name: tf.Variable(1.0) for name in names})

    saved, written = parts("a", "b").save(folder / "saved"), parts("a").write(folder / "written")
    for names in ("ab", "a", "abc", "c", ""):
        yield outcomes(parts(*names).restore(saved).expect_partial())
    yield outcomes(parts("a").read(written))
    yield outcomes(parts("a").restore(written))
    yield outcomes(parts("a", "b").read(saved).expect_partial())
    yield outcomes(parts("a").restore(None))


def late_parts(tf, folder):
    prefix = tf.train.Checkpoint(model=build(tf, 3)).write(folder / "all")
    model = tf.Module()
    status = tf.train.Checkpoint(model=model).read(prefix).expect_partial()
    model.weight = tf.Variable([0.0])
    yield model.weight.numpy().tolist()
    model.weight.assign([8.0])
    model.größen = {"shared": model.weight}
    yield model.weight.numpy().tolist()
    model.größen["a/b.c"] = early = tf.Variable(0)
    yield int(early.assign_add(1))
    model.layers = [1]
    model.layers.append(tf.Module())

    @tf.function
    def first_call():
        if not hasattr(model.layers[1], "bias"):
            model.layers[1].bias = tf.Variable(tf.zeros([], tf.bfloat16))
        return model.layers[1].bias + 1

    yield float(first_call())
    model.weight = tf.Variable([0.0])  # A value is handed out only once.
    yield model.weight.numpy().tolist(), outcomes(status)


def the_latest_restore_wins(tf, folder):
    model = tf.Module()
    for number in (1, 2):
        prefix = tf.train.Checkpoint(late=tf.Variable(number)).write(folder / str(number))
        tf.train.Checkpoint(model).read(prefix).expect_partial()
    model.late = tf.Variable(0)
    yield int(model.late)


def by_name(library, folder):
    prefix = tf.compat.v1.train.Saver([tf.Variable(4.0, name="old")]).save(None, str(folder / "v1"))
    checkpoint = library.train.Checkpoint(parts=[library.Variable(0.0, name="old")])
    checkpoint.restore(prefix).assert_existing_objects_matched()
    yield float(checkpoint.parts[0])


def traced_write(tf, folder):
    checkpoint = tf.train.Checkpoint(count=tf.Variable(0))

    @tf.function
    def step():
        checkpoint.count.assign_add(1)
        return checkpoint.write(str(folder / "traced"))

    for _ in range(2):
        yield int(
            tf.train.load_variable(step().numpy().decode(), "count/.ATTRIBUTES/VARIABLE_VALUE")
        )


def from_a_saved_model(tf, folder):
    tf.saved_model.save(tf.train.Checkpoint(count=tf.Variable(6)), str(folder))
    checkpoint = tf.train.Checkpoint(count=tf.Variable(0))
    checkpoint.restore(str(folder))
    yield int(checkpoint.count)


def refusals(tf, folder):
    prefix = tf.train.Checkpoint(a=tf.Variable([1.0])).write(folder / "a")
    for attempt in (
        lambda: tf.train.Checkpoint(a=tf.Variable([1.0, 2.0])).read(prefix),
        lambda: tf.train.Checkpoint(a=tf.Variable([1])).read(prefix),
        lambda: tf.train.Checkpoint().restore(str(folder / "absent")),
        lambda: tf.train.Checkpoint(a=3),
        lambda: tf.train.Checkpoint(a={1: tf.Variable(1)}).write(prefix),
        lambda: tf.train.CheckpointManager(tf.train.Checkpoint(), folder, 0),
    ):
        with pytest.raises(Exception) as caught:
            attempt()
        yield caught.type.__name__


def managed(tf, folder):
    def names(*prefixes):
        return [each and os.path.basename(each) for each in prefixes]

    step = tf.Variable(0)
    options = {"step_counter": step, "checkpoint_interval": 2, "init_fn": lambda: step.assign(10)}
    for _ in range(2):
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), folder, 2, **options)
        yield names(manager.restore_or_initialize()), int(step)
        for number in (None, None, None, None, step):
            step.assign_add(1)
            yield names(manager.save(number), manager.latest_checkpoint, *manager.checkpoints)
        yield sorted(os.listdir(folder))
        step.assign(0)


@pytest.mark.parametrize(
    "story",
    [
        statuses,
        late_parts,
        the_latest_restore_wins,
        by_name,
        traced_write,
        from_a_saved_model,
        refusals,
        managed,
    ],
)
def test_behaviour_is_tensorflows(tmp_path, story):
    assert list(story(hr, tmp_path / "ours")) == list(story(tf, tmp_path / "theirs"))


@BOTH_WAYS
def test_a_manager_takes_over_from_the_other_library(tmp_path, writer, reader):
    for library in (writer, reader):
        checkpoint = library.train.Checkpoint(count=library.Variable(0))
        manager = library.train.CheckpointManager(checkpoint, str(tmp_path), 3, None, "größe")
        manager.restore_or_initialize()
        for _ in range(2):
            checkpoint.count.assign_add(1)
            manager.save()
    assert manager.checkpoints == [f"{tmp_path}/größe-{number}" for number in (2, 3, 4)]
    assert (int(checkpoint.count), len(os.listdir(tmp_path))) == (4, 7)


def test_values_that_nothing_takes_are_reported(tmp_path, caplog):
    prefix = hr.train.Checkpoint(a=hr.Variable(1)).write(tmp_path / "a")
    hr.train.Checkpoint().read(prefix).expect_partial()
    assert prefix not in caplog.text
    hr.train.Checkpoint().read(prefix)
    assert prefix in caplog.text


def test_a_loaded_model_may_not_save(tmp_path):
    @hr.function(input_signature=[hr.TensorSpec([], hr.string)])
    def serve(prefix):
        return hr.train.Checkpoint().write(prefix)

    hr.saved_model.save(hr.Module(), tmp_path, serve)
    with pytest.raises(hr.errors.PermissionDeniedError):
        hr.load(tmp_path)(str(tmp_path / "written"))
    assert not list(tmp_path.glob("written*"))


def test_a_variable_in_the_place_of_two_takes_the_first(tmp_path):
    stored = hr.train.Checkpoint(a=hr.Variable(1.0), b=[hr.Variable(2.0)]).write(tmp_path / "c")
    for library in (tf, hr):
        shared = library.Variable(0.0)
        library.train.Checkpoint(a=shared, b=[shared]).read(stored).expect_partial()
        assert shared.numpy() == 1


def test_a_write_that_no_session_would_run_is_refused(tmp_path):
    with hr.Graph().as_default(), pytest.raises(hr.errors.UnimplementedError, match="Saver"):
        hr.train.Checkpoint(v=hr.Variable(1.0)).write(tmp_path / "c")
