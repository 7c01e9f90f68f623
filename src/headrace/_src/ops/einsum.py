"""Einstein summation of one or two tensors."""

import functools
import math
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.opkit import (
    Array,
    Dimension,
    Dimensions,
    Shape,
    Spec,
    describe,
    dtypes,
    invalid,
    op,
    raw,
)
from headrace._src.opkit.gradients import conjugate, convert, dims_of, shape_of
from headrace._src.opkit.shapes import broadcast, merge
from headrace._src.opkit.types import INDICES, INEXACT

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})?)->({_TERM})")


def _parse(equation: str) -> tuple[list[str], str]:
    if not (match := _EQUATION.fullmatch(equation)):
        raise invalid(f"the equation must have one or two terms and a result, got {equation!r}")
    if strays := set(match[2]) - set(match[1]) - {"."}:
        raise invalid(f"each label of the result must be in an input, got {min(strays)!r}")
    return match[1].split(","), match[2]


class _Labels(NamedTuple):
    """An equation with a letter for every axis. Axes that broadcast from size 1 have none."""

    terms: list[str]
    result: str
    sizes: dict[str, int]

    def shape(self, term: str) -> list[int]:
        return [self.sizes[letter] for letter in term]

    def kept(self, position: int) -> str:
        """The letters of an operand that the result or the other operand has too."""
        others = self.result + "".join(self.terms[:position] + self.terms[position + 1 :])
        return "".join(each for each in dict.fromkeys(self.terms[position]) if each in others)


def _labels(equation: str, shapes: Sequence[tuple[int, ...]]) -> _Labels:
    written, result = _parse(equation)
    spare = [letter for letter in string.ascii_letters if letter not in equation]
    spans = [
        len(shape) - len(term.replace("...", ""))
        for term, shape in zip(written, shapes, strict=True)
    ]
    batch = "".join(spare[: max(spans)])
    terms = [
        term.replace("...", batch[len(batch) - span :])
        for term, span in zip(written, spans, strict=True)
    ]
    axes = [list(zip(term, shape, strict=True)) for term, shape in zip(terms, shapes, strict=True)]
    sizes = dict(sorted((pair for pairs in axes for pair in pairs), key=lambda pair: pair[1] != 1))
    terms = ["".join(letter for letter, size in pairs if size == sizes[letter]) for pairs in axes]
    return _Labels(terms, result.replace("...", batch), sizes)


def _order(term: str, wanted: str) -> list[int]:
    return [term.index(letter) for letter in wanted]


class _Operand(NamedTuple):
    """How to bring an operand into the form that the product needs."""

    shape: list[int]
    reduction: str  # For diagonals, and for axes that only this operand has.
    order: list[int]
    final_shape: list[int]

    def prepare(self, x: Array) -> Array:
        x = x.reshape(self.shape)
        if self.reduction:
            x = np.einsum(self.reduction, x)
        x = x.transpose(self.order).reshape(self.final_shape)
        # NumPy's matmul may pass over BLAS unless rows or columns are contiguous.
        return x if x.itemsize in x.strides[-2:] else x.copy()


@functools.lru_cache(maxsize=256)
def _plan(equation: str, *shapes: tuple[int, ...]) -> tuple[list[_Operand], str, _Labels]:
    """The steps for each operand, and the letters of their product."""
    labels = _labels(equation, shapes)
    kept = [labels.kept(position) for position in range(len(shapes))]
    if len(kept) == 1:
        groups, product = [list(kept[0])], kept[0]
    else:
        left, right = kept
        batch = "".join(each for each in left if each in right and each in labels.result)
        inner = "".join(each for each in left if each in right and each not in batch)
        rows = "".join(each for each in left if each not in right)
        columns = "".join(each for each in right if each not in left)
        groups, product = [[*batch, rows, inner], [*batch, inner, columns]], batch + rows + columns
    operands = [
        _Operand(
            labels.shape(term),
            "" if term == letters else f"{term}->{letters}",
            _order(letters, "".join(group)),
            [math.prod(labels.shape(member)) for member in group],
        )
        for term, letters, group in zip(labels.terms, kept, groups, strict=True)
    ]
    return operands, product, labels


@op("inputs: N * T -> output: T", T=INEXACT | INDICES, widen=True)
def Einsum(inputs: list[Array], *, equation: str) -> Array:
    """Only the axes under an ellipsis broadcast. A label twice in the result makes a diagonal."""
    operands, letters, labels = _plan(equation, *[x.shape for x in inputs])
    product = operands[0].prepare(inputs[0])
    if len(inputs) == 2:
        other = operands[1].prepare(inputs[1])
        product = product * other if product.shape[-1] == 1 else product @ other
        product = product.reshape(labels.shape(letters))
    if len(labels.result) == len(letters):
        return product.transpose(_order(letters, labels.result))
    output = np.zeros(labels.shape(labels.result), product.dtype)
    np.einsum(f"{labels.result}->{letters}", output)[...] = product
    return output


@Einsum.check
def _einsum_check(*, equation: str, N: int) -> None:
    if (count := len(_parse(equation)[0])) != N:
        raise invalid(f"the equation {equation!r} needs {count} inputs, got {N}")


