"""Queues of tuples of tensors, which threads wait on."""

import collections
import contextlib
import heapq
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from headrace._src.base import forks
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import cancelled, out_of_range
from headrace._src.core.context import Context
from headrace._src.core.spec import Shape
from headrace._src.opkit.philox import Philox

Element: TypeAlias = Sequence[Array]

_LONGEST_WAIT = 0.1  # Seconds. On some systems a wait does not wake for Ctrl-C.
_WORDS_AT_ONCE = 1024


def wait_slice(context: Context) -> float:
    """How long one wait may last. Raises once the deadline has passed."""
    return min(context.remaining() or _LONGEST_WAIT, _LONGEST_WAIT)


class Queue:
    """First in, first out. Those who wait, on either side, are served in their order too."""

    least = 0  # How many elements must stay behind while the queue is open.
    pads = False
    takes_gradually = True  # Whether a batch may be larger than the capacity.

    def __init__(self, dtypes: tuple[DType, ...], shapes: tuple[Shape, ...], capacity: int) -> None:
        self.dtypes, self.shapes = dtypes, shapes
        self.capacity = capacity if capacity >= 0 else 2**31 - 1
        self._elements: Any = collections.deque()
        self._changed = threading.Condition(forks.reentrant_lock())
        self._writers: collections.deque[object] = collections.deque()
        self._readers: collections.deque[object] = collections.deque()
        self._is_closing = self._is_cancelled = False

    def __len__(self) -> int:
        return len(self._elements)

    @property
    def is_closed(self) -> bool:
        """Closing waits for the writers that came before it, unless it cancels them."""
        return self._is_cancelled or (self._is_closing and not self._writers)

    def _add(self, element: Element) -> None:
        self._elements.append(element)

    def _remove(self) -> Element:
        return self._elements.popleft()

    def _put_back(self, elements: list[Element]) -> None:
        self._elements.extendleft(reversed(elements))

    def _wait(self, is_ready: Callable[[], bool], context: Context) -> None:
        if not is_ready():
            self._changed.notify_all()  # For what this thread has done so far.
            while not is_ready():
                self._changed.wait(wait_slice(context))

    @contextlib.contextmanager
    def _turn(self, line: collections.deque[object], context: Context) -> Iterator[None]:
        line.append(ticket := object())
        try:
            self._wait(lambda: line[0] is ticket, context)
            yield
        finally:
            line.remove(ticket)
            self._changed.notify_all()

    def put(self, elements: Sequence[Element], context: Context) -> None:
        with self._changed:
            if self._is_closing:
                raise cancelled("the queue is closed")
            with self._turn(self._writers, context):
                for element in elements:
                    self._wait(lambda: self._is_cancelled or len(self) < self.capacity, context)
                    if self._is_cancelled:
                        raise cancelled("the queue is closed")
                    self._add(element)

    def take(self, count: int, context: Context, allow_fewer: bool = False) -> list[Element]:
        taken: list[Element] = []

        def can_go_on() -> bool:
            wanted = 1 if self.takes_gradually else count - len(taken)
            return self.is_closed or len(self) >= self.least + wanted

        with self._changed, self._turn(self._readers, context):
            try:
                while len(taken) < count:
                    self._wait(can_go_on, context)
                    if self.is_closed and (held := len(taken) + len(self)) < count:
                        if not (allow_fewer and held):
                            raise out_of_range(
                                f"the queue is closed with {held} of the {count} elements wanted"
                            )
                        count = held
                    else:
                        taken.append(self._remove())
            except BaseException:
                self._put_back(taken)
                raise
        return taken

    def close(self, cancel_writers: bool) -> None:
        with self._changed:
            if self._is_closing and not cancel_writers:
                raise cancelled("the queue is closed already")
            self._is_closing = True
            self._is_cancelled = cancel_writers
            self._changed.notify_all()


class PaddingQueue(Queue):
    pads = True


class ShufflingQueue(Queue):
    """Draws elements just as TensorFlow does from the same stream."""

    def __init__(self, *arguments: Any, least: int, stream: Philox) -> None:
        super().__init__(*arguments)
        self.least, self._stream = least, stream
        self._elements = []
        self._words: list[int] = []

    def _remove(self) -> Element:
        if not self._words:
            self._words = self._stream.words(_WORDS_AT_ONCE)[::-1].tolist()
            self._stream = self._stream._replace(counter=self._stream.counter + _WORDS_AT_ONCE // 4)
        elements, place = self._elements, self._words.pop() % len(self)
        elements[place], elements[-1] = elements[-1], elements[place]
        return elements.pop()

    def _put_back(self, elements: list[Element]) -> None:
        self._elements += reversed(elements)


class _Ranked(tuple[Array, ...]):
    def __lt__(self, other: Any) -> bool:
        return bool(self[0] < other[0])


class PriorityQueue(Queue):
    """Lowest first component first. Python's heap breaks ties as TensorFlow's does."""

    takes_gradually = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._elements = []

    def _add(self, element: Element) -> None:
        heapq.heappush(self._elements, _Ranked(element))

    def _remove(self) -> Element:
        return heapq.heappop(self._elements)

    def _put_back(self, elements: list[Element]) -> None:
        for element in elements:
            self._add(element)
