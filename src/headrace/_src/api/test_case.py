"""A base for the tests of programs, with assertions on tensors."""

import contextlib
import random
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from absl.testing import absltest

from headrace._src.api.scopes import executing_eagerly
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages
from headrace._src.session.defaults import get_default_session
from headrace._src.session.graph import reset_default_graph
from headrace._src.session.session import Session
from headrace._src.state.variable import Variable
from headrace._src.structures import nest

_SEED = 87654321  # TensorFlow's, so that a test draws the NumPy values that it was written with.


def main(argv: Any = None) -> None:
    """Run the tests of the main module."""
    absltest.main(argv=argv)


def _computed(value: Any) -> Any:
    if callable(value):
        return nest.map_structure(_computed, value())
    if isinstance(value, IndexedSlices):
        return IndexedSlices(*map(_computed, (value.values, value.indices, value.dense_shape)))
    return value.numpy() if hasattr(value, "numpy") else value


class TestCase(absltest.TestCase):
    """Each test starts with an empty default graph, and with Python's and NumPy's seeds set."""

    _session: Session | None = None
    _folder: str | None = None

    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        reset_default_graph()

    def get_temp_dir(self) -> str:
        """A folder of this test's own, which goes when it ends."""
        self._folder = self._folder or self.enterContext(tempfile.TemporaryDirectory())
        return self._folder

    @contextlib.contextmanager
    def session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Iterator[Any]:
        """A new session, as the default. Where ops run eagerly, there is none."""
        if graph is None and executing_eagerly():
            yield None
            return
        config = config or messages.ConfigProto(allow_soft_placement=True)
        with Session(graph=graph, config=config) as session:
            yield session

    @contextlib.contextmanager
    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Iterator[Any]:
        """As `session`, but the same one until the test ends."""
        if graph is None and executing_eagerly():
            yield None
            return
        if self._session is None:
            config = config or messages.ConfigProto(allow_soft_placement=True)
            self._session = Session(graph=graph, config=config)
            self.addCleanup(self._session.close)
        with self._session.graph.as_default(), self._session.as_default():
            yield self._session

    def test_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Any:
        """TF1's name for `cached_session`, or with a graph for `session`."""
        if self._testMethodName == "test_session":
            self.skipTest("this is no test, though its name is like one")
        return (self.cached_session if graph is None else self.session)(graph, config)

    def evaluate(self, tensors: Any) -> Any:
        """The NumPy values of a nest of tensors."""
        if executing_eagerly():
            return nest.map_structure(_computed, tensors)
        if (session := get_default_session()) is not None:
            return session.run(tensors)
        with self.cached_session() as session:
            return session.run(tensors)

    def _array(self, value: Any) -> Any:
        if isinstance(value, Tensor | Variable):
            value = self.evaluate(value)
        elif isinstance(value, list | tuple):
            value = [self._array(each) for each in value]
        return np.asarray(value)

    def _pairs(self, a: Any, b: Any, msg: Any) -> Iterator[tuple[Any, Any]]:
        """Arrays of one shape, from the same places of two nests."""
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            self.assertCountEqual(a, b, msg)
            for key in a:
                yield from self._pairs(a[key], b[key], msg)
        elif isinstance(a, list | tuple) and isinstance(b, list | tuple):
            self.assertEqual(len(a), len(b), msg)
            for pair in zip(a, b, strict=True):
                yield from self._pairs(*pair, msg)
        else:
            a, b = self._array(a), self._array(b)
            self.assertEqual(a.shape, b.shape, msg)
            yield a, b

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        """The two nests have the same shapes, and nearly the same elements."""
        for left, right in self._pairs(a, b, msg):
            np.testing.assert_allclose(left, right, rtol, atol, err_msg=msg or "")

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        """The two have the same shape and elements. Text is equal to its UTF-8."""
        for pair in self._pairs(a, b, msg):
            left, right = (np.char.encode(x) if x.dtype.kind == "U" else x for x in pair)
            np.testing.assert_array_equal(left, right, err_msg=msg or "")

    def assertNear(self, f1: float, f2: float, err: float, msg: Any = None) -> None:
        """The two numbers differ by `err` at most."""
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, msg or f"{f1} is not {f2} +/- {err}")

    def assertItemsEqual(self, first: Any, second: Any, msg: Any = None) -> None:
        """Python 2's name for `assertCountEqual`."""
        self.assertCountEqual(first, second, msg)

    def assertRaisesRegexp(
        self, expected_exception: Any, expected_regex: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """Python 2's name for `assertRaisesRegex`."""
        return self.assertRaisesRegex(expected_exception, expected_regex, *args, **kwargs)

    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Any:
        """The block raises this class, with a message that matches or as the function accepts."""
        if callable(expected_err_re_or_predicate):
            return super().assertRaisesWithPredicateMatch(
                exception_type, expected_err_re_or_predicate
            )
        return self.assertRaisesRegex(exception_type, expected_err_re_or_predicate)
