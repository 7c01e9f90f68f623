"""One trial of each kind. A trial says how it ended, or raises: that is a fault."""

import contextlib
import copy
import io
import os
import shutil
import time
from collections.abc import Mapping

import numpy as np
from google.protobuf import text_format

import headrace as hr
from fuzzing import mutations, samples
from headrace._src.cli.main import main
from headrace._src.core.context import Context, Resources
from headrace._src.engine.program import Program
from headrace._src.formats import tensors
from headrace._src.formats.reading import read_graph_file
from headrace._src.fs.policy import FilePolicy
from headrace._src.graph.source import GraphSource

KINDS = ("bytes", "graphs", "archives", "records", "decoders", "inputs", "objects", "ops", "state")
_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt", "graph.pb", "graph.pbtxt")
_CALL_SECONDS = 0.3  # A changed loop may well never end.


def _load(path, scratch, load=hr.load, refusals=(), **options):
    """The model, or None after a refusal, which must name one of its files."""
    try:
        return load(path, **options)
    except (hr.errors.OpError, *refusals) as error:
        assert not isinstance(error, hr.errors.InternalError | hr.errors.UnknownError), error
        assert str(scratch) in str(error), f"no file is named: {error}"
        return None


def _call(model, feeds):
    """The results, or None after a refusal."""
    try:
        return model and hr.nest.flatten(model.with_options(timeout=_CALL_SECONDS)(feeds), True)
    except hr.errors.OpError as error:
        assert not isinstance(error, hr.errors.InternalError | hr.errors.UnknownError), error
        return None


def _revive(path, scratch, model, is_sure_to_end):
    """As in TensorFlow, an unreadable file, wrong tags and wrong arguments give no OpError."""
    try:
        loaded = _load(
            path, scratch, hr.saved_model.load, [OSError], tags=model.options.get("tags")
        )
    except RuntimeError as error:
        assert "tags" in str(error), error
        return False
    key = model.options.get("signature", "serving_default")
    found = getattr(loaded, "signatures", None)
    if is_sure_to_end and isinstance(found, Mapping) and key in found:
        with contextlib.suppress(hr.errors.OpError, TypeError, ValueError):
            found[key](**{name: hr.constant(x) for name, x in model.feeds.items()})
    return loaded is not None


def _assert_same(got, want):
    for x, y in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), f"got {x!r:.200}, not {y!r:.200}"
        if x.dtype.kind in "Oiub":
            assert x.tolist() == y.tolist(), f"got {x!r:.200}, not {y!r:.200}"
        elif np.abs(y.astype(complex)).max(initial=0) < 1e6:  # Beyond that, sums are mostly noise.
            np.testing.assert_allclose(x.astype(complex), y.astype(complex), 2e-2, 2e-2)


def _command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as e:
        return main(list(map(str, arguments))), e.getvalue()


