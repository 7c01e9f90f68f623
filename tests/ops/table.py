"""The rows of the op table. Each file in `cases/` is data: a list named CASES."""

import dataclasses
import importlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core import registry


class Generic:
    """An input that is made afresh in each dtype that its type attribute allows."""

    def __init__(self, make):
        self.make = make  # (random generator, DType) -> array


def _cast(values, dtype):
    values = np.asarray(values)
    if dtype is dtypes.string:
        return np.array([str(each).encode() for each in values.ravel()], object).reshape(
            values.shape
        )
    if dtype.is_integer or dtype.is_quantized:
        values = values.astype(np.int64)
    with np.errstate(all="ignore"):
        return values.astype(dtypes.numpy_dtype(dtype))


def rand(*shape, low=-3, high=3):
    """Seeded values from low to high. Integers include both ends; unsigned ones start at 0."""

    def make(random, dtype):
        if dtype.is_bool:
            return np.asarray(random.random(shape) < 0.5)
        if dtype.is_complex:
            return _cast(
                random.uniform(low, high, shape) + 1j * random.uniform(-1, 1, shape), dtype
            )
        if dtype.is_floating:
            return _cast(random.uniform(low, high, shape), dtype)
        least = max(np.ceil(low), 0) if "uint" in dtype.name else np.ceil(low)
        return _cast(random.integers(least, max(least, high), shape, endpoint=True), dtype)

    return Generic(make)


def values(literal):
    """These values, cast to each dtype."""
    return Generic(lambda random, dtype: _cast(literal, dtype))


def extremes(*shape):
    """The edges of each dtype, shuffled: NaN, infinities, signed zeros, least and greatest."""

    def make(random, dtype):
        if dtype.is_integer:
            limits = np.iinfo(dtype.as_numpy_dtype)
            pool = np.array([limits.min, limits.max, limits.max - 1, 0, 1, 2], limits.dtype)
        else:
            pool = _cast([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, 100, -100], dtype)
        return random.permutation(np.resize(pool, int(np.prod(shape)))).reshape(shape)

    return Generic(make)


@dataclasses.dataclass(frozen=True)
class Gradient:
    """How the check of a row's gradient departs from the usual. A string is a reason.

    not_derivative:        by definition it is not the derivative, so no finite differences.
    not_second_derivative: the same, for the gradient of the gradient alone.
    not_complex_derivative: the same, for complex numbers alone.
    unchecked:             the row has no gradient to speak of.
    unlike_tensorflow:     TensorFlow's is wrong here, so only finite differences judge ours.
    objective:             `objective(tf, *outputs)` gives the tensors to differentiate, where the
                           outputs are not unique. `tf` is TensorFlow or Headrace.
    along:                 maps the floating inputs' random directions to ones that the op allows.
    """

    not_derivative: str = ""
    not_second_derivative: str = ""
    not_complex_derivative: str = ""
    unchecked: str = ""
    unlike_tensorflow: str = ""
    objective: Callable | None = None
    along: Callable | None = None


