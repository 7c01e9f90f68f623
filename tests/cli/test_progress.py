import io
import time

import pytest

from headrace._src.base import progress

MODEL = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 2 } } } } }
node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""


class Stream(io.StringIO):
    is_terminal = True

    def isatty(self):
        return self.is_terminal


@pytest.fixture
def watched(command, monkeypatch, tmp_path):
    """Gives a stream that stands for standard error from then on."""
    (tmp_path / "model.pbtxt").write_text(MODEL)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)  # Or its thread outlives the test.

    def watch(is_terminal=True, quiet_seconds=0):
        monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
        monkeypatch.setattr("sys.stderr", stream := Stream())
        stream.is_terminal = is_terminal
        return stream

    return watch


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize(
    ("arguments", "label"),
    [(["bench", "--seconds", 0.15], "timing:"), (["convert", "frozen.pb"], "converting:")],
)
def test_a_bar_shows_only_on_a_terminal(command, watched, is_terminal, arguments, label):
    stream = watched(is_terminal)
    outcome = command(arguments[0], "model.pbtxt", *arguments[1:])
    assert outcome.status == 0 and "\r" not in outcome.out
    assert (label in stream.getvalue(), "\r" in stream.getvalue()) == (is_terminal, is_terminal)


def test_short_work_shows_no_bar(watched):
    stream = watched(quiet_seconds=600)
    with progress.progress("quick", 10, "B") as advance:
        advance(10)
    assert stream.getvalue() == ""


def test_a_silent_stage_shows_a_bar_whose_label_cannot_act_on_the_terminal(watched):
    stream, deadline = watched(quiet_seconds=0.01), time.monotonic() + 60
    with progress.stages("a\x1b[2Jb", 2):
        while not stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert "a\\x1b[2Jb:" in stream.getvalue() and "\x1b" not in stream.getvalue()
