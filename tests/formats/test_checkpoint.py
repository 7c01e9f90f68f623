import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace import errors, train
from headrace._src.formats import snappy, table, wire
from headrace._src.formats.checkpoint import (
    is_checkpoint,
    latest_checkpoint,
    open_checkpoint,
    parse_shape_and_slice,
)
from headrace._src.fs.policy import FilePolicy

GRID = np.arange(9000 * 3, dtype=np.float32).reshape(9000, 3)
WORDS = np.array([[b"", b"a\0"], [b"x" * 300, b"\xff"]], object)
SHARDS = [
    [("grid", "9000 3 0,64:-", GRID[:64]), ("grid", "9000 3 64,8200:0,1", GRID[64:8264, :1])],
    [("grid", "9000 3 64,8200:1,2", GRID[64:8264, 1:]), ("words", "2 2 -:0,1", WORDS[:, :1])],
    [("grid", "9000 3 8264,736:0,3", GRID[8264:]), ("words", "2 2 -:1,1", WORDS[:, 1:])],
]
BOTH = "float32 float64 float16 int8 uint8 int16 uint16 int32 int64 bool complex64 complex128"


@pytest.fixture(params=[1, 2], ids=["tables", "bundle"])
def version(request):
    return request.param


def save(version, prefix, rows):
    names, specs, values = map(list, zip(*rows, strict=True))
    if version == 1:
        tf.raw_ops.SaveSlices(
            filename=str(prefix), tensor_names=names, shapes_and_slices=specs, data=values
        )
    else:
        tf.raw_ops.SaveV2(
            prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=values
        )
    return str(prefix)


def save_shards(version, folder, shards):
    parts = [save(version, folder / f"m-{i:05}-of-00003", rows) for i, rows in enumerate(shards)]
    if version == 1:
        return str(folder / "m-?????-of-00003")
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=parts, destination_prefix=str(folder / "m"), delete_old_dirs=False
    )
    return str(folder / "m")


def assert_same(found, expected):
    assert type(found) is type(expected)
    assert np.asarray(found).dtype == np.asarray(expected).dtype
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_array_equal(found, expected)


def test_every_dtype(tmp_path, version):
    names = BOTH.split() + (["bfloat16", "uint32", "uint64"] if version == 2 else [])
    numbers = np.array([[0, 1, -3], [100, -70000, 5]])
    values = {"words": WORDS}
    for name in names:
        with np.errstate(over="ignore"):
            array = numbers.astype(tf.as_dtype(name).as_numpy_dtype)
        values |= {name: array, f"{name}/é": array[0, 2, ...], f"{name}/none": array[:0]}
    prefix = save(version, tmp_path / "m[1]", [(name, "", x) for name, x in values.items()])
    checkpoint = open_checkpoint(prefix)
    assert checkpoint.entries.keys() == values.keys()
    for name, array in values.items():
        assert checkpoint.entries[name].shape == array.shape
        assert_same(checkpoint.read(name), array)


def test_any_block_of_a_partitioned_tensor(tmp_path, version):
    checkpoint = open_checkpoint(save_shards(version, tmp_path, SHARDS))
    assert checkpoint.entries.keys() == {"grid", "words"}
    assert_same(checkpoint.read("grid"), GRID)
    assert_same(checkpoint.read("words"), WORDS)
    assert_same(checkpoint.read("words", (slice(1, 2), slice(None))), WORDS[1:])
    rows = st.lists(st.sampled_from([0, 1, 63, 64, 65, 8264, 9000]), min_size=2, max_size=2)

    @settings(derandomize=True, deadline=None, max_examples=60, database=None)
    @given(rows, st.lists(st.integers(0, 3), min_size=2, max_size=2))
    def check(rows, columns):
        slices = slice(*sorted(rows)), slice(*sorted(columns))
        assert_same(checkpoint.read("grid", slices), GRID[slices])

    check()
    with pytest.raises(errors.InvalidArgumentError, match="inside the shape"):
        checkpoint.read("grid", (slice(0, 9001), slice(None)))
    assert is_checkpoint(str(tmp_path / "m"))


