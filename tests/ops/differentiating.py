"""The ways to take the gradient of a row: TensorFlow's tape, ours, and finite differences."""

import functools

import numpy as np
import tensorflow as tf

import headrace as hr
from headrace._src.base import dtypes
from tests.ops import modes, oracle

# By the precision of the narrowest tensor: the step, and the error allowed relative to the terms.
STEPS = {8: (1e-5, 1e-6), 4: (1e-2, 3e-3)}
HUGE = 1e15  # Beside such an output, no step would show.


def is_inexact(x):
    dtype = dtypes.as_dtype(x.dtype.name if hasattr(x.dtype, "is_floating") else x.dtype)
    return dtype.is_floating or dtype.is_complex


def _noise(likes, seed):
    random, made = np.random.default_rng(seed), []
    for like in likes:
        parts = random.uniform(0.5, 1.5, (2, *like.shape)) * random.choice([-1, 1], like.shape)
        whole = parts[0] + 1j * (parts[1] - 1) if like.dtype.kind == "c" else parts[0]
        made.append(np.asarray(whole).astype(like.dtype))
    return made


@functools.cache
def problems(case):
    """The row in its widest real dtype and its widest complex one, if it has any gradient."""
    allowed = case.dtypes()
    preferences = [(dtypes.float64, dtypes.float32, None), (dtypes.complex128, dtypes.complex64)]
    chosen = [[each for each in group if each in allowed][:1] for group in preferences]
    found = [Problem(case, case.arrays(dtype)) for group in chosen for dtype in group]
    return [problem for problem in found if problem.sources and problem.weights]


