"""How the participants of a collective exchange their arrays. All get the very same result."""

import re
import uuid
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from headrace._src.base.dtypes import Array
from headrace._src.base.errors import failed_precondition, invalid
from headrace._src.core.context import Context
from headrace._src.core.meetings import here, meet
from headrace._src.core.spec import describe
from headrace._src.core.tensor import local_task
from headrace._src.opkit.reducing import divide_toward_zero

MERGES = {"Add": np.add, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}
_LARGE = 1 << 20  # Bytes. Above this, each of many participants reduces only its own part.


class Group:
    """One participant's view of the others. By key, `rank` is known once they have met."""

    def __init__(
        self, board: Any, key: Hashable, size: int, order: Any, timeout: float, context: Context
    ) -> None:
        if size < 1:
            raise invalid(f"the group size must be at least 1, got {size}")
        if not timeout >= 0:
            raise invalid(f"the timeout must not be negative, got {timeout}")
        self._board, self._key, self._order = board, key, order
        self._timeout, self._context = timeout, context
        self.size, self.rank = size, 0

    @classmethod
    def of_components(cls, timeout: float, context: Context) -> "Group":
        """The components of the parallel device that runs this op."""
        if (member := here.member) is None:
            raise failed_precondition("a collective must run on a ParallelDevice")
        if member.refusal:
            raise invalid(member.refusal)
        group = cls(member.board, member.call, member.size, member.rank, timeout, context)
        group.rank = member.rank
        return group

    @classmethod
    def by_key(
        cls, size: Any, key: Hashable, timeout: float, context: Context, rank: int = 0
    ) -> "Group":
        """Whoever gives the same key. They go by their devices' names, and then by `rank`."""
        member, board = here.member, here.board
        parts = re.split(r"(\d+)", here.device or local_task.cpu)
        order = [*(int(x) if x.isdecimal() else x for x in parts), rank]
        if member is not None and size <= member.size:
            if member.refusal:
                raise invalid(member.refusal)
            board, key, order = member.board, (member.call, key), [*order, member.rank]
        return cls(board, key, int(size), order, timeout, context)

    def _exchanged(self, task: str, brought: Any, is_ordered: bool = True) -> list[Any]:
        """What each has brought, by rank. All must describe their task in the same words."""
        mine = self._order, task, uuid.uuid4().int, brought
        present, place = meet(self._board, self._key, self.size, mine, self._timeout, self._context)
        if len(tasks := sorted({each[1] for each in present})) > 1:
            raise invalid(f"all participants must do the same, got {' and '.join(tasks[:2])}")
        ranked = sorted(range(self.size), key=lambda index: present[index][0])
        if is_ordered and len({repr(each[0]) for each in present}) < self.size:
            raise invalid("each participant must have a device of its own")
        self.rank = self._order = ranked.index(place)
        self._key = present[0][2]  # A further round is for these participants alone.
        return [present[index][3] for index in ranked]

    def collected(self, task: str, array: Array, is_ordered: bool = True) -> list[Array]:
        """Everybody's array. They may be views, so a result must not be one of them."""
        shared = self._exchanged(task, self._board.share(array), is_ordered)
        return [array if i == self.rank else self._board.fetch(x) for i, x in enumerate(shared)]

    def swapped(self, task: str, parts: Sequence[Array], is_ordered: bool = True) -> list[Array]:
        """From each participant, the part whose number is this one's rank."""
        shared = self._exchanged(task, list(map(self._board.share, parts)), is_ordered)
        fetch, rank = self._board.fetch, self.rank
        return [parts[rank] if i == rank else fetch(x[rank]) for i, x in enumerate(shared)]

    def taken(self, task: str, array: Array, source: int | None) -> Array | None:
        """A copy of the array of the participant with that rank, if one is wanted."""
        shared = self._exchanged(task, self._board.share(array))
        return None if source is None else self._board.fetch(shared[source]).copy()

    def reduced(self, arrays: Sequence[Array], merge: str, divides: bool) -> list[Array]:
        """Arrays of one dtype travel as one, since each exchange has a price."""
        task = f"{merge}{' and Div' * divides} of {', '.join(map(described, arrays))}"
        results = list(arrays)
        for dtype in dict.fromkeys(array.dtype for array in arrays):
            chosen = [index for index, array in enumerate(arrays) if array.dtype == dtype]
            flats = [arrays[index].ravel() for index in chosen]
            flat = flats[0] if len(flats) == 1 else np.concatenate(flats)
            if self.size > 2 and flat.nbytes > _LARGE:
                parts = self.swapped(task, np.array_split(flat, self.size), False)
                total = np.concatenate(self.collected(task, merged(parts, merge, divides)))
            else:
                total = merged(self.collected(task, flat, False), merge, divides)
            ends = np.cumsum([each.size for each in flats])
            for index, part in zip(chosen, np.split(total, ends[:-1]), strict=True):
                results[index] = part.reshape(arrays[index].shape)
        return results

    def gathered(self, array: Array, axis: int = 0) -> Array:
        """All the arrays, joined along an axis. Scalars make a vector."""
        array = np.atleast_1d(array)
        return np.concatenate(self.collected(f"a gather of {described(array)}", array), axis)

    def broadcast(self, task: str, array: Array | None) -> Array:
        """The array of the one participant that has one."""
        shared = self._exchanged(task, None if array is None else self._board.share(array), False)
        if len(sent := [each for each in shared if each is not None]) != 1:
            raise invalid(f"exactly one participant must send, got {len(sent)}")
        return self._board.fetch(sent[0]).copy() if array is None else array

    def scattered(self, task: str, array: Array) -> list[Array]:
        """From each participant, this one's share of the rows."""
        if not array.ndim or len(array) % self.size:
            wanted = f"the first dimension must be a multiple of the group size {self.size}"
            raise invalid(f"{wanted}, got the shape {describe(array.shape)}")
        return self.swapped(f"{task} of {described(array)}", np.split(array, self.size))


def described(array: Array) -> str:
    return f"{array.dtype.name}{describe(array.shape)}"


def merged(arrays: Sequence[Array], merge: str, divides: bool) -> Array:
    """A new array. With `divides`, it is divided by their number, towards zero for integers."""
    combine = MERGES[merge]
    total = arrays[0].copy() if len(arrays) == 1 else combine(arrays[0], arrays[1])
    for array in arrays[2:]:
        combine(total, array, out=total)
    if not divides:
        return total
    if total.dtype.kind in "iu":
        return divide_toward_zero(total, len(arrays))
    return np.divide(total, len(arrays), out=total)
