"""Builds and runs C programs. Each thing is made once in a run, however many workers there are."""

import fcntl
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
# Found without importing it. The wheel holds the real library and its headers.
TENSORFLOW = Path(importlib.util.find_spec("tensorflow").origin).parent
REAL_LIBRARIES = ("libtensorflow_cc.so.2", "libtensorflow_framework.so.2")
PATIENCE = 300


def sources():
    return sorted([*PROGRAMS.glob("*.c"), *PROGRAMS.glob("*.cc")])


def cases_of(source):
    return re.findall(r"^ *RUN\((\w+)\);", source.read_text(), re.MULTILINE)


def is_ours_alone(source):
    """Whether it calls functions that the real library does not export."""
    return "// Headrace alone." in source.read_text()


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace",
        timeout=PATIENCE, **options,
    )  # fmt: skip


def output_of(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, f"{done.returncode}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def compile_c(source, target, *flags):
    compiler = ["g++", "-std=c++17"] if Path(source).suffix == ".cc" else ["gcc"]
    output_of(*compiler, "-pthread", f"-I{PROGRAMS}", source, "-o", target, *flags)
    return target


def stub_library(path, version, names):
    """An import library: all that the linker takes from one with this name and these functions."""
    source, script = path.with_suffix(".s"), path.with_suffix(".map")
    source.write_text("".join(f".globl {x}\n.type {x}, %function\n{x}: .long 0\n" for x in names))
    script.write_text(f"{version} {{ global: *; }};")
    flags = f"-Wl,-soname,{path.name},--version-script={script},-z,noexecstack"
    return compile_c(source, path, "-shared", flags)


def _stub_real_libraries(folder):
    """Linking with the real ones takes 15 s each time."""
    folder.mkdir()
    for name in REAL_LIBRARIES:
        listed = output_of("nm", "--dynamic", "--defined-only", "--no-sort", TENSORFLOW / name)
        found = re.findall(r" T (TFE?_\w+|_ZN10tensorflow\d+TFE_\w+)@@tensorflow\n", listed)
        stub_library(folder / name, "tensorflow", found)


def install(prefix, flags="-O0"):
    command = sys.executable, "-m", "headrace", "capi", "install", prefix
    output_of(*command, env=os.environ | {"CFLAGS": f"-Werror {flags}"})


class Workshop:
    def __init__(self, folder, flags="-O0"):
        self.folder, self.flags = folder, flags
        folder.mkdir(exist_ok=True)

    def once(self, name, make):
        """The path of this name, which `make` has been given to fill."""
        path, done = self.folder / name, self.folder / f"{name}.done"
        with open(self.folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(path, ignore_errors=True)
                make(path)
                done.touch()
        return path

    @property
    def prefix(self):
        return self.once("prefix", lambda path: install(path, self.flags))

    @property
    def our_flags(self):
        return [f"-I{self.prefix}/include", f"-L{self.prefix}/lib", "-ltensorflow"]

    @property
    def stubs(self):
        return self.once("stubs", _stub_real_libraries)

    @property
    def real_flags(self):
        stubs = self.stubs
        return [f"-I{TENSORFLOW}/include", f"-L{stubs}", *(f"-l:{x}" for x in REAL_LIBRARIES)]

    def binary(self, source):
        """Against TensorFlow's own headers and library. It names no folder to find that in."""
        flags = self.our_flags if is_ours_alone(source) else self.real_flags
        flags += self.flags.split()
        return self.once(source.stem, lambda path: compile_c(source, path, *flags, "-ldl", "-lm"))

    def data(self, source):
        """The folder of a program's files, which `prepare(folder)` in `NAME_data.py` fills."""

        def make(path):
            path.mkdir()
            if source.with_name(f"{source.stem}_data.py").exists():
                importlib.import_module(f"tests.capi.programs.{source.stem}_data").prepare(path)

        return self.once(f"{source.stem}.data", make)

    def environment(self, library):
        """Next to nothing: the library must find its Python by itself."""
        if library == "real":
            names = "TF_ENABLE_ONEDNN_OPTS", "TF_CPP_MIN_LOG_LEVEL"
            return {"LD_LIBRARY_PATH": str(TENSORFLOW)} | dict(zip(names, "03", strict=True))
        cache = os.environ.get("HEADRACE_CACHE", str(self.folder / "cache"))
        return {
            "LD_LIBRARY_PATH": f"{self.prefix}/lib",
            "ON_HEADRACE": "1",
            "HEADRACE_CACHE": cache,
        }

    def transcript(self, source, library, **variables):
        """What each case prints on the library `real` or `ours`; under "", how it all ended."""

        def make(path):
            scratch = self.once(f"{source.stem}.{library}.scratch", Path.mkdir)
            environment = self.environment(library) | {"TEST_DATA": str(self.data(source))}
            done = run(self.binary(source), env=environment | variables, cwd=scratch)
            noise = done.stderr if library == "ours" or done.returncode else ""
            path.write_text(f"{done.stdout}\n== \n{done.returncode or ''}{noise}")

        parts = re.split(
            r"(?m)^== (\w*)\n", self.once(f"{source.stem}.{library}", make).read_text()
        )
        return dict(zip(parts[1::2], parts[2::2], strict=True))
