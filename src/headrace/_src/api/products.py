"""Products of matrices and tensors, and norms."""

import functools
import itertools
import math
import numbers
import re
from typing import Any

from headrace._src.api.arrays.filling import eye as eye
from headrace._src.api.casts import cast_dense
from headrace._src.api.integers import (
    counting,
    integers,
    is_integer,
    joined,
    positive_axis,
    product_of,
    reduced_axes,
    shape_parts,
)
from headrace._src.api.maths.reductions import root_of_sum
from headrace._src.api.overrides import overridable
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert, convert_alike
from headrace._src.core.registry import raw
from headrace._src.core.static import rank_of, shape_of, static_value
from headrace._src.core.tensor import Tensor

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")
_MIXABLE = {dtypes.float32, dtypes.bfloat16}


def _conjugate(x: Tensor) -> Tensor:
    return raw.Conj(x) if x._dtype.is_complex else x


@overridable
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of the matrices in the last two axes. The axes before them broadcast."""
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("a matrix may be transposed or adjoint, but not both")
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        a = convert(a)
        b = convert(b, hint=a.dtype)
    left, right = a._dims, b._dims
    if (left is not None and len(left) < 2) or (right is not None and len(right) < 2):
        raise ValueError(f"a and b need rank 2 or more, got the shapes {a.shape} and {b.shape}")
    widens = output_type is not None and not a.dtype == b.dtype == output_type
    if left is None or right is None or len(left) > 2 or len(right) > 2 or widens:
        a, b = _conjugate(a) if transpose_a else a, _conjugate(b) if transpose_b else b
        flags = {"adj_x": transpose_a or adjoint_a, "adj_y": transpose_b or adjoint_b}
        if widens:
            return raw.BatchMatMulV3(a, b, Tout=output_type, **flags)
        return raw.BatchMatMulV2(a, b, **flags)
    if a._dtype is not b._dtype and {a._dtype, b._dtype} == _MIXABLE:
        a, b = cast_dense(a, dtypes.float32), cast_dense(b, dtypes.float32)
    if not (transpose_a or transpose_b or adjoint_a or adjoint_b):
        return raw.MatMul.pair(a, b)
    a, b = _conjugate(a) if adjoint_a else a, _conjugate(b) if adjoint_b else b
    return raw.MatMul(
        a, b, transpose_a=transpose_a or adjoint_a, transpose_b=transpose_b or adjoint_b
    )


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """The sum of products over paired axes. A number n pairs a's last n with b's first n."""
    a, b = convert(a), convert(b)
    a_axes, b_axes = _paired_axes(a, axes)
    left, a_sizes = _as_matrix(a, a_axes, summed_first=False)
    right, b_sizes = _as_matrix(b, b_axes, summed_first=True)
    return raw.Reshape(raw.MatMul(left, right), joined(a_sizes, b_sizes))


def _paired_axes(a: Tensor, axes: Any) -> list[Any]:
    if isinstance(axes, Tensor):
        if (value := static_value(axes)) is None:
            return [raw.Reshape(cast_dense(axes, dtypes.int32)[side], [-1]) for side in (0, 1)]
        axes = value.tolist()
    if is_integer(axes):
        count, rank = int(axes), rank_of(a)
        if count < 0 or (type(rank) is int and count > rank):
            raise ValueError(f"axes must be from 0 to the rank of a, {a.ndim}; got {count}")
        return [counting(rank - count, rank), counting(0, count)]
    sides = [[int(side)] if is_integer(side) else list(map(int, side)) for side in axes]
    if len(sides) != 2 or len(sides[0]) != len(sides[1]):
        raise ValueError(f"axes must be a number, or two lists of one length; got {axes}")
    return sides


def _as_matrix(x: Tensor, summed: Any, summed_first: bool) -> tuple[Tensor, Any]:
    """x with its summed axes merged and its other axes merged, and the sizes of those others."""
    rank = rank_of(x)
    if type(rank) is int and type(summed) is list:
        summed, shape = [positive_axis(axis, rank) for axis in summed], shape_parts(x)
        free = [axis for axis in range(rank) if axis not in summed]
        groups = [(axes, [shape[axis] for axis in axes]) for axes in (free, summed)]
    else:
        summed = convert(summed, dtypes.int32)
        summed = raw.SelectV2(summed < 0, summed + rank, summed)
        free = raw.ListDiff(raw.Range(0, rank, 1), summed)[0]
        groups = [(axes, raw.GatherV2(shape_of(x), axes, 0)) for axes in (free, summed)]
    (front, rows), (back, columns) = groups[::-1] if summed_first else groups
    moved = raw.Transpose(x, joined(front, back))
    return raw.Reshape(moved, joined([product_of(rows), product_of(columns)])), groups[0][1]


@functools.lru_cache(maxsize=256)
def _parsed(equation: str) -> tuple[tuple[str, ...], str]:
    """The labels of each input and of the output, with one dot for an ellipsis."""
    if not (match := _EQUATION.fullmatch("".join(equation.split()))):
        raise ValueError(f"the equation must look like 'ij,jk->ik', got {equation!r}")
    inputs, output = match[1].replace("...", "."), match[2]
    if output is None:
        single = sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1)
        output = "." * ("." in inputs) + "".join(single)
    output = output.replace("...", ".")
    if len(set(output)) < len(output):
        raise ValueError(f"the output of {equation!r} has a label twice")
    if strays := set(output) - set(inputs) - {"."}:
        raise ValueError(
            f"the label {min(strays)} is in the output of {equation!r} but in no input"
        )
    return tuple(inputs.split(",")), output


def einsum(equation: str, *inputs: Any, **kwargs: Any) -> Tensor:
    """A sum of products in Einstein's notation, such as `ij,jk->ik`."""
    if unknown := kwargs.keys() - {"name", "optimize"}:
        raise TypeError(f"einsum has no argument {min(unknown)!r}")
    labels, output = _parsed(equation)
    if len(labels) != len(inputs):
        raise ValueError(f"{equation!r} needs {len(labels)} inputs, got {len(inputs)}")
    terms = list(zip(labels, convert_alike(*inputs), strict=True))
    while len(terms) > 2:
        terms = _with_cheapest_pair_joined(terms, output)
    return _contracted(terms, output)