def test_slices_must_cover_once(tmp_path, version):
    rows = [("x", "5 0,2", np.ones(2)), ("x", "5 3,2", np.ones(2))]
    checkpoint = open_checkpoint(save(version, tmp_path / "gap", rows))
    assert checkpoint.read("x", (slice(3, 5),)).tolist() == [1, 1]
    with pytest.raises(errors.InvalidArgumentError, match="only 4 of the 5"):
        checkpoint.read("x")
    shards = [[("x", "5 0,3", np.ones(3))], [("x", "5 2,2", np.ones(2))]]
    with pytest.raises(errors.DataLossError, match="overlap"):
        open_checkpoint(save_shards(version, tmp_path, shards)).read("x")


def test_many_blocks(tmp_path, version):
    rows = [(f"{i}{'n' * 3000}", "", np.float32(i)) for i in range(200)]
    checkpoint = open_checkpoint(save(version, tmp_path / "m", rows))
    assert [checkpoint.read(name) for name, _, _ in rows] == list(range(200))


def test_weights_are_not_copied(tmp_path):
    half = np.ones(1 << 18, np.float32)
    rows = [("x", f"{2 * half.size} {start},{half.size}", half) for start in (0, half.size)]
    checkpoint = open_checkpoint(save(2, tmp_path / "m", rows))
    checkpoint.read("x")
    tracemalloc.start()
    array = checkpoint.read("x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * array.nbytes


def test_an_array_outlives_its_file(tmp_path, version):
    checkpoint = open_checkpoint(save(version, tmp_path / "m", [("grid", "", GRID)]))
    array = checkpoint.read("grid")
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    assert_same(array, GRID)
    with pytest.raises(errors.DataLossError):
        checkpoint.read("grid")
    for path in tmp_path.iterdir():
        path.unlink()
    with pytest.raises(errors.NotFoundError):
        checkpoint.read("grid")


class Anything(int):
    def __ne__(self, other):
        return False


@pytest.mark.parametrize("checksums", [True, False])
def test_damage_is_refused(tmp_path, version, checksums, monkeypatch):
    """With the table's checksums off, the damage reaches the parsers behind them."""
    rows = [("g", "2 3 0,1:-", GRID[:1]), ("g", "2 3 1,1:-", GRID[1:2]), ("w", "", WORDS[:1])]
    prefix = save(version, tmp_path / "m", rows)
    originals = {path: path.read_bytes() for path in sorted(tmp_path.iterdir())}
    if not checksums:
        monkeypatch.setattr(table, "checksum", lambda _: Anything())
    chance = random.Random(0)
    refused = 0
    for _ in range(400):
        path, original = chance.choice(list(originals.items()))
        damaged = bytearray(original)
        damaged[chance.randrange(len(original))] ^= chance.choice([1, 2, 8, 128, 255])
        path.write_bytes(damaged[: chance.randrange(8 * len(original))])
        try:
            checkpoint = open_checkpoint(prefix)
            found = {name: checkpoint.read(name).tolist() for name in checkpoint.entries}
            assert not checksums or found == {"g": GRID[:2].tolist(), "w": WORDS[:1].tolist()}
        except errors.OpError as error:
            assert not checksums or isinstance(error, errors.DataLossError)
            refused += 1
        path.write_bytes(original)
    assert refused > 100


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def compress(data):
    """Snappy with every kind of element, by brute force."""
    result, position = varint(len(data)), 0
    while position < len(data):
        length = 4 + position % 8
        if (start := data.rfind(data[position : position + length], 0, position + length - 1)) < 0:
            length = 70 if position == 0 else 1
            result += bytes([60 << 2, length - 1] if length > 1 else [0])
            result += data[position : position + length]
        elif position + length > len(data):
            length = 1
            result += b"\0" + data[position : position + 1]
        elif (kind := 1 + position % 3) == 1 and (distance := position - start) < 2048:
            result += bytes([distance >> 8 << 5 | length - 4 << 2 | 1, distance & 255])
        else:
            result += bytes([length - 1 << 2 | max(kind, 2)])
            result += (position - start).to_bytes(4 if kind == 3 else 2, "little")
        position += length
    return result


def test_compressed_blocks(tmp_path):
    values = np.tile(np.repeat(np.arange(40, dtype=np.float32), 5), 3)
    path = Path(save(1, tmp_path / "m", [("x", "", values)]))
    [(_, size)] = table.Table(str(path))._blocks

    def block(data, compression):
        return data + compression + wire.checksum(data, compression).to_bytes(4, "little")

    packed = compress(path.read_bytes()[:size])
    handle = b"\0" + varint(len(packed))
    index = bytes([0, 1, len(handle)]) + b"\1" + handle + b"\0\0\0\0\1\0\0\0"
    footer = (b"\0\0" + varint(len(packed) + 5) + varint(len(index))).ljust(40, b"\0")
    path.write_bytes(block(packed, b"\1") + block(index, b"\0") + footer + wire.TABLE_ENDING)
    assert_same(tf.train.load_variable(str(path), "x"), values)
    assert_same(train.load_variable(path, "x"), values)
    for damaged in packed[:-1], packed + b"\0x", b"\4\1\1", b"":
        with pytest.raises(errors.DataLossError):
            snappy.decompress(damaged)


def test_a_wildcard_stays_in_the_folder(tmp_path):
    save(1, tmp_path / "outside", [("x", "", 1)])
    (folder := tmp_path / "model").mkdir()
    (folder / "link").symlink_to(tmp_path)
    with pytest.raises(errors.PermissionDeniedError):
        open_checkpoint(f"{folder}/l*/outside", FilePolicy(str(folder)))


def test_shape_and_slice():
    assert parse_shape_and_slice(b"4 5 1,2:-") == ((4, 5), (slice(1, 3), slice(0, 5)))
    assert parse_shape_and_slice("") is None
    for spec in "4", "4 5 0,2", "4 3,2", "4 -1,2", "x -", "4 1":
        with pytest.raises(errors.InvalidArgumentError):
            parse_shape_and_slice(spec)


def test_the_reader_matches_tensorflow(tmp_path, version):
    rows = [("grid", "", GRID), ("step", "", np.int64(3)), ("word", "", b"a"), ("ws", "", WORDS)]
    if version == 2:
        rows.append(("quantized", "", tf.constant([1, -2], tf.qint8)))
    prefix = save(version, tmp_path / "m", rows)
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "m"')
    ours, theirs = train.load_checkpoint(tmp_path), tf.train.load_checkpoint(tmp_path)
    assert train.list_variables(prefix) == tf.train.list_variables(prefix)
    assert repr(sorted(ours.get_variable_to_dtype_map().items())) == repr(
        sorted(theirs.get_variable_to_dtype_map().items())
    )
    assert sorted(ours.debug_string().split(b"\n")) == sorted(theirs.debug_string().split(b"\n"))
    for name, _, _ in rows:
        assert ours.has_tensor(name.encode())
        assert_same(train.load_variable(prefix, f"{name}:0"), theirs.get_tensor(name))
    assert not ours.has_tensor("other")


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__


@pytest.mark.filterwarnings("ignore:.*is not a readable CheckpointState")
def test_mistakes_end_as_in_tensorflow(tmp_path):
    prefix = save(2, tmp_path / "m", [("gap", "4 0,2", np.ones(2))])
    (tmp_path / "junk").write_text("x" * 100)
    for path in prefix, tmp_path, tmp_path / "junk", tmp_path / "none":
        assert is_checkpoint(str(path)) == (path == prefix)
        for name in "gap", "other":
            expected = outcome(tf.train.load_variable, str(path), name)
            assert outcome(train.load_variable, path, name) == expected
    assert not is_checkpoint(f"{prefix}.index")
    assert latest_checkpoint(str(tmp_path)) is None
    for state in "", "junk {", *[f'model_checkpoint_path: "{x}"' for x in ("m", prefix, "gone")]:
        (tmp_path / "state").write_text(state)
        expected = outcome(tf.train.latest_checkpoint, str(tmp_path), "state")
        assert outcome(train.latest_checkpoint, tmp_path, "state") == expected
