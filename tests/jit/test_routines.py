"""Routines give what the NumPy kernels give, or leave the input to them."""

import gc
import sys
from unittest import mock

import numpy as np
import pytest

from headrace._src.base import dtypes
from headrace._src.base.errors import InvalidArgumentError, OpError
from headrace._src.core.context import Context, Resources, box
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.engine.program import Program
from headrace._src.engine.specialiser import CompileWarning
from headrace._src.formats import messages
from headrace._src.graph.ir import Builder
from headrace._src.jit.routines import forms, lookups
from headrace._src.jit.routines.calling import routine
from headrace._src.jit.routines.language import Ints, Texts
from headrace._src.opkit.strings import objects
from headrace._src.opkit.tables import FixedTable, Table
from tests.jit import harness

ROUNDS = 150
PIECES = [b"a", b"b", b" ", b" ", b",", b"\0", b"\xff", b"\t", b"\v", b"\x1c", "é".encode()]


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def below(self, stop, *shape):
        return self.random.integers(stop, size=shape) if shape else int(self.random.integers(stop))

    def one(self, *choices):
        return choices[self.below(len(choices))]

    def text(self, most=5):
        return b"".join(self.one(*PIECES) for _ in range(self.below(most + 1)))

    def texts(self, *shape, most=5):
        """They are not contiguous half of the time."""
        made = objects(self.text(most) for _ in range(int(np.prod(shape))))
        return self.one(made, made[::-1]).reshape(shape)

    def spoiled(self, numbers):
        """Now and then, with one number that is out of place."""
        numbers = np.array(numbers, np.int64)
        if numbers.size and not self.below(5):
            numbers.flat[self.below(numbers.size)] = self.one(-1, 0, 1, 7, 2**62, -(2**63))
        return numbers

    def sparse(self, rows, width=3):
        indices = np.argwhere(self.below(3, rows, width) == 0)
        return self.spoiled(indices), np.array([rows, width])

    def index_type(self, array):
        return array.astype(self.one(np.int32, np.int64))

    def floats(self, *shape):
        values = self.random.normal(size=shape).astype(np.float32)
        values[self.below(400, *shape) == 0] = self.one(np.inf, np.nan, -0.0)
        return values


def split(draw):
    texts, separator = draw.texts(draw.below(4), most=8), box(draw.one(b"", b" ", b"\0", b" ,"))
    if draw.below(2):
        return raw.StringSplit, [texts, separator], {"skip_empty": draw.one(True, False)}
    return raw.StringSplitV2, [texts, separator], {"maxsplit": draw.one(-1, -1, -1, 0, 1)}


def ngrams(draw):
    splits = np.cumsum([0, *draw.below(5, draw.below(4))])
    attrs = {name: draw.text(2) for name in ("separator", "left_pad", "right_pad")}
    attrs |= {"ngram_widths": (draw.below(4, draw.below(3)) + 1).tolist()}
    attrs |= {"pad_width": draw.below(4) - 1, "preserve_short_sequences": not draw.below(6)}
    return raw.StringNGrams, [draw.texts(splits[-1]), draw.index_type(draw.spoiled(splits))], attrs


def comparison(draw):
    texts = draw.texts(*draw.below(5, draw.below(3) + 1), most=2)
    texts = texts if draw.below(5) else texts.repeat(300)
    return draw.one(raw.Equal, raw.NotEqual), [texts, box(draw.text(2))], {}


def buckets(draw):
    texts = objects(draw.random.bytes(length) for length in draw.below(40, 6))
    return raw.StringToHashBucketFast, [texts], {"num_buckets": draw.one(1, 1000, 2**63 - 1)}


def cross(draw):
    rows = draw.below(4)

    def values(*shape):
        return draw.one(draw.texts(*shape, most=30), draw.below(9, *shape) - 4)

    sparse = [draw.sparse(rows + (not draw.below(20))) for _ in range(draw.below(3))]
    dense = [values(rows, draw.below(4)) for _ in range(draw.below(2) + (not sparse))]
    inputs = [[x for x, _ in sparse], [values(len(x)) for x, _ in sparse], [x for _, x in sparse]]
    attrs = {"hashed_output": True, "num_buckets": draw.one(0, 100), "hash_key": draw.one(-5, 7)}
    attrs |= dict.fromkeys(("out_type", "internal_type"), dtypes.int64)
    return raw.SparseCross, [*inputs, dense], attrs


def lookup(draw):
    table = draw.one(FixedTable, FixedTable, FixedTable, Table)(dtypes.string, dtypes.int64)
    keys = objects({b"long" * 10, *draw.texts(12, most=2)})
    if draw.below(10):
        table.load(keys, draw.below(100, len(keys)))
    asked = np.concatenate([draw.texts(6, most=2), keys[:2], objects([b"long" * 10, b"l" * 40])])
    return raw.LookupTableFindV2, [box(table), asked.reshape(2, 5), np.array(-3)], {}


