"""A base for the tests of programs, with assertions on tensors."""

import contextlib
import itertools
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from absl.testing import absltest

from headrace._src.api.scopes import executing_eagerly
from headrace._src.base.dtypes import as_dtype
from headrace._src.base.errors import OpError
from headrace._src.core.indexed_slices import IndexedSlices
from headrace._src.core.tensor import Tensor
from headrace._src.formats import messages
from headrace._src.session.defaults import get_default_session
from headrace._src.session.graph import reset_default_graph
from headrace._src.session.session import Session
from headrace._src.state.variable import Variable
from headrace._src.structures import nest
from headrace._src.structures.ragged import RaggedTensor

_SEED = 87654321  # TensorFlow's, so that a test draws the NumPy values that it was written with.
_ORDERS = {np.less: "<", np.less_equal: "<=", np.greater: ">", np.greater_equal: ">="}


def main(argv: Any = None) -> None:
    """Run the tests of the main module."""
    absltest.main(argv=argv)


def _computed(value: Any) -> Any:
    if callable(value):
        return nest.map_structure(_computed, value())
    if isinstance(value, IndexedSlices):
        return IndexedSlices(*map(_computed, (value.values, value.indices, value.dense_shape)))
    return value.numpy() if hasattr(value, "numpy") else value


def _new_session(graph: Any, config: Any) -> Session:
    return Session(graph=graph, config=config or messages.ConfigProto(allow_soft_placement=True))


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
        with _new_session(graph, config) as session:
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
            self._session = _new_session(graph, config)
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

    def _lists(self, value: Any) -> Any:
        if not isinstance(value, RaggedTensor):
            return value if isinstance(value, list | tuple) else self._array(value).tolist()
        rows, *levels = self.evaluate([value.flat_values, *value.nested_row_splits])
        rows = rows.tolist()
        for splits in reversed(levels):
            rows = [rows[start:end] for start, end in itertools.pairwise(splits)]
        return rows

    def _pairs(self, a: Any, b: Any, msg: Any) -> Iterator[tuple[Any, Any]]:
        """Arrays of one shape, from the same places of two nests."""
        if isinstance(a, RaggedTensor) or isinstance(b, RaggedTensor):
            a, b = (self._lists(each) for each in (a, b))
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

    def assertNotAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        """`assertAllClose` fails."""
        with self.assertRaises(AssertionError, msg=msg or "the two are close"):
            self.assertAllClose(a, b, rtol, atol)

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        """`assertAllEqual` fails."""
        with self.assertRaises(AssertionError, msg=msg or "the two are equal"):
            self.assertAllEqual(a, b)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: Any = None,
    ) -> None:
        """`assertAllClose`, with the widest tolerances that the dtypes of the two ask for."""
        by_dtype = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        pair = self._array(a), self._array(b)
        bounds = [(rtol, atol), *(by_dtype.get(each.dtype.name, (0, 0)) for each in pair)]
        rtol, atol = np.max(bounds, axis=0)
        self.assertAllClose(*pair, rtol, atol, msg)

    def _assert_each(self, value: Any, holds: Callable[[Any], Any], requirement: str) -> None:
        array = self._array(value)
        if (others := array[~np.asarray(holds(array))]).size:
            self.fail(f"each element must be {requirement}, but these are not: {others}")

    def _assert_order(self, a: Any, holds: Any, target: Any) -> None:
        bound = self._array(target)
        self._assert_each(a, lambda x: holds(x, bound), f"{_ORDERS[holds]} {bound}")

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        """Each element is above the target."""
        self._assert_order(a, np.greater, comparison_target)

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        """Each element is the target or above."""
        self._assert_order(a, np.greater_equal, comparison_target)

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        """Each element is below the target."""
        self._assert_order(a, np.less, comparison_target)

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        """Each element is the target or below."""
        self._assert_order(a, np.less_equal, comparison_target)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        """Each element lies between the bounds. It may equal one that is not open."""
        self._assert_order(
            target, np.greater if open_lower_bound else np.greater_equal, lower_bound
        )
        self._assert_order(target, np.less if open_upper_bound else np.less_equal, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        """Each element is one of these."""
        self._assert_each(target, lambda x: np.isin(x, list(expected_set)), f"in {expected_set}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        """`assertNear` for each pair of numbers."""
        self.assertEqual(len(farray1), len(farray2), msg)
        for first, second in zip(farray1, farray2, strict=True):
            self.assertNear(float(first), float(second), err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        """The Euclidean distance between the two is below `err`."""
        self.assertLess(np.linalg.norm(self._array(ndarray1) - self._array(ndarray2)), err, msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        """The elements have this dtype, given as NumPy's or as a DType."""
        self.assertEqual(as_dtype(self._array(target).dtype), as_dtype(expected_dtype))

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: Any = None) -> None:
        """The two arrays or tensors have one shape."""
        self.assertEqual(list(input_a.shape), list(input_b.shape), msg)

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        """`assertRaisesWithPredicateMatch` for any OpError."""
        return self.assertRaisesWithPredicateMatch(OpError, expected_err_re_or_predicate)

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
