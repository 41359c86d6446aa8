"""Algorithms on batches of matrices that NumPy lacks. Each loops over one axis, not the batch."""

from __future__ import annotations

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule
from graphrt.ir.values import Array
from graphrt.ops.linalg.pieces import check_interruptions

_NEGLIGIBLE = 1e-14  # as a share of a matrix's largest element


def adjoint(matrices: Array) -> Array:
    return matrices.conj().mT


def not_invertible() -> InvalidArgumentError:
    return InvalidArgumentError(
        "a matrix is not invertible.", "add a small multiple of the identity, or use MatrixSolveLs."
    )


def lu_factor(xp: ArrayModule, matrices: Array) -> tuple[Array, Array]:
    """For [batch, n, n]: both triangular factors in one array, and the order of the rows."""
    count, size, _ = matrices.shape
    factors, each = matrices.copy(), xp.arange(count)
    order = xp.tile(xp.arange(size), (count, 1))
    for k in range(size):
        check_interruptions()
        pivot = k + xp.argmax(xp.abs(factors[:, k:, k]), axis=1)
        for rows in (factors, order):
            rows[each, k], rows[each, pivot] = rows[each, pivot], rows[each, k]
        if not (xp.abs(factors[:, k, k]) > 0).all():
            raise not_invertible()
        rest = slice(k + 1, None)
        factors[:, rest, k] /= factors[:, k, k, None]
        factors[:, rest, rest] -= factors[:, rest, k, None] * factors[:, None, k, rest]
    return factors, order


def solve_lower(xp: ArrayModule, lower: Array, rhs: Array) -> Array:
    """Forward substitution, which reads only the lower triangle. Batch axes are broadcast."""
    batch = xp.broadcast_shapes(lower.shape[:-2], rhs.shape[:-2])
    solution = xp.empty(batch + rhs.shape[-2:], rhs.dtype)
    for k in range(lower.shape[-1]):
        check_interruptions()
        row = slice(k, k + 1)
        solved = lower[..., row, :k] @ solution[..., :k, :]
        solution[..., row, :] = (rhs[..., row, :] - solved) / lower[..., row, row]
    return solution


def square_root(xp: ArrayModule, matrices: Array) -> Array:
    """The principal root of finite matrices, as complex128, by way of a triangular form."""
    basis, upper = _schur(xp, matrices)
    root = xp.zeros_like(upper)
    size = upper.shape[-1]
    diagonal = xp.sqrt(xp.diagonal(upper, axis1=-2, axis2=-1))
    root[..., range(size), range(size)] = diagonal
    for offset in range(1, size):
        check_interruptions()
        rows, columns = xp.arange(size - offset), xp.arange(offset, size)
        solved = (root[..., : size - offset, :] * root[..., offset:].mT).sum(-1)
        missing = upper[..., rows, columns] - solved
        quotient = missing / (diagonal[..., rows] + diagonal[..., columns])
        root[..., rows, columns] = xp.where(missing == 0, 0, quotient)
    return basis @ root @ adjoint(basis)


def _schur(xp: ArrayModule, matrices: Array) -> tuple[Array, Array]:
    """A unitary Q and an upper triangular T for which Q T Q* gives `matrices`."""
    upper = matrices.astype(xp.complex128)
    basis = xp.zeros_like(upper) + xp.eye(upper.shape[-1])
    noise = _NEGLIGIBLE * xp.abs(upper).max(axis=(-2, -1))[..., None]
    for k in range(upper.shape[-1] - 1):
        check_interruptions()
        if (xp.abs(upper[..., k + 1 :, k]) <= noise).all():
            continue
        # Orthonormal eigenvectors clear every column at once, unless some are nearly parallel.
        rotation = xp.linalg.qr(xp.linalg.eig(upper[..., k:, k:])[1])[0]
        basis[..., k:] = basis[..., k:] @ rotation
        upper[..., k:] = upper[..., k:] @ rotation
        upper[..., k:, :] = adjoint(rotation) @ upper[..., k:, :]
    return basis, xp.triu(upper)
