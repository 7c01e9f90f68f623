"""Builds the shim for this Python, and writes it with its headers below a prefix."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import headrace
from headrace._src.base.errors import failed_precondition
from headrace._src.capi import generating, table

LIBRARY = "libtensorflow.so.2"
_LINKS = (
    "libtensorflow.so",
    "libtensorflow_framework.so.2",
    "libtensorflow_framework.so",
    "libtensorflow_cc.so.2",
    "libtensorflow_cc.so",
)


def find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CC", ""))
    for command in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    lack = f"the C compiler {chosen[0]!r}, which CC names, is not" if chosen else "no C compiler is"
    raise failed_precondition(
        f"{lack} on the PATH. Install gcc or clang (apt install gcc libc6-dev, dnf install gcc), "
        "or set CC to the one to use."
    )


def _libpython() -> Path:
    variable = sysconfig.get_config_var
    stem = f"libpython{variable('LDVERSION')}"
    # A Python that has been moved, such as conda's or uv's, is not where it was built to be.
    folders = [Path(sys.base_prefix, "lib"), Path(variable("LIBDIR") or "")]
    folders.append(folders[-1] / (variable("MULTIARCH") or ""))
    for path in (folder / f"{stem}{end}" for folder in folders for end in (".so.1.0", ".so")):
        if path.is_absolute() and path.is_file():
            return path
    raise failed_precondition(
        f"this Python has no shared library, {stem}.so. Install it (apt install {stem}, "
        "dnf install python3-libs), or use a Python that was built with --enable-shared."
    )


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="surrogateescape")


def run_compiler(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise failed_precondition(
            f"{command[0]} could not build the library. It needs the C library's headers "
            f"(apt install libc6-dev, dnf install glibc-devel). It said:\n{done.stderr[:4000]}"
        )


def build(compiler: list[str], libpython: Path, folder: Path) -> Path:
    facts = {
        "VERSION": headrace.__headrace_version__,
        "TENSORFLOW_VERSION": headrace.__version__,
        "PYTHON_TAG": sys.implementation.cache_tag,
        # The first entry is the folder of the command, or the current one.
        "PATH": [str(Path(headrace.__file__).parent.parent), *map(os.path.abspath, sys.path[1:])],
    }
    for header in table.headers():
        _write(folder / header.path, generating.header_text(header))
    _write(folder / "library.c", generating.shim_source(sys.executable, str(libpython), facts))
    _write(folder / "versions", generating.version_script())
    command = [
        *compiler,
        *("-std=gnu11", "-O1", "-fPIC", "-shared", "-pthread", "-fvisibility=hidden"),
        *shlex.split(os.environ.get("CFLAGS", "")),
        *(f"-I{folder}", f"-I{generating.SHIM}", str(folder / "library.c"), "-ldl"),
        *("-Xlinker", f"--version-script={folder / 'versions'}"),
        # Python cannot be unloaded, so neither can the code that it calls.
        *(f"-Wl,-soname,{LIBRARY},-z,nodelete", "-o", str(folder / LIBRARY)),
    ]
    run_compiler(command)
    return folder / LIBRARY


def _package_text(prefix: Path) -> str:
    escaped = "".join(f"\\{x}" if x in " \t\\#'\"" else x for x in str(prefix))
    return (
        f"prefix={escaped}\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n\n"
        "Name: TensorFlow\nDescription: TensorFlow's C interface, run by Headrace\n"
        f"Version: {headrace.__version__}\n"
        "Libs: -L${libdir} -ltensorflow\nCflags: -I${includedir}\n"
    )


def install(prefix: Path) -> None:
    """A program that is running on an earlier install keeps its own copy of the library."""
    if not sys.platform.startswith("linux"):
        raise failed_precondition(f"the C library can be built only on Linux, not {sys.platform}")
    compiler, libpython, folder = find_compiler(), _libpython(), prefix / "lib"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".headrace-", dir=folder) as scratch:
        build(compiler, libpython, Path(scratch)).replace(folder / LIBRARY)
        for name in _LINKS:
            Path(scratch, name).symlink_to(LIBRARY)
            Path(scratch, name).replace(folder / name)
    for header in table.headers():
        if header.path != table.PRIVATE_HEADER:
            _write(prefix / "include" / header.path, generating.header_text(header))
    _write(folder / "pkgconfig" / "tensorflow.pc", _package_text(prefix))
