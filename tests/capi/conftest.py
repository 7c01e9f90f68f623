import os

import pytest

from tests.capi.building import Workshop


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    return Workshop((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "capi")
