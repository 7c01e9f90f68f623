"""SavedModels that TensorFlow writes, loaded by both libraries and used in the same way."""

import collections
import shutil

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace._src.formats import messages
from tests.api.comparing import assert_same, described

Pair = collections.namedtuple("Pair", "first second")
X = np.arange(6, dtype=np.float32).reshape(2, 3) / 4
ROWS = tf.TensorSpec([None, 3], name="rows")


def traced(*signature):
    return tf.function(input_signature=signature, autograph=False)


class Everything(tf.Module):
    def __init__(self, vocabulary):
        self.w = tf.Variable(np.linspace(-1, 1, 9, dtype=np.float32).reshape(3, 3), name="w")
        self.layers = [{"b": tf.Variable([1.0, 2, 3])}, 7, (tf.Variable(0.5, trainable=False),)]
        self.count = tf.Variable(0, trainable=False, aggregation=tf.VariableAggregation.SUM)
        self.open = tf.Variable([1.0], shape=[None])
        self.cycle = [self]
        self.scale = tf.constant([0.2, 0.3, 0.4])
        self.asset = tf.saved_model.Asset(vocabulary)
        lines = tf.lookup.TextFileInitializer(vocabulary, tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticVocabularyTable(lines, 2)
        self.mutable = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        self.mutable.insert(["a", "z"], [10, 20])
        self.generator = tf.random.Generator.from_seed(1)
        for training in (False, True):
            self.__call__.get_concrete_function(ROWS, training)
        self.mixed(tf.constant(1.0), Pair(tf.constant(2.0), "add"), z=tf.constant(3.0))
        self.mixed(tf.constant(1), Pair(tf.constant(2), "times"), z=tf.constant(3))
        self.shifted(self.open, self.layers[2][0])
        self.open.assign([1.0, 2.0])
        self.fixed = self.__call__.get_concrete_function(ROWS, training=True)

    @tf.function(autograph=False)
    def __call__(self, x, training=False):
        y = (x @ self.w + self.layers[0]["b"]) * self.scale * self.layers[2][0]
        return y if training else tf.tanh(y)

    @tf.function(autograph=False)
    def mixed(self, x, pair, *, z, a=None):
        y = x + pair.first if pair.second == "add" else x * pair.first
        return {"pair": Pair(y - z, None), "list": [z]}

    @tf.function(autograph=False)
    def shifted(self, target, by):
        target.assign(target + by)
        return tf.reduce_sum(target * by)

    @tf.function(autograph=False)
    def never_traced(self, x):
        return x

    @traced(ROWS, tf.TensorSpec([], tf.int32, name="step-count"))
    def loop(self, x, steps):
        def step(index, state, kept):
            mixed = state @ self.w
            state = tf.cond(index % 2 == 0, lambda: tf.tanh(mixed), lambda: mixed * x)
            return index + 1, state, kept.write(index, state)

        start = 0, x, tf.TensorArray(tf.float32, steps)
        return tf.while_loop(lambda index, *_: index < steps, step, start)[2].stack()

    @traced(tf.TensorSpec([None], tf.int32))
    def embed(self, ids):
        self.count.assign_add(tf.size(ids))
        return tf.gather(self.w, ids)

    @traced(tf.TensorSpec([None], tf.string))
    def words(self, keys):
        self.mutable.insert(keys[-1:], self.mutable.size()[None])
        return self.table.lookup(keys), self.mutable.lookup(keys), tf.io.read_file(self.asset)

    @traced(tf.RaggedTensorSpec([None, None]), tf.SparseTensorSpec([None, 3]))
    def composites(self, ragged, sparse):
        return ragged * self.layers[0]["b"][1], sparse.with_values(-sparse.values)

    @traced()
    def draw(self):
        return self.generator.uniform([2])

    @traced(tf.TensorSpec([], tf.string))
    def read(self, path):
        return tf.cond(path == "", lambda: path, lambda: tf.io.read_file(path))

    @traced(tf.TensorSpec([], tf.string), tf.TensorSpec([]))
    def write(self, path, x):
        tf.io.write_file(path, "written")
        return x * self.w

    @traced(ROWS)
    def python(self, x):
        return tf.numpy_function(np.negative, [x], tf.float32)

    @traced(ROWS)
    def custom(self, x):
        @tf.custom_gradient
        def odd(y):
            only_for_the_gradient = tf.exp(y)
            return y * self.w[0], lambda g, variables: (g * only_for_the_gradient, [self.w + 1])

        @tf.custom_gradient
        def clipped(y):
            return y, lambda g: tf.clip_by_value(g, -0.25, 0.25)

        y = odd(x) + tf.stop_gradient(x)
        return tf.cond(x[0, 0] < 1, lambda: clipped(y), lambda: y) * 3

    @traced(ROWS)
    def overridden(self, x):
        with x.graph.gradient_override_map({"Round": "Identity", "Sin": "Neg"}):
            return tf.round(x) * x, tf.sin(x)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("modèle")
    (root / "words.txt").write_text("a\nb\n")
    model = Everything(str(root / "words.txt"))
    signatures = {"serving_default": model.loop, "embed": model.embed}
    tf.saved_model.save(model, root / "first", signatures)
    (root / "words.txt").unlink()
    return (root / "first").rename(root / "moved")


@pytest.fixture(scope="module")
def models(folder):
    """Rows that change a model change both alike."""
    return {library: library.saved_model.load(str(folder)) for library in (tf, hr)}


def gradients(tf, m, function, persistent=False):
    x = tf.constant(X)
    with tf.GradientTape(persistent) as tape:
        tape.watch(x)
        y = function(x)
        total = tf.reduce_sum(y * y)
    found = tape.gradient(total, [x, m.w, m.layers[0]["b"], m.layers[2][0]])
    return y, [None if each is None else tf.convert_to_tensor(each) for each in found]


def second_order(tf, m):
    with tf.GradientTape() as tape:
        first = gradients(tf, m, m)[1][1]
    return tape.gradient(first, m.w)


def serve(tf, m, x):
    return m.signatures["serving_default"](**{"rows": x, "step-count": tf.constant(2)})


def composites(tf, m):
    sparse = tf.SparseTensor([[0, 1]], [2.0], [2, 3])
    return m.composites(tf.ragged.constant([[1.0], [], [2.0, 3.0]]), sparse)


def facts(variable):
    kept = variable.synchronization.name, variable.aggregation.name
    return variable.name, variable.shape, variable.trainable, variable.numpy(), *kept


def interface(function):
    found = function.structured_input_signature, function.structured_outputs
    return *found, function.output_shapes, function.output_dtypes


ROWS_THAT_AGREE = [
    lambda tf, m: list(map(facts, (m.w, m.count, m.open, m.layers[2][0]))),
    lambda tf, m: (len(m.layers), m.layers[1], list(m.layers[0]), m.cycle[0] is m),
    lambda tf, m: (isinstance(m.w, tf.Variable), callable(m), callable(m.generator)),
    lambda tf, m: (m.tensorflow_version, sorted(m.signatures), len(m.signatures)),
    lambda tf, m: [interface(m.signatures[key]) for key in ("embed", "serving_default")],
    lambda tf, m: [m(X), m(tf.constant(X), True), m(x=X, training=True), m.__call__(X, False)],
    lambda tf, m: [m(tf.constant(X[:1])), m(m.w), m.fixed(tf.constant(X))],
    lambda tf, m: m.fixed(x=tf.constant(X), training=True),
    lambda tf, m: m.mixed(tf.constant(4.0), Pair(tf.constant(5.0), "add"), z=tf.constant(1.0)),
    lambda tf, m: m.mixed(tf.constant(4), Pair(tf.constant(5), "times"), z=tf.constant(1)),
    lambda tf, m: m.mixed(4.0, Pair(5.0, "add"), z=1.0, a=None),
    lambda tf, m: (m.embed([0, 2]), m.signatures["embed"](tf.constant([1])), m.count.numpy()),
    lambda tf, m: (m.words(["a", "z", "q"]), m.words(["b", "q"])),
    lambda tf, m: tf.io.read_file(m.asset.asset_path),
    lambda tf, m: (m.draw(), m.draw()),
    composites,
    lambda tf, m: tf.function(lambda: composites(tf, m))(),
    lambda tf, m: serve(tf, m, tf.constant(X)),
    lambda tf, m: m.signatures["serving_default"](rows=X, step_count=tf.constant(1)),
    lambda tf, m: gradients(tf, m, lambda x: serve(tf, m, x)["output_0"]),
    lambda tf, m: gradients(tf, m, lambda x: m.embed([2, 2]) * x),
    second_order,
    lambda tf, m: interface(m.__call__.get_concrete_function(tf.TensorSpec([2, 3], name="x")))[2:],
    lambda tf, m: m.loop.get_concrete_function()(tf.constant(X), tf.constant(1)),
    lambda tf, m: (len(m.__call__.concrete_functions), list(m.loop.input_signature)),
    lambda tf, m: sorted(each.name for each in m.signatures["serving_default"].trainable_variables),
]
ROWS_THAT_FAIL = [
    lambda tf, m: m(tf.zeros([2, 4])),
    lambda tf, m: m(tf.zeros([2, 3], tf.int32)),
    lambda tf, m: m(X, training="yes"),
    lambda tf, m: m(X, other=1),
    lambda tf, m: m(),
    lambda tf, m: m.fixed(tf.constant(X), training=False),
    lambda tf, m: m.never_traced(X),
    lambda tf, m: m.embed(tf.constant([[1]])),
    lambda tf, m: m.embed([7]),
    lambda tf, m: m.signatures["missing"],
    lambda tf, m: m.signatures["embed"](other=tf.constant([1])),
    lambda tf, m: m.signatures["serving_default"](tf.constant(X), tf.constant(1)),
    lambda tf, m: m.missing,
    lambda tf, m: tf.saved_model.load("/no/such/folder"),
]


def line(row):
    return f"line{row.__code__.co_firstlineno}"


@pytest.mark.parametrize("row", ROWS_THAT_AGREE, ids=line)
def test_as_in_tensorflow(row, models):
    want = described(row(tf, models[tf]))
    assert_same(described(row(hr, models[hr])), want)


@pytest.mark.parametrize("row", ROWS_THAT_FAIL, ids=line)
def test_refused_as_in_tensorflow(row, models):
    with pytest.raises(Exception) as theirs:
        row(tf, models[tf])
    with pytest.raises(Exception) as ours:
        row(hr, models[hr])
    assert theirs.type.__name__ in [kind.__name__ for kind in ours.type.__mro__]


@pytest.mark.parametrize(
    "pick", [lambda m: m, lambda m: m.custom, lambda m: lambda x: m.loop(x, 3)]
)
def test_gradients_on_any_tape_and_in_a_trace(pick, models):
    want, model = described(gradients(tf, models[tf], pick(models[tf]))), models[hr]
    for persistent in (False, True):
        assert_same(described(gradients(hr, model, pick(model), persistent)), want)
    assert_same(described(hr.function(lambda: gradients(hr, model, pick(model)))()), want)


def test_variables_as_arguments(models):
    target, by = hr.Variable([1.0, 5.0], shape=[None]), hr.Variable(2.0)
    with hr.GradientTape() as tape:
        total = models[hr].shifted(target, by)
    assert (float(total), target.numpy().tolist()) == (20, [3, 7])
    assert float(tape.gradient(total, by)) == 10
    with pytest.raises(ValueError, match="VariableSpec"):
        models[hr].shifted(target, 2.0)


@settings(derandomize=True, max_examples=6, deadline=None)
@given(rows=st.integers(0, 3), steps=st.integers(1, 4), seed=st.integers(0, 9))
def test_any_size_and_length_of_loop(rows, steps, seed, models):
    x = np.random.default_rng(seed).normal(size=(rows, 3)).astype(np.float32)
    assert_same(described(models[hr].loop(x, steps)), described(models[tf].loop(x, steps)))


def test_repeated_calls_keep_their_arguments_apart(models):
    model, two, three = models[hr], hr.constant(2), hr.constant(3)
    x = hr.constant(X)
    for _ in range(2):
        assert model.loop(steps=two, x=x).shape[0] == 2 and model.loop(x, three).shape[0] == 3
        assert model.loop(x, 1).shape[0] == 1 and model.loop(x, 2).shape[0] == 2
        np.testing.assert_allclose(model(x, training=False), np.tanh(model(x, training=True)), 1e-5)


def test_two_loads_share_nothing(folder):
    first, second = (hr.saved_model.load(folder) for _ in range(2))
    first.words(["new"]), first.embed([0])
    assert second.words(["new", "a"])[1].numpy()[0] == -1
    assert (int(first.count), int(second.count)) == (1, 0)


def test_calls_are_compiled_and_follow_the_variables(folder, monkeypatch):
    from headrace._src.jit.plan import Plan

    monkeypatch.setenv("HEADRACE_COMPILE", "always")
    runs, run = [], Plan.run
    monkeypatch.setattr(Plan, "run", lambda *args: runs.append(1) or run(*args))
    model = hr.saved_model.load(folder)
    before = model(X, True).numpy()
    model.layers[2][0].assign(1.0)
    np.testing.assert_allclose(model(X, True), 2 * before, rtol=1e-6)
    assert len(runs) == 2


def test_an_op_that_we_lack_stops_only_its_function(models):
    with pytest.raises(hr.errors.UnimplementedError, match="calls back into the Python program"):
        models[hr].python(X)


def test_a_size_is_checked_even_if_the_callers_trace_leaves_it_open(models):
    outer = hr.function(lambda x: models[hr].embed(x), [hr.TensorSpec(None, hr.int32)])
    with pytest.raises(hr.errors.InvalidArgumentError, match="shape"):
        outer([[0]])


def test_an_overridden_gradient_is_used(models):
    model, x = models[hr], hr.constant(X)
    with hr.GradientTape(persistent=True) as tape:
        tape.watch(x)
        rounded, sine = model.overridden(x)
    np.testing.assert_allclose(tape.gradient(rounded, x), X + X.round())
    np.testing.assert_allclose(tape.gradient(sine, x), -np.ones_like(X))


def edited(folder, target, change):
    path = shutil.copytree(folder, target / "edited") / "saved_model.pb"
    model = messages.SavedModel.FromString(path.read_bytes())
    change(model.meta_graphs[0])
    path.write_bytes(model.SerializeToString())
    return path.parent


def test_a_custom_gradient_that_was_not_saved_is_refused(folder, tmp_path):
    def change(meta):
        meta.graph_def.library.ClearField("registered_gradients")

    model = hr.saved_model.load(edited(folder, tmp_path, change))
    assert model.custom(X).shape == X.shape
    with pytest.raises(LookupError, match="does not hold its code"):
        gradients(hr, model, model.custom)


def in_session(function):
    def call(*arguments):
        with hr.compat.v1.Session(graph=hr.Graph()) as session:
            result = function(*arguments)
            return session.run([result, *session.graph.get_operations()])[0]

    return call


def taped(function, persistent):
    def call(*arguments):
        with hr.GradientTape(persistent):
            return function(*arguments)

    return call


@pytest.mark.parametrize(
    "around",
    [
        lambda f: f,
        lambda f: hr.function(lambda *arguments: f(*arguments)),
        lambda f: taped(f, False),
        lambda f: taped(f, True),
        lambda f: hr.function(taped(f, False)),
        in_session,
    ],
)
def test_the_model_reads_only_its_folder_and_writes_nothing(around, folder, models, tmp_path):
    (outside := tmp_path / "outside").write_text("text")
    model, trusted = models[hr], hr.saved_model.load(folder, allow=["files"])
    assert around(model.read)(str(folder / "assets" / "words.txt")) == b"a\nb\n"
    for function, *more in [(model.read,), (model.write, 1.0)]:
        with pytest.raises(hr.errors.PermissionDeniedError, match="allow="):
            around(function)(str(outside), *more)
    assert around(trusted.read)(str(outside)) == b"text"
    around(trusted.write)(str(outside), 1.0)
    assert outside.read_text() == "written"


def test_the_callers_own_trace_keeps_its_rights(models, tmp_path):
    (outside := tmp_path / "outside").write_text("text")
    both = hr.function(lambda: models[hr].read("") + hr.io.read_file(str(outside)))
    assert both() == b"text"


def test_an_asset_must_be_in_the_folder(folder, tmp_path):
    def change(meta):
        meta.asset_file_def[0].filename = "../../outside"

    with pytest.raises(hr.errors.PermissionDeniedError):
        hr.saved_model.load(edited(folder, tmp_path, change))


def test_folders_tags_and_options(folder, tmp_path):
    saved = hr.saved_model
    assert saved.contains_saved_model(folder) and not saved.contains_saved_model(tmp_path)
    assert saved.load(folder, [saved.SERVING]).w.shape == (3, 3)
    with pytest.raises(ValueError, match="serve"):
        saved.load(folder, "train")
    copy = shutil.copytree(folder, tmp_path / "copy")
    shutil.rmtree(copy / "variables")
    with pytest.raises(hr.errors.NotFoundError, match="no checkpoint"):
        saved.load(copy)
    bare = saved.load(copy, options=saved.LoadOptions(experimental_skip_checkpoint=True))
    bare.w.assign(np.eye(3, dtype=np.float32)), bare.count.assign(0)
    assert bare.embed([1]).numpy().tolist() == [[0, 1, 0]]
    (copy / "saved_model.pb").write_bytes(b"\xff" * 9)
    with pytest.raises(OSError, match=r"saved_model\.pb"):
        saved.load(copy)


def test_a_function_as_the_root(tmp_path):
    double = tf.function(lambda x: 2 * x, [ROWS], False).get_concrete_function()
    tf.saved_model.save(double, tmp_path, double)
    model = hr.saved_model.load(tmp_path)
    np.testing.assert_array_equal(model(X), 2 * X)
    np.testing.assert_array_equal(model.signatures["serving_default"](rows=X)["output_0"], 2 * X)


def test_a_checkpoint_takes_a_loaded_object_back(folder, tmp_path):
    model = hr.saved_model.load(folder)
    path = hr.train.Checkpoint(model=model).write(str(tmp_path / "kept"))
    model.words(["new"]), model.embed([0])
    hr.train.Checkpoint(model=model).read(path).assert_consumed()
    assert int(model.count) == 0 and model.words(["new", "z"])[1].numpy()[0] == -1


def test_a_loaded_object_is_saved_again(folder, tmp_path):
    model = hr.saved_model.load(folder)
    with pytest.raises(hr.errors.UnimplementedError, match="PyFunc"):
        hr.saved_model.save(model, tmp_path)
    for name in ("python", "read", "write", "overridden", "shifted"):
        delattr(model, name)
    model.w.assign(model.w / 2), model.words(["new"])
    hr.saved_model.save(model, tmp_path)

    def uses(tf, m):
        flowing = [gradients(tf, m, each) for each in (m, m.custom)]
        return flowing, serve(tf, m, tf.constant(X)), m.words(["new", "b"]), composites(tf, m)

    want = described(uses(hr, model))
    for library in (hr, tf):
        assert_same(described(uses(library, library.saved_model.load(str(tmp_path)))), want)


def test_the_constants_are_tensorflows():
    names = list(filter(str.isupper, dir(tf.saved_model)))
    found = [[getattr(each.saved_model, name) for name in names] for each in (hr, tf)]
    assert names and found[0] == found[1]
