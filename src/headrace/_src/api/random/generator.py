"""A stream of random numbers whose place is kept in a variable."""

from typing import Any

import numpy as np

from headrace._src.api.idioms import cast, vector
from headrace._src.api.random import scaling
from headrace._src.api.random.algorithms import Algorithm, algorithm_number
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike, dtype_within
from headrace._src.core.handlers import handled_by
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import AutoTrackable
from headrace._src.state.variable import Variable

_STATE_SIZE = 3  # Two words of counter, and the key.


def _signed(values: Any) -> Tensor:
    if dtype_within(values):
        return cast(values, dtypes.int64)
    unsigned = np.array(values, object) % 2**64
    return convert(np.asarray(unsigned, np.uint64).view(np.int64))


def _words(seed: Any, count: int) -> Tensor:
    """A Python integer is cut up, lowest word first. A short vector gets zeros in front."""
    if isinstance(seed, int):
        seed = [seed >> 64 * place for place in range(count)]
    words = raw.Reshape(_signed(seed), [-1])[:count]
    return raw.Pad(words, [[count - len(words), 0]])


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    """A generator's state from an integer or a vector."""
    algorithm_number(alg)
    return _words(seed, _STATE_SIZE)


class Generator(AutoTrackable):
    """Random numbers from a state that can be read, saved and split."""

    def __init__(
        self, copy_from: "Generator | None" = None, state: Any = None, alg: Any = None
    ) -> None:
        if copy_from is not None:
            assert state is None and alg is None, "give either copy_from, or state and alg"
            state, alg = copy_from.state.read_value(), copy_from.algorithm
        assert state is not None and alg is not None, "give either copy_from, or state and alg"
        self._alg = algorithm_number(alg)
        if not isinstance(state, Variable):
            state = Variable(_signed(state), trainable=False, name="StateVar")
        if not state.shape.is_compatible_with([_STATE_SIZE]):
            raise ValueError(f"the state must have {_STATE_SIZE} elements, got {state.shape}")
        self._state_var: Variable = state  # Checkpoints know it by this name.

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> "Generator":
        """A generator that starts from this state."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> "Generator":
        """A generator whose state is made from an integer or a vector."""
        alg = Algorithm.PHILOX if alg is None else alg
        return cls(state=create_rng_state(seed, alg), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> "Generator":
        """A generator that starts somewhere else every time."""
        return cls.from_seed(raw.NonDeterministicInts([_STATE_SIZE], dtype=dtypes.int64), alg)

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> "Generator":
        """A generator with this key and counter."""
        return cls(state=raw.ConcatV2([_words(counter, 2), _words(key, 1)], 0), alg=alg)

    @property
    def state(self) -> Variable:
        """The counter's two words, and then the key."""
        return self._state_var

    @property
    def algorithm(self) -> int:
        """The value of the `Algorithm`."""
        return self._alg

    @property
    def key(self) -> Tensor:
        """The part of the state that drawing never changes."""
        return self._state_var[-1]

    def reset(self, state: Any) -> None:
        """Go on from this state."""
        self._state_var.assign(_signed(state))

    def reset_from_seed(self, seed: Any) -> None:
        """Go on as a new generator with this seed would."""
        self.reset(_words(seed, _STATE_SIZE))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        """Go on from this key and counter."""
        self.reset(raw.ConcatV2([_words(counter, 2), _words(key, 1)], 0))

    def skip(self, delta: Any) -> Tensor:
        """Move on as if `delta` numbers were drawn, and give the state from before."""
        return raw.RngReadAndSkip(self._state_var.handle, self._alg, cast(delta, dtypes.uint64))

    def _draw(self, operation: Any, shape: Any, *inputs: Tensor, **attrs: Any) -> Tensor:
        return operation(self._state_var.handle, self._alg, vector(shape), *inputs, **attrs)

    def normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Samples of a normal distribution."""
        standard = self._draw(raw.StatefulStandardNormalV2, shape, dtype=dtype)
        return scaling.shifted(standard, mean, stddev)

    def truncated_normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Normal samples that lie within two standard deviations of the mean."""
        standard = self._draw(raw.StatefulTruncatedNormal, shape, dtype=dtype)
        return scaling.shifted(standard, mean, stddev)

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Samples in [minval, maxval). Integers with None for both take any value."""
        dtype = dtypes.as_dtype(dtype)
        if not dtype.is_integer:
            unit = self._draw(raw.StatefulUniform, shape, dtype=dtype)
            return scaling.stretched(unit, minval, maxval)
        if scaling.is_full_range(minval, maxval):
            return self.uniform_full_int(shape, dtype)
        low, high = convert(minval, dtype), convert(maxval, dtype)
        return self._draw(raw.StatefulUniformInt, shape, low, high)

    def uniform_full_int(
        self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        """Integers from the whole range of their dtype."""
        return self._draw(raw.StatefulUniformFullInt, shape, dtype=dtype)

    def binomial(
        self,
        shape: Any,
        counts: Any,
        probs: Any,
        dtype: Any = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        """How many of `counts` trials succeed. The parameters' shape must end `shape`."""
        trials, chances = convert_alike(counts, probs)
        return self._draw(raw.StatefulRandomBinomial, shape, trials, chances, dtype=dtype)

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Seeds for stateless functions, one in each column."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return raw.Pack([keys, raw.ZerosLike(keys)])

    def split(self, count: int = 1) -> list["Generator"]:
        """New generators that are independent of this one and of each other."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return [Generator.from_seed(key, self._alg) for key in keys]


_global: list[Generator] = []


def get_global_generator() -> Generator:
    """The generator that a whole program shares. It is made on first use, with no seed."""
    if not _global:
        with handled_by(None):
            _global.append(Generator.from_non_deterministic_state())
    return _global[0]


def set_global_generator(generator: Generator) -> None:
    """Replace the shared generator. Functions that are already traced keep the old one."""
    _global[:] = [generator]
