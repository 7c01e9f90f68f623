"""Random ops. Philox is written out in the module, so a seed gives the kernels' own numbers."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.base import dtypes
from headrace._src.base.dtypes import Array, DType
from headrace._src.base.errors import invalid
from headrace._src.core.context import Context, Resources, unbox
from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.core.variable import VariableState
from headrace._src.mlir import hlo
from headrace._src.mlir.hlo import each
from headrace._src.mlir.lowering import active, rule
from headrace._src.mlir.rules import variables
from headrace._src.mlir.terms import Term
from headrace._src.opkit import philox

_WORD, _WIDE = dtypes.uint32, dtypes.uint64
_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_MANTISSA_BITS = {dtypes.float64: 52, dtypes.float32: 23, dtypes.float16: 10, dtypes.bfloat16: 7}
_BITS = {2: dtypes.uint16, 4: _WORD, 8: _WIDE}
_TRIED_BLOCKS = 8  # For each block of truncated normals. Fewer than one in 10^18 needs more.


@dataclasses.dataclass(frozen=True)
class Stream:
    """A node's place in its stream is an input. How far a call moves it on is part of the state."""

    node: str
    seed: int
    seed2: int

    def reserve(self, resources: Resources, blocks: int) -> Array:
        """The key and the counter's two halves, from before it moves on by `blocks`."""
        source = philox.reserve(Context(resources, node=self.node), self.seed, self.seed2, blocks)
        return np.array([source.key, *philox.counter_array(source.counter)], np.uint64)


