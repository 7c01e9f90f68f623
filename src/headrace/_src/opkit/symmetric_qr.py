"""Eigenvectors of small real symmetric matrices by implicit QR steps with Wilkinson's shift.

An eigenvector is unique only up to sign. This method nearly always gives the sign that TensorFlow
gives, and LAPACK's does not. The sign turns on how many steps are taken, so the steps are computed
in the matrix's own precision.
"""

import numpy as np

from headrace._src.base.dtypes import Array

_MOST_ROWS = 16  # These loops are Python's, so larger problems are left to LAPACK.
_MOST_ELEMENTS = 512
_MOST_STEPS_PER_ROW = 30  # About 2 are needed.


def is_small(matrices: Array) -> bool:
    is_few = 0 < matrices.size <= _MOST_ELEMENTS and matrices.shape[-1] <= _MOST_ROWS
    return is_few and matrices.dtype.kind == "f"


def eigenvectors(lower: Array) -> Array:
    """As columns, by rising eigenvalue, from the lower triangle of one finite matrix."""
    matrix = lower + np.tril(lower, -1).T
    diagonal, beside, basis = _tridiagonal(matrix / (np.abs(matrix).max() or 1))
    epsilon, end = np.finfo(lower.dtype).eps, len(matrix) - 1
    for _ in range(_MOST_STEPS_PER_ROW * len(matrix)):
        beside[(beside / epsilon) ** 2 <= np.abs(diagonal[:-1]) + np.abs(diagonal[1:])] = 0
        while end and not beside[end - 1]:
            end -= 1
        if not end:
            return basis[:, _rising_order(diagonal)]
        start = end - 1
        while start and beside[start - 1]:
            start -= 1
        _step(diagonal[start : end + 1], beside[start:end], basis[:, start : end + 1])
    return np.linalg.eigh(lower)[1]


def _rising_order(values: Array) -> Array:
    """By selection, which decides the order of equal values."""
    order = np.arange(len(values))
    for place in range(len(values)):
        least = place + values[order[place:]].argmin()
        order[place], order[least] = order[least], order[place]
    return order


def _tridiagonal(matrix: Array) -> tuple[Array, Array, Array]:
    """The two diagonals of Q' matrix Q, and Q, by Householder reflections."""
    identity = np.eye(len(matrix), dtype=matrix.dtype)
    basis = identity.copy()
    for column in range(len(matrix) - 2):
        normal = matrix[:, column].copy()
        normal[: column + 1] = 0
        rest = normal[column + 2 :]
        if rest @ rest <= np.finfo(matrix.dtype).tiny:
            continue
        length = np.sqrt(normal @ normal)
        normal[column + 1] += length if normal[column + 1] >= 0 else -length
        mirror = identity - np.outer(normal, 2 * normal / (normal @ normal))
        matrix, basis = mirror @ matrix @ mirror, basis @ mirror
    return matrix.diagonal().copy(), matrix.diagonal(-1).copy(), basis


def _step(diagonal: Array, beside: Array, basis: Array) -> None:
    """Chase one bulge down a block that has no zero beside its diagonal, in place."""
    half, last = (diagonal[-2] - diagonal[-1]) / 2, beside[-1]
    drop = last * last / (half + np.copysign(np.hypot(half, last), half)) if half else abs(last)
    lead, bulge = diagonal[0] - (diagonal[-1] - drop), beside[0]
    for k in range(len(beside)):
        if not bulge:
            return
        length = np.hypot(lead, bulge)
        cos, sin = lead / length, bulge / length
        first, second, cross = diagonal[k], diagonal[k + 1], beside[k]
        upper, lower = cos * cross - sin * first, cos * second - sin * cross
        diagonal[k] = cos * (cos * first + sin * cross) + sin * (cos * cross + sin * second)
        diagonal[k + 1] = cos * lower - sin * upper
        lead = beside[k] = cos * upper + sin * lower
        if k:
            beside[k - 1] = length
        if k + 1 < len(beside):
            bulge = sin * beside[k + 1]
            beside[k + 1] *= cos
        basis[:, k : k + 2] = basis[:, k : k + 2] @ np.array([[cos, -sin], [sin, cos]])
