"""`headrace alias`, in an environment of its own."""

import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.alias import installing
from headrace._src.base.errors import InvalidArgumentError

VERSIONS = """
    import importlib.metadata as metadata, tensorflow as tf
    print(tf.__version__, tf.version.VERSION, tf.compat.v1.__version__,
          *(each.version for each in metadata.distributions(name="tensorflow")))
"""
PIP = ["-m", "pip", "--isolated", "--disable-pip-version-check"]


def test_it_is_installed_replaced_and_removed(environment):
    before = environment.files()
    assert environment.run("-c", "import headrace, tensorflow", check=False).returncode
    for version in ("2.15.0", "2.14.0"):
        environment.alias("install", "--version", version)
        assert environment.script(VERSIONS).split() == [version] * 4
    assert "removed" in environment.alias("uninstall").stdout
    assert environment.files() == before
    assert "no alias" in environment.alias("uninstall").stdout


def test_pip_takes_its_pins_as_met_and_can_remove_it(environment):
    pytest.importorskip("pip")
    pins = ["tensorflow[and-cuda]>=2.4,<2.15.1", "tensorflow-cpu==2.15.*", "tensorflow-gpu"]
    with zipfile.ZipFile(environment.folder / "user-1-py3-none-any.whl", "w") as wheel:
        lines = ["Metadata-Version: 2.1", "Name: user", "Version: 1"]
        lines += [f"Requires-Dist: {pin}" for pin in pins]
        wheel.writestr("user-1.dist-info/METADATA", "\n".join(lines))
        wheel.writestr("user-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("user-1.dist-info/RECORD", "")
    before = environment.files()
    environment.alias("install", "--version", "2.15.0")
    environment.script("import tensorflow")
    assert not environment.run(*PIP, "install", "--no-index", wheel.filename).stderr
    environment.run(*PIP, "uninstall", "--yes", "user", "tensorflow")
    assert environment.files() == before


@pytest.mark.parametrize(
    "files",
    [
        {"tensorflow/__init__.py": "real = True"},
        {"tensorflow_cpu-2.9.0.dist-info/METADATA": "Name: tensorflow-cpu\nVersion: 2.9.0"},
    ],
)
def test_real_tensorflow_is_left_alone(environment, files):
    for name, text in files.items():
        (environment.site / name).parent.mkdir()
        (environment.site / name).write_text(text)
    before = environment.files()
    refused = environment.alias("install", check=False)
    assert refused.returncode == 1
    assert "real TensorFlow is installed" in refused.stderr
    environment.alias("uninstall")
    assert environment.files() == before


def test_a_tensorflow_that_was_written_over_the_alias_stays(environment):
    environment.alias("install")
    (environment.site / "tensorflow/__init__.py").write_text("real = True")
    environment.alias("uninstall")
    assert environment.files() == ["borrowed.pth", "tensorflow", "tensorflow/__init__.py"]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.sampled_from(["", "2.15.0", "1."]), st.text('"/\\\n x٣', min_size=1))
def test_what_is_no_version_is_refused(start, rest):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(installing, "site_folder", pytest.fail)
        with pytest.raises(InvalidArgumentError, match="version"):
            installing.install(start + rest)