def _contracted(terms: list[tuple[str, Tensor]], output: str) -> Tensor:
    equation = f"{','.join(labels for labels, _ in terms)}->{output}".replace(".", "...")
    return raw.Einsum([tensor for _, tensor in terms], equation=equation)


def _with_cheapest_pair_joined(
    terms: list[tuple[str, Tensor]], output: str
) -> list[tuple[str, Tensor]]:
    """One step of a greedy order: the pair with the smallest result is contracted."""
    sizes: dict[str, Any] = {}
    for labels, tensor in terms:
        before, _, after = labels.partition(".")
        dims = tensor._dims or ()
        sizes |= dict(zip(before, dims, strict=False))
        sizes |= dict(zip(after[::-1], dims[::-1], strict=False))

    def kept(pair: tuple[int, ...]) -> str:
        needed = "." + output + "".join(x for at, (x, _) in enumerate(terms) if at not in pair)
        return "".join(
            x for x in dict.fromkeys(terms[pair[0]][0] + terms[pair[1]][0]) if x in needed
        )

    def cost(pair: tuple[int, ...]) -> int:
        return math.prod(sizes.get(label) or 8 for label in kept(pair))  # 8: a guess.

    pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
    product = kept(pair), _contracted([terms[at] for at in pair], kept(pair))
    return [product, *(term for at, term in enumerate(terms) if at not in pair)]


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """A vector norm along one axis or of all the elements, or a matrix norm along two axes."""
    x = convert(tensor)
    if isinstance(axis, list | tuple) and len(axis) == 2:
        if not all(map(is_integer, axis)) or axis[0] == axis[1]:
            raise ValueError(f"a matrix norm needs two different axes, got {axis}")
        result = _matrix_norm(x, ord, *map(int, axis))
        return result if keepdims else raw.Squeeze(result, squeeze_dims=tuple(axis))
    if axis is not None and not is_integer(axis):
        raise ValueError(f"axis must be None, an integer or a pair of them, got {axis!r}")
    if ord != "euclidean" and not (isinstance(ord, numbers.Real) and float(ord) > 0):
        raise ValueError(f"a vector norm's ord must be 'euclidean' or positive, got {ord!r}")
    axes, keeps = reduced_axes(x, axis), bool(keepdims)
    if ord in ("euclidean", 2):
        return root_of_sum(x * _conjugate(x), axes, keeps)
    if ord in (1, math.inf):
        return (raw.Sum if ord == 1 else raw.Max)(abs(x), axes, keep_dims=keeps)
    return raw.Sum(abs(x) ** ord, axes, keep_dims=keeps) ** (1.0 / ord)


def _matrix_norm(x: Tensor, ord: Any, rows: int, columns: int) -> Tensor:
    """The norm, with both axes kept."""
    if ord in ("euclidean", "fro"):
        return root_of_sum(x * _conjugate(x), integers([rows, columns]), True)
    if ord in (1, math.inf):
        summed, other = (rows, columns) if ord == 1 else (columns, rows)
        return raw.Max(raw.Sum(abs(x), summed, keep_dims=True), other, keep_dims=True)
    if ord != 2:
        raise ValueError(
            f"a matrix norm's ord must be 'euclidean', 'fro', 1, 2 or inf, got {ord!r}"
        )
    rank = rank_of(x)
    pair = [positive_axis(rows, rank), positive_axis(columns, rank)]
    if type(rank) is int:
        order = joined([axis for axis in range(rank) if axis not in pair], pair)
    else:
        order = joined(raw.ListDiff(raw.Range(0, rank, 1), pair)[0], pair)
    singular = abs(raw.Svd(raw.Transpose(x, order), compute_uv=False)[0])
    greatest = raw.ExpandDims(raw.Max(singular, -1, keep_dims=True), -1)
    return raw.Transpose(greatest, raw.InvertPermutation(order))
