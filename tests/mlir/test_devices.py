"""The XLA devices. Each test with `device` runs on XLA_CPU, and on a GPU if there is one."""

import gc
import weakref

import numpy as np
import pytest

import headrace as tf
from headrace._src.engine import jax_runtime
from tests.cli.conftest import command  # noqa: F401
from tests.mlir.test_engine import run_text

RANDOM = np.random.default_rng(0)
W, X = (RANDOM.normal(size=shape).astype(np.float32) for shape in [(70, 3), (2, 70)])


@pytest.fixture
def transfers(monkeypatch):
    """The size of each array that goes to a device, and of each that comes back."""
    sizes, send, fetch = [], jax_runtime.Backend.send, jax_runtime.fetch
    monkeypatch.setattr(
        jax_runtime.Backend, "send", lambda b, x: sizes.append(x.size) or send(b, x)
    )
    monkeypatch.setattr(jax_runtime, "fetch", lambda x: sizes.append(x.size) or fetch(x))
    return sizes


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, folder = tf.Module(), tmp_path_factory.mktemp("model")
    module.w = tf.Variable(W)
    serve = tf.function(lambda x, rows: {"y": tf.gather(tf.nn.relu(x @ module.w), rows)})
    specs = tf.TensorSpec([None, 70], name="x"), tf.TensorSpec([1], tf.int32, name="rows")
    module.serve = serve
    tf.saved_model.save(module, folder, serve.get_concrete_function(*specs))
    return folder


WANTED = np.maximum(X @ W, 0)[1:]


def test_xla_cpu_is_always_listed():
    wanted = tf.config.LogicalDevice("/device:XLA_CPU:0", "XLA_CPU")
    assert tf.config.list_logical_devices("XLA_CPU") == [wanted]
    assert wanted in tf.config.list_logical_devices()


def test_eager_ops_and_tapes_run_there(device, only_xla):
    with tf.device(device):
        x = tf.constant(X)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(tf.reshape(x, [-1]) ** 2)
        gradient = tape.gradient(y, x)
    assert y.device.endswith(device) and gradient.device.endswith(device)
    assert any("stablehlo.reduce" in text for text in only_xla)
    np.testing.assert_allclose(gradient, 2 * X, 1e-6)
    assert (y + 1).device.endswith("/device:CPU:0")


def test_products_keep_all_of_float32(device, only_xla):
    """TF32 has ten bits, and would give 256 here."""
    x = np.full((256, 256), 1 + 2**-12, np.float32)
    with tf.device(device):
        product = tf.matmul(x, tf.ones([256, 256]))
        images = tf.nn.conv2d(x.reshape(1, 16, 16, 256), tf.ones([1, 1, 256, 64]), 1, "VALID")
    assert set(product.numpy().ravel()) == set(images.numpy().ravel()) == {256 + 2**-4}


def test_an_eager_op_with_no_lowering_is_placed_softly(device):
    with tf.device(device):
        assert tf.where(tf.constant([0, 3]) > 0).numpy().tolist() == [[1]]
        with pytest.raises(tf.errors.UnimplementedError, match="Where"):
            tf.function(lambda x: tf.where(x))(tf.constant([True]))
        with pytest.raises(tf.errors.InvalidArgumentError, match="indices must be in"):
            tf.gather(tf.constant([1.0]), 1)
        tf.config.set_soft_device_placement(False)
        try:
            with pytest.raises(tf.errors.UnimplementedError, match="Where"):
                tf.where([True])
        finally:
            tf.config.set_soft_device_placement(True)


@pytest.mark.parametrize("is_made_there", [True, False])
def test_weights_stay_there_while_they_are_trained(device, only_xla, transfers, is_made_there):
    def trainer(w):
        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.tanh(x @ w) ** 2)
            w.assign_sub(0.1 * tape.gradient(loss, w))
            return loss

        return step

    with tf.device(device if is_made_there else None):
        w = tf.Variable(W)
    with tf.device(device):
        step, x = trainer(w), tf.constant(X)
        losses = [step(x)]
        transfers.clear()
        losses += [step(x), step(x)]
    assert not transfers
    assert w.device.endswith(device) == is_made_there
    on_host = trainer(twin := tf.Variable(W))
    np.testing.assert_allclose(losses, [on_host(X) for _ in range(3)], 1e-5)
    np.testing.assert_allclose(w.numpy(), twin.numpy(), 1e-4, 1e-6)
    np.testing.assert_allclose(step(X), on_host(X), 1e-5)


def test_a_variable_there_is_saved_and_let_go(device, tmp_path):
    module = tf.Module()
    with tf.device(device):
        module.w = tf.Variable([1.0, 2.0])
        module.w.assign_add([1.0, 1.0])
        (other := tf.Variable([5.0, 5.0])).assign_add([1.0, 1.0])
    module.f = tf.function(lambda: module.w * 2, input_signature=[])
    tf.saved_model.save(module, tmp_path / "model")
    assert tf.saved_model.load(tmp_path / "model").f().numpy().tolist() == [4, 6]
    tf.train.Checkpoint(w=other).read(tf.train.Checkpoint(w=module.w).write(tmp_path / "w"))
    assert other.numpy().tolist() == [2, 3]
    held = weakref.ref(other._state)
    del other
    gc.collect()
    assert held() is None


