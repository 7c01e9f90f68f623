"""The page of `inspect --html`, used in a real browser; and a model's table in a notebook."""

import html.parser
import json
import os
import re

import numpy as np
import pytest

import headrace as hr
from headrace._src.formats import messages
from tests.cli import browser

v1 = hr.compat.v1
HOSTILE = "<script>window.hacked=1</script><img src=x onerror=alert(1)><!--$style"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not browser.chromium():
        (pytest.fail if os.environ.get("NEEDS_CHROMIUM") else pytest.skip)("no Chromium on PATH")
    with browser.Browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def page_of(command, tmp_path):
    def write(model):
        if not isinstance(model, str):
            (tmp_path / "model.pb").write_bytes(model.SerializeToString())
            model = "model.pb"
        outcome = command("inspect", model, "--html", "page.html")
        assert outcome.status == 0, outcome.err
        return tmp_path / "page.html"

    return write


def content(page):
    return json.loads(re.search(r'type="application/json">([^<]*)</script>', page.read_text())[1])


def layers():
    with hr.Graph().as_default() as graph:
        x = v1.placeholder(hr.float32, [None, 4], "x")
        for number in range(12):
            with hr.name_scope(f"layer{number}"):
                weights = hr.constant(np.ones((x.shape[1], 5 + number), "f"), name="weights")
                x = hr.nn.leaky_relu(hr.matmul(x, weights) * 2, 0.25, name="odd")
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        node.name, *node.input[:] = (
            each.replace("layer7/odd", HOSTILE).replace("layer3", "<b>")
            for each in (node.name, *node.input)
        )
    return graph_def


def test_a_node_is_found_and_clicked_and_its_name_stays_text(tab, page_of):
    tab.open(page := page_of(layers()))
    assert tab.texts("#weights .row > :first-child")[:2] == ["layer11/weights", "layer10/weights"]
    assert tab.texts("#signatures .row") == [
        "x:0inputfloat32[?, 4]",
        "layer11/odd:0outputfloat32[?, 16]",
    ]
    tab.type("#search", "<script>")
    assert tab.texts("#results .row > :first-child") == [HOSTILE]
    tab.click("#results .row")
    assert tab.texts("#details h2, #details h2 + p") == ["LeakyRelu", HOSTILE]
    assert tab.texts("#details dt, #details dd") == ["T", "float32", "alpha", "0.25"]
    assert "float32[?, 12]:0" in tab.texts("#details .row")
    tab.click("#details .close")
    assert tab.texts("#details h2, .chosen") == []
    tab.click(".node > .face", HOSTILE)
    assert tab.texts(".chosen title, #details h2 + p") == [HOSTILE, HOSTILE]
    tab.click("#details .row", "layer8/MatMul")
    assert tab.texts(".chosen title") == ["layer8/MatMul"]
    assert tab.value("[window.hacked ?? 0, document.querySelectorAll('img, b').length]") == [0, 0]
    assert (tab.faults, tab.requests) == ([], [page.as_uri()])


