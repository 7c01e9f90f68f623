"""Every op that takes a path, by every way to run a loaded model. Headrace writes the models."""

import contextlib
import functools
import io
import os
import re
import shutil
import types

import pytest

import headrace as tf
from headrace._src.cli.main import main
from headrace._src.core import registry

raw, v1 = tf.raw_ops, tf.compat.v1
X = 1.0


def _table(make, initialise):
    def fill(outside):
        table = make(key_dtype=tf.string, value_dtype=tf.int64, shared_name=make.__name__)
        return initialise(
            table_handle=table, filename=f"{outside}/words", key_index=-2, value_index=-1
        )

    return fill


def _restore(op, **more):
    return lambda x: op(file_pattern=f"{x}/saved", tensor_name="v", dt=tf.float32, **more)


def _save(prefix):
    return raw.SaveV2(prefix=prefix, tensor_names=["v"], shape_and_slices=[""], tensors=[2.0])


def _reading(make, **attrs):
    def read(outside):
        reader = make(**attrs)
        queue = raw.FIFOQueueV2(component_types=[tf.string])
        put = raw.QueueEnqueueV2(handle=queue, components=[f"{outside}/words"])
        with tf.control_dependencies([] if put is None else [put]):
            return raw.ReaderReadV2(reader_handle=reader, queue_handle=queue)[1]

    return read


# A use of each op on a folder that is not the model's.
USES = {
    "ReadFile": lambda x: raw.ReadFile(filename=f"{x}/words"),
    "WriteFile": lambda x: raw.WriteFile(filename=f"{x}/new", contents="text"),
    "MatchingFiles": lambda x: raw.MatchingFiles(pattern=f"{x}/*"),
    "Restore": _restore(raw.Restore),
    "RestoreSlice": _restore(raw.RestoreSlice, shape_and_slice=""),
    "RestoreV2": lambda x: raw.RestoreV2(
        prefix=f"{x}/saved", tensor_names=["v"], shape_and_slices=[""], dtypes=[tf.float32]
    )[0],
    "SaveV2": lambda x: _save(f"{x}/new"),
    "MergeV2Checkpoints": lambda x: raw.MergeV2Checkpoints(
        checkpoint_prefixes=[f"{x}/saved"], destination_prefix=f"{x}/new"
    ),
    "PrintV2": lambda x: raw.PrintV2(input="text", output_stream=f"file://{x}/new"),
    "CreateSummaryFileWriter": lambda x: raw.CreateSummaryFileWriter(
        writer=raw.SummaryWriter(shared_name="writer"),
        logdir=f"{x}/new",
        max_queue=1,
        flush_millis=1,
        filename_suffix="",
    ),
    "FixedUnigramCandidateSampler": lambda x: raw.FixedUnigramCandidateSampler(
        true_classes=[[0]],
        num_true=1,
        num_sampled=1,
        unique=False,
        range_max=2,
        vocab_file=f"{x}/words",
    )[1],
    "InitializeTableFromTextFileV2": _table(raw.HashTableV2, raw.InitializeTableFromTextFileV2),
    "InitializeTableFromTextFile": _table(raw.HashTable, raw.InitializeTableFromTextFile),
    "FixedLengthRecordReaderV2": _reading(raw.FixedLengthRecordReaderV2, record_bytes=1),
    "TFRecordReaderV2": _reading(raw.TFRecordReaderV2),
    "TextLineReaderV2": _reading(raw.TextLineReaderV2),
    "WholeFileReaderV2": _reading(raw.WholeFileReaderV2),
}
# These only make a name, read a table of ours, or use the file that a writer has already opened.
OPEN_NO_PATH = r"ShardedF\w+|UnicodeScript|(Close|Flush)?SummaryWriter|ImportEvent|Write\w*Summary"

_FILE_MODULES = re.compile(
    r"(os|posix|_?io|glob|shutil|pathlib|tempfile|socket|subprocess|urllib|fsspec)\b"
    r"|headrace\._src\.(fs|formats\.(bundle|checkpoint|events|reading|records|slice_t|table\b))"
)
_PATH_NAMES = re.compile(r"file|path|dir$|folder|prefix|ur[il]s?$|stream|basename")