@Einsum.shape
def _einsum_shape(inputs: list[Spec], *, equation: str) -> Shape:
    terms, result = _parse(equation)
    sizes: dict[str, Dimension] = {}
    batches: list[Shape] = []
    for term, x in zip(terms, inputs, strict=True):
        before, ellipsis, after = term.partition("...")
        what = f"the input for {term!r}"
        shape = x.at_least(len(before + after), what) if ellipsis else x.dims(len(term), what)
        if shape is None:
            batches.append(None)
            continue
        end = len(shape) - len(after)
        batches.append(shape[len(before) : end])
        for letter, size in zip(before + after, shape[: len(before)] + shape[end:], strict=True):
            sizes[letter] = merge(sizes.get(letter), size, f"the sizes for {letter!r}")
    batch = broadcast(*batches)
    before, ellipsis, after = result.partition("...")
    if batch and not ellipsis:
        raise invalid(f"the result must have an ellipsis for the axes {describe(batch)}")
    if batch is None and ellipsis:
        return None
    middle: Dimensions = batch or ()
    return (*map(sizes.get, before), *middle, *map(sizes.get, after))


@Einsum.expand
def _einsum_expand(inputs: list[Any], *, equation: str) -> Any:
    labels = _labels(equation, [x.static for x in inputs])
    result = labels.result
    if any(len(set(term)) < len(term) for term in (*labels.terms, result)):
        return None
    kept = [labels.kept(position) for position in range(len(inputs))]
    core_equation = f"{','.join(kept)}->{result}"
    contracts = any(letter not in result for letter in kept[0])
    if contracts and equation == core_equation:
        return None
    operands = []
    for x, term, letters in zip(inputs, labels.terms, kept, strict=True):
        x = raw.Reshape(x, labels.shape(term))
        if alone := [axis for axis, letter in enumerate(term) if letter not in letters]:
            x = raw.Sum(x, alone)
        if not contracts:
            x = raw.Transpose(x, [letters.index(each) for each in result if each in letters])
            x = raw.Reshape(x, [labels.sizes[each] if each in letters else 1 for each in result])
        operands.append(x)
    if contracts:
        return raw.Einsum(operands, equation=core_equation)
    return operands[0] * operands[1] if len(operands) == 2 else operands[0]


@functools.lru_cache(maxsize=256)
def _spelled_out(equation: str, *shapes: Shape) -> tuple[list[str], str]:
    """The terms and the result, with letters for the ellipsis if it surely does not broadcast."""
    terms, result = _parse(equation)
    if "..." not in result or not any("..." in term for term in terms):
        return [term.replace("...", "") for term in terms], result.replace("...", "")
    batches: list[Dimensions] = []
    for term, shape in zip(terms, shapes, strict=True):
        before, ellipsis, after = term.partition("...")
        if ellipsis and shape is None:
            return terms, result
        batches.append(shape[len(before) : len(shape) - len(after)] if ellipsis and shape else ())
    if len(batches) == 2:
        shared = zip(*map(reversed, batches), strict=False)
        if any(left is None or left != right for left, right in shared):
            return terms, result
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    letters = spare[: max(map(len, batches))]
    pairs = zip(terms, batches, strict=True)
    terms = [term.replace("...", letters[len(letters) - len(batch) :]) for term, batch in pairs]
    return terms, result.replace("...", letters)


def _sizes(x: Any, term: str, letters: str) -> Any:
    """The sizes of some of an operand's labelled axes, as a vector."""
    before, _, after = term.partition("...")
    axes = [
        before.index(each) if each in before else after.index(each) - len(after) for each in letters
    ]
    if (dims := dims_of(x)) is not None and None not in (known := [dims[axis] for axis in axes]):
        return np.array(known, np.int32)
    return convert([shape_of(x)[axis] for axis in axes], dtypes.int32)


def _operand_gradient(x: Any, term: str, sources: list[Any], source_terms: list[str]) -> Any:
    """From the result's gradient and the other operand. A label twice in `term` is a diagonal."""
    written = ",".join(source_terms)
    letters = dict.fromkeys(term.replace("...", ""))
    kept = "".join(each for each in letters if each in written)
    alone = "".join(each for each in letters if each not in written)
    if "..." in written:
        found = Einsum(sources, equation=f"{written}->...{kept}")
        before, ellipsis, after = term.partition("...")
        batch = (
            shape_of(x)[len(before) : -len(after) or None] if ellipsis else np.zeros(0, np.int32)
        )
        shape = raw.ConcatV2([batch, _sizes(x, term, kept)], 0)
        axes, _ = raw.BroadcastGradientArgs(shape, shape_of(found))
        found, kept = raw.Reshape(raw.Sum(found, axes), shape), ellipsis + kept
    elif alone:
        found = Einsum(sources, equation=f"{written}->{kept}")
    else:
        return Einsum(sources, equation=f"{written}->{term}")
    ones = raw.Fill(_sizes(x, term, alone), convert(1, x.dtype))
    return raw.Reshape(Einsum([found, ones], equation=f"{kept},{alone}->{term}"), shape_of(x))


@Einsum.gradient("inputs")
def _einsum_gradient(grad: Any, inputs: list[Any], *, equation: str) -> list[Any]:
    terms, result = _spelled_out(equation, *map(dims_of, inputs))
    if len(inputs) == 1:
        return [_operand_gradient(inputs[0], terms[0], [grad], [result])]
    return [
        _operand_gradient(x, term, [grad, conjugate(other)], [result, other_term])
        for x, term, other, other_term in zip(inputs, terms, inputs[::-1], terms[::-1], strict=True)
    ]
