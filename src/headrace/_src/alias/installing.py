"""Writes and removes the distribution named `tensorflow`, as pip would have installed it."""

import base64
import contextlib
import hashlib
import importlib.metadata
import importlib.util
import re
import shutil
import sysconfig
from pathlib import Path

from headrace._src.base.errors import FailedPreconditionError, invalid

INSTALLER = "headrace"
# Packages pin TensorFlow by any of these names. Only the first has files of its own.
NAMES = ("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-macos")
_OTHER_BUILDS = """tensorflow-aarch64 tensorflow-cpu-aws tensorflow-intel tensorflow-rocm
    intel-tensorflow tf-nightly tf-nightly-cpu tf-nightly-gpu"""
_VERSION = re.compile(r"[0-2](\.(0|[1-9][0-9]{0,3})){1,2}((a|b|rc)[0-9])?")
_FIRST_LINE = '"""Not TensorFlow: Headrace by its name. `headrace alias uninstall` removes it."""\n'
_SOURCE = """
from headrace._src.alias.importing import answer_for_tensorflow

answer_for_tensorflow("{version}")
"""
# An index refuses a classifier that begins with Private. There is no requirement on Headrace: pip
# would look for it on an index.
_METADATA = """\
Metadata-Version: 2.1
Name: {name}
Version: {version}
Summary: Not TensorFlow: a local alias that makes `import tensorflow` give Headrace
Classifier: Private :: Do Not Upload
Provides-Extra: and-cuda
Provides-Extra: gcs-filesystem
"""
_WHEEL = "Wheel-Version: 1.0\nGenerator: headrace\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def site_folder() -> Path:
    """Where this Python's packages are installed."""
    return Path(sysconfig.get_path("purelib"))


def install(version: str) -> None:
    """Put the alias in this environment, in the place of any earlier one."""
    if not _VERSION.fullmatch(version):
        raise invalid(f"the version must be like TensorFlow's 1.15.5 or 2.15.0, got {version!r}")
    if real := _real_tensorflow():
        raise FailedPreconditionError(
            None,
            None,
            f"real TensorFlow is installed ({real}), and the alias would clash with it; "
            "uninstall that first, or use a new environment",
        )
    uninstall()
    everything: dict[str, str] = {}
    for name in NAMES[1:]:
        everything |= _with_record(name, version, {})
    everything["tensorflow/__init__.py"] = _FIRST_LINE + _SOURCE.format(version=version)
    # Its record lists the others too, so `pip uninstall tensorflow` leaves nothing behind.
    for name, text in _with_record(NAMES[0], version, everything).items():
        path = site_folder() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def uninstall() -> bool:
    """Remove the alias, and say whether there was one. TensorFlow's own files stay."""
    site, package = site_folder(), site_folder() / "tensorflow"
    folders = [each for each in site.glob("tensorflow*.dist-info") if _is_ours(each)]
    if has_package := _is_alias(package / "__init__.py"):
        # Python would take the bytecode for that of a new alias written in the same second.
        for path in [*package.glob("__pycache__/__init__.*"), package / "__init__.py"]:
            path.unlink()
        for folder in (package / "__pycache__", package):
            with contextlib.suppress(OSError):  # Another distribution has files there.
                folder.rmdir()
    for folder in folders:
        shutil.rmtree(folder)
    return has_package or bool(folders)


def _with_record(name: str, version: str, files: dict[str, str]) -> dict[str, str]:
    """The files, after those that describe them. INSTALLER is first, as it marks the folder."""
    folder = f"{name.replace('-', '_')}-{version}.dist-info"
    files = {
        f"{folder}/INSTALLER": f"{INSTALLER}\n",
        f"{folder}/METADATA": _METADATA.format(name=name, version=version),
        f"{folder}/WHEEL": _WHEEL,
        **files,
    }
    lines = []
    for path, text in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
        lines.append(f"{path},sha256={digest.decode()},{len(text)}\n")
    return files | {f"{folder}/RECORD": "".join(lines) + f"{folder}/RECORD,,\n"}


def _is_ours(folder: Path) -> bool:
    return _is_installed_by_us(importlib.metadata.Distribution.at(folder))


def _is_installed_by_us(distribution: importlib.metadata.Distribution) -> bool:
    return (distribution.read_text("INSTALLER") or "").strip() == INSTALLER


def _is_alias(source: Path) -> bool:
    return source.is_file() and source.read_bytes().startswith(_FIRST_LINE.encode())


def _real_tensorflow() -> str | None:
    """Words for any other `tensorflow` that this Python sees."""
    for name in [*NAMES, *_OTHER_BUILDS.split()]:
        for found in importlib.metadata.distributions(name=name):
            if not _is_installed_by_us(found):
                return f"{name} {found.version} in {found.locate_file('')}"
    spec = importlib.util.find_spec("tensorflow")
    for source in (site_folder() / "tensorflow/__init__.py", spec and spec.origin):
        if source and Path(source).is_file() and not _is_alias(Path(source)):
            return str(source)
    return None
