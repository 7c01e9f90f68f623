import pytest


@pytest.fixture(params=["never", "always"])
def mode(request, monkeypatch):
    """Runs the test on the NumPy kernels, and again compiled."""
    monkeypatch.setenv("HEADRACE_COMPILE", request.param)
    return request.param
