"""Plugins, devices and kernels that are written in C: in a C program, and loaded from Python."""

import os
import sys

import pytest

import headrace as tf
from tests.capi.building import PROGRAMS, TENSORFLOW, output_of

EXTENSIONS = PROGRAMS / "extensions.cc"
AS_C = "gcc", "-Wall", "-Werror", "-x", "c"


@pytest.fixture(scope="module")
def environment(workshop):
    """The library that plugins call is built once, in the cache."""
    return os.environ | {"HEADRACE_CACHE": workshop.environment("ours")["HEADRACE_CACHE"]}


def plugin(workshop, name, *flags):
    def make(path):
        source, include = PROGRAMS / "plugins" / f"{name}.c", f"-I{workshop.prefix}/include"
        output_of(*AS_C, "-shared", "-fPIC", source, include, "-o", path, *flags)

    return workshop.once(f"{name}.so", make)


def test_d_k_v_the_program_is_valid_c_with_our_headers(workshop):
    output_of(*AS_C, "-fsyntax-only", EXTENSIONS, f"-I{workshop.prefix}/include")


def test_fs8_a_plugin_in_c_passes_the_conformance_suite(workshop, environment, tmp_path):
    command = sys.executable, "-m", "headrace", "check-filesystem", "--plugin"
    place = f"mirror://{tmp_path}"
    printed = output_of(*command, plugin(workshop, "mirror"), place, env=environment)
    count, verdict = printed.removeprefix(f"{place}: ").split()
    assert (int(count) > 60, verdict) == (True, "passed")
    assert not list(tmp_path.iterdir())


SCRIPT = """
import os, sys
import numpy as np
import pytest
import headrace as tf

mirror, scaling, other, folder = sys.argv[1:]

tf.experimental.register_filesystem_plugin(mirror)
variable = tf.Variable([1.0, 2.0])
prefix = tf.train.Checkpoint(v=variable).write(f"mirror://{folder}/checkpoint")
assert os.path.exists(f"{folder}/checkpoint.index")
variable.assign([0.0, 0.0])
tf.train.Checkpoint(v=variable).read(prefix)
assert variable.numpy().tolist() == [1, 2]

os.environ["PLUGIN_VARIANT"] = "rich"
handles = tf.extend.register_filesystem_library(mirror)
for values in ([1, -2], [0.5], [b"a", b"bc"]):
    handles["rich"].set_option("known", values)
    assert handles["rich"].get_option("known") == values
assert tf.io.gfile.glob(f"rich://{folder}/checkpoint.index") == [f"rich://{folder}/checkpoint.index"]
for scheme, name, values, error in (
    ("rich", "unknown", [1], tf.errors.NotFoundError),
    ("rich", "known", [], tf.errors.InvalidArgumentError),
    ("afterrich", "known", [1], tf.errors.UnimplementedError),
):
    with pytest.raises(error):
        handles[scheme].set_option(name, values)
os.environ["PLUGIN_VARIANT"] = "abi"
with pytest.raises(tf.errors.FailedPreconditionError, match="ABI"):
    tf.extend.register_filesystem_library(mirror)
with pytest.raises(tf.errors.UnimplementedError):
    tf.io.gfile.listdir(f"afterabi://{folder}")

ops = tf.load_op_library(scaling)
assert tf.load_op_library(scaling) is ops and tf.load_library(scaling) is None
x = np.arange(6, dtype=np.float32).reshape(2, 3).T
np.testing.assert_array_equal(ops.scale_by(x), 2 * x)
traced = tf.function(lambda x: ops.ScaleBy(x=x, factor=3) + 1).get_concrete_function(x)
assert traced.structured_outputs.shape == [3, 2]
np.testing.assert_array_equal(traced(x), 3 * x + 1)
with pytest.raises(tf.errors.UnimplementedError, match="C API"):
    tf.load_op_library(other)
with pytest.raises(tf.errors.NotFoundError, match="TF_InitPlugin"):
    tf.experimental.register_filesystem_plugin(scaling)
assert "tensorflow/libtensorflow" not in open("/proc/self/maps").read()
"""


def test_fs7_k6_python_loads_filesystems_and_kernels(workshop, environment, tmp_path):
    # This one is linked as for the real library, and even says where that is.
    real = *workshop.real_flags[1:], f"-Wl,-rpath,{TENSORFLOW}"
    libraries = plugin(workshop, "mirror"), plugin(workshop, "scaling", *real), tmp_path / "a b.so"
    source = "extern int _ZN10tensorflow2OpE; int* use = &_ZN10tensorflow2OpE;"
    output_of(*AS_C, "-shared", "-fPIC", "-", "-o", libraries[-1], input=source)
    output_of(sys.executable, "-c", SCRIPT, *libraries, tmp_path, env=environment)


@pytest.mark.parametrize(
    ("load", "error"),
    [
        (lambda: tf.load_op_library, tf.errors.NotFoundError),
        (lambda: tf.extend.register_filesystem_library, tf.errors.NotFoundError),
        (lambda: tf.load_library, OSError),
        (lambda: tf.experimental.register_filesystem_plugin, OSError),
    ],
)
def test_fs1_a_missing_library(load, error, tmp_path):
    with pytest.raises(error, match="absent"):
        load()(str(tmp_path / "absent.so"))
