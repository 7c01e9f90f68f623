"""The order and phases of a small real matrix's eigenpairs, from its real Schur form.

Neither is fixed by the mathematics. Francis's QR steps without balancing nearly always give
TensorFlow's order, and mostly its phases for up to four rows. The numbers themselves stay LAPACK's.
"""

import numpy as np

from headrace._src.base.dtypes import Array

_MOST_STEPS = 10  # For one eigenvalue. A matrix that needs more keeps LAPACK's order.


def eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """The values, and the vectors as columns, of one finite real matrix."""
    values, vectors = (each.astype(complex) for each in np.linalg.eig(matrix))
    scale = np.abs(matrix).max() or 1
    form, basis = matrix / scale, np.eye(len(matrix), dtype=matrix.dtype)
    if not _reduce(form, basis):
        return values, vectors
    # In the Schur basis, the last entry of each vector that is not zero is positive, or else is
    # imaginary with the sign of its value's imaginary part.
    wanted, ends = form.diagonal().astype(complex), basis.astype(complex)
    for row in np.flatnonzero(form.diagonal(-1)):
        half, square = _discriminant(form[row : row + 2, row : row + 2])
        turns = np.array([1j, -1j])
        wanted[row : row + 2] = form[row + 1, row + 1] + half + turns * np.sqrt(abs(square))
        ends[:, row : row + 2] = basis[:, row + 1, None] * turns
    left, order = list(range(len(matrix))), []
    for value in wanted * scale:
        order.append(left.pop(np.abs(values[left] - value).argmin()))
    vectors = vectors[:, order]
    overlaps = (ends.conj() * vectors).sum(0)
    overlaps[np.abs(overlaps) < 1e-100] = 1
    return values[order], vectors * (overlaps.conj() / np.abs(overlaps))


def _reduce(form: Array, basis: Array) -> bool:
    """Make `form` upper triangular but for its complex pairs, in place. False if that fails."""
    size, epsilon = len(form), np.finfo(form.dtype).eps
    for column in range(size - 2):
        _reflect(form, basis, column + 1, form[column + 1 :, column])
        form[column + 2 :, column] = 0
    end, steps, least = size - 1, 0, np.abs(form).sum() * epsilon**2
    while end > 0 and steps <= _MOST_STEPS:
        sizes = np.abs(form.diagonal())
        is_small = np.abs(form.diagonal(-1)) <= np.maximum(
            (sizes[:-1] + sizes[1:]) * epsilon, least
        )
        start = int(max(np.flatnonzero(is_small[:end]) + 1, default=0))
        if start:
            form[start, start - 1] = 0
        if end - start > 1:
            _step(form, basis, start, end)
            steps += 1
            continue
        if start < end:
            _split(form, basis, start)
        end, steps = start - 1, 0
    return end <= 0


def _step(form: Array, basis: Array, start: int, end: int) -> None:
    """Chase down the bulge that the last two rows' pair of shifts makes."""
    top = form[start : start + 3, start : start + 2]
    last, before = form[end, end] - top[0, 0], form[end - 1, end - 1] - top[0, 0]
    product = last * before - form[end, end - 1] * form[end - 1, end]
    first = [product / top[1, 0] + top[0, 1], top[1, 1] - top[0, 0] - last - before, top[2, 1]]
    _reflect(form, basis, start, np.array(first))
    for row in range(start + 1, end):
        _reflect(form, basis, row, form[row : min(row + 3, end + 1), row - 1])
        form[row + 1 :, row - 1] = 0


def _discriminant(block: Array) -> tuple[float, float]:
    half = (block[0, 0] - block[1, 1]) / 2
    return half, half * half + block[1, 0] * block[0, 1]


def _split(form: Array, basis: Array, row: int) -> None:
    """Rotate a block of two rows to a triangle, if its eigenvalues are real."""
    half, square = _discriminant(form[row : row + 2, row : row + 2])
    if square >= 0:
        cos, sin = half + np.sqrt(square) * (1 if half >= 0 else -1), form[row + 1, row]
        _turn(form, basis, row, np.array([[cos, -sin], [sin, cos]]) / np.hypot(cos, sin))
        form[row + 1, row] = 0


def _reflect(form: Array, basis: Array, row: int, vector: Array) -> None:
    """Change the basis so that `vector`, which starts at `row`, has only a first entry."""
    if vector[1:] @ vector[1:] > np.finfo(form.dtype).tiny:
        normal = vector.copy()
        normal[0] += np.sqrt(vector @ vector) * (1 if vector[0] >= 0 else -1)
        mirror = np.eye(len(normal)) - np.outer(normal, 2 * normal / (normal @ normal))
        _turn(form, basis, row, mirror)


def _turn(form: Array, basis: Array, row: int, turn: Array) -> None:
    span = slice(row, row + len(turn))
    form[span] = turn.T @ form[span]
    form[:, span] = form[:, span] @ turn
    basis[:, span] = basis[:, span] @ turn