class Case:
    """One call of an op, to be compared with TensorFlow.

    An input is a Generic, an array, a Python literal, or a list of those for a list argument.
    The type attribute of the first Generic input runs through all its dtypes; other type
    attributes take their default, or else their first dtype.

    only:      the dtypes to run in (a Types or a list), when the values do not suit them all.
    oracle:    `oracle(tf, *inputs, **attrs)`, for a call that TensorFlow refuses on a CPU.
    xla:       run TensorFlow's side under `jit_compile=True`.
    tolerance: (relative and absolute tolerance for float32, reason), where the maths needs it.
    canonical: maps the flat outputs to a form that is unique, where the result is not.
    gradient:  a Gradient, for a row whose gradient needs another check.
    """

    def __init__(
        self,
        op,
        *inputs,
        only=None,
        oracle=None,
        xla=False,
        tolerance=None,
        canonical=None,
        gradient=None,
        **attrs,
    ):
        self.name, self.inputs, self.attrs = op, inputs, attrs
        self.only = getattr(only, "allowed", only)
        self.oracle, self.xla, self.tolerance, self.canonical = oracle, xla, tolerance, canonical
        self.gradient = gradient or Gradient()

    @property
    def op(self):
        return getattr(registry.raw, self.name)

    @property
    def ops(self):
        return [self.name]

    def _members(self):
        for argument, entry in zip(self.op.signature.inputs, self.inputs, strict=True):
            yield argument, list(entry) if argument.is_list else [entry]

    def _varied(self):
        for argument, members in self._members():
            is_open = isinstance(argument.type, str) and argument.type not in self.attrs
            if is_open and any(isinstance(member, Generic) for member in members):
                return argument.type
        return None

    def dtypes(self):
        if self._varied() is None:
            return [None]
        allowed = self.op.signature.attributes[self._varied()].allowed
        return [each for each in self.only or allowed if each in allowed and each in TESTED]

    def arrays(self, dtype):
        """The inputs as arrays, with `dtype` for the type attribute that varies."""
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        chosen = {self._varied(): dtype}
        for argument, members in self._members():
            if isinstance(argument.type, str) and argument.type in self.attrs:
                chosen[argument.type] = self.attrs[argument.type]
            elif members and isinstance(members[0], np.ndarray | np.generic):
                chosen.setdefault(argument.type, dtypes.as_dtype(members[0].dtype))
        nested = []
        for argument, members in self._members():
            made = [self._array(argument, member, chosen, random) for member in members]
            nested.append(made if argument.is_list else made[0])
        return nested

    def _array(self, argument, member, chosen, random):
        if isinstance(member, np.ndarray | np.generic):
            return np.asarray(member)
        wanted = argument.type
        if isinstance(wanted, str):
            attribute = self.op.signature.attributes[wanted]
            if attribute.kind == "list(type)" and not isinstance(member, Generic):
                wanted = _literal_dtype(member)
            elif wanted in chosen:
                wanted = chosen[wanted]
            elif isinstance(attribute.default, dtypes.DType):
                wanted = attribute.default
            elif not isinstance(member, Generic) and _literal_dtype(member) in attribute.allowed:
                wanted = chosen[argument.type] = _literal_dtype(member)
            else:
                wanted = attribute.allowed[0]
        if isinstance(member, Generic):
            return np.asarray(member.make(random, wanted))
        if wanted is dtypes.string:
            held = np.array(member, object)
            encoded = [each.encode() if isinstance(each, str) else each for each in held.ravel()]
            return np.array(encoded, object).reshape(held.shape)
        return np.array(member, dtypes.numpy_dtype(wanted))


def _literal_dtype(literal):
    kinds = {"f": dtypes.float32, "i": dtypes.int32, "b": dtypes.bool_, "c": dtypes.complex64}
    return kinds.get(np.asarray(literal).dtype.kind, dtypes.string)


class Rejects(Case):
    """A call that must fail here with the class that TensorFlow's has, in the first dtype.

    error: the name of our class, for a call that TensorFlow aborts on or wrongly accepts.
    """

    def __init__(self, op, *inputs, match, error=None, **attrs):
        super().__init__(op, *inputs, **attrs)
        self.match, self.error = match, error


class Scenario:
    """Several ops in one graph, for those with state or functions.

    `build(tf)` makes nodes in TensorFlow's default graph and returns a list of steps. Each step
    is a list of tensors and operations, run in one call; state carries from step to step. Every
    result, and the class of every error, must match. `ops` are the op types that it is for.
    """

    def __init__(self, ops, build):
        self.ops, self.build = ops.split(), build
        self.name = self.ops[0]


# TensorFlow can do little with the narrow types but move them, and handles have no literals.
TESTED = [dtype for dtype in dtypes.ALL_DTYPES if dtype.as_datatype_enum < 24]
TESTED = [dtype for dtype in TESTED if dtype not in (dtypes.resource, dtypes.variant)]


def all_families():
    return sorted(path.stem for path in Path(__file__).with_name("cases").glob("[a-z]*.py"))


def families():
    """The case files: all, or those that the variable FAMILIES lists with commas."""
    chosen = os.environ.get("FAMILIES")
    return chosen.split(",") if chosen else all_families()


def rows(kind):
    """(test id, row) for each row of exactly this class."""
    return [
        (f"{family}-{number}-{row.name}", row)
        for family in families()
        for number, row in enumerate(importlib.import_module(f"tests.ops.cases.{family}").CASES)
        if type(row) is kind
    ]
