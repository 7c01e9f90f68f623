import os
import site
import subprocess
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest

import headrace


class Environment:
    """A virtual environment that has what this one has, except TensorFlow."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        (borrowed := folder / "borrowed").mkdir()
        for entry in Path(site.getsitepackages()[0]).iterdir():
            if not entry.name.startswith(("tensorflow", "tf_")) and entry.suffix != ".dist-info":
                (borrowed / entry.name).symlink_to(entry)
        (self.site / "borrowed.pth").write_text(
            f"{Path(headrace.__file__).parents[1]}\n{borrowed}\n"
        )

    def run(self, *arguments, check=True):
        kept = {key: x for key, x in os.environ.items() if not key.startswith(("PIP_", "PYTHONP"))}
        done = subprocess.run(
            [self.python, *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=kept,
            timeout=300,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def alias(self, *arguments, check=True):
        return self.run("-m", "headrace", "alias", *arguments, check=check)

    def script(self, text):
        return self.run("-c", textwrap.dedent(text)).stdout.strip()

    def files(self):
        return sorted(str(each.relative_to(self.site)) for each in self.site.rglob("*"))


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)