def test_a_loaded_model_runs_there_and_follows_its_variables(device, saved, only_xla, transfers):
    model, feed = tf.load(saved), X.copy()
    with tf.device(device):
        first = model(x=feed, rows=[1])["y"]
        feed[:] = 0
        transfers.clear()
        model(x=X.astype(np.float64), rows=[1])
        assert W.size not in transfers
        model.variables[0].assign(2 * W)
        second = model(x=tf.constant(X), rows=[1])["y"]
        restored = tf.saved_model.load(saved).serve(tf.constant(X), tf.constant([1]))["y"]
    assert first.device.endswith(device) and restored.device.endswith(device)
    np.testing.assert_allclose([first, second / 2, restored], [WANTED] * 3, 1e-5, 1e-5)


def test_a_function_there_can_call_a_loaded_model_and_change_it(device, saved, only_xla):
    model = tf.load(saved)

    @tf.function
    def both(x):
        before = model(x=x, rows=[1])["y"]
        model.variables[0].assign(2 * W)
        return before, model(x=x, rows=[1])["y"] / 2

    with tf.device(device):
        np.testing.assert_allclose(both(tf.constant(X)), [WANTED] * 2, 1e-5, 1e-5)
    assert any("stablehlo.dot_general" in text for text in only_xla)


def test_a_models_tensor_array_stays_in_one_piece(device, tmp_path):
    v1, ops = tf.compat.v1, tf.raw_ops
    with tf.Graph().as_default(), v1.Session() as session:
        y = x = v1.placeholder(tf.float32, [])
        weight = tf.Variable(2.0)
        handle, flow = ops.TensorArrayV3(size=2, dtype=tf.float32)
        for index in range(2):
            flow = ops.TensorArrayWriteV3(handle=handle, index=index, value=y, flow_in=flow)
            y = ops.TensorArrayReadV3(handle=handle, index=index, flow_in=flow, dtype=tf.float32)
            y *= weight
        session.run(weight.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    with tf.device(device):
        assert float(tf.load(tmp_path / "model")(3.0)["y"]) == 12


def test_run_and_bench_take_a_device(device, saved, command, only_xla):  # noqa: F811
    np.save("x.npy", X)
    feeds = saved, "--input", "x=x.npy", "--input", "rows=[1]"
    found = command("run", *feeds, "--device", device, "--output", "-").json
    np.testing.assert_allclose(found["y"], WANTED, 1e-5, 1e-5)
    short = device.removeprefix("/device:")
    assert "steady call" in command("bench", *feeds, "--device", short, "--seconds", 0.01).out
    assert len(only_xla) == 2
    command("run", *feeds, "--device", "GPU:99").refuses("no device", "GPU:99", "XLA_CPU:0")
    command("run", *feeds, "--device", short, "--timeout", 1).refuses("--timeout")


def test_convert_writes_a_module_with_the_weights(saved, command, tmp_path):  # noqa: F811
    np.save("x.npy", X)
    for flags in (["--shape", "x=2,70"], ["--input", "x=x.npy"]):
        assert command("convert", saved, "out.mlir", *flags).status == 0
        text = (tmp_path / "out.mlir").read_text()
        assert 'headrace.inputs = ["rows", "x"], headrace.outputs = ["y"]' in text
        np.testing.assert_allclose(run_text(text, np.int32([1]), X), [WANTED], 1e-5, 1e-5)
    command("convert", saved, "a.mlir").refuses("'x'", "--shape")
    command("convert", saved, "a.mlir", "--shape", "x=2,71").refuses("[?, 70]")
    command("convert", saved, "a.mlir", "--shape", "x=-1,70").refuses("NAME=SIZE")
    command("convert", saved, "a.pb", "--shape", "x=2,70").refuses(".mlir")
    assert not list(tmp_path.glob("a.*"))


def test_the_host_and_the_device_use_a_variable_in_the_programs_order(device):
    v = tf.Variable(1.0)

    @tf.function
    def step(x):
        with tf.device(device):
            v.assign_add(x)
        added = v.read_value()
        with tf.device(device):
            doubled = v * 2
        v.assign(0.0)
        return added, doubled

    assert [float(each) for each in step(tf.constant(2.0))] == [3, 6]
    assert float(v) == 0


def test_a_failed_assertion_there_stops_a_later_write_on_the_host(device):
    v = tf.Variable(1.0)

    @tf.function
    def step(is_fine):
        with tf.device(device):
            tf.debugging.Assert(is_fine, [1])
        v.assign(2.0)

    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        step(tf.constant(False))
    assert float(v) == 1


def test_a_step_there_can_have_a_collective(device, only_xla):
    with tf.ParallelDevice([device, device]) as both:
        v = tf.Variable(1.0)

        @tf.function
        def step(x):
            for _ in tf.range(2):
                with tf.GradientTape() as tape:
                    loss = (v * x) ** 2
                v.assign_sub(tf.collective.all_reduce(tape.gradient(loss, v), "mean") / 10)

        step(both.pack([1.0, 2.0]))
    assert [float(each) for each in both.unpack(v)] == [0.25, 0.25]
    assert any("stablehlo.subtract" in text for text in only_xla)
