"""Factorizations, systems of equations, and the diagonals of matrices."""
