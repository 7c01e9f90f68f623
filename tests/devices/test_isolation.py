"""A local cluster, and both examples on it, in a network namespace that has only loopback."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = [HERE.parent.parent / "examples" / x for x in ("data_parallel.py", "batch_inference.py")]
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_r13_l12_a_local_cluster_needs_only_loopback_and_leaves_no_process():
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("no network namespace can be made here")
    command = [*ISOLATED, sys.executable, HERE / "isolated.py", *EXAMPLES]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    lines = dict(line.split(": ", 1) for line in done.stdout.splitlines() if ": " in line)
    assert "/job:worker/replica:0/task:1" in lines["failed"]
    assert float(lines["largest difference from one device"]) < 1e-5
    assert float(lines["largest difference from this process"]) < 1e-6
    wanted = {
        "starting at step": "20",
        "devices used": "2",
        "listens only on loopback": "True",
        "has processes": "True",
        "attempts to call out": "0",
        "left behind": "[]",
        "keeps its handler": "True",
        "switches left set": "[]",
    }
    assert {name: lines[name] for name in wanted} == wanted
