"""`headrace capi install`, and the library in the places where users put it."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import headrace as tf
from headrace._src.capi import table
from headrace._src.cli.main import main
from tests.capi.building import (
    PROGRAMS,
    TENSORFLOW,
    Workshop,
    compile_c,
    output_of,
    run,
    stub_library,
)

ROOT = Path(__file__).parent.parent.parent
COMPLETE = "c_api tf_status tf_buffer tf_datatype tf_tensor tf_tstring eager/c_api"

TINY = """
#include <stdio.h>
#include "tensorflow/c/c_api.h"
int main(void) {
  TF_Status* status = TF_NewStatus();
  TF_DeleteFunction(TF_FunctionImportFunctionDef("\\xff", 1, status));
  printf("%s %d %s\\n", TF_Version(), TF_GetCode(status), TF_Message(status));
}
"""


def test_the_files_are_where_builds_look_for_them(workshop):
    lib = workshop.prefix / "lib"
    for name in ("libtensorflow.so", "libtensorflow_framework.so.2", "libtensorflow_cc.so.2"):
        assert os.readlink(lib / name) == "libtensorflow.so.2"
    assert not [each for each in lib.iterdir() if each.name.startswith(".")]
    for header in table.headers():
        if header.path != table.PRIVATE_HEADER and (TENSORFLOW / "include" / header.path).exists():
            real = (TENSORFLOW / "include" / header.path).read_text()
            assert re.search(r"#ifndef (\w+)", real)[1] == header.guard
            assert (
                f"#define {header.guard}" in (workshop.prefix / "include" / header.path).read_text()
            )


@pytest.mark.parametrize("name", COMPLETE.split())
def test_a_header_is_complete_and_has_tensorflows_prototypes(workshop, tmp_path, name):
    path = f"tensorflow/c/{name}.h"
    (header,) = [each for each in table.headers() if each.path == path]
    real = re.sub(r"//.*", "", (TENSORFLOW / "include" / path).read_text())
    declared = re.findall(r"TF_CAPI_EXPORT [^;(]*?(TFE?_\w+)\(", real)
    assert set(declared) <= {each.name for each in header.modules}
    # A C compiler refuses a second declaration whose types differ.
    again = "".join(f"{each.declaration};\n" for each in header.modules)
    (tmp_path / "both.c").write_text(f'#include "{path}"\n{again}')
    output_of("gcc", "-fsyntax-only", f"-I{TENSORFLOW}/include", tmp_path / "both.c")


def test_a_binary_for_the_standalone_library_runs_with_an_empty_environment(workshop, tmp_path):
    names = [each.name for each in table.functions() if not each.mangled]
    stub_library(tmp_path / "libtensorflow.so.2", "VERS_1.0", names)
    (tmp_path / "tiny.c").write_text(TINY)
    flags = f"-I{TENSORFLOW}/include", f"-L{tmp_path}", "-l:libtensorflow.so.2"
    binary = compile_c(
        tmp_path / "tiny.c", tmp_path / "tiny", *flags, f"-Wl,-rpath,{workshop.prefix}/lib"
    )
    assert "TF_Version@VERS_1.0" in output_of("nm", "--dynamic", binary)
    assert output_of(binary, env={}).startswith("2.22.0 3 ")
    hostile = {"PYTHONHOME": "/nowhere", "PYTHONPATH": str(tmp_path), "LC_ALL": "nonsense"}
    (tmp_path / "numpy.py").write_text("raise ImportError")
    assert output_of(binary, env=hostile, cwd=tmp_path).startswith("2.22.0 3 ")


def test_a_library_whose_python_is_gone_gives_a_status(workshop, tmp_path):
    library = (workshop.prefix / "lib" / "libtensorflow.so.2").read_bytes()
    (tmp_path / "libtensorflow.so.2").write_bytes(library.replace(b"/libpython3", b"/libpythonX"))
    (tmp_path / "tiny.c").write_text(TINY)
    binary = compile_c(tmp_path / "tiny.c", tmp_path / "tiny", *workshop.our_flags)
    printed = output_of(binary, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert printed.startswith("2.22.0 9 ")
    assert "headrace capi install" in printed


IN_PYTHON = """
import ctypes, sys
import headrace as tf
tf.extend.register_op("Mine", inputs=[], outputs=[], kernel=lambda: None, shape=lambda: None)
for loader in (ctypes.CDLL, ctypes.PyDLL):  # The second keeps the GIL.
    library = loader(sys.argv[1])
    for name in ("TF_NewStatus", "TFE_NewContextOptions", "TFE_NewContext", "TFE_NewOp"):
        getattr(library, name).restype = type("Pointer", (ctypes.c_void_p,), {})
    status = library.TF_NewStatus()
    context = library.TFE_NewContext(library.TFE_NewContextOptions(), status)
    for name in (b"Mine", b"Nobodys"):
        library.TFE_NewOp(context, name, status)
        print(library.TF_GetCode(status))
