"""Calling a model: names, shapes, dtypes, aliasing, threads, timeouts, tapes and traces."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import headrace as hr
from tests.model.making import assert_same, frozen, identity_model, random, v1

Invalid = hr.errors.InvalidArgumentError
WEIGHTS = random(3, 2, seed=1)
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]
NUMBERS = [*INTEGERS, *FLOATS, "complex64", "complex128", "bool"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    def build():
        x, scale = (
            v1.placeholder(tf.float32, [None, 3], "x"),
            v1.placeholder(tf.float32, [], "scale"),
        )
        tf.nn.relu(tf.matmul(x, WEIGHTS, name="product") * scale, "y")

    return frozen(tmp_path_factory.mktemp("calls"), build)


@pytest.fixture(scope="module")
def identities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identities")
    return {name: identity_model(folder, name) for name in (*NUMBERS, "bfloat16", "string")}


def expected(x, scale=2):
    return {"y:0": np.maximum(np.float32(x) @ WEIGHTS * scale, 0)}


def test_inputs_and_outputs_are_found(path):
    model = hr.load(str(path))
    assert model.inputs == {
        "x:0": hr.TensorSpec([None, 3], name="x:0"),
        "scale:0": hr.TensorSpec([], name="scale:0"),
    }
    assert model.outputs == {"y:0": hr.TensorSpec([None, 2], name="y:0")}


def test_ways_to_name_feeds(path, mode):
    model, x = hr.load(path), random(4, 3)
    assert_same(model({"x:0": x, "scale:0": 2}), expected(x))
    assert_same(model({"scale": 2, "x": x[:1].tolist()}), expected(x[:1]))
    assert_same(model({"x": x[:0]}, scale=2), expected(x[:0]))
    for feed in (hr.constant(x), hr.Variable(x), tf.constant(x), [hr.constant(row) for row in x]):
        assert_same(model(x=feed, scale=hr.Variable(2)), expected(x))


def test_results_are_keyed_as_the_caller_spells_them(path):
    model = hr.load(path, inputs=["product:0", "scale"], outputs=["y", "product", "y:0"])
    assert list(model.inputs) == ["product:0", "scale"]
    assert list(model({"product": [[1]], "scale:0": 1})) == ["y", "product", "y:0"]
    assert list(hr.load(path, outputs="product")(random(1, 3))) == ["product"]


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"z": 1}, r"no input 'z'.*'x:0' \(float32\[\?, 3\]\), 'scale:0'"),
        ({"x": [[1, 2, 3]]}, "no value was given for 'scale:0'"),
        ({"x": [[1, 2]], "scale": 1}, r"shape \[\?, 3\], got \[1, 2\]"),
        ({"x": [1, 2, 3], "scale": 1}, "add a batch dimension"),
        ({"x": [[1, 2, 3]], "scale": [1]}, r"shape \[\], got \[1\]"),
        ({"x": [[1, 2, 3], [1]], "scale": 1}, "no array"),
        ({"x": [[1, 2, 3]], "scale": "1"}, "must be float32, got string"),
        ({"x": [[1, 2, 3]], "scale": None}, "must be float32"),
        ({"x": [[1, 2, 3]], "scale": 1, "scale:0": 2}, "one tensor"),
        ({"x": np.ma.masked_all((1, 3)), "scale": 1}, "masked"),
        ({"x": hr.ragged.constant([[1.0, 2, 3]]), "scale": 1}, "must be a dense tensor"),
        ([[1, 2, 3]], "pass a dict"),
    ],
)
def test_a_bad_feed_is_refused(path, feeds, message):
    model = hr.load(path)
    model({"x": random(1, 3), "scale": np.array(1, np.float32)})  # Checks that passed are cached.
    with pytest.raises(Invalid, match=message):
        model(feeds)


def test_an_input_that_no_output_needs_may_be_left_out(path, mode):
    model, x = hr.load(path, inputs=["x", "scale"], outputs="product"), random(2, 3)
    for results in (model(x), model(x=x, scale=5)):
        assert_same(results, {"product": x @ WEIGHTS})
    with pytest.raises(Invalid, match="'scale' must have the shape"):
        model(x=x, scale=[5])


def test_every_keyword_is_an_input(tmp_path):
    def build():
        tf.add_n([v1.placeholder(tf.int32, [], name) for name in ("self", "feeds", "timeout")], "y")

    assert hr.load(frozen(tmp_path, build))(self=1, feeds=2, timeout=4)["y:0"].numpy() == 7


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(NUMBERS), st.sampled_from(NUMBERS), st.sampled_from("<>"), st.data())
def test_a_feed_is_cast_only_where_nothing_is_lost(identities, source, target, order, data):
    array = data.draw(arrays(np.dtype(source).newbyteorder(order), 2))
    ladder = {"u": 0, "i": 0, "f": 1, "c": 2}
    kinds = np.dtype(source).kind, np.dtype(target).kind
    is_allowed = source == target if "b" in kinds else ladder[kinds[0]] <= ladder[kinds[1]]
    if is_allowed and target in INTEGERS:
        is_allowed = all(np.iinfo(target).min <= x <= np.iinfo(target).max for x in array.tolist())
    for feed in (array, array.tolist(), array.astype(object)):
        if is_allowed:
            with np.errstate(over="ignore"):
                want = (
                    np.array(array.tolist()).astype(target)
                    if target not in INTEGERS
                    else array.astype(target)
                )
            got = identities[target](feed)["y:0"].numpy()
            assert got.dtype == target
            np.testing.assert_allclose(got, want, rtol=0 if target in INTEGERS else 2e-7)
        else:
            with pytest.raises(Invalid, match="'x:0'"):
                identities[target](feed)


def test_pythons_long_integers(identities):
    assert identities["uint64"]([2**64 - 1, 1])["y:0"].numpy().tolist() == [2**64 - 1, 1]
    assert identities["float64"]([2**70, 0.5])["y:0"].numpy().tolist() == [2.0**70, 0.5]
    assert identities["bfloat16"]([3, 0.5])["y:0"].numpy().tolist() == [3, 0.5]
    for name, feed in (("int64", 2**70), ("uint64", [2**63, -1]), ("float32", 10**400)):
        with pytest.raises(Invalid, match="too small"):
            identities[name](feed)


def test_strings(identities):
    model, want = identities["string"], np.array(["é".encode(), b""], object)
    for feed in (["é", b""], np.array(["é", ""]), want.astype("S"), want, hr.Variable(want)):
        assert_same(model(feed), {"y:0": want})
    assert model(b"a\0")["y:0"].numpy() == b"a\0"
    with pytest.raises(Invalid, match="must hold strings, got a int"):
        model(["a", 1])


def test_awkward_layouts(path, mode):
    model, x = hr.load(path), random(6, 6)
    unaligned = np.frombuffer(b"\0" + x[:, :3].tobytes(), np.float32, offset=1).reshape(6, 3)
    for feed in (x[::-1, ::2], x[:3].T, np.broadcast_to(x[0, :3], (6, 3)), unaligned):
        assert_same(model(x=feed, scale=2), expected(feed))


def test_results_alias_nothing(tmp_path, mode):
    def build():
        x = v1.placeholder(tf.float32, [2, 2], "x")
        tf.identity(x, "same"), tf.reshape(x, [4], "view"), tf.multiply(tf.exp(x), x, "computed")
        tf.constant([1.0, 2.0], name="fixed")

    model = hr.load(frozen(tmp_path, build), outputs=["x", "same", "view", "computed", "fixed"])
    x = random(2, 2)
    first = model(x)
    want = {key: value.numpy() for key, value in first.items()}
    x[:] = 7
    for value in model(x).values():
        value.numpy()[:] = 8
        with pytest.raises(ValueError, match="read-only"):
            np.asarray(value)[:] = 8
    assert_same(first, want)
    assert_same(model(random(2, 2)), want)


@pytest.mark.parametrize("setting", ["never", "always", "auto"])
def test_many_threads(path, monkeypatch, setting):
    monkeypatch.setenv("HEADRACE_COMPILE", setting)
    model, feeds = hr.load(path), [random(1 + n % 3, 3, seed=n) for n in range(120)]
    with ThreadPoolExecutor(6) as pool:
        for x, got in zip(feeds, pool.map(lambda x: model(x=x, scale=2), feeds), strict=True):
            assert_same(got, expected(x))


def test_a_timeout_ends_a_loop(tmp_path, mode):
    def build():
        step = v1.placeholder(tf.float32, [], "step")
        tf.identity(tf.while_loop(lambda x: x < 3, lambda x: x + step, [0.0]), "y")

    model = hr.load(frozen(tmp_path, build))
    with pytest.raises(hr.errors.DeadlineExceededError):
        model.with_options(timeout=0.05)(0)
    for each in (model, model.with_options(timeout=600)):
        assert each(2)["y:0"].numpy().item() == 4
    with pytest.raises(Invalid, match="above 0"):
        model.with_options(timeout=0)


def test_a_failing_node_is_named(tmp_path, mode):
    path = frozen(tmp_path, lambda: tf.gather(WEIGHTS, v1.placeholder(tf.int32, [1]), name="rows"))
    model = hr.load(path)
    with pytest.raises(Invalid, match=r'(?s)GatherV2.*3.*node: +"rows"'):
        model([3])
    assert_same(model([2]), {"rows:0": WEIGHTS[2:]})


@pytest.mark.parametrize(
    "wrap", [lambda x: x, list, hr.Variable], ids=["tensor", "list", "variable"]
)
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_gradient_through_a_model_is_refused(path, wrap, is_traced):
    model, x = hr.load(path), wrap(hr.constant(random(2, 3)))

    def slope(x):
        with hr.GradientTape() as tape:
            tape.watch(x)
            y = model(x=x, scale=2)["y:0"]
        return tape.gradient(y, x)

    with pytest.raises(LookupError, match="no gradient"):
        (hr.function(slope) if is_traced else slope)(x)


def test_a_head_trains_on_a_models_results(path):
    model, x, head = hr.load(path), random(2, 3), hr.Variable([1.0, 1.0])
    with hr.GradientTape() as tape:
        loss = hr.reduce_sum(model(x=x, scale=2)["y:0"] * head)
    assert_same(tape.gradient(loss, head), expected(x)["y:0"].sum(0))


def test_a_model_in_a_function(path, mode):
    model, scale, shapes = hr.load(path), hr.Variable(2), []

    @hr.function
    def run(x):
        results = model(x=x + 1, scale=scale)
        shapes.append(results["y:0"].shape.as_list())
        return results

    x = random(4, 3)
    assert_same(run(hr.constant(x)), expected(x + 1))
    scale.assign(3)
    assert_same(run(hr.constant(-x)), expected(1 - x, 3))
    blind = run.get_concrete_function(hr.TensorSpec(None))
    assert_same(blind(hr.constant(x[:1])), expected(x[:1] + 1, 3))
    assert shapes == [[4, 2], [None, 2]]
    with pytest.raises(Invalid, match=r"shape \[\?, 3\], got \[4, 2\]"):
        blind(hr.constant(x[:, :2]))
    with pytest.raises(Invalid, match=r"shape \[\?, 3\], got \[\?, 2\]"):
        run.get_concrete_function(hr.TensorSpec([None, 2]))
    with pytest.raises(Invalid, match="must be float32, got complex64"):
        run.get_concrete_function(hr.TensorSpec([4, 3], hr.complex64))
