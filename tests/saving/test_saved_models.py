"""SavedModels that we write, read by TensorFlow in each of its ways and by us."""

import collections
import os
import shutil

import numpy as np
import pytest
import tensorflow as tf

import headrace as hr

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]], np.float32)
Pair = collections.namedtuple("Pair", "low high")
READERS = pytest.mark.parametrize("reader", [tf, hr], ids=["tensorflow", "headrace"])


def as_array(value):
    value = value.numpy() if hasattr(value, "numpy") else value
    return np.asarray(value, object if isinstance(value, bytes) else None)


def assert_same(got, want):
    got, want = (list(map(as_array, plain(side))) for side in (got, want))
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    for mine, theirs in zip(got, want, strict=True):
        if mine.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(mine, theirs)


def plain(value):
    library = hr if any("headrace" in type(x).__module__ for x in tf.nest.flatten(value)) else tf
    return library.nest.flatten(value, expand_composites=True)


def in_session(folder, feeds, key="serving_default"):
    """As TensorFlow Serving does: restore, run the init op, then feed and fetch by name."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[
            key
        ]
        fetches = {name: info.name for name, info in signature.outputs.items()}
        return session.run(fetches, {signature.inputs[name].name: x for name, x in feeds.items()})


class Recurrent(hr.Module):
    def __init__(self, name="größe"):
        super().__init__()
        self.scale = hr.constant([1.0, 2.0, 3.0])
        self.weights = [hr.Variable(np.eye(3, dtype=np.float32) * 0.5 + 0.1), "not saved"]
        self.größen = {"a/b.c": Pair(hr.Variable([0.1, 0.2, 0.3], name=name), 7)}
        self.rows = hr.Variable(X, name=name)

    @hr.function(input_signature=[hr.TensorSpec([None, 3], name="steps")])
    def __call__(self, x):
        state, outputs = hr.zeros([1, 3]), hr.TensorArray(hr.float32, hr.shape(x)[0])
        for step in hr.range(hr.shape(x)[0]):
            state = hr.tanh((state + x[step]) @ self.weights[0]) * self.scale
            if x[step, 0] > 1:
                state += self.größen["a/b.c"].low * hr.gather(self.rows, step)
            else:  # TensorFlow's gradient fails here on a variable that only one branch uses.
                state -= self.größen["a/b.c"].low + self.rows[0]
            outputs = outputs.write(step, state[0])
        return outputs.stack()


def value_and_gradients(library, model):
    x = library.constant(X)
    sources = [x, model.weights[0], model.größen["a/b.c"][0], model.rows]
    with library.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
        loss = y * y
    return [y, *map(library.convert_to_tensor, tape.gradient(loss, sources))]


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("saved") / "模型 é", Recurrent()
    hr.saved_model.save(model, folder)
    return str(folder), value_and_gradients(hr, model)


@READERS
def test_a_loop_over_variables_runs_and_is_differentiated(recurrent, reader):
    folder, expected = recurrent
    assert_same(value_and_gradients(reader, reader.saved_model.load(folder)), expected)


def test_the_only_function_with_an_input_signature_is_served(recurrent):
    folder, expected = recurrent
    assert_same(in_session(folder, {"steps": X})["output_0"], expected[0])
    assert_same(hr.load(folder)(steps=X)["output_0"], expected[0])
    loaded = tf.saved_model.load(folder)
    assert_same(loaded.signatures["serving_default"](tf.constant(X))["output_0"], expected[0])


@pytest.mark.parametrize(("saver", "reader"), [(hr, tf), (tf, hr)], ids=["ours", "theirs"])
def test_a_loaded_model_is_saved_again(recurrent, tmp_path, saver, reader):
    folder, expected = recurrent
    if saver is tf:  # It loads a variable whose name is not ASCII, but cannot save one.
        hr.saved_model.save(Recurrent("plain"), folder := str(tmp_path / "first"))
    loaded = saver.saved_model.load(folder)
    saver.saved_model.save(loaded, str(tmp_path), loaded.signatures)
    assert_same(value_and_gradients(reader, reader.saved_model.load(str(tmp_path))), expected)


@READERS
def test_traces_keep_their_arguments_and_results(tmp_path, reader):
    def mixed(x, times=2, *, parts=None):
        return Pair(
            {"x": x * times, "none": None}, [] if parts is None else [parts["b"], parts["a"]]
        )

    def calls(library, model):
        x, ragged = library.constant(X), library.ragged.constant([[1.0], [], [2.0, 3.0]])
        sparse = library.SparseTensor([[0, 1]], [5.0], [2, 2])
        results = [
            model.mixed(x),
            model.mixed(times=3, x=x),
            model.mixed(library.constant(4)),
            model.mixed(ragged, parts={"b": sparse, "a": x}),
        ]
        assert all(each.low["none"] is None for each in results)
        return [[each.low["x"], each.high] for each in results] + [model.doubled(x).low["x"]]

    model = hr.Module()
    model.mixed, model.untraced = hr.function(mixed), hr.function(lambda x: x)
    model.doubled = model.mixed.get_concrete_function(hr.TensorSpec([None, 3]))
    expected = calls(hr, model)
    hr.saved_model.save(model, tmp_path)
    loaded = reader.saved_model.load(str(tmp_path))
    assert_same(calls(reader, loaded), expected)
    with pytest.raises(ValueError, match="trace|concrete function"):  # noqa: RUF043
        loaded.mixed(reader.constant(X), 5)


def test_side_effects_keep_their_order(tmp_path):
    model = hr.train.Checkpoint(count=hr.Variable(1), random=hr.random.Generator.from_seed(1))

    @hr.function(input_signature=[hr.TensorSpec([], hr.int32)])
    def step(x):
        before = model.count.read_value()
        for _ in hr.range(x):
            model.count.assign(model.count * 2)
        between = model.count.read_value()
        model.count.assign_add(100)
        return {"before": before, "between": between, "drawn": model.random.normal([2])}

    hr.saved_model.save(model, tmp_path, step)
    expected = [step(3), step(1)]
    assert_same(in_session(tmp_path, {"x": 3}), expected[0])
    loaded = tf.saved_model.load(str(tmp_path))
    assert_same([loaded.signatures["serving_default"](x=tf.constant(x)) for x in (3, 1)], expected)
    assert int(loaded.count) == int(model.count) == 316


def test_tensorflow_runs_a_training_step_with_our_gradients_in_it(tmp_path):
    model = Recurrent()

    @hr.function
    def train(größe, rate=0.1):
        with hr.GradientTape() as tape:
            loss = hr.reduce_sum(model(größe) ** 2)
        for variable, gradient in zip(model.variables, tape.gradient(loss, model.variables)):  # noqa: B905
            if loss > 0:
                variable.assign_sub(rate * hr.convert_to_tensor(gradient))
        return loss

    model.train = train
    hr.saved_model.save(model, tmp_path, {"übe": train.get_concrete_function(X)})
    loaded, expected = tf.saved_model.load(str(tmp_path)), [train(X) for _ in range(2)]
    first = loaded.train(größe=tf.constant(X))
    assert_same([first, loaded.signatures["übe"](größe=tf.constant(X))["output_0"]], expected)
    assert_same(in_session(tmp_path, {"größe": X}, "übe")["output_0"], expected[0])


class Words(hr.Module):
    def __init__(self, folder):
        super().__init__()
        for name, text in [("a", "one\nzwölf\n"), ("b", "a note")]:
            (folder / name).mkdir(parents=True)
            (folder / name / "wörter.txt").write_text(text, "utf-8")
        lookup, string, int64 = hr.lookup, hr.string, hr.int64
        lines = lookup.TextFileInitializer(str(folder / "a/wörter.txt"), string, -2, int64, -1)
        self.ids = lookup.StaticVocabularyTable(lines, 3)
        self.sizes = lookup.StaticHashTable(lookup.KeyValueTensorInitializer(["one"], [1.5]), 0.0)
        self.seen = lookup.experimental.MutableHashTable(string, int64, 0)
        self.vectors = lookup.experimental.DenseHashTable(
            string, hr.float32, [0.0, 0.0], "", "-", 4
        )
        self.note = hr.saved_model.Asset(folder / "b/wörter.txt")
        self.seen.insert("other", 7)
        self.vectors.insert(["one"], [[1.0, 2.0]])

    @hr.function(input_signature=[hr.TensorSpec([None], hr.string)])
    def serve(self, words):
        note = hr.constant("")
        for _ in hr.range(hr.size(words)):
            note += hr.cond(hr.size(words) > 1, lambda: hr.io.read_file(self.note), lambda: "")
        tables = {"ids": self.ids, "sizes": self.sizes, "seen": self.seen, "vectors": self.vectors}
        return {name: table.lookup(words) for name, table in tables.items()} | {"note": note}


def test_tables_and_assets_go_along_however_often_it_is_saved(tmp_path):
    model, words = Words(tmp_path / "files"), ["zwölf", "one", "other"]
    expected = model.serve(hr.constant(words))
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    hr.saved_model.save(model, first)
    shutil.rmtree(tmp_path / "files")
    assert sorted(os.listdir(f"{first}/assets")) == ["wörter.txt", "wörter.txt1"]
    for folder in (first, second):
        for reader in (tf, hr):
            loaded = reader.saved_model.load(folder)
            assert_same(loaded.serve(reader.constant(words)), expected)
        assert_same(in_session(folder, {"words": words}), expected)
        assert_same(hr.load(folder)(words=words), expected)
        hr.saved_model.save(loaded, second)
        shutil.rmtree(folder)


def test_sparse_and_ragged_results_are_served(tmp_path):
    @hr.function(input_signature=[hr.TensorSpec([2, 3])])
    def serve(x):
        return {
            "a": hr.sparse.from_dense(x),
            "b": hr.RaggedTensor.from_row_lengths(x, [2, 0]),
            "c": x,
        }

    hr.saved_model.save(hr.Module(), tmp_path, {"parts": serve})
    for reader in (tf, hr):
        loaded = reader.saved_model.load(str(tmp_path))
        assert_same(loaded.signatures["parts"](x=reader.constant(X)), serve(X))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        meta = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        infos = dict(meta.signature_def["parts"].outputs)
        fetches = {
            k: tf.compat.v1.saved_model.get_tensor_from_tensor_info(x) for k, x in infos.items()
        }
        parts = session.run(plain(fetches), {meta.signature_def["parts"].inputs["x"].name: X})
    assert_same(parts, serve(X))


def custom_gradient_model(kind):
    model = hr.train.Checkpoint(weight=hr.Variable([1.0, 2.0, 3.0]))

    @hr.custom_gradient
    def reversed_(x):
        return x * 1, lambda gradient: -3 * gradient

    @hr.custom_gradient
    def remembering(x):
        unused = hr.exp(x)
        return hr.round(x), lambda gradient: gradient * unused + x

    @hr.custom_gradient
    def weighted(x):
        return x * model.weight, lambda g, variables: (g + model.weight, [hr.reduce_sum(g, 0) * 5])

    def looped(inner):
        return lambda x: hr.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, inner(y)), (0, x))[
            1
        ]

    body = {"plain": reversed_, "remembering": remembering, "weighted": weighted}
    body |= {"loop": looped(reversed_), "remembering loop": looped(remembering)}
    model.run = hr.function(lambda x: body[kind](x) * model.weight, [hr.TensorSpec([None, 3])])
    return model


def gradients_of_run(library, model):
    x = library.constant(X)
    with library.GradientTape() as tape:
        tape.watch(x)
        y = model.run(x)
    return tape.gradient(y, [x, model.weight])


@READERS
@pytest.mark.parametrize("kind", ["plain", "remembering", "weighted", "loop"])
def test_a_custom_gradient_is_saved(tmp_path, reader, kind):
    model = custom_gradient_model(kind)
    hr.saved_model.save(model, tmp_path)
    loaded = reader.saved_model.load(str(tmp_path))
    assert_same(gradients_of_run(reader, loaded), gradients_of_run(hr, model))


@READERS
def test_a_custom_gradient_that_is_not_saved_never_becomes_another(tmp_path, reader):
    model = custom_gradient_model("remembering loop")
    with pytest.warns(UserWarning, match="custom gradient"):
        hr.saved_model.save(model, tmp_path)
    loaded = reader.saved_model.load(str(tmp_path))
    assert_same(loaded.run(reader.constant(X)), model.run(X))
    with pytest.raises((LookupError, hr.errors.NotFoundError), match="radient"):
        gradients_of_run(reader, loaded)


def test_a_model_that_tensorflow_wrote_is_changed_and_saved_over_itself(tmp_path):
    model = tf.train.Checkpoint(weight=tf.Variable(2.0))
    model.scaled = tf.function(lambda x, by: x * model.weight * by)
    model.scaled(tf.constant(1.0), model.weight)
    model.serve = tf.function(lambda x: x * model.weight, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(model, str(tmp_path), model.serve)
    (tmp_path / "notes.txt").write_text("mine")
    loaded = hr.saved_model.load(tmp_path)
    loaded.weight.assign(5.0)
    hr.saved_model.save(loaded, tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["assets", "notes.txt", "saved_model.pb", "variables"]
    again = tf.saved_model.load(str(tmp_path))
    assert float(again.scaled(tf.constant(2.0), tf.Variable(3.0))) == 30
    assert in_session(tmp_path, {"x": 2})["output_0"] == 10


def holding(**attributes):
    model = hr.Module()
    vars(model).update(attributes)
    return model


def of_scalar(body):
    return hr.function(body, [hr.TensorSpec([])])


OUTSIDE = hr.Variable(1.0, name="outside")


@pytest.mark.parametrize(
    ("model", "signatures", "error", "message"),
    [
        (object(), None, ValueError, "only a Module"),
        (holding(f=of_scalar(lambda x: x * OUTSIDE)), None, AssertionError, "outside"),
        (holding(), hr.function(lambda x: x), ValueError, "input_signature"),
        (holding(), of_scalar(lambda x: [[x]]), ValueError, "nesting"),
        (holding(signatures={"a": OUTSIDE}), None, ValueError, "signatures"),
        (holding(parts={1: OUTSIDE}), None, ValueError, "strings as keys"),
        (holding(file=hr.saved_model.Asset("absent")), None, hr.errors.NotFoundError, "absent"),
        (
            holding(f=of_scalar(lambda x: hr.py_function(abs, [x], hr.float32))),
            None,
            hr.errors.UnimplementedError,
            "py_function",
        ),
    ],
)
def test_what_cannot_be_saved_is_refused(tmp_path, model, signatures, error, message):
    with pytest.raises(error, match=message):
        hr.saved_model.save(model, tmp_path, signatures)
    assert os.listdir(tmp_path) == []


def test_a_trace_for_a_python_object_is_left_out_with_a_warning(tmp_path):
    model = holding(f=hr.function(lambda x, other=None: x if other is None else -x))
    model.f(hr.constant(1.0), hr.Module())
    with pytest.warns(UserWarning, match="not saved.*Module"):
        hr.saved_model.save(model, tmp_path)
    assert tf.saved_model.load(str(tmp_path)).f.concrete_functions == []
