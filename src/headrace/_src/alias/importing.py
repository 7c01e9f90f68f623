"""What `import tensorflow` does once the alias is installed."""

import importlib
import sys
from typing import Any

import headrace
from headrace._src.alias import private_paths
from headrace._src.base.mirrors import mirror, stand_aside

# The modules that keep the version once they have been asked for it.
_HOLDERS = {
    "headrace": ["__version__"],
    "headrace.version": ["VERSION"],
    "headrace.compat.v1": ["VERSION", "__version__"],
    "headrace._src.api.versions": ["VERSION"],
}


def answer_for_tensorflow(version: str) -> None:
    """Every installed alias calls this, so it keeps its module, its name and its parameter."""
    for name, fields in _HOLDERS.items():
        if name in sys.modules:
            vars(sys.modules[name]).update(dict.fromkeys(fields, version))
    root: Any = headrace
    if is_first_version := version.startswith(("0.", "1.")):
        root = importlib.import_module("headrace.compat.v1")
        root.disable_v2_behavior()
    private_paths.add_to(root, has_contrib=is_first_version)
    mirror("tensorflow", private_paths.as_module)
    stand_aside("tensorflow", root)