def segments(draw):
    table = draw.floats(5, *draw.one((), (0,), (3,), (2, 35)))
    ids = np.sort(draw.below(4, draw.one(0, 1, 6, 6, 300)))
    ids = np.clip(draw.spoiled(ids), -1, 7)
    inputs = [table, *map(draw.index_type, (draw.spoiled(draw.below(5, len(ids))), ids))]
    name = "SparseSegment" + draw.one("Sum", "Mean", "SqrtN")
    if draw.below(2):
        return getattr(raw, name), inputs, {}
    return getattr(raw, f"{name}WithNumSegments"), [*inputs, np.array(draw.one(3, 4, 6))], {}


def unsorted_sum(draw):
    ids = draw.spoiled(draw.below(4, *draw.one((0,), (5,), (2, 3))))
    data = draw.floats(*ids.shape, *draw.one((), (3,), (2, 35)))
    return raw.UnsortedSegmentSum, [data, draw.index_type(ids), np.array(draw.one(0, 4, 5))], {}


def filled_rows(draw):
    indices, shape = draw.sparse(draw.below(5))
    return raw.SparseFillEmptyRows, [indices, draw.below(9, len(indices)), shape, np.array(-2)], {}


def embedded_rows(draw):
    indices, shape = draw.sparse(draw.below(5), 9)
    ids = draw.spoiled(draw.below(6, len(indices)) - 1)
    attrs = {"combiner": draw.one("Sum", "Mean", "SqrtN")}
    return raw._EmbedRows, [draw.floats(5, draw.one(1, 20)), indices, ids, shape], attrs


def places(draw):
    mask = draw.below(draw.one(2, 30), draw.below(5), draw.below(40)) == 0
    return raw.Where, [draw.one(mask, mask.T)], {}


def gathered_texts(draw):
    return raw.GatherNd, [draw.texts(4, 3), draw.sparse(draw.one(4, 4, 5), draw.one(3, 4))[0]], {}


def bincount(draw):
    values = draw.spoiled(draw.below(6, draw.below(9))).astype(np.int32)
    weights = draw.one(values[:0], values[:0].astype(np.int64), values)
    inputs = [values, np.array(draw.below(7), np.int32), weights]
    if draw.below(2):
        return raw.Bincount, inputs, {}
    return raw.DenseBincount, inputs, {"binary_output": draw.one(True, False)}


def padded_rows(draw):
    ids = draw.spoiled(np.sort(draw.below(4, draw.below(9))))
    shape = np.array(draw.one(-1, [-1, -1], [-1, 2], [4, 0], [5, 3], [2, -1]))
    values = draw.one(draw.texts(len(ids) + 1), draw.floats(len(ids) + 1))
    inputs = [shape, values[1:], values[0, ...], [np.array(draw.one(4, 5)), ids]]
    attrs = {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]}
    return raw.RaggedTensorToTensor, inputs, attrs


KINDS = {dtypes.string: "bytes_list", dtypes.float32: "float_list", dtypes.int64: "int64_list"}


def parser(draw):
    def values(dtype, count):
        if dtype is dtypes.int64:
            return np.array([draw.one(0, 5, 300, -1, 2**63 - 1) for _ in range(count)], np.int64)
        return draw.texts(count, most=100) if dtype is dtypes.string else draw.floats(count)

    def example():
        message = messages.Example()
        for key, dtype in [*features, ("other", draw.one(*KINDS)), ("", draw.one(*KINDS))]:
            if not draw.below(6):
                continue
            feature = message.features.feature[key]
            dtype = dtype if draw.below(60) else draw.one(*KINDS)
            count = 2 if key.startswith("dense") and draw.below(40) else draw.below(4)
            if draw.below(10):
                getattr(feature, KINDS[dtype]).value.extend(values(dtype, count).tolist())
        serialized = bytearray(message.SerializeToString(deterministic=True))
        if serialized and not draw.below(6):
            at = draw.below(len(serialized))
            serialized[at : draw.one(at, at + 1, at + 1, None)] = draw.random.bytes(1)
        return bytes(serialized)

    groups = [
        [(f"{kind} é{at}", draw.one(*KINDS)) for at in range(draw.below(3))]
        for kind in ("sparse", "dense", "ragged")
    ]
    features = [each for group in groups for each in group]
    sparse, dense, ragged = ([dtype for _, dtype in group] for group in groups)
    rows = objects(example() + draw.one(b"", b"", example()) for _ in range(draw.below(3)))
    keys = [objects(key.encode() for key, _ in group) for group in groups]
    defaults = [values(dtype, draw.one(2, 2, 2, 0)) for dtype in dense]
    attrs = {"sparse_types": sparse, "dense_shapes": [(2,)] * len(dense)}
    if draw.below(3):
        attrs |= {"num_sparse": len(sparse), "ragged_value_types": ragged}
        attrs |= {"ragged_split_types": [draw.one(dtypes.int32, dtypes.int64) for _ in ragged]}
        return raw.ParseExampleV2, [rows, rows[:0], *keys, defaults], attrs
    return (
        raw.ParseExample,
        [rows, rows[:0], *[list(map(box, x)) for x in keys[:2]], defaults],
        attrs,
    )