def reaches_files(thing, seen):
    """Whether code names something that opens files, itself or through its family's helpers."""
    if isinstance(thing, functools.partial):
        return any(reaches_files(each, seen) for each in (thing.func, *thing.args))
    is_module = isinstance(thing, types.ModuleType)
    home = thing.__name__ if is_module else getattr(thing, "__module__", None) or ""
    if _FILE_MODULES.match(home):
        return thing not in (os.urandom, os.getpid, os.fsdecode, os.fsencode)
    if id(thing) in seen or not re.match(rf"headrace\._src\.op(s|kit)\b|{__name__}", home):
        return False
    seen.add(id(thing))
    if isinstance(thing, type):
        return any(reaches_files(each, seen) for each in vars(thing).values())
    if not isinstance(thing := getattr(thing, "__wrapped__", thing), types.FunctionType):
        return False
    codes = [thing.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    names = {name for code in codes for name in code.co_names}
    if names & {"open", "fromfile", "tofile"} or any(map(_FILE_MODULES.match, names - {"os"})):
        return True
    used = [thing.__globals__[name] for name in names & thing.__globals__.keys()]
    modules = [each for each in used if isinstance(each, types.ModuleType)]
    used += [vars(each)[name] for each in modules for name in names & vars(each).keys()]
    used = [each for each in used if each is not os]  # It is judged by what is taken from it.
    used += [cell.cell_contents for cell in thing.__closure__ or ()]
    return any(reaches_files(each, seen) for each in used)


def test_no_other_op_takes_a_path():
    """A new one belongs in USES, and must pass its path through `context.files`."""
    found = set()
    for op in map(registry.find, registry.families()):
        texts = [x.name for x in op.signature.inputs if x.type is tf.string]
        texts += [
            k for k, x in op.signature.attributes.items() if re.search("string|bytes", x.kind)
        ]
        takes_text = texts or any(isinstance(x.type, str) for x in op.signature.inputs)
        if any(map(_PATH_NAMES.search, texts)) or (takes_text and reaches_files(op.kernel, set())):
            found.add(op.name)
    assert {name for name in found if not re.fullmatch(OPEN_NO_PATH, name)} == USES.keys()


def test_the_search_finds_a_kernel_that_reads():
    assert reaches_files(lambda name: shutil.copy(name, "copy"), set())
    assert reaches_files(registry.raw.SaveV2.kernel, set())
    assert not reaches_files(registry.raw.StringJoin.kernel, set())


def plainly(use, x):
    result = use()
    if tf.is_tensor(result):
        numbers = tf.strings.length(result) if result.dtype is tf.string else result
        return x + 1.0 + tf.reduce_sum(tf.cast(numbers, tf.float32))
    with tf.control_dependencies([] if result is None else [result]):
        return x + 1.0


def in_a_branch_in_a_loop(use, x):
    def body(y):
        return (tf.cond(y > 0, lambda: plainly(use, y), lambda: y + 1.0),)

    return tf.while_loop(lambda y: y < 2, body, (x,))[0]


def in_a_dataset(use, x):
    specs = [tf.TensorSpec([], tf.float32), tf.TensorSpec([], tf.int64)]
    step = tf.function(lambda y, _: plainly(use, y), autograph=False).get_concrete_function(*specs)
    numbers = raw.RangeDataset(start=0, stop=1, step=1, output_types=[tf.int64], output_shapes=[[]])
    return raw.ReduceDataset(
        input_dataset=numbers,
        initial_state=[x],
        other_arguments=[],
        f=step,
        output_types=[tf.float32],
        output_shapes=[[]],
    )[0]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """`graph` and `objects` are SavedModels with a signature for each use."""
    root = tmp_path_factory.mktemp("paths")
    (outside := root / "outside").mkdir()
    (outside / "words").write_text("a,1\nb,1\n")
    _save(f"{outside}/saved")
    uses = {
        f"{name}_{place.__name__}": functools.partial(place, functools.partial(use, outside))
        for name, use in USES.items()
        for place in (plainly, in_a_branch_in_a_loop, in_a_dataset)
        if place is plainly or name in ("ReadFile", "WriteFile", "FixedUnigramCandidateSampler")
    }
    with tf.Graph().as_default(), v1.Session() as session:
        x, described = v1.placeholder(tf.float32, []), v1.saved_model.predict_signature_def
        builder = v1.saved_model.Builder(str(root / "graph"))
        signatures = {key: described({"x": x}, {"y": use(x)}) for key, use in uses.items()}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=tf.no_op())
        builder.save()
    spec = tf.TensorSpec([], tf.float32, "x")
    signatures = {
        key: tf.function(lambda x, use=use: {"y": use(x)}, autograph=False).get_concrete_function(
            spec
        )
        for key, use in uses.items()
        if not key.startswith("InitializeTableFromTextFile_")  # References are for TF1's graphs.
    }
    tf.saved_model.save(tf.Module(), root / "objects", signatures)
    shutil.make_archive(root / "objects", "gztar", root / "objects")
    return root


