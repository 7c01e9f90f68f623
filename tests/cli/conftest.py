import json
from typing import NamedTuple

import pytest

from headrace._src.cli.main import main

DTYPE_NAMES = {"float32": "DT_FLOAT", "float64": "DT_DOUBLE", "float16": "DT_HALF"}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def refuses(self, *words):
        assert (self.status, self.out) == (1, "")
        assert self.err.count("headrace: ") == 1
        for word in words:
            assert word in self.err


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def echo(command, tmp_path):
    """Runs a model whose output `y` is its input `x`. By default it prints JSON."""

    def run(value, dtype="float32", shape=None, flags=(), output=("--output", "-")):
        name = DTYPE_NAMES.get(dtype, f"DT_{dtype.upper()}")
        sizes = "".join(f"dim {{ size: {size or -1} }}" for size in shape or ())
        (tmp_path / "echo.pbtxt").write_text(
            f"""
            node {{ name: "x" op: "Placeholder"
              attr {{ key: "dtype" value {{ type: {name} }} }}
              attr {{ key: "shape" value {{ shape {{ {sizes} unknown_rank: {shape is None} }} }} }}
            }}
            node {{ name: "y" op: "Identity" input: "x"
              attr {{ key: "T" value {{ type: {name} }} }}
            }}
            versions {{ producer: 2000 }}
            """
        )
        return command("run", "echo.pbtxt", "--input", f"x={value}", *output, *flags)

    return run
