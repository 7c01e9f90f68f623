"""`model.profile` and `headrace profile`."""

import json

import numpy as np
import pytest

import headrace as tf

IMAGE = np.random.default_rng(0).random((1, 12, 12, 3), np.float32)
FLOPS = 2 * 10 * 10 * 27 * 20


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("HEADRACE_COMPILE", raising=False)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, IMAGE.shape, "x")
        y = tf.nn.conv2d(x, np.full((3, 3, 3, 20), 0.1, np.float32), 1, "VALID", name="conv")
        y = tf.nn.relu(tf.multiply(y, np.arange(20, dtype=np.float32), name="scale"), name="relu")
        total = tf.reduce_sum(tf.cumsum(y, 3, name="running"))
        (halved,) = tf.while_loop(lambda t: t > 1000, lambda t: [t / 2], [total], name="loop")
        tf.strings.as_string(halved, name="text")
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return tmp_path / "model.pb"


def test_steps_name_their_nodes_and_reasons(path):
    model = tf.load(path, outputs="text:0")
    before = model(IMAGE)["text:0"].numpy()
    profile = model.profile(IMAGE, runs=2)
    (product,) = [step for step in profile.steps if step.flops]
    assert (product.kind, product.nodes) == ("product", ("conv", "scale", "relu"))
    assert product.compiled and product.gflops == pytest.approx(FLOPS / product.seconds / 1e9)
    left = {step.kind: step for step in profile.steps if not step.compiled}
    assert "string" in left["AsString"].reason and "no native kernel" in left["Cumsum"].reason
    assert left["Cumsum"].nodes == ("running",) and left["RealDiv"].calls > 1
    assert all(step.seconds > 0 for step in profile.steps) and profile.seconds > 0
    assert all(word in str(profile) for word in ("GFLOP/s", "conv", left["Cumsum"].reason))
    assert float(model(IMAGE)["text:0"].numpy()) == pytest.approx(float(before), 1e-4)


def test_numpy_kernels_have_their_rates_too(path, monkeypatch):
    monkeypatch.setenv("HEADRACE_COMPILE", "never")
    steps = tf.load(path, outputs="relu:0").profile({"x": IMAGE}, runs=1).steps
    assert [(step.kind, step.flops) for step in steps] == [
        ("Conv2D", FLOPS),
        ("Mul", 0),
        ("Relu", 0),
    ]
    assert {step.reason for step in steps} == {"HEADRACE_COMPILE is never"}


def test_command_writes_a_trace_with_loops_around_their_steps(command, path):
    status, out, _ = command("profile", path, "--fetch", "text:0", "--trace", "t.json", "--all")
    assert status == 0 and "Cumsum on NumPy" in out and "not compiled, because" in out
    events = json.loads((path.parent / "t.json").read_bytes())["traceEvents"]
    assert {event["ph"] for event in events} == {"X"} and events[0]["name"] == "relu"
    (loop,) = [event for event in events if "While" in event["args"]["step"]]
    inner = [event for event in events if event["args"]["step"] == "RealDiv"]
    assert len(inner) > 1
    assert all(loop["ts"] < each["ts"] < loop["ts"] + loop["dur"] for each in inner)


def test_refusals(command, path):
    command("profile", path, "--trace", "missing/t.json").refuses("no folder missing")
    command("profile", path, "--fetch", "text:0", "--runs", 0).refuses("above 0")
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        tf.load(path, outputs="relu:0").profile(IMAGE[0])
