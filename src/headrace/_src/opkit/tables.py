"""The storage behind lookup tables: a dictionary from each key to a row of one array."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.base import forks, limits
from headrace._src.base.dtypes import Array, DType, numpy_dtype
from headrace._src.base.errors import AbortedError, failed_precondition, invalid, unimplemented
from headrace._src.core.spec import describe
from headrace._src.opkit.elements import zeros

_FEW = 48  # Up to this many integers, the dictionary is faster than NumPy.


def _integer_index(keys: Array, rows: Array) -> Callable[[Array], Array]:
    """A vectorised function from integers to their rows, or to -1."""
    low, high = int(keys.min()), int(keys.max())
    if (span := high - low + 1) <= 4 * len(keys) + 1024:
        direct = np.full(span + 1, -1, np.intp)
        direct[keys - low] = rows
        origin, end = np.int64(low), np.uint64(span)
        # Read as unsigned, a key below the least is beyond the greatest.
        return lambda asked: direct.take(
            np.minimum((asked - origin).view(np.uint64), end).view(np.int64)
        )
    order = keys.argsort()
    keys, rows = keys[order], rows[order]

    def search(asked: Array) -> Array:
        places = keys[:-1].searchsorted(asked)
        return np.where(keys.take(places) == asked, rows.take(places), -1)

    return search


class Table:
    """A table that can be written to at any time. Callers hold `lock` around each method."""

    is_mutable = True
    key_shape: tuple[int, ...] = ()
    _uses_first_default = False  # Some kinds accept a default for each key, and use only the first.

    def __init__(
        self, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...] = ()
    ) -> None:
        self.key_dtype, self.value_dtype, self.value_shape = key_dtype, value_dtype, value_shape
        self.lock = forks.lock()
        self._clear()

    def __len__(self) -> int:
        return len(self._rows)

    def _clear(self) -> None:
        self._rows: dict[Any, int] = {}
        self._free: list[int] = []
        self._values = zeros((1, *self.value_shape), numpy_dtype(self.value_dtype))
        self._drop_index()

    def _drop_index(self) -> None:
        self._index: Callable[[Array], Array] | None = None
        self._asked = 0

    def _batch_shape(self, keys: Array) -> tuple[int, ...]:
        rank = keys.ndim - len(self.key_shape)
        if rank < 0 or keys.shape[rank:] != self.key_shape:
            wanted = describe(self.key_shape)
            raise invalid(f"the shape of the keys must end in {wanted}, got {describe(keys.shape)}")
        return keys.shape[:rank]

    def _listed(self, keys: Array) -> list[Any]:
        flat = keys.reshape(-1, *self.key_shape).tolist()
        return list(map(tuple, flat)) if self.key_shape else flat

    def _paired(self, keys: Array, values: Array) -> tuple[list[Any], Array]:
        if values.shape != (wanted := self._batch_shape(keys) + self.value_shape):
            found = describe(values.shape)
            raise invalid(f"the values must have the shape {describe(wanted)}, got {found}")
        listed = self._listed(keys)
        return listed, values.reshape(len(listed), *self.value_shape)

    def _look_up(self, listed: list[Any]) -> Array:
        return np.fromiter(map(self._rows.get, listed, itertools.repeat(-1)), np.intp, len(listed))

    def _rows_of(self, keys: Array) -> Array:
        if keys.size > _FEW and self.key_dtype.is_integer and self._rows and not self.key_shape:
            self._asked += keys.size
            # The index costs as much as the table is long, and a write may soon make it stale.
            if self._index is None and 2 * self._asked >= len(self):
                held = np.fromiter(self._rows, np.int64, len(self))
                self._index = _integer_index(held, np.fromiter(self._rows.values(), np.intp))
            if self._index:
                return self._index(keys.ravel().astype(np.int64, copy=False))
        return self._look_up(self._listed(keys))

    def find(self, keys: Array, default: Array) -> Array:
        """`default` is one value, or one for each key."""
        shape = self._batch_shape(keys) + self.value_shape
        if default.shape != self.value_shape and default.shape != shape:
            wanted = f"{describe(self.value_shape)} or {describe(shape)}"
            raise invalid(
                f"the default must have the shape {wanted}, got {describe(default.shape)}"
            )
        limits.check_tensor_size(shape, default.itemsize)
        rows = self._rows_of(keys)
        found, missing = self._values.take(rows, 0), rows < 0
        if default.shape == self.value_shape:
            found[missing] = default
        else:
            each = default.reshape(found.shape)
            found[missing] = each[:1] if self._uses_first_default else each[missing]
        return found.reshape(shape)

    def _store(self, listed: list[Any], values: Array) -> None:
        rows, free = self._rows, self._free
        if new := [key for key in dict.fromkeys(listed) if key not in rows]:
            end = len(rows) + len(free)
            reused = [free.pop() for _ in range(min(len(new), len(free)))]
            if (needed := end + len(new) - len(reused)) > len(self._values):
                grown = zeros((max(needed, 2 * end), *self.value_shape), values.dtype)
                grown[:end] = self._values[:end]
                self._values = grown
            rows.update(zip(new, itertools.chain(reused, itertools.count(end)), strict=False))
            self._drop_index()
        self._values[self._look_up(listed)] = values

    def insert(self, keys: Array, values: Array) -> None:
        self._store(*self._paired(keys, values))

    def remove(self, keys: Array) -> None:
        self._batch_shape(keys)
        self._free += [self._rows.pop(key) for key in self._listed(keys) if key in self._rows]
        self._drop_index()

    def load(self, keys: Array, values: Array) -> None:
        """Replace the contents with what `export` gave."""
        pairs = self._paired(keys, values)
        self._clear()
        self._store(*pairs)

    def export(self) -> tuple[Array, Array]:
        keys = np.array(list(self._rows), numpy_dtype(self.key_dtype))
        return keys, self._values.take(np.fromiter(self._rows.values(), np.intp), 0)


class FixedTable(Table):
    """A table that is filled once."""

    is_mutable = False
    is_filled = False
    _uses_first_default = True

    def find(self, keys: Array, default: Array) -> Array:
        if not self.is_filled:
            raise failed_precondition("the table has not been initialised")
        return super().find(keys, default)

    def insert(self, keys: Array, values: Array) -> None:
        raise unimplemented("the table must be a mutable one")

    def remove(self, keys: Array) -> None:
        raise unimplemented("the table must be a mutable one")

    def load(self, keys: Array, values: Array) -> None:
        listed, values = self._paired(keys, values)
        if not listed:
            raise invalid("there must be at least one key")
        if self.is_filled:  # TensorFlow compares no more than the sizes.
            if len(listed) != len(self):
                raise failed_precondition("the table has been initialised with other entries")
            return
        rows = dict(zip(listed, range(len(listed)), strict=True))
        if len(rows) < len(listed):
            pairs = values.tolist()
            for place, key in enumerate(listed):
                if place != rows[key] and pairs[place] != pairs[rows[key]]:
                    both = f"{pairs[place]!r} and {pairs[rows[key]]!r}"
                    raise failed_precondition(f"the key {key!r} must have one value, got {both}")
        self._rows, self._values, self.is_filled = rows, values.copy(), True

    def export(self) -> tuple[Array, Array]:
        if not self.is_filled:
            raise AbortedError(None, None, "the table has not been initialised")
        return super().export()


class DenseTable(Table):
    """A table that is exported, and so saved, as the buckets of TensorFlow's open addressing.

    Two keys are set aside to mark the buckets that are empty and those whose entry was removed.
    """

    _uses_first_default = True

    def __init__(
        self,
        key_dtype: DType,
        value_dtype: DType,
        value_shape: tuple[int, ...],
        markers: list[Array],
        buckets: int,
        most_load: float,
    ) -> None:
        super().__init__(key_dtype, value_dtype, value_shape)
        self.key_shape = markers[0].shape
        self._markers = [marker.reshape(-1).copy() for marker in markers]
        self._buckets, self._most_load = buckets, most_load
        if len(markers) == 2 and (markers[0] == markers[1]).all():
            raise invalid("the empty key and the deleted key must differ")

    def _are_markers(self, keys: Array) -> Array:
        matrix = keys.reshape(-1, self._markers[0].size)
        return np.any([(matrix == marker).all(1) for marker in self._markers], 0)

    def _batch_shape(self, keys: Array) -> tuple[int, ...]:
        shape = super()._batch_shape(keys)
        if self._are_markers(keys).any():
            raise invalid("a key must be neither the empty key nor the deleted key")
        return shape

    def insert(self, keys: Array, values: Array) -> None:
        listed, values = self._paired(keys, values)
        while len(self) + len(listed) > self._buckets * self._most_load:
            self._buckets *= 2
        self._store(listed, values)

    def load(self, keys: Array, values: Array) -> None:
        if keys.ndim == 0 or values.shape[:1] != keys.shape[:1]:
            shapes = f"{describe(keys.shape)} and {describe(values.shape)}"
            raise invalid(f"the keys and values must have a row for each bucket, got {shapes}")
        keys = keys.reshape(len(keys), *self.key_shape)
        used = ~self._are_markers(keys)
        super().load(keys[used], values.reshape(len(keys), *self.value_shape)[used])
        self._buckets = max(4, 1 << (len(keys) - 1).bit_length())

    def export(self) -> tuple[Array, Array]:
        keys, values = super().export()
        key_width, value_width = self._markers[0].size, (*self.value_shape, 1)[0]
        limits.check_tensor_size((self._buckets, key_width + value_width), 8)
        keys = keys.reshape(len(self), key_width)
        places: dict[int, None] = {}
        for place in _hashes(keys).tolist():
            for probe in itertools.count():
                place = (place + probe) % self._buckets
                if place not in places:
                    break
            places[place] = None
        all_keys = np.tile(self._markers[0], (self._buckets, 1))
        all_values = zeros((self._buckets, value_width), values.dtype)
        all_keys[list(places)] = keys
        all_values[list(places)] = values.reshape(len(self), value_width)
        return all_keys, all_values


def _hashes(keys: Array) -> Array:
    """TensorFlow's hash of each row of a matrix of keys."""
    if keys.dtype.hasobject:
        from headrace._src.opkit.hashes import murmur_hashes

        parts = murmur_hashes(keys.ravel().tolist()).reshape(keys.shape)
    else:
        parts = keys.astype(np.uint64)
    if keys.shape[1] == 1:
        return parts[:, 0]
    total = np.zeros(len(keys), np.uint64)
    for part in parts.T:
        total ^= part + np.uint64(0x9E3779B97F4A7800) + (total << 10) + (total >> 4)
    return total
