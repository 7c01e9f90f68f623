"""TFRecords, against TensorFlow's."""

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr

COMPRESSIONS = pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])


def write(library, path, records, options):
    with library.io.TFRecordWriter(str(path), options) as writer:
        for record in records:
            writer.write(record)


def read(library, path, options):
    return list(library.compat.v1.python_io.tf_record_iterator(str(path), options))


@COMPRESSIONS
@settings(derandomize=True, max_examples=12, deadline=None)
@given(pieces=st.lists(st.tuples(st.binary(), st.sampled_from([1, 30_000])), max_size=4))
def test_each_reads_the_other(compression, pieces, tmp_path_factory):
    path, records = tmp_path_factory.mktemp("records") / "f", [x * count for x, count in pieces]
    stored = []
    for writer, reader in ((hr, tf), (tf, hr)):
        write(writer, path, records, compression)
        assert read(reader, path, compression) == records
        stored.append(path.read_bytes())
    assert compression or stored[0] == stored[1]


@COMPRESSIONS
def test_damage_never_passes(compression, tmp_path):
    write(hr, path := tmp_path / "f", records := [b"abc", b"defg"], compression)
    data = path.read_bytes()
    for at in range(1, len(data)):
        path.write_bytes(data[:at])
        if (compression, at) != (None, 19):  # That is where the first record ends.
            with pytest.raises(hr.errors.DataLossError):
                read(hr, path, compression)
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        try:
            assert read(hr, path, compression) == records and compression  # Say, gzip's date.
        except hr.errors.DataLossError as error:
            assert str(path) in error.message
    path.write_bytes(data * 2)
    assert read(hr, path, compression) == records * 2
    with pytest.raises(hr.errors.DataLossError):
        read(hr, path, "ZLIB" if compression != "ZLIB" else "")


@COMPRESSIONS
def test_a_reader_follows_a_writer(compression, tmp_path):
    with hr.io.TFRecordWriter(path := tmp_path / "f", compression) as writer:
        records = hr.compat.v1.io.tf_record_iterator(path, compression)
        for text in ("é", ""):
            writer.write(text)
            writer.flush()
            assert list(records) == [text.encode()]
    assert list(records) == []
    with pytest.raises(hr.errors.FailedPreconditionError):
        writer.write(b"")


def test_options(memory):
    kind = hr.compat.v1.python_io.TFRecordCompressionType.GZIP
    sizes = []
    for level in (0, 9):
        options = hr.io.TFRecordOptions(kind, flush_mode=2, compression_level=level)
        write(hr, path := f"{memory}/f", [b"a" * 999], options)
        assert read(hr, path, "GZIP") == [b"a" * 999]
        sizes.append(hr.io.gfile.stat(path).length)
    assert sizes[0] > 999 > sizes[1]
    with pytest.raises(ValueError, match="gzip"):
        hr.io.TFRecordOptions("gzip")
    with pytest.raises(hr.errors.InvalidArgumentError):
        hr.io.TFRecordWriter(path, hr.io.TFRecordOptions("ZLIB", compression_level=20))
    with pytest.raises(TypeError):
        write(hr, path, [3], None)
    with pytest.raises(hr.errors.NotFoundError):
        hr.compat.v1.io.tf_record_iterator(f"{memory}/no")