def test_scopes_open_and_close_and_the_picture_pans_and_zooms(tab, page_of):
    tab.open(page_of(layers()))
    tab.click("#fit")
    closed = tab.texts(".face")
    assert "<b>" in closed and "<b>/MatMul" not in closed
    tab.click(".group > .face", "<b>")
    assert set(tab.texts(".face")) - set(closed) == {"<b>/MatMul", "<b>/mul", "<b>/odd"}
    tab.click(".group > .face", "<b>")
    assert tab.texts(".face") == closed
    start = tab.middle(".face", "<b>")
    end = {"x": start["x"] + 50, "y": start["y"] + 30}
    for kind, where in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
        tab.mouse(kind, button="left", clickCount=1, **where)
    assert tab.middle(".face", "<b>") == pytest.approx(end, abs=1)
    assert tab.texts(".face") == closed
    scale = tab.value("view.scale")
    tab.mouse("mouseWheel", deltaX=0, deltaY=-300, **end)
    tab.value("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert tab.value("view.scale") > scale
    assert tab.middle(".face", "<b>") == pytest.approx(end, abs=2)
    assert tab.faults == []


def test_ten_thousand_nodes_with_no_scopes_show_few_at_a_time(tab, page_of):
    graph_def, random = messages.GraphDef(), np.random.default_rng(0)
    graph_def.node.add(name="n0", op="Placeholder", attr={"dtype": {"type": 1}})
    for number in range(1, 10_000):
        inputs = [f"n{number - 1}", f"n{random.integers(max(0, number - 300), number)}"]
        graph_def.node.add(name=f"n{number}", op="Custom", input=inputs)
    tab.open(page_of(graph_def))
    assert tab.texts("#verdict, #unsupported .row > :nth-child(2)") == [
        "Headrace cannot run it",
        "9,999 nodes",
    ]
    tab.type("#search", "n5")
    assert tab.texts("#results h3") == ["1,111 nodes"] and len(tab.texts("#results .row")) < 200
    tab.type("#search", "n5432")
    tab.click("#results .row")
    assert tab.texts(".chosen title") == ["n5432"] and len(tab.texts(".box")) < 200
    assert tab.faults == []


def test_a_saved_model_opens_at_the_function_that_does_the_work(tab, page_of):
    module = hr.Module()
    module.kernel = hr.Variable(hr.ones([3, 2]), name="kernel")
    signatures = {
        "serving_default": lambda x: {"y": hr.tanh(x @ module.kernel)},
        "other": lambda x: {"z": hr.sin(x)},
    }
    traced = {key: hr.function(f, [hr.TensorSpec([None, 3])]) for key, f in signatures.items()}
    hr.saved_model.save(module, "saved", traced)
    tab.open(page_of("saved"))
    assert tab.texts("#signatures h4") == ["serving_default", "other"]
    assert tab.texts("#weights .row > :nth-child(n + 2)") == ["24 B", "float32[3, 2]"]
    tab.click(".node", "Tanh")
    assert "float32[?, 2]:0" in tab.texts("#details .row")
    tab.type("#search", "sin")
    tab.click("#results .row", "Sin")
    assert tab.texts("#details h2") == ["Sin"] and len(tab.texts(".chosen")) == 1
    assert tab.faults == []


def test_a_broken_graph_still_gets_a_page(tab, page_of):
    graph_def = layers()
    graph_def.node[2].op = "Mystery"
    graph_def.node[5].attr["T"].type = 999
    graph_def.node.add(name="a", op="Neg", input=["b", "absent:x:y", "^"])
    graph_def.node.add(name="b", op="Neg", input=["a", "b"], attr={"s": {"s": b"\xff"}})
    graph_def.node.add(name="", op="Const", attr={"value": {"tensor": {"dtype": 1}}})
    tab.open(page := page_of(graph_def))
    nodes = {node["name"]: node for node in content(page)["graphs"][0]["nodes"]}
    assert nodes["layer0/MatMul"]["problem"] == "Headrace lacks this op."
    assert nodes["layer2/odd"]["outputs"] == ["float32[?, 7]"]
    tab.click("#unsupported .row", "Mystery")
    assert tab.texts("#details h2") == ["Mystery"]
    tab.type("#search", "Neg")
    tab.click("#results .row")
    assert tab.texts("#details h2") == ["Neg"] and tab.faults == []


def test_the_page_never_replaces_the_model(command, page_of):
    page_of(layers())
    command("inspect", "model.pb", "--html", "./model.pb").refuses("other than the model's")
    command("inspect", "model.pb", "--html", "absent/page.html").refuses("absent/page.html")
    assert command("inspect", "model.pb", "--html", "page.html", "--json").json["can_run"]


def test_a_notebook_shows_a_short_table_of_text(tmp_path):
    graph_def = messages.GraphDef()
    graph_def.node.add(name=HOSTILE, op="Placeholder", attr={"dtype": {"type": 1}})
    for number in range(20):
        graph_def.node.add(name=f"y{number}", op="Neg", input=[HOSTILE], attr={"T": {"type": 1}})
    (tmp_path / "model.pb").write_bytes(graph_def.SerializeToString())
    tags, texts, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(hr.load(tmp_path / "model.pb")._repr_html_())
    assert tags == {"table", "caption", "tr", "th", "td"}
    assert texts[4:7] == ["input", f"{HOSTILE}:0", "float32"] and texts[-1] == "and 8 more outputs"
