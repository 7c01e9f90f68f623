import pytest

import headrace as tf
from headrace._src.engine import jax_runtime, xla


@pytest.fixture
def modules(monkeypatch):
    """The text of each module that XLA is given, once MLIR has verified it."""
    texts, make = [], xla._Plan.__init__

    def watched(plan, module, *others):
        jax_runtime.verify(module.text)
        texts.append(module.text)
        make(plan, module, *others)

    monkeypatch.setattr(xla._Plan, "__init__", watched)
    return texts


@pytest.fixture
def only_xla(monkeypatch, modules):
    """No NumPy kernel may stand in, as they do when a check has failed."""
    monkeypatch.setattr(xla.XlaProgram, "_on_numpy", None)
    return modules


@pytest.fixture(params=["XLA_CPU", "GPU"])
def device(request):
    if not tf.config.list_physical_devices(request.param):
        pytest.skip("there is no GPU")
    return f"/device:{request.param}:0"
