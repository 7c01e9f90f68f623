"""The manual: its samples run and print what they say, and its links lead somewhere.

A page's Python blocks are one program, which runs in a folder with the small models and files that
they name. A comment after a `print` is its output, unless it ends with a full stop. A block below
the line `<!-- not run: why -->` is only parsed.
"""

import functools
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import headrace.compat.v1 as v1
from headrace._src.capi import generating, table
from headrace._src.cli.main import _parser, main

ROOT = Path(__file__).parent.parent
PAGES = {
    path.name: (path, path.read_text(encoding="utf-8"))
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
# The other commands change the environment or reach a server, and have tests of their own.
HARMLESS = {"inspect": [], "run": [], "convert": [], "profile": [], "bench": ["--seconds", "0.01"]}
# The README has no room to make its input.
GIVEN = {"README.md": "import numpy\nimage = numpy.load('x.npy')\n"}


def blocks(page, *languages):
    """Each block's text, and whether it is to be run."""
    found = BLOCK.findall(PAGES[page][1])
    return [(text, not mark) for mark, language, text in found if language in languages]


def python(page):
    return blocks(page, "python", "py")


def commands(page):
    return [
        (shlex.split(line, comments=True)[1:], is_run)
        for text, is_run in blocks(page, "sh")
        for line in text.replace("\\\n", " ").splitlines()
        if line.startswith("headrace ")
    ]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("samples"), np.random.default_rng(0)
    with v1.Graph().as_default(), v1.Session() as session:
        images = v1.placeholder(v1.float32, [None, None, None, 3], name="input")
        weights = v1.Variable(random.random((3, 10), np.float32), name="weights")
        logits = v1.matmul(v1.reduce_mean(images, [1, 2]), weights, name="logits")
        session.run(weights.initializer)
        v1.saved_model.simple_save(
            session, str(folder / "my_model"), {"input": images}, {"logits": logits}
        )
        frozen = v1.graph_util.convert_variables_to_constants(
            session, session.graph_def, ["logits"]
        )
    (folder / "model.pb").write_bytes(frozen.SerializeToString())
    np.save(folder / "x.npy", random.random((1, 8, 8, 3), np.float32))
    Image.new("RGB", (8, 8), "teal").save(folder / "photo.jpg")
    return folder


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "reader"))
    return Path.cwd()


@pytest.mark.parametrize("page", [page for page in PAGES if python(page)])
def test_the_python_of_a_page_runs(page, folder):
    for text, _ in python(page):
        compile(text, page, "exec")
    if code := "\n".join(text for text, is_run in python(page) if is_run):
        # Pages register ops, metrics and devices, so each needs a process of its own.
        (folder / "page.py").write_text(GIVEN.get(page, "") + code, encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "page.py"], capture_output=True, text=True, timeout=300
        )
        assert (done.returncode, done.stderr) == (0, "")
        lines = iter(done.stdout.splitlines())
        for wanted in re.findall(r"^ *print\(.*\)  # (.*[^.\n])$", code, re.MULTILINE):
            assert wanted in lines, done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
@pytest.mark.usefixtures("folder")
def test_the_commands_of_a_page_run(page):
    for words, is_run in commands(page):
        _parser().parse_args(words)
        if is_run and words[0] in HARMLESS:
            assert main(words + HARMLESS[words[0]]) == 0, words


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "c")])
def test_the_c_of_a_page_compiles(page, tmp_path):
    for header in table.headers():
        (tmp_path / header.path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / header.path).write_text(generating.header_text(header), encoding="utf-8")
    command = ["cc", "-fsyntax-only", "-Wall", "-Werror", f"-I{tmp_path}", "-xc", "-"]
    for text, _ in blocks(page, "c"):
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr


def prose(page):
    return BLOCK.sub("", PAGES[page][1])


@functools.cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


@pytest.mark.parametrize("page", PAGES)
def test_the_links_of_a_page_lead_somewhere(page):
    for link in links(page):
        target, _, anchor = link.partition("#")
        if "://" not in target:
            path = PAGES[page][0].parent / (target or page)
            assert path.exists(), link
            assert not anchor or anchor in anchors(path.name), link


@pytest.mark.parametrize("page", PAGES)
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"(?<![\w/])(?:benchmarks|examples|tests|tools)/[\w/.]*\w", PAGES[page][1])
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_leads_to_every_page():
    assert {*PAGES} - {Path(link).name for link in links("README.md")} == {"README.md"}