SUMS = segments, unsorted_sum, embedded_rows


def node_and_arrays(op, inputs, attrs):
    builder, arrays = Builder(), []

    def value(array):
        arrays.append(array)
        array.flags.writeable = False
        if not array.ndim and isinstance(array.item(), Table):
            return builder.parameter(Spec(dtypes.resource, ()))
        return builder.constant(array, dtypes.as_dtype(array.dtype))

    with handled_by(builder):
        op(*[list(map(value, x)) if isinstance(x, list) else value(x) for x in inputs], **attrs)
    return builder.nodes[-1], arrays


@pytest.mark.parametrize(
    "make",
    [
        *(split, ngrams, comparison, buckets, cross, lookup, parser, segments, unsorted_sum),
        *(filled_rows, embedded_rows, places, gathered_texts, bincount, padded_rows),
    ],
)
def test_forms_agree_with_kernels(make):
    draw, taken = Draw(0), 0
    for _ in range(ROUNDS):
        node, arrays = node_and_arrays(*make(draw))
        assert forms.may_have_form(node)
        try:
            want = node.op.run(arrays, node.attrs, Context(Resources()))
        except OpError:
            want = None
        before = repr([array.tolist() for array in arrays])
        try:
            got = (form := forms.form_of(node)) and form(*arrays)
        except forms.GaveUp:
            got = None
        assert repr([array.tolist() for array in arrays]) == before
        if got:
            assert want is not None, (node.attrs, arrays)
            harness.assert_close(got, want, 2e-6 if make in SUMS else 0)
            taken += 1
    assert taken > ROUNDS / 4


@routine
def pick(texts: Texts, bounds: Ints, results: Texts) -> int:
    results[0] = texts[bounds[0]]
    results[1] = texts[bounds[0]][bounds[1] : bounds[2]]
    return 12 // bounds[2]


@pytest.mark.parametrize(
    "bounds", [[1, 0, 1], [-1, 0, 1], [0, -1, 1], [0, 2, 1], [0, 0, 4], [0, 0, 0], [0, 0]]
)
def test_bad_indices_slices_and_divisors_give_up(bounds):
    with pytest.raises(forms.GaveUp):
        pick(objects([b"abc"]), np.array(bounds), np.empty(2, object))


def test_only_bytes_are_read_as_strings():
    with pytest.raises(forms.GaveUp):
        pick(objects(["abc"]), np.array([0, 0, 1]), np.empty(2, object))


def test_references_are_counted():
    texts, results = objects([bytes(range(9))]), np.empty(2, object)
    before = sys.getrefcount(texts[0])
    for _ in range(3):
        assert pick(texts, np.array([0, 1, 4], np.int32), results) == 3
    counts = sys.getrefcount(texts[0]), sys.getrefcount(results[1])
    assert counts == (before + 1, 2) and results.tolist() == [bytes(range(9)), b"\1\2\3"]


def test_an_index_goes_with_its_table():
    node, arrays = node_and_arrays(*lookup(Draw(1)))
    forms.form_of(node)(*arrays)
    gc.collect()
    count = len(lookups._INDEXES)
    del arrays
    assert len(lookups._INDEXES) == count - 1


def hashed_words(texts, places):
    _, words, _ = raw.StringSplitV2(texts, box(b""))
    picked = raw.GatherNd(raw.Reshape(words, [-1, 1]), places)
    return raw.StringToHashBucketFast(picked, num_buckets=1000)


def test_a_hot_function_keeps_its_results_and_its_errors():
    texts, good, bad = objects([b"a b", b"c"]), np.array([[2, 0]]), np.array([[3, 0]])
    function, resources = harness.traced(hashed_words, texts, good), Resources()
    program, want = (
        Program(function, resources, "auto"),
        harness.run(function, [texts, good], "never"),
    )
    messages = set()
    with mock.patch("headrace._src.engine.hastening.form_of", wraps=forms.form_of) as made:
        for call in range(20):
            assert bool(made.call_count) == (call >= 2)
            harness.assert_close(program(Context(resources), [texts, good]), want)
            with pytest.raises(InvalidArgumentError) as error:
                program(Context(resources), [texts, bad])
            messages.add(str(error.value))
    assert len(messages) == 1


def test_a_fault_of_the_compiler_costs_only_speed():
    arrays = objects([b"a b"]), np.array([[1, 0]])
    function = harness.traced(hashed_words, *arrays)
    broken = mock.patch("headrace._src.engine.hastening.form_of", side_effect=RuntimeError)
    with broken, pytest.warns(CompileWarning):
        got = harness.run(function, arrays, "always")
    harness.assert_close(got, harness.run(function, arrays, "never"))
