"""Time one engine on one case, in this process, and print the figures as JSON.

    engines.py ENGINE CASE SECONDS

A case is the name of a workload in programs.py, or a folder with a model, inputs.npz and
expected.npz (arr_0, arr_1, ... in the order of "inputs" and "outputs"), and a
case.json with these keys:

    kind        graphdef, saved_model or metagraph
    path        the model, relative to the folder
    inputs      tensor names, or keys of the signature
    outputs     likewise
    rtol, atol  how far a result may be from the expected one
    signature, tags, stateful (only the first call gives the expected result): all optional
"""

import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import programs

# No peer may report on its use. These must be set before the first import of one.
os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="3")
sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its silent stand-in.
# Tests switch oneDNN off, but TensorFlow is timed as its users get it.
os.environ.pop("TF_ENABLE_ONEDNN_OPTS", None)

WARM_UP_CALLS = 4
FEWEST_TIMED_CALLS = 5


def headrace(folder, case, arrays):
    import headrace

    keys = ["signature"] if case.get("signature") else ["inputs", "outputs"]
    keys += ["tags"] if case["kind"] == "saved_model" else []
    model = headrace.load(folder / case["path"], **{key: case[key] for key in keys})
    feeds, outputs = dict(zip(case["inputs"], arrays, strict=True)), case["outputs"]

    def call():
        results = model(feeds)
        return [results[name].numpy() for name in outputs]

    return call


def tensorflow(folder, case, arrays):
    import tensorflow.compat.v1 as tf

    path, inputs, outputs = folder / case["path"], case["inputs"], case["outputs"]
    with tf.Graph().as_default():
        session = tf.Session(config=tf.ConfigProto(allow_soft_placement=True))
        if case["kind"] == "graphdef":
            tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
        elif case["kind"] == "metagraph":
            saver = tf.train.import_meta_graph(str(path), clear_devices=True)
            saver.restore(session, str(path.with_suffix("")))
        else:
            meta_graph = tf.saved_model.loader.load(session, case["tags"], str(path))
            if case.get("signature"):
                signature = meta_graph.signature_def[case["signature"]]
                inputs = [signature.inputs[key].name for key in inputs]
                outputs = [signature.outputs[key].name for key in outputs]
    call = session.make_callable(outputs, inputs)
    return lambda: call(*arrays)


def onnxruntime(folder, case, arrays):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    feeds = dict(zip(case["inputs"], arrays, strict=True))
    return lambda: session.run(None, feeds)


def openvino(folder, case, arrays):
    import openvino

    hints = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    compiled = openvino.Core().compile_model(folder / case["path"], "CPU", hints)
    request = compiled.create_infer_request()
    return lambda: request.infer(arrays).to_tuple()


ENGINES = {each.__name__: each for each in (headrace, tensorflow, onnxruntime, openvino)}


def read_arrays(path):
    with np.load(path) as stored:
        arrays = [stored[f"arr_{index}"] for index in range(len(stored.files))]
    return [array.astype(object) if array.dtype.kind == "S" else array for array in arrays]


def agrees(results, expected, case):
    for result, want in zip(results, expected, strict=True):
        got = np.asarray(result, object if want.dtype == object else None)
        if got.shape != want.shape:
            return False
        if want.dtype.kind in "fc":
            if not np.allclose(got, want, case["rtol"], case["atol"], equal_nan=True):
                return False
        elif not np.array_equal(got, want):
            return False
    return True


def read_case(folder):
    case = json.loads((folder / "case.json").read_text(encoding="utf-8"))
    return case, read_arrays(folder / "inputs.npz")


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def timed(call, seconds):
    """The figures, the first result, and the last result of the warm-up."""
    first = call()
    first_result_at = time.time()
    warm = [call() for _ in range(WARM_UP_CALLS)][-1]
    times, deadline = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < FEWEST_TIMED_CALLS:
        call()
        times.append(time.perf_counter() - start)
    figures = {"call": float(np.percentile(times, 10)), "first_result_at": first_result_at}
    return figures | {"megabytes": peak_megabytes()}, first, warm


def measure(engine, folder, seconds):
    if str(folder) in programs.PEERS:
        figures, _, warm = timed(programs.build(engine, str(folder)), seconds)
        return figures | {"is_right": True, "result": np.ravel(warm).tolist()}
    case, arrays = read_case(folder)
    call = ENGINES[engine](folder, case, arrays)
    figures, first, _ = timed(call, seconds)
    expected = read_arrays(folder / "expected.npz")
    results = [first] if case.get("stateful") else [first, call()]
    return figures | {"is_right": all(agrees(each, expected, case) for each in results)}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))))
