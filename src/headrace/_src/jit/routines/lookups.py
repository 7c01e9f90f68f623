"""Looking up strings in a vocabulary, through an index that is quicker than its dictionary."""

import weakref

import numpy as np
from farmhash import Fingerprint64

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array
from headrace._src.graph.ir import Node
from headrace._src.jit.routines.calling import INTS, Form, GaveUp, routine
from headrace._src.jit.routines.common import are_equal
from headrace._src.jit.routines.hashing import fingerprint
from headrace._src.jit.routines.language import Ints, Texts
from headrace._src.opkit.tables import FixedTable

# A slot has the high half of a key's hash and, in its low half, the key's number plus one.
_LOW = 2**32 - 1
_MOST_PROBES = 200  # Only keys that were chosen to collide need more.

# The slots, keys and values of each table, which never change. None if it can have no index.
_INDEXES: "weakref.WeakKeyDictionary[FixedTable, tuple[Array, ...] | None]"
_INDEXES = weakref.WeakKeyDictionary()


@routine
def _enter(keys: Texts, library: object, slots: Ints) -> None:
    assert len(keys) < _LOW
    for at in range(len(keys)):
        hashed, probes = fingerprint(keys, at, library), 0
        while slots[hashed + probes & len(slots) - 1]:
            probes += 1
            assert probes < _MOST_PROBES
        slots[hashed + probes & len(slots) - 1] = hashed >> 32 << 32 | at + 1


@routine
def _look_up(
    slots: Ints,
    keys: Texts,
    values: Ints,
    library: object,
    asked: Texts,
    default: Ints,
    results: Ints,
) -> None:
    # In two loops, so that the processor can wait for several slots at once.
    for at in range(len(asked)):
        results[at] = fingerprint(asked, at, library)
    for at in range(len(asked)):
        hashed, results[at] = results[at], default[0]
        place = hashed
        slot = slots[place & len(slots) - 1]
        while slot:
            number = (slot & _LOW) - 1
            if slot >> 32 == hashed >> 32 and are_equal(keys[number], asked[at]):
                results[at], slot = values[number], 0
            else:
                place += 1
                slot = slots[place & len(slots) - 1]


def _index_of(table: FixedTable) -> tuple[Array, ...] | None:
    if table.key_dtype is not dtypes.string or table.value_dtype is not dtypes.int64:
        return None
    keys, values = table.export()
    slots = np.zeros(2 << len(keys).bit_length(), INTS)
    try:
        _enter(keys, Fingerprint64, slots)
    except GaveUp:
        return None
    return slots, keys, values


def lookup(node: Node) -> Form | None:
    if node.attrs["Tin"] is not dtypes.string or node.attrs["Tout"] is not dtypes.int64:
        return None

    def run(handle: Array, asked: Array, default: Array) -> list[Array]:
        table = None if handle.ndim else handle.item()
        if type(table) is not FixedTable or not table.is_filled or default.ndim:
            raise GaveUp
        try:
            index = _INDEXES[table]
        except KeyError:
            index = _INDEXES[table] = _index_of(table)
        if index is None:
            raise GaveUp
        _look_up(*index, Fingerprint64, asked, default, results := np.empty(asked.shape, INTS))
        return [results]

    return run