class _Source(NamedTuple):
    """As `philox.Philox`, in uint64 scalars."""

    key: Term
    low: Term
    high: Term

    def moved(self, offsets: Term) -> "_Source":
        low = self.low + offsets
        return _Source(self.key, low, self.high + hlo.convert(low < offsets, _WIDE))

    def blocks(self, offsets: Term) -> Term:
        """A row of four words for each offset."""
        _, low, high = self.moved(offsets)
        state = [*_halves(self.key), *_halves(low), *_halves(high)]
        return raw.Pack(hlo.repeated(10, _philox_round, state)[2:], axis=1)

    def units(self, count: int, dtype: DType) -> Term:
        """The words for `count` values of this type: a row of one or two for each."""
        width = 2 if dtype.size == 8 else 1
        length = -(-count * width // 4)
        words = hlo.reshape(self.blocks(hlo.iota([length], 0, _WIDE)), [4 * length // width, width])
        return hlo.along(words, 0, range(count))


def _philox_round(*state: Term) -> list[Term]:
    keys, words = state[:2], state[2:]
    products = (hlo.convert(words[2 * at], _WIDE) * _MULTIPLIERS[at] for at in (0, 1))
    (low_0, high_0), (low_1, high_1) = map(_halves, products)
    moved = [key + step for key, step in zip(keys, _KEY_STEPS, strict=True)]
    return [*moved, _xor(high_1, words[1], keys[0]), low_1, _xor(high_0, words[3], keys[1]), low_0]


def _halves(x: Term) -> list[Term]:
    return [hlo.convert(x, _WORD), hlo.convert(each("shift_right_logical", x, 32), _WORD)]


def _xor(first: Term, second: Term, third: Term) -> Term:
    return each("xor", each("xor", first, second), third)


def _joined(low: Term, high: Term) -> Term:
    return each("or", each("shift_left", hlo.convert(high, _WIDE), 32), hlo.convert(low, _WIDE))


def _columns(matrix: Term) -> list[Term]:
    return raw.Unpack(matrix, num=matrix.static[-1], axis=-1)


def _as_uniform(units: Term, dtype: DType) -> Term:
    words, unsigned = _columns(units), _BITS[dtype.size]
    bits = _joined(*words[::-1]) if dtype.size == 8 else hlo.convert(words[0], unsigned)
    one = hlo.bitcast(hlo.constant(1, dtype), unsigned)
    return (
        hlo.bitcast(each("or", each("and", bits, 2 ** _MANTISSA_BITS[dtype] - 1), one), dtype) - 1
    )


def _as_normal(units: Term) -> Term:
    """Pairs of values by the Box-Muller transform."""
    count, width = units.static
    dtype = dtypes.float64 if width == 2 else dtypes.float32
    first, second = _columns(hlo.reshape(_as_uniform(units, dtype), [count // 2, 2]))
    radius = raw.Sqrt(-2 * raw.Log(raw.Maximum(first, 1e-7)))
    angle = hlo.convert(hlo.convert(second, dtypes.float64) * (2 * np.pi), dtype)
    pairs = raw.Pack([raw.Sin(angle) * radius, raw.Cos(angle) * radius], axis=1)
    return hlo.reshape(pairs, [count])


def _uniform(source: _Source, count: int, dtype: DType) -> Term:
    return _as_uniform(source.units(count, dtype), dtype)


def _normal(source: _Source, count: int, dtype: DType) -> Term:
    return hlo.along(_as_normal(source.units(count + count % 2, dtype)), 0, range(count))


def _truncated_normal(source: _Source, count: int, dtype: DType) -> Term:
    """Each block's worth of outputs are the first that fit, from a stretch of its own."""
    width = 2 if dtype.size == 8 else 4
    shape = (groups := -(-count // width)), _TRIED_BLOCKS
    offsets = hlo.iota(shape, 0, _WIDE) * (64 * width) + hlo.iota(shape, 1, _WIDE)
    words = source.blocks(hlo.reshape(offsets, [math.prod(shape)]))
    drawn = _as_normal(hlo.reshape(words, [math.prod(shape) * width, 4 // width]))
    drawn = hlo.reshape(drawn, [groups, 1, _TRIED_BLOCKS * width])
    fits = raw.Abs(drawn) < 2
    ranks = raw.Cumsum(hlo.convert(fits, dtypes.int32), 2, exclusive=True)
    is_chosen = fits & hlo.compare("EQ", ranks, hlo.iota([width, 1], 0))
    found = raw.Sum(each("select", is_chosen, drawn, 0), [2])
    return hlo.along(hlo.reshape(found, [groups * width]), 0, range(count))


def _any_integer(source: _Source, count: int, dtype: DType) -> Term:
    words = _columns(source.units(count, dtype))
    return hlo.bitcast(_joined(*words) if dtype.size == 8 else words[0], dtype)


def _between(source: _Source, count: int, dtype: DType, low: Term, high: Term) -> Term:
    active().fail_if(low >= high)
    unsigned = _BITS[dtype.size]
    bits = each(
        "remainder", _any_integer(source, count, unsigned), hlo.bitcast(high - low, unsigned)
    )
    return hlo.bitcast(bits, dtype) + low


def _sampled(sample: Any, source: _Source, result: Spec, *bounds: Term) -> Term:
    if not result.size:
        return hlo.full(result.static, 0, result.dtype)
    found = hlo.convert(sample(source, result.size, result.dtype, *bounds), result.dtype)
    return hlo.reshape(found, result.static)


def _from_stream(seed: int, seed2: int, count: int) -> _Source:
    lowering = active()
    stream = Stream(lowering.node_name, seed, seed2)
    if stream not in lowering.initial:
        lowering.initial[stream] = hlo.constant(0, _WIDE)
        lowering.initial[stream, "start"] = lowering.input(stream, Spec(_WIDE, (3,)))
    used = lowering.state.get(stream, lowering.initial[stream])
    lowering.state[stream] = used + count * philox.BLOCKS_PER_OUTPUT
    return _Source(*_columns(lowering.initial[stream, "start"])).moved(used)


def _from_seed(seed: Term) -> _Source:
    low, high = _columns(hlo.bitcast(hlo.convert(seed, dtypes.int64), _WIDE))
    scrambler = _Source(hlo.constant(philox.SCRAMBLING_KEY, _WIDE), low, high)
    key, high = _columns(_any_integer(scrambler, 2, _WIDE))
    return _Source(key, hlo.constant(0, _WIDE), high)


def _from_key(key: Term, counter: Term, algorithm: Term) -> _Source:
    philox.check_algorithm(int(algorithm.known()))
    if counter.static[0] < 2:
        raise invalid(f"the counter must have 2 elements or more, got {counter.static[0]}")
    return _Source(hlo.reshape(key, ()), *_columns(counter)[:2])


def _stateful(sample: Any) -> Callable[..., Term]:
    def lower(shape: Term, *bounds: Term, seed: int, seed2: int, result: Spec) -> Term:
        return _sampled(sample, _from_stream(seed, seed2, result.size or 0), result, *bounds)

    return lower


def _stateless(name: str, sample: Any) -> None:
    def seeded(shape: Term, seed: Term, *bounds: Term, result: Spec) -> Term:
        return _sampled(sample, _from_seed(seed), result, *bounds)

    def keyed(
        shape: Term, key: Term, counter: Term, alg: Term, *bounds: Term, result: Spec
    ) -> Term:
        return _sampled(sample, _from_key(key, counter, alg), result, *bounds)

    rule(f"Stateless{name}")(seeded)
    rule(f"Stateless{name}V2")(keyed)


rule("RandomUniform")(_stateful(_uniform))
rule("RandomStandardNormal")(_stateful(_normal))
rule("TruncatedNormal")(_stateful(_truncated_normal))
rule("RandomUniformInt")(_stateful(_between))
_stateless("RandomUniform", _uniform)
_stateless("RandomNormal", _normal)
_stateless("TruncatedNormal", _truncated_normal)
_stateless("RandomUniformInt", _between)
_stateless("RandomUniformFullInt", _any_integer)


@rule("StatelessRandomGetKeyCounter")
def _key_and_counter(seed: Term) -> list[Term]:
    key, *counter = _from_seed(seed)
    return [hlo.reshape(key, [1]), raw.Pack(counter)]


@rule("RngReadAndSkip", is_structural=True)
def _read_and_skip(handle: Term, algorithm: Term, outputs: Term) -> Term:
    state = variables.read(handle, dtype=unbox(handle.known(), VariableState).dtype).usable()
    if state.dtype is not dtypes.int64 or state.rank != 1 or state.static[0] < 3:
        raise invalid(f"the state must be an int64 vector of 3 or more, got {state!r}")
    philox.check_algorithm(int(algorithm.known()))
    old = hlo.along(state, 0, range(3))
    low, high, key = _columns(hlo.bitcast(old, _WIDE))
    _, *counter = _Source(key, low, high).moved(outputs * philox.BLOCKS_PER_OUTPUT)
    variables.write(handle, hlo.with_box(state, [0], hlo.bitcast(raw.Pack(counter), dtypes.int64)))
    return old


def _from_generator(sample: Any) -> Callable[..., Term]:
    def lower(handle: Term, algorithm: Term, shape: Term, *bounds: Term, result: Spec) -> Term:
        old = _read_and_skip(handle, algorithm, hlo.constant(result.size, _WIDE))
        low, high, key = _columns(hlo.bitcast(old, _WIDE))
        return _sampled(sample, _Source(key, low, high), result, *bounds)

    return lower


rule("StatefulUniform")(_from_generator(_uniform))
rule("StatefulStandardNormalV2")(_from_generator(_normal))
rule("StatefulTruncatedNormal")(_from_generator(_truncated_normal))
rule("StatefulUniformInt")(_from_generator(_between))
rule("StatefulUniformFullInt")(_from_generator(_any_integer))
