"""Build the wheel, and use it as a new user would: outside the checkout, with no TensorFlow.

It must hold every file of the package, run the demo on native code, and leave an environment
within the size limit. The demo then runs again on the oldest NumPy that Headrace supports.

The options do other checks instead. They take longer, need uv, and are not part of CI.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_MEGABYTES = 360
OLDEST_NUMPY = "numpy==1.26.*"
FINDS_TENSORFLOW = "import importlib.util; print(bool(importlib.util.find_spec('tensorflow')))"
USES_BFLOAT16 = "import ml_dtypes; ml_dtypes.bfloat16(1)"
USES_EVERY_DEPENDENCY = """
import headrace as tf
assert tf.cast(3, tf.bfloat16).numpy() == 3
assert tf.strings.regex_replace("aab", "a+", "c").numpy() == b"cb"
assert tf.strings.to_hash_bucket_fast(["Hello", "TensorFlow"], 3).numpy().tolist() == [0, 2]
image = tf.fill([8, 8, 3], tf.constant(128, tf.uint8))
for encode in (tf.io.encode_png, tf.io.encode_jpeg):
    assert (tf.io.decode_image(encode(image)).numpy() == 128).all()
path = tf.train.Checkpoint(value=tf.Variable(2.0)).save("memory://saved/checkpoint")
tf.train.Checkpoint(value=(restored := tf.Variable(0.0))).restore(path)
assert restored.numpy() == 2
import absl.flags, cffi, tqdm
"""
UV = sys.executable, "-m", "uv", "--quiet"


def run(*command, **settings):
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **settings)
    if done.returncode:
        sys.exit(f"{done.stdout}failed: {' '.join(map(str, command))}")
    return done.stdout


def built_wheel(folder, root):
    # This goes by way of the source distribution, and so checks that too.
    run(sys.executable, "-m", "build", "--outdir", folder, root)
    (wheel,) = folder.glob("*-py3-none-any.whl")
    source = root / "src"
    paths = [path for path in (source / "headrace").rglob("[!.]*") if path.is_file()]
    wanted = {path.relative_to(source).as_posix() for path in paths if path.suffix != ".pyc"}
    if missing := wanted - set(zipfile.ZipFile(wheel).namelist()):
        sys.exit(f"the wheel lacks {', '.join(sorted(missing))}")
    return wheel


def megabytes_on_disk(folder):
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def check_demo(programs, folder, cache):
    # Where native code cannot start, Headrace warns and goes on with NumPy. That must fail here.
    variables = {"HEADRACE_CACHE": str(cache), "PYTHONWARNINGS": "error::UserWarning"}
    shown = run(programs / "headrace", "demo", cwd=folder, env=os.environ | variables)
    if str(programs.parent) not in shown or not any(cache.glob("*")):
        sys.exit(f"{shown}the demo did not compile the model from the wheel")
    return shown


def check_with_pip(folder, wheel):
    venv.create(environment := folder / "environment", with_pip=True, symlinks=True)
    python = environment / "bin" / "python"
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", wheel]
    run(*install)
    if run(python, "-c", FINDS_TENSORFLOW, cwd=folder).strip() != "False":
        sys.exit("installing the wheel brought TensorFlow")
    print(check_demo(python.parent, folder, folder / "cache"))
    size = megabytes_on_disk(environment)
    print(f"the environment takes {size:.0f} MB, of {MOST_MEGABYTES} allowed")
    if size > MOST_MEGABYTES:
        sys.exit("the environment is too large")
    if sys.version_info < (3, 13):  # NumPy 1.26 has no wheels for later Pythons.
        run(*install, OLDEST_NUMPY)
        run(python, "-c", USES_BFLOAT16, cwd=folder)
        check_demo(python.parent, folder, folder / "second cache")
        print(f"the demo runs with {OLDEST_NUMPY} too")


def check_with_uv(folder, interpreter, *wanted):
    """Install what is `wanted` in a new environment, and use it. Gives its Python."""
    environment = Path(tempfile.mkdtemp(dir=folder))
    python = environment / "bin" / "python"
    run(*UV, "venv", "--python", interpreter, environment)
    run(*UV, "pip", "install", "--python", python, *wanted)
    check_demo(python.parent, folder, environment / "cache")
    run(python, "-c", USES_EVERY_DEPENDENCY, cwd=folder)
    version, size = run(python, "--version").strip(), megabytes_on_disk(environment)
    print(f"{version} runs the demo, in {size:.0f} MB, from {wanted[-1]}", flush=True)
    return python


def check_lowest(folder, wheel, clone, command):
    # Read from the project's file, its dependencies count as direct ones.
    options = ["--resolution", "lowest-direct", "--only-binary", ":all:"]
    options += ["--requirements", clone / "pyproject.toml"]
    python = check_with_uv(folder, sys.executable, *options, wheel)
    print(run(*UV[:-1], "pip", "freeze", "--python", python))
    if command:
        print(run(python, *command))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--pythons", nargs="+", default=[], help="install the wheel and a git URL on each of these")
    add(
        "--lowest",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT",
        help="install each dependency's lower bound, and run this script and its arguments there",
    )
    options = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        if not options.pythons and options.lowest is None:
            check_with_pip(folder, built_wheel(folder / "dist", ROOT))
            return
        run("git", "clone", "--quiet", ROOT, clone := folder / "clone")
        wheel = built_wheel(folder / "dist", clone)
        for interpreter in options.pythons:
            for source in (wheel, f"git+{clone.as_uri()}"):
                check_with_uv(folder, interpreter, source)
        if options.lowest is not None:
            check_lowest(folder, wheel, clone, options.lowest)


if __name__ == "__main__":
    main()