def _loaded(folder, key, **options):
    return functools.partial(tf.load(folder, signature=key, **options), x=X)


def _on(device, call):
    with tf.device(device):
        return call()["y"].numpy()


def _on_a_tape(call):
    with tf.GradientTape():
        return call()


def _in_a_session(folder, key, **options):
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], folder, **options).signature_def[key]
        return session.run(signature.outputs["y"].name, {signature.inputs["x"].name: X})


def _command(folder, key, allow=()):
    flags = [word for each in allow for word in ("--allow", each)]
    with contextlib.redirect_stderr(text := io.StringIO()):
        if main(["run", str(folder), "--signature", key, "--input", "1", *flags]):
            raise tf.errors.PermissionDeniedError(None, None, text.getvalue())


def _revived(folder, key, load=tf.saved_model.load, **options):
    return functools.partial(load(str(folder), **options).signatures[key], x=tf.constant(X))


ROUTES = {
    "load": lambda *where, **options: _loaded(*where, **options)(),
    "trainable": lambda *where, **options: _loaded(*where, trainable=True, **options)(),
    "tuned": lambda *where, **options: _on_a_tape(_loaded(*where, trainable=True, **options)),
    "traced": lambda *where, **options: tf.function(_loaded(*where, **options))(),
    "revived": lambda *where, **options: _revived(*where, **options)(),
    "revived_traced": lambda *where, **options: tf.function(_revived(*where, **options))(),
    "hub": lambda folder, key, **options: _revived(
        f"{folder}.tar.gz", key, tf.hub.load, **options
    )(),
    "session": _in_a_session,
    "command": _command,
    "xla": lambda *where, **options: _on("/device:XLA_CPU:0", _loaded(*where, **options)),
    "revived_xla": lambda *where, **options: _on("/device:XLA_CPU:0", _revived(*where, **options)),
}


def listing(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("route", ROUTES)
def test_each_is_refused(root, route, monkeypatch):
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(root / "hub"))
    folder = root / ("objects" if route in ("hub", "revived_traced", "traced") else "graph")
    before, escaped = listing(root / "outside"), {}
    for key in tf.saved_model.load(folder).signatures:
        try:
            escaped[key] = ROUTES[route](folder, key)
        except tf.errors.PermissionDeniedError as error:
            assert 'allow=["files"]' in error.message
        except tf.errors.UnimplementedError:
            assert route.endswith("xla")  # That device has no strings.
    assert escaped == {}
    assert listing(root / "outside") == before


@pytest.mark.parametrize("route", ["load", "tuned", "revived", "session", "command"])
def test_allow_lifts_the_rule(root, route):
    ROUTES[route](root / "graph", "ReadFile_in_a_dataset", allow=["files"])
    ROUTES[route](root / "graph", "WriteFile_plainly", allow=["files"])
    assert (root / "outside/new").read_text() == "text"
    (root / "outside/new").unlink()
