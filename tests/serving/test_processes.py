"""What takes a process of its own: forks, memory, shutting down, and TensorFlow beside us."""

import importlib
import inspect
import sys

import numpy as np

from tests.test_examples import ROOT, output_of


def test_threads_forks_and_memory():
    checks = ["threads", "forks", "calls", "loads", "keeping"]
    shown = output_of(ROOT / "tools" / "check_serving.py", *checks, "--scale", "0.025")
    assert all(f"{check}: " in shown for check in checks)


_HELD_AT_THE_FORK = """
import faulthandler, os, sys, threading, time
import numpy as np
import headrace as tf
from headrace._src.base import forks, histograms
from headrace._src.engine import specialiser
from headrace._src.jit import native

os.environ["HEADRACE_COMPILE"] = "always"
parent, arrived, done = os.getpid(), threading.Semaphore(0), []
variable, counter = tf.Variable(1.0), tf.monitoring.Counter("/count", "")

def stay(seconds=1000):
    if os.getpid() == parent:
        arrived.release()
        time.sleep(seconds)

def hold(lock, seconds=1000):
    with lock:
        stay(seconds)

@tf.function
def traced(x):
    stay()
    return tf.tanh(x) * variable.assign_add(1.0)

class Slow(specialiser.Specialiser):
    def __init__(self):
        self._otherwise = stay

sys.path.append(sys.argv[1])
for task in [
    lambda: traced(tf.ones([9])),
    lambda: hold(variable._state.lock),
    lambda: hold(counter._lock),
    lambda: Slow()._interpreter,
    lambda: forks.outside_forks(lambda: stay(0.4) or done.append(1))(),
    lambda: hold(histograms.LOCK, 0.1),
    lambda: hold(native.llvm.ffi.lib._lock, 0.2),
    lambda: __import__("slow_module"),
]:
    threading.Thread(target=task, daemon=True).start()
    arrived.acquire()

if (child := os.fork()) == 0:
    faulthandler.dump_traceback_later(100, exit=True)
    assert done
    import slow_module
    counter.get_cell().increase_by(slow_module.VALUE)
    Slow()._interpreter
    assert np.allclose(traced(tf.ones([9])), 2 * np.tanh(1))
    print(tf.monitoring.collect()["/count"].cells[()], flush=True)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""


def test_child_needs_no_lock_that_another_thread_held(tmp_path):
    (tmp_path / "slow_module.py").write_text("import __main__\n__main__.stay(0.3)\nVALUE = 7")
    assert output_of("-c", _HELD_AT_THE_FORK, tmp_path) == "7\n"


_EXIT_IN_A_CALL = """
import os, threading
import headrace as tf
from headrace._src.jit import lookout

os.environ["HEADRACE_COMPILE"] = "always"
has_looked = threading.Event()
lookout.patience = lambda context: has_looked.set() or 1000
step = lambda i, x: (i + 1, tf.tanh(x @ x))
loop = tf.function(lambda x: tf.while_loop(lambda i, _: i < 1_000_000, step, (0, x)))
threading.Thread(target=loop, args=[tf.ones([256, 256])], daemon=True).start()
print(has_looked.wait(100))
"""


def test_process_ends_while_a_daemon_thread_is_in_native_code():
    assert output_of("-c", _EXIT_IN_A_CALL) == "True\n"


def use_both(folder, *names):
    """Each library compiles and saves, and then the second loads what the first has saved."""
    x = np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8)

    def use(name, activation):
        tf = importlib.import_module(name)
        module, last = tf.Module(), getattr(tf, activation)
        # TensorFlow's compiler brings an LLVM of its own.
        options = {"jit_compile": True} if name == "tensorflow" else {}
        spec = tf.TensorSpec([8, 8])
        module.f = tf.function(lambda x: last(x @ x), [spec], autograph=False, **options)
        np.testing.assert_allclose(module.f(x), getattr(np, activation)(x @ x), 1e-4, 1e-5)
        tf.saved_model.save(module, f"{folder}/{name}")
        return tf

    first, second = (use(name, "tanh") for name in names)
    use(first.__name__, "exp")
    loaded = second.saved_model.load(f"{folder}/{first.__name__}")
    np.testing.assert_allclose(loaded.f(x), np.exp(x @ x), 1e-4)
    return "llvmlite" in sys.modules


def test_before_tensorflow(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_COMPILE", "always")
    script = f"import importlib, sys, numpy as np\n{inspect.getsource(use_both)}"
    script += "print(use_both(*sys.argv[1:]))"
    assert output_of("-c", script, tmp_path, "headrace", "tensorflow") == "True\n"


def test_after_tensorflow(tmp_path, monkeypatch):
    """In this process, as importing TensorFlow again would take long."""
    monkeypatch.setenv("HEADRACE_COMPILE", "always")
    assert use_both(tmp_path, "tensorflow", "headrace")