class Problem:
    """A row in one dtype. The sources are its floating inputs; each floating output has weights."""

    def __init__(self, case, nested):
        self.case, self._nested = case, nested
        self.arrays = modes.flat(nested)
        self._places = [place for place, array in enumerate(self.arrays) if is_inexact(array)]
        self.sources = [self.arrays[place] for place in self._places]
        self.outputs = self.outputs_at(self.sources) if self.sources else []
        self.weights = _noise(self.outputs, 0)

    def _tensors(self, sources):
        given = dict(zip(self._places, sources, strict=True))
        return [hr.convert_to_tensor(given.get(place, x)) for place, x in enumerate(self.arrays)]

    def _targets(self, module, tensors):
        inputs = tf.nest.pack_sequence_as(self._nested, tensors)
        if module is tf:
            outputs = tf.nest.flatten(oracle.apply(self.case, *inputs))
        else:
            outputs = modes.flat(self.case.op(*inputs, **self.case.attrs))
        if self.case.gradient.objective:
            outputs = modes.flat(self.case.gradient.objective(module, *outputs))
        return [each for each in outputs if each is not None and is_inexact(each)]

    def _gradients(self, module, tensors, weights):
        sources = [tensors[place] for place in self._places]
        with module.GradientTape() as tape:
            tape.watch(sources)
            targets = self._targets(module, tensors)
        return tape.gradient(targets, sources, output_gradients=list(weights))

    def targets_of(self, sources):
        return self._targets(hr, self._tensors(sources))

    def outputs_at(self, sources):
        return [np.asarray(each) for each in self.targets_of(sources)]

    def gradients_at(self, sources, weights):
        return self._gradients(hr, self._tensors(sources), map(hr.convert_to_tensor, weights))

    def theirs(self):
        def run(tensors, weights):
            return self._gradients(tf, tensors, weights)

        run = tf.function(run, jit_compile=True, autograph=False) if self.case.xla else run
        return run(*tf.nest.map_structure(oracle.as_tensor, (self.arrays, self.weights)))

    def traced(self, blur, reads_are_constant=True):
        """Our gradients from a trace that knows only `blur(shape)` of each argument."""
        signature = self.case.op.signature
        is_constant = [
            reads_are_constant and argument.name in self.case.op.reads
            for argument, entry in zip(signature.inputs, self._nested, strict=True)
            for _ in modes.flat([entry])
        ]
        pairs = list(zip(self.arrays, is_constant, strict=True))
        arguments = [*(array for array, is_fixed in pairs if not is_fixed), *self.weights]

        def run(*given):
            rest = iter(given)
            tensors = [hr.constant(array) if is_fixed else next(rest) for array, is_fixed in pairs]
            return self._gradients(hr, tensors, rest)

        specs = [hr.TensorSpec(blur(x.shape), dtypes.as_dtype(x.dtype)) for x in arguments]
        return hr.function(run, input_signature=specs, autograph=False)(*arguments)

    def first_order(self):
        """The slope along a random direction, or None where the function is not smooth."""
        return self._slopes(self.sources, self.outputs_at, self.weights, self.gradients_at)

    def second_order(self):
        """As `first_order`, for the gradient as a function of the sources and of the weights."""
        count = len(self.sources)

        def gradients(point):
            found = self.gradients_at(point[:count], point[count:])
            return [_dense(*pair) for pair in zip(found, self.sources, strict=True)]

        def second_gradients(point, weights):
            tensors = list(map(hr.convert_to_tensor, point))
            with hr.GradientTape() as tape:
                tape.watch([x for place, x in enumerate(tensors) if place not in still])
                found = self.gradients_at(tensors[:count], tensors[count:])
                kept = [place for place, each in enumerate(found) if each is not None]
                targets = [hr.convert_to_tensor(found[place]) for place in kept]
            if not kept:
                return [None] * len(point)
            seeds = [hr.constant(weights[place]) for place in kept]
            return tape.gradient(targets, tensors, output_gradients=seeds)

        first = self.gradients_at(self.sources, self.weights)
        still = [place for place, each in enumerate(first) if each is None]
        weights = self._allowed(_noise(self.sources, 2))
        return self._slopes([*self.sources, *self.weights], gradients, weights, second_gradients)

    def _allowed(self, directions):
        count, along = len(self.sources), self.case.gradient.along
        if along is None:
            return directions
        return [*modes.flat(along(*directions[:count])), *directions[count:]]

    @np.errstate(all="ignore")
    def _slopes(self, point, function, weights, gradients_at):
        """(by the gradient, by differences, the error allowed), leaving out what is not finite."""
        precision = min(x.real.dtype.itemsize for x in (*point, *self.outputs))
        if precision not in STEPS or not all(np.isfinite(x).all() for x in point):
            return None
        step, tolerance = STEPS[precision]
        pairs = zip(weights, function(point), strict=True)
        weights = [np.where(np.abs(y) < HUGE, w, np.zeros_like(w)) for w, y in pairs]
        found = gradients_at(point, weights)
        moves, terms = [], []
        directions = self._allowed(_noise(point, 1))
        for x, gradient, direction in zip(point, found, directions, strict=True):
            # An input with no gradient stays still: TensorFlow says which those are.
            is_moved = np.isfinite(_dense(gradient, x)) & (gradient is not None)
            moves.append(np.where(is_moved, direction, np.zeros_like(x)))
            terms.append(_products(moves[-1], _dense(gradient, x)))
        terms = np.concatenate(terms)

        def value(distance):
            moved = [
                np.asarray(x + distance * v, x.dtype) for x, v in zip(point, moves, strict=True)
            ]
            pairs = list(zip(weights, function(moved), strict=True))
            if any(w.shape != y.shape for w, y in pairs):  # A threshold was crossed.
                return np.nan
            return sum(_products(*pair).sum() for pair in pairs)

        far_left, left, middle, right, far_right = (value(step * k / 2) for k in range(-2, 3))
        coarse, fine = (far_right - far_left) / (2 * step), (right - left) / step
        kink = (far_left + far_right - 4 * (left + right) + 6 * middle) / step
        allowed = tolerance * (1 + np.linalg.norm(terms))
        if not (abs(kink) <= allowed and abs(coarse - fine) <= allowed):
            return None
        return terms.sum(), fine, allowed


def _products(weights, values):
    """The terms of the inner product of real and imaginary parts. A weight of 0 leaves one out."""
    products = np.conj(weights).astype(np.complex128) * values
    return np.where(weights == 0, 0, products.real).ravel()


def _dense(gradient, like):
    return np.zeros_like(like) if gradient is None else np.asarray(hr.convert_to_tensor(gradient))


def kinds(gradients):
    """For each: "none", "slices" or "dense"."""
    return [
        "none" if each is None else "slices" if hasattr(each, "indices") else "dense"
        for each in gradients
    ]


def as_arrays(gradients):
    """The arrays in either library's gradients. IndexedSlices give all three of theirs."""
    arrays = []
    for each in gradients:
        if hasattr(each, "indices"):
            positions = (each.indices, each.dense_shape)
            arrays += [np.asarray(each.values), *(np.asarray(x).astype(int) for x in positions)]
        elif each is not None:
            arrays.append(np.asarray(each))
    return arrays
