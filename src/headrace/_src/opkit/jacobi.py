"""The SVD of small real matrices by two-sided Jacobi rotations.

Singular vectors are unique only up to sign. This method gives the signs that TensorFlow gives for
such matrices, and LAPACK's does not.
"""

import numpy as np

from headrace._src.base.dtypes import Array

MOST_COLUMNS = 15  # TensorFlow takes another method for wider matrices.
_MOST_SWEEPS = 60  # About 8 are needed.


def jacobi_svd(matrices: Array, is_full: bool) -> tuple[Array, Array, Array]:
    """The singular values and the left and right vectors of finite matrices that are not empty."""
    *batch, rows, columns = matrices.shape
    work = matrices.reshape(-1, rows, columns).astype(np.float64)
    scale = np.abs(work).max((1, 2), keepdims=True)
    scale[scale == 0] = 1
    work /= scale
    size = min(rows, columns)
    if rows > columns:
        left, work, right = _pivoted_qr(work, is_full)
    elif rows < columns:
        right, work, left = _pivoted_qr(work.swapaxes(1, 2), is_full)
        work = work.swapaxes(1, 2)
    else:
        left = right = np.broadcast_to(np.eye(size), work.shape)
    left_turn, diagonal, right_turn = _diagonalised(work, np.finfo(matrices.dtype).eps)
    left_turn *= np.where(diagonal < 0, -1, 1)[:, None]
    order = np.argsort(-np.abs(diagonal), 1, kind="stable")
    values = np.take_along_axis(np.abs(diagonal), order, 1) * scale[:, 0]

    def turned(basis: Array, turn: Array) -> Array:
        vectors = basis[..., :size] @ np.take_along_axis(turn, order[:, None], 2)
        return np.concatenate((vectors, basis[..., size:]), 2).reshape(*batch, *basis.shape[1:])

    return values.reshape(*batch, size), turned(left, left_turn), turned(right, right_turn)


def _pivoted_qr(tall: Array, is_full: bool) -> tuple[Array, Array, Array]:
    """Q, the square R and a permutation P with tall = Q R P', taking the longest column next."""
    count, _, size = tall.shape
    each, rest = np.arange(count), tall.copy()
    permutation = np.zeros((count, size, size))
    for place in range(size):
        squares = np.where(permutation.any(2), -1, np.square(rest).sum(1))
        longest = squares.argmax(1)
        permutation[each, longest, place] = 1
        column = rest[each, :, longest][..., None]
        square = np.maximum(squares[each, longest], np.finfo(np.float64).tiny)
        rest -= column * (column.swapaxes(1, 2) @ rest / square[:, None, None])
    q, r = np.linalg.qr(tall @ permutation, "complete" if is_full else "reduced")
    return q, r[:, :size], permutation


def _diagonalised(square: Array, epsilon: float) -> tuple[Array, Array, Array]:
    """U, a diagonal and V with square = U diagonal V'."""
    count, size, _ = square.shape
    # With U' beside the matrix and V below it, one rotation of rows or columns updates both.
    whole = np.zeros((count, 2 * size, 2 * size))
    whole[:, :size, :size] = square
    whole[:, :size, size:] = whole[:, size:, :size] = np.eye(size)
    work = whole[:, :size, :size]
    diagonal = np.einsum("bii->bi", work)
    for _ in range(_MOST_SWEEPS):
        negligible = np.abs(diagonal).max(1) * (epsilon / 2)
        is_done = True
        for p in range(1, size):
            for q in range(p):
                is_large = np.maximum(abs(work[:, p, q]), abs(work[:, q, p])) > negligible
                if is_large.any():
                    is_done = False
                    pair = slice(p, q - 1 if q else None, q - p)
                    left, right = _angles(work[:, pair, pair]) * is_large
                    whole[:, pair] = _rotation(left) @ whole[:, pair]
                    whole[:, :, pair] = whole[:, :, pair] @ _rotation(right)
        if is_done:
            break
    return whole[:, :size, size:].swapaxes(1, 2), diagonal, whole[:, size:, :size]


def _angles(blocks: Array) -> Array:
    """The turns from the left and the right that make 2x2 blocks diagonal, the right one small."""
    (a, b), (c, d) = blocks.transpose(1, 2, 0)
    symmetrising = np.arctan2(c - b, a + d)
    # The sum of the two turns is fixed, up to a half turn, by the part that is a reflection.
    doubled = np.arctan2(b + c, a - d) - symmetrising
    right = -np.arctan(np.tan(doubled)) / 2
    return np.array((symmetrising - right, right))


def _rotation(angles: Array) -> Array:
    cosine, sine = np.cos(angles), np.sin(angles)
    return np.array(((cosine, sine), (-sine, cosine))).transpose(2, 0, 1)
