"""Random graphs with awkward shapes. Each move adds a few nodes to the values made so far."""

import math

import numpy as np

from headrace._src.base import dtypes
from headrace._src.core.registry import raw

_SIZES = (1, 2, 3, 5, 7, 8, 13, 16, 17, 33)
_MOST_ELEMENTS = 40_000


class RandomGraph:
    def __init__(self, seed, moves, has_extremes):
        self.seed, self.moves, self.has_extremes = seed, moves, has_extremes
        self.random = np.random.default_rng(seed)
        rank = 4 if moves is IMAGE_MOVES else self.choose(1, 2, 3, 4)
        shape = [self.choose(*_SIZES[: 7 if rank > 2 else None]) for _ in range(rank - 1)]
        if moves is IMAGE_MOVES:
            shape = [self.choose(1, 1, 2), self.choose(5, 8, 13, 18), self.choose(4, 9, 14)]
        self.input = self.array(*shape, self.choose(*_SIZES))
        if has_extremes:
            for value in (np.nan, np.inf, -np.inf):
                self.input.flat[self.random.integers(self.input.size)] = value

    def choose(self, *options):
        return options[self.random.integers(len(options))]

    def array(self, *shape, scale=1.0):
        return np.asarray(self.random.normal(0, scale, shape), np.float32)

    def like(self, x):
        """An earlier value that broadcasts to `x`, or a constant."""
        fitting = [y for y in self.values if y is not x and _broadcasts(y.static, x.static)]
        if fitting and self.choose(True, True, False):
            return self.choose(*fitting)
        shape = [self.choose(size, 1) for size in x.static]
        return self.array(*self.choose(shape, x.static[-1:], ()))

    def axis(self, x):
        return int(self.random.integers(-x.rank, x.rank))

    def __call__(self, x):
        self.random = np.random.default_rng(self.seed + 1)
        self.values = [x]
        for _ in range(self.choose(3, 6, 10)):
            source = self.choose(*[self.values[-1]] * 3, self.choose(*self.values))
            made = self.choose(*self.moves)(self, source)
            if made is not None and made.rank and 0 < (made.size or 0) <= _MOST_ELEMENTS:
                self.values.append(made)
        return [self.values[-1], *self.choose([], [self.choose(*self.values)])]


def _broadcasts(shape, to):
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(a in (1, b) for a, b in pairs)


def unary(graph, x):
    names = "Relu Relu6 Tanh Sigmoid Neg Abs Elu Softplus Erf LeakyRelu Softsign"
    return getattr(raw, graph.choose(*names.split()))(x)


def binary(graph, x):
    op = graph.choose(raw.AddV2, raw.AddV2, raw.Sub, raw.Mul, raw.Maximum, raw.Minimum)
    return op(*graph.choose([x, graph.like(x)], [graph.like(x), x]))


def select(graph, x):
    return raw.SelectV2(graph.array(*x.static[-graph.choose(1, 2) :]) > 0, x, graph.like(x))


def through_double(graph, x):
    return raw.Cast(raw.Cast(x, DstT=dtypes.float64) * 0.5, DstT=dtypes.float32)


def transpose(graph, x):
    return raw.Transpose(x, graph.random.permutation(x.rank).tolist())


def reshape(graph, x):
    cut = graph.axis(x)
    flat = [math.prod(x.static[:cut]), math.prod(x.static[cut:])]
    return raw.Reshape(x, graph.choose(flat, x.static[::-1], [1, *flat], [*flat, 1]))


