"""The inverse of a kernel matrix, and the ridge solution, kept current as rows come and go."""

import numpy as np

from protocall.indexing.growing import Growing
from protocall.models.encoder import Array

LEAF = STRIP = 128
PANEL = 384


def inverse_root(matrix: Array) -> Array:
    """Overwrite a positive definite matrix with the inverse of its lower Cholesky factor.

    SciPy's LAPACK would hold the GIL for seconds here, which would stall a worker's event loop
    and heartbeats. NumPy's products release it.
    """
    if len(matrix) <= LEAF:
        matrix[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
        return matrix
    half = len(matrix) // 2
    top = inverse_root(matrix[:half, :half])
    left = _triangular_times(top, matrix[half:, :half].T).T
    matrix[half:, half:] -= left @ left.T
    bottom = inverse_root(matrix[half:, half:])
    left = _triangular_times(bottom, left)
    for at in range(0, half, PANEL):
        matrix[half:, at : min(at + PANEL, half)] = -(left[:, at:] @ top[at:, at : at + PANEL])
    matrix[:half, half:] = 0
    return matrix


def _triangular_times(lower: Array, right: Array) -> Array:
    """By panels, which skip the zeros."""
    product = np.empty(right.shape)
    for at in range(0, len(lower), PANEL):
        np.matmul(
            lower[at : at + PANEL, : at + PANEL], right[: at + PANEL], product[at : at + PANEL]
        )
    return product


class RidgeSolution:
    """Holds P = (K + ridge)^-1 as R'R plus signed outer products, and `weights` = P Y.

    R is the inverse of the first matrix's Cholesky factor. Each later row added or removed is one
    more outer product, which costs a pass over R where a new factor would cost a pass per row.
    """

    def __init__(self, matrix: Array, targets: Array) -> None:
        """Overwrites `matrix`."""
        self._base, root = len(matrix), inverse_root(matrix)
        # Strips leave out R's empty half, and are still in cache for the second product with them.
        self._strips = [
            root[at : at + STRIP, : at + STRIP].copy() for at in range(0, len(root), STRIP)
        ]
        self._terms, self._signs = Growing(np.float64, self._base + 256), Growing(np.float64)
        self._targets = targets.astype(np.float64)
        self.diagonal = np.einsum("ij,ij->j", root, root)
        self.weights = self._times(self._targets)

    def __len__(self) -> int:
        return len(self.diagonal)

    def is_worn(self, more: int) -> bool:
        """Whether a fresh factor is cheaper than this many more updates."""
        return len(self._signs) + more > self._base // 3 + 16

    def held_out(self, rows: Array) -> Array:
        """Each row's scores, had that row never been there."""
        return np.asarray(self._targets[rows] - self.weights[rows] / self.diagonal[rows, None])

    def widen(self, columns: int) -> None:
        if extra := columns - self._targets.shape[1]:
            self._targets = np.pad(self._targets, [(0, 0), (0, extra)])
            self.weights = np.pad(self.weights, [(0, 0), (0, extra)])

    def add(self, kernel: Array, targets: Array) -> None:
        """`kernel` holds the new rows against the old and then themselves, ridge included."""
        old, count = len(self), len(kernel)
        across = self._times(kernel[:, :old].T)
        root = inverse_root(kernel[:, old:] - kernel[:, :old] @ across)
        terms = root @ np.hstack([-across.T, np.eye(count)])
        self._targets = np.vstack([self._targets, targets])
        self.weights = np.vstack([self.weights, np.zeros_like(targets)])
        self.diagonal = np.concatenate([self.diagonal, np.zeros(count)])
        self._extend(terms, +1)

    def remove(self, rows: Array) -> None:
        columns = self._columns(rows)
        self._extend(inverse_root(columns[rows]) @ columns.T, -1)

    def relabel(self, rows: Array, targets: Array) -> None:
        moved = (targets != self._targets[rows]).any(1)
        if moved.any():
            rows, targets = rows[moved], targets[moved]
            self.weights += self._columns(rows) @ (targets - self._targets[rows])
            self._targets[rows] = targets

    def _extend(self, terms: Array, sign: int) -> None:
        self.weights += sign * terms.T @ (terms @ self._targets)
        self.diagonal += sign * np.square(terms).sum(0)
        start, width = len(self._terms), self._terms.values.shape[1]
        self._terms.resize(start + len(terms), None if len(self) <= width else len(self) + 256)
        self._terms.values[start:, : len(self)] = terms
        self._signs.append(np.full(len(terms), sign))

    def _columns(self, rows: Array) -> Array:
        picks = np.zeros((len(self), len(rows)))
        picks[rows, np.arange(len(rows))] = 1
        return self._times(picks)

    def _times(self, right: Array) -> Array:
        terms = self._terms.values[:, : len(right)]
        product = terms.T @ (self._signs.values[:, None] * (terms @ right))
        for strip in self._strips:
            product[: strip.shape[1]] += strip.T @ (strip @ right[: strip.shape[1]])
        return np.asarray(product)
