"""Any tensor crosses into the library and back unchanged. The library runs in its own process."""

import sys
from pathlib import Path

from tests.capi.building import output_of


def test_tensors_cross_unchanged(workshop):
    script = Path(__file__).with_name("round_trips.py")
    assert (
        output_of(sys.executable, script, workshop.prefix / "lib" / "libtensorflow.so.2") == "ok\n"
    )