# As a wrapper's static destructor does, this runs when Python has ended.
ctypes.CDLL(None).__cxa_atexit(library.TFE_DeleteContext, context, None)
"""


def test_a_renamed_copy_shares_the_state_of_a_running_python(workshop, tmp_path):
    copy = shutil.copy(workshop.prefix / "lib" / "libtensorflow.so.2", tmp_path / "libtf-12ab.so.2")
    done = run(sys.executable, "-c", IN_PYTHON, copy)
    assert (done.stdout.split(), done.stderr, done.returncode) == (["0", "5"] * 2, "", 0)


def test_the_example_builds_with_pkg_config_and_runs(workshop, tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(np.float32([[1, 0], [1, 2], [1, -1]]))
    serve = tf.function(
        lambda x: x @ module.weights, input_signature=[tf.TensorSpec([None, 3], name="x")]
    )
    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)
    flags = workshop.our_flags
    if shutil.which("pkg-config"):
        search = os.environ | {"PKG_CONFIG_PATH": f"{workshop.prefix}/lib/pkgconfig"}
        assert (
            output_of("pkg-config", "--cflags", "--libs", "tensorflow", env=search).split() == flags
        )
    source = ROOT / "examples" / "run_saved_model.c"
    binary = compile_c(source, tmp_path / "example", "-Wall", "-Werror", *flags)
    command = binary, tmp_path / "model", "serving_default_x", "StatefulPartitionedCall", 1, 2, 3
    assert output_of(*command, env=workshop.environment("ours")).split() == ["6", "1"]


@pytest.mark.parametrize("stem", ["basics", "graphs", "host"])
def test_the_shim_is_clean_under_address_sanitizer(workshop, stem):
    checked = Workshop(workshop.folder / "sanitized", "-O0 -g -fsanitize=address")
    checked.once("stubs", lambda path: path.symlink_to(workshop.stubs))
    # The search for leaks needs ptrace, which containers may forbid. tools/check_c_api.py has it.
    found = checked.transcript(
        PROGRAMS / f"{stem}.c", "ours", ASAN_OPTIONS="detect_leaks=0", ROUNDS="30"
    )
    assert found.pop("") == ""
    assert found
    assert "FAILED" not in "".join(found.values())


def refusal(capsys, prefix):
    assert main(["capi", "install", str(prefix)]) == 1
    return capsys.readouterr().err


def test_a_missing_compiler_says_what_to_install(monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install gcc" in refusal(capsys, tmp_path / "prefix")
    monkeypatch.setenv("CC", "absent-cc -O2")
    assert "'absent-cc'" in refusal(capsys, tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


def test_a_missing_libpython_says_what_to_install(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sysconfig.get_config_vars(), "LDVERSION", "3.99")
    assert "apt install libpython3.99" in refusal(capsys, tmp_path)


def test_a_prefix_that_cannot_be_written_gives_one_line(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert len(refusal(capsys, tmp_path / "file").splitlines()) == 1
