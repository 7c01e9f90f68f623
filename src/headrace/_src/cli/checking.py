"""`headrace check-filesystem`."""

import collections
import importlib
import os
import re
import runpy
import sys
import tempfile
from argparse import Namespace

from headrace._src.base import errors
from headrace._src.cli import terminal
from headrace._src.fs import conformance, files, registry

_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll)$")


def execute(options: Namespace) -> None:
    for plugin in options.plugin:
        _load(plugin)
    failures = 0
    for place in options.uris or _every_scheme():
        outcomes = conformance.check(place)
        for each in outcomes:
            if each.verdict == "failed":
                terminal.say(f"{place}: {each.case}: {each.detail}")
        counts = collections.Counter(each.verdict for each in outcomes)
        verdicts = [f"{counts[x]} {x}" for x in ("passed", "unsupported", "skipped", "failed")]
        terminal.say(f"{place}: {', '.join(x for x in verdicts if not x.startswith('0 '))}")
        if counts["skipped"] == len(outcomes):
            terminal.note(f"nothing could be checked: {outcomes[0].detail}")
        failures += counts["failed"]
    if failures:
        raise errors.failed_precondition(f"{failures} of the checks failed")


def _every_scheme() -> list[str]:
    """A place for each scheme that was registered. A plugin may mirror the local disk."""
    folder = tempfile.gettempdir()
    places = [folder, "memory://"]
    for scheme in filter(None, registry.plugin_schemes()):
        mirrored = f"{scheme}://{folder}"
        try:
            places.append(mirrored if files.is_directory(mirrored) else f"{scheme}://")
        except errors.UnimplementedError:
            places.append(f"{scheme}://")
    return list(dict.fromkeys(places))


def _load(plugin: str) -> None:
    """Load a C library, or run a Python module or file, which registers its schemes."""
    is_library, is_file = bool(_LIBRARY.search(plugin)), plugin.endswith(".py") or os.sep in plugin
    if (is_library or is_file) and not os.path.isfile(plugin):
        raise errors.not_found(f"there is no plugin file {plugin}")
    if is_library:
        from headrace._src.capi.plugins import register_filesystem_plugin

        register_filesystem_plugin(plugin)
        return
    sys.path.append(os.getcwd())  # Its author may not have installed it.
    try:
        (runpy.run_path if is_file else importlib.import_module)(plugin)
    except errors.OpError:
        raise
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError)
        make = errors.not_found if is_missing else errors.failed_precondition
        raise make(f"the plugin {plugin} could not be loaded: {error!r}") from None
    finally:
        sys.path.remove(os.getcwd())
