"""Build the wheel, and use it as a new user would: outside the checkout, with no TensorFlow.

It must hold every file of the package, run the demo on native code, and leave an environment
within the size limit. The demo then runs again on the oldest NumPy that Headrace supports.
"""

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


def run(*command, **settings):
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **settings)
    if done.returncode:
        sys.exit(f"{done.stdout}failed: {' '.join(map(str, command))}")
    return done.stdout


def built_wheel(folder):
    # This goes by way of the source distribution, and so checks that too.
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*-py3-none-any.whl")
    source = ROOT / "src"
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


def main():
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        wheel = built_wheel(folder / "dist")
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


if __name__ == "__main__":
    main()
