"""How many threads start."""

import os

import pytest

import headrace as tf
from headrace._src.base import cores, settings
from tests.jit.test_runtime import run_script

V1 = "3:cpuset:/other\n2:cpu,cpuacct:/docker/one\n0::/\n"
V1_FILES = "cpu,cpuacct/cpu.cfs_quota_us", "cpu,cpuacct/cpu.cfs_period_us"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores, in the control groups that the test then writes."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(cores, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "GROUPS", tmp_path)
    monkeypatch.setattr(settings, "threads", type(settings.threads)())
    monkeypatch.delenv("HEADRACE_THREADS", raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 16),
        ({"membership": "0::/\n", "cpu.max": "max 100000\n"}, 16),
        ({"membership": "0::/\n", "cpu.max": "250000 100000\n"}, 3),
        ({"membership": "0::/\n", "cpu.max": "10000 100000\n"}, 1),
        ({"membership": "0::/\n", "cpu.max": "6400000 100000\n"}, 16),
        ({"membership": "0::/a/b:c\n", "a/b:c/cpu.max": "80 10", "a/cpu.max": "40 10"}, 4),
        ({"membership": V1, **dict(zip(V1_FILES, ["200000\n", "100000\n"], strict=True))}, 2),
        ({"membership": V1, **dict(zip(V1_FILES, ["-1\n", "100000\n"], strict=True))}, 16),
    ],
)
def test_container_limits(machine, files, count):
    for name, text in files.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(text)
    assert settings.thread_count() == count


def test_the_lowest_cap_holds(machine, monkeypatch):
    config = tf.config.threading
    assert config.get_intra_op_parallelism_threads() == 0
    config.set_intra_op_parallelism_threads(6)
    config.set_inter_op_parallelism_threads(2)
    assert config.get_intra_op_parallelism_threads() == settings.thread_count() == 6
    assert config.get_inter_op_parallelism_threads() == 2
    monkeypatch.setenv("HEADRACE_THREADS", "5")
    assert settings.thread_count() == 5
    settings.threads.started = 5
    config.set_intra_op_parallelism_threads(0)
    with pytest.raises(RuntimeError, match="have started"):
        config.set_intra_op_parallelism_threads(4)
    assert config.get_intra_op_parallelism_threads() == 0


def test_a_session_caps_threads_that_have_not_started(machine):
    v1 = tf.compat.v1
    v1.Session(config=v1.ConfigProto(intra_op_parallelism_threads=3)).close()
    settings.threads.started = settings.thread_count()
    v1.Session(config=v1.ConfigProto(intra_op_parallelism_threads=2)).close()
    assert settings.thread_count() == 3


def test_one_thread_starts_no_worker():
    run_script("""
import headrace, threading
headrace.config.threading.set_intra_op_parallelism_threads(1)
assert all(is_right(300) for _ in range(4)) and "llvmlite" in sys.modules
assert threading.active_count() == 1
""")
