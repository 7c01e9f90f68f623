"""The examples, run as a user runs them."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def output_of(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed(example):
    return dict(line.split(": ") for line in output_of(ROOT / "examples" / example).splitlines())


def test_the_network_learns():
    assert float(printed("train_convnet.py")["accuracy on new images"]) > 0.9


def test_the_custom_op_has_the_right_gradient_and_trains():
    lines = printed("custom_op.py")
    assert float(lines["gradient error"]) < 1e-9
    assert list(map(float, lines["trained weights"].strip("[]").split())) == [-4, 1.5]