class Trials:
    """Each kind is a method, which takes a `random.Random` and an empty folder."""

    def __init__(self, root, kinds, cases, compiled_share):
        self._compiled_share = compiled_share
        own = samples.models(root)
        self._models = list(samples.published(cases)) if cases else own
        self._packed, self._archives = own[0], samples.archives(root, own[0])
        self._records, self._decoders = list(samples.records(root)), list(samples.decoders())
        self._inputs, self._echo = samples.input_files(), root / "echo.pb"
        with hr.Graph().as_default() as graph:
            hr.identity(hr.compat.v1.placeholder(hr.float32))
        self._echo.write_bytes(graph.as_graph_def().SerializeToString())
        if {"ops", "state"} & set(kinds):
            from tests.ops import table

            self._rows = [case for _, case in table.rows(table.Case) if case.dtypes()]
            self._scenarios = []
            for _, scenario in table.rows(table.Scenario) if "state" in kinds else ():
                with contextlib.suppress(Exception):  # Some need parts that only TensorFlow has.
                    self._scenarios.append(samples.steps_of(scenario))

    def _run(self, random, path, scratch, feeds, **options):
        """On NumPy; and, for a share of the models that run, compiled, which must agree."""
        os.environ["HEADRACE_COMPILE"] = "never"
        results = _call(_load(path, scratch, **options), feeds)
        if results is not None and random.random() < self._compiled_share:
            os.environ["HEADRACE_COMPILE"] = "always"
            is_random = any(
                word in each.read_bytes()
                for each in scratch.rglob("*.*")
                for word in (b"Random", b"Multinomial", b"Sampl", b"Fractional", b"Truncated")
            )
            if (compiled := _call(hr.load(path, **options), feeds)) and not is_random:
                _assert_same(compiled, results)
            os.environ["HEADRACE_COMPILE"] = "never"
        return results

    def _run_model(self, random, model, scratch):
        path = scratch / model.path
        results = self._run(random, path, scratch, model.feeds, **model.options)
        if any((path / name).exists() for name in _GRAPH_FILES[:2]) and random.random() < 0.5:
            _revive(path, scratch, model, is_sure_to_end=results is not None)
        if results is not None and random.random() < 0.2:
            _call(_load(path, scratch, trainable=True, **model.options), model.feeds)
        if random.random() < 0.1:
            _command("inspect", path)
        return results

    def bytes(self, random, scratch):
        """Any file of a model is altered, cut or removed. Checksums must guard the weights."""
        model = random.choice(self._models)
        shutil.copytree(model.folder, scratch, copy_function=shutil.copyfile, dirs_exist_ok=True)
        found = sorted(x for x in scratch.rglob("*") if x.is_file() and x.suffix != ".npz")
        path = random.choice(found)
        is_guarded, data = path.suffix == ".index" or ".data-" in path.name, path.read_bytes()
        if (chance := random.random()) < 0.03:
            path.unlink()
        elif path.suffix == ".index" and chance < 0.7:
            is_guarded = False
            path.write_bytes(mutations.spoiled_table(random, data))
        else:
            path.write_bytes(mutations.spoiled_bytes(random, data))
        results = self._run_model(random, model, scratch)
        if results and is_guarded:
            _assert_same(results, self._sound(model))
        return results is not None

    def _sound(self, model):
        return _call(hr.load(model.folder / model.path, **model.options), model.feeds)

    def graphs(self, random, scratch):
        """A model's graph stays a message, but gets other attributes, edges, shapes or objects."""
        model = random.choice(self._models)
        shutil.copytree(model.folder, scratch, copy_function=shutil.copyfile, dirs_exist_ok=True)
        path = min(
            x
            for x in scratch.rglob("*")
            if x.suffix in (".pb", ".pbtxt", ".meta")
            and x.stem not in ("fingerprint", "keras_metadata")
        )
        mutations.spoil_graph(random, message := read_graph_file(str(path)))
        is_text = path.suffix == ".pbtxt"
        path.write_bytes(
            text_format.MessageToBytes(message) if is_text else message.SerializeToString()
        )
        return self._run_model(random, model, scratch) is not None

    def objects(self, random, scratch):
        """What a SavedModel says of its objects, their functions and their arguments is changed."""
        shutil.copytree(self._packed.folder, scratch, dirs_exist_ok=True)
        message = read_graph_file(str(path := scratch / "saved_model.pb"))
        for _ in range(random.choice([1, 2, 3])):
            mutations.spoil_message(random, message.meta_graphs[0].object_graph_def)
        path.write_bytes(message.SerializeToString())
        return _revive(scratch, scratch, self._packed, is_sure_to_end=True)

    def ops(self, random, scratch):
        """The same for a graph of one op, from the tests' table. Some constants are fed."""
        case = random.choice(self._rows)
        try:
            graph, outputs = samples.graph_of(case, random.choice(case.dtypes()))
        except (
            ValueError,
            TypeError,
            AttributeError,
            hr.errors.OpError,
        ):  # No public graph has it.
            return False
        mutations.spoil_graph(random, graph)
        (path := scratch / "graph.pb").write_bytes(graph.SerializeToString())
        feeds = {}
        for node in graph.node:
            if node.op == "Const" and random.random() < 0.5:
                with contextlib.suppress(hr.errors.OpError, MemoryError):
                    feeds[node.name] = tensors.to_array(node.attr["value"].tensor)
        options = {"inputs": list(feeds), "outputs": outputs or None}
        return self._run(random, path, scratch, feeds, **options) is not None

    def state(self, random, scratch):
        """The same for graphs with variables, queues, tables, lists or datasets, step by step."""
        graph, steps = copy.deepcopy(random.choice(self._scenarios))
        mutations.spoil_graph(random, graph)
        resources, has_run = Resources(FilePolicy(str(scratch))), False
        for names in steps:
            with contextlib.suppress(hr.errors.OpError):
                fetches = [name for name in names if ":" in name]
                function = GraphSource(graph).extract({}, fetches, names)
                Program(function, resources)(Context(resources, time.monotonic() + 0.05), [])
                has_run = True
        return has_run

    def archives(self, random, scratch):
        source = random.choice(self._archives)
        (path := scratch / source.name).write_bytes(
            mutations.spoiled_bytes(random, source.read_bytes(), random.random() < 0.5)
        )
        kept, os.environ["HEADRACE_CACHE"] = os.environ["HEADRACE_CACHE"], str(scratch)
        results = _call(_load(path, scratch), self._packed.feeds)
        os.environ["HEADRACE_CACHE"] = kept
        if results and path.suffix != ".tar":  # A plain tar has no checksum of its files.
            _assert_same(results, self._sound(self._packed))
        return results is not None

    def records(self, random, scratch):
        source, compression = random.choice(self._records)
        (path := scratch / "records").write_bytes(
            mutations.spoiled_bytes(random, source.read_bytes())
        )
        got, read = [], hr.compat.v1.io.tf_record_iterator
        is_whole = _load(str(path), scratch, lambda x: got.extend(read(x, compression)) or True)
        assert set(got) <= set(read(str(source), compression)), got
        return bool(is_whole)

    def decoders(self, random, scratch):
        """An op parses an image, a sound, a table's row, an Example or a tensor."""
        data, graph, outputs = random.choice(self._decoders)
        (path := scratch / "graph.pb").write_bytes(graph)
        (scratch / "data").write_bytes(data := mutations.spoiled_bytes(random, data))
        return _call(hr.load(path, ["data"], outputs), {"data": data}) is not None

    def inputs(self, random, scratch):
        """The command reads an array, a table or an image."""
        name, data = random.choice(list(self._inputs.items()))
        (path := scratch / name).write_bytes(mutations.spoiled_bytes(random, data))
        pixels = [] if path.suffix in (".npy", ".npz", ".csv") else ["--pixels", 0, 1]
        status, remarks = _command("run", self._echo, "--input", path, *pixels)
        assert status == 0 or name in remarks or "the input" in remarks, remarks
        return status == 0
