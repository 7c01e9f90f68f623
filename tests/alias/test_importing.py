"""What `import tensorflow` gives under the alias."""

import importlib
import inspect
from pathlib import Path

import pytest

from headrace._src.alias import private_paths

ONE_ARGUMENT = ("as_shape", "is_variable_initialized")  # It has another name in TensorFlow.


def test_the_modules_are_headraces_own(environment):
    environment.alias("install", "--version", "2.5.0")
    environment.script("""
        import importlib.util, pickle, sys
        assert importlib.util.find_spec("tensorflow").origin
        import tensorflow as tf
        assert "numpy" not in sys.modules
        import headrace, tensorflow.nn, tensorflow.compat.v1.io.gfile, tensorflow.compat.v2.math
        import tensorflow.compat.v1 as v1
        from tensorflow.io.gfile import GFile
        from tensorflow.compat.v2 import nn
        assert tf is headrace and v1 is headrace.compat.v1 and nn is headrace.nn
        assert GFile is headrace.io.gfile.GFile and nn.__spec__.name == "headrace.nn"
        for name, module in list(sys.modules.items()):
            if name.startswith("tensorflow"):
                assert module is sys.modules[module.__name__] and "headrace" in module.__name__
        for name in ("nothing", "contrib", "python.nothing", "constant"):
            assert importlib.util.find_spec(f"tensorflow.{name}") is None
        assert tf.executing_eagerly() and not hasattr(tf, "Session")
        assert tf.get_logger().name == "tensorflow"

        x = pickle.loads(pickle.dumps(tf.constant([1, 2])))
        from tensorflow.python.framework.ops import EagerTensor
        assert type(x).__module__.startswith("tensorflow.") and isinstance(x, EagerTensor)

        from tensorflow.estimator import Estimator, ModeKeys
        from tensorflow.python.keras.layers import Dense
        from tensorflow.python.training.tracking.tracking import AutoTrackable
        from tensorflow.python.client import device_lib
        from tensorflow.core.framework import graph_pb2, types_pb2
        assert (ModeKeys.TRAIN, ModeKeys.EVAL, ModeKeys.PREDICT) == ("train", "eval", "infer")
        assert Dense is tf.keras.layers.Dense and issubclass(tf.Module, AutoTrackable)
        assert tf.optimizers.Adam is tf.keras.optimizers.Adam
        assert device_lib.list_local_devices()[0].name == "/device:CPU:0"
        assert graph_pb2.GraphDef is v1.GraphDef and types_pb2.DT_INT32 == 3
    """)


def test_a_first_version_is_tf1_in_graph_mode(environment):
    environment.alias("install", "--version", "1.15.5")
    done = environment.run(Path(__file__).with_name("tf1_program.py"), "--steps=2", "rest")
    assert done.stdout.split() == ["2", "rest"]


def test_every_entry_of_the_table_stands_for_something():
    for path, entries in private_paths.rows().items():
        for entry in set(entries) - {"?"}:
            target = entry[1:] if entry[0] == "*" else entry.partition("=")[2]
            assert private_paths.resolved(target) is not None, (path, entry)


def _leading(function):
    """The first parameters, where a wrong version of a function would show."""
    return [name for name in inspect.signature(function).parameters if name != "name"][:2]


@pytest.mark.parametrize("package", ["python.ops", "python.framework", "python.training"])
def test_a_private_function_takes_the_arguments_that_tensorflows_does(package):
    compared, wrong = 0, []
    for path in private_paths.rows():
        if not path.startswith(f"{package}.") or ".gen_" in path:
            continue
        try:
            theirs = importlib.import_module(f"tensorflow.{path}")
        except ImportError:  # An old path.
            continue
        ours = private_paths.module_at(path)
        for name in {*dir(ours)} & {*vars(theirs)}:
            function = getattr(theirs, name)
            # A module also holds what it imported for itself, which nobody takes from it.
            is_its_own = inspect.isfunction(function) and function.__module__ == theirs.__name__
            if is_its_own and name[0] != "_" and name not in ONE_ARGUMENT:
                compared += 1
                mine, other = _leading(getattr(ours, name)), _leading(function)
                if mine[: len(other)] != other and other[:1] != ["args"]:
                    wrong.append(f"{path}.{name} takes {mine}, not {other}")
    assert compared > 10
    assert not wrong, "\n".join(sorted(wrong))
