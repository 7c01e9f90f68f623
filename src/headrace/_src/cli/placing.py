"""The flag `--device` of `run` and `bench`."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from headrace._src.base.errors import invalid
from headrace._src.cli import results
from headrace._src.model.model import Model


def caller(options: Namespace, model: Model, feeds: dict[str, Any]) -> Callable[[], Any]:
    """Calls the model where the flag asks. The results are ready when it returns."""
    if options.device is None:
        return lambda: model(feeds)
    from headrace._src.core import device_registry, placement

    name = options.device if options.device.startswith("/") else f"/device:{options.device}"
    device = device_registry.resolve(name, is_exact=True)
    if options.timeout is not None and not device.is_host_memory:
        raise invalid(f"a call on {options.device} cannot be stopped, so it takes no --timeout")

    def call() -> Any:
        with placement.asking_for(device):
            found = model(feeds)
        results.as_arrays(found)  # Such a device may still be at work.
        return found

    return call