def cut(graph, x):
    begin = [int(graph.random.integers(size)) // 2 for size in x.static]
    return raw.StridedSlice(x, begin, x.static, [graph.choose(1, 1, 2, 3) for _ in begin])


def reverse(graph, x):
    return raw.ReverseV2(x, [graph.axis(x)])


def pad(graph, x):
    amounts = graph.random.integers(0, 3, (x.rank, 2)).tolist()
    return raw.PadV2(x, amounts, graph.choose(0.0, 0.0, 1.5))


def concatenate(graph, x):
    others = [y for y in graph.values if y.static == x.static]
    return raw.ConcatV2([x, unary(graph, x), graph.choose(*others)], graph.axis(x))


def gather(graph, x):
    axis = graph.axis(x)
    return raw.GatherV2(x, graph.random.integers(0, x.static[axis], graph.choose(3, 18)), axis)


def reduce(graph, x):
    op = graph.choose(raw.Sum, raw.Mean, raw.Max, raw.Min)
    axes = {graph.axis(x) % x.rank, graph.axis(x) % x.rank}
    return op(x, sorted(axes), keep_dims=graph.choose(True, True, False))


def softmax(graph, x):
    return raw.Softmax(x)


def normalise(graph, x):
    centred = x - raw.Mean(x, [-1], keep_dims=True)
    return centred * raw.Rsqrt(raw.Mean(centred * centred, [-1], keep_dims=True) + 0.5)


def dense(graph, x):
    depth, columns = x.static[-1], graph.choose(*_SIZES, 70, 101, 200)
    if x.rank < 2:
        return None
    return raw.BatchMatMulV2(x, graph.array(depth, columns, scale=depth**-0.5))


def gram(graph, x):
    if x.rank < 2:
        return None
    flips = graph.choose({"adj_x": True}, {"adj_y": True})
    return raw.BatchMatMulV2(x, raw.Tanh(x), **flips) * 0.25


def einsum(graph, x):
    letters = "abcdef"[: x.rank]
    axis = graph.axis(x)
    result = "".join(graph.random.permutation(list(letters.replace(letters[axis], "yz"))))
    weights = graph.array(3, x.static[axis], graph.choose(2, 16), scale=x.static[axis] ** -0.5)
    return raw.Einsum([x, weights], equation=f"{letters},y{letters[axis]}z->{result}")


def attend(graph, x):
    if x.rank < 2:
        return None
    keys = raw.Tanh(x)
    if x.rank == 4 and graph.choose(True, False):  # As Keras writes it, with the heads inside.
        scores = raw.Einsum([keys, x], equation="aecd,abcd->acbe")
        weights = raw.Softmax(scores * 0.25 + graph.like(scores))
        return raw.Einsum([weights, x], equation="acbe,aecd->abcd")
    scores = raw.BatchMatMulV2(x, keys, adj_y=True) * 0.25
    if graph.choose(True, False):
        scores = raw.SelectV2(np.tri(x.static[-2], dtype=bool), scores, -1e9)
    return raw.BatchMatMulV2(raw.Softmax(scores), graph.choose(x, keys))


def _window(graph, x):
    taps = graph.choose((1, 1), (1, 1), (3, 3), (3, 3), (2, 3), (5, 1))
    stride = graph.choose(1, 1, 2)
    fits = x.static[1] >= taps[0] and x.static[2] >= taps[1]
    padding = graph.choose("SAME", "VALID") if fits else "SAME"
    return taps, {"strides": (1, stride, stride, 1), "padding": padding}


def convolution(graph, x):
    taps, attrs = _window(graph, x)
    groups = graph.choose(1, 1, 2) if x.static[3] % 2 == 0 else 1
    shape = (*taps, x.static[3] // groups, graph.choose(*_SIZES, 40) * groups)
    if attrs["padding"] == "SAME" and attrs["strides"][1] == 1:
        attrs["dilations"] = graph.choose((1, 1, 1, 1), (1, 1, 1, 1), (1, 2, 2, 1))
    filters = graph.array(*shape, scale=math.prod(shape[:3]) ** -0.5)
    return raw.BiasAdd(raw.Conv2D(x, filters, **attrs), graph.array(shape[3]))


def dilated(graph, x):
    """As TensorFlow writes it, along both axes or, for a sequence, along one."""
    (batch, height, width, depth), is_line = x.static, graph.choose(True, False)
    source = raw.Reshape(x, [batch, height * width, depth]) if is_line else x
    gaps = [graph.choose(2, 3, 4) for _ in source.static[1:-1]]
    crops = [[0, -size % gap] for size, gap in zip(source.static[1:], gaps, strict=False)]
    pads = [[2 * gap, end] for gap, (_, end) in zip(gaps, crops, strict=True)]
    spread = raw.SpaceToBatchND(source, gaps, pads)
    op = graph.choose(raw.Conv2D, raw.DepthwiseConv2dNative)
    filters = graph.array(1 if is_line else 3, 3, depth, graph.choose(1, 3), scale=depth**-0.5)
    image = raw.ExpandDims(spread, -3) if is_line else spread
    y = op(image, filters, strides=(1, 1, 1, 1), padding="VALID")
    y = raw.BatchToSpaceND(raw.Squeeze(y, squeeze_dims=(-3,)) if is_line else y, gaps, crops)
    return raw.Reshape(y, [batch, height, width, -1])


def _in_groups(graph, x):
    counts = [count for count in (1, 2, 3, 4, 8, x.static[3]) if x.static[3] % count == 0]
    return raw.Reshape(x, [*x.static[:3], graph.choose(*counts), -1])


def normalise_groups(graph, x):
    grouped = _in_groups(graph, x)
    centred = grouped - raw.Mean(grouped, [1, 2, 4], keep_dims=True)
    spread = raw.Max(raw.Abs(centred), [1, 2, 4], keep_dims=True)
    return raw.Reshape(centred / (spread + 0.5), x.static)


def shuffle(graph, x):
    return raw.Reshape(raw.Transpose(_in_groups(graph, x), [0, 1, 2, 4, 3]), x.static)


def repeat(graph, x):
    batch, height, width, depth = x.static
    tiled = raw.Tile(raw.Reshape(x, [batch, height, 1, width, 1, depth]), [1, 1, 2, 1, 2, 1])
    return raw.Reshape(tiled, [batch, 2 * height, 2 * width, depth])


def channels_first(graph, x):
    depth = x.static[3]
    first = raw.Transpose(x, [0, 3, 1, 2])
    for _ in range(2):
        filters = graph.array(3, 3, depth, depth, scale=(9 * depth) ** -0.5)
        y = raw.Conv2D(first, filters, strides=(1, 1, 1, 1), padding="SAME", data_format="NCHW")
        y = raw.Relu(raw.BiasAdd(y, graph.array(depth), data_format="NCHW"))
        first = graph.choose(y, y + first, y * raw.Mean(y, [2, 3], keep_dims=True))
    if graph.choose(True, False):
        first = raw.Pad(raw.ConcatV2([first, y], 1), [[0, 0], [0, 0], [1, 0], [0, 2]])
    return raw.Transpose(first, [0, 2, 3, 1])


def depthwise(graph, x):
    taps, attrs = _window(graph, x)
    filters = graph.array(*taps, x.static[3], graph.choose(1, 1, 2), scale=0.4)
    return raw.DepthwiseConv2dNative(x, filters, **attrs)


def transposed_convolution(graph, x):
    batch, height, width, depth = x.static
    taps, columns = graph.choose(2, 3, 4), graph.choose(1, 3, 16)
    filters = graph.array(taps, taps, columns, depth, scale=depth**-0.5)
    shape = [batch, 2 * height, 2 * width, columns]
    return raw.Conv2DBackpropInput(shape, filters, x, strides=(1, 2, 2, 1), padding="SAME")


def pool(graph, x):
    taps, attrs = _window(graph, x)
    pooled = graph.choose(raw.MaxPool, raw.AvgPool)(x, ksize=(1, *taps, 1), **attrs)
    # A window of NaNs gives the lowest float, whose sums overflow or not by their order.
    return raw.Maximum(pooled, -50.0)


def resize(graph, x):
    size = [graph.choose(2 * x.static[1], 7), graph.choose(2 * x.static[2], 6)]
    return graph.choose(raw.ResizeNearestNeighbor, raw.ResizeBilinear)(x, size)


def excite(graph, x):
    return x * raw.Sigmoid(raw.Mean(x, [1, 2], keep_dims=True))


def join_channels(graph, x):
    others = [y for y in graph.values if y.static[:3] == x.static[:3]]
    return raw.ConcatV2([x, graph.choose(*others)], -1)


TENSOR_MOVES = (
    *(unary, unary, binary, binary, binary, select, through_double, transpose, transpose, reshape),
    *(cut, reverse, pad, concatenate, gather, reduce, softmax, normalise, dense, gram, einsum),
    *(attend, attend),
)
IMAGE_MOVES = (
    *(convolution, convolution, convolution, depthwise, depthwise, transposed_convolution, pool),
    *(unary, unary, binary, binary, channels_first, resize, excite, join_channels, pad, cut),
    *(dilated, normalise_groups, shuffle, repeat, softmax),
)
