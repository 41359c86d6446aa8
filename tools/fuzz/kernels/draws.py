"""Random numbers, shapes and arrays for the cases."""

import numpy as np

DTYPES = ["float32"] * 4 + ["float64", "int32", "int64", "uint8", "float16", "complex128", "bool"]
NUMBERS = ["float32"] * 3 + ["float64", "int32", "int64"]
CHANNELS = [1, 1, 2, 3, 4, 5, 8, 10, 16, 19, 32, 40, 67]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def number(rng, least, most):
    return int(rng.integers(least, most + 1))


def ints(rng, values):
    return np.array(values, pick(rng, np.int32, np.int64))


def shape(rng, least_rank=0, most_rank=5, least_size=0):
    """Mostly small, and sometimes large enough for tiles, vectors and threads."""
    rank = number(rng, least_rank, most_rank)
    most = pick(rng, 3, 5, int(100_000 ** (1 / max(rank, 1.5))) * 2)
    return [pick(rng, least_size, 1, 2, 3, *[number(rng, 1, most)] * 12) for _ in range(rank)]


def data(rng, dims, dtype=None):
    dtype = dtype or pick(rng, *DTYPES)
    return np.asarray(rng.integers(0, 2 if dtype == "bool" else 1 << 10, dims)).astype(dtype)


def axis_of(rng, rank):
    return number(rng, -rank, rank - 1)


def resized(dims, axis, size):
    return [size if at == axis % len(dims) else old for at, old in enumerate(dims)]


def images(rng, least=1):
    sides = [number(rng, least, least + pick(rng, 3, 12, 40)) for _ in "yx"]
    return rng.normal(size=[number(rng, 1, 3), *sides, pick(rng, *CHANNELS)]).astype("f")


def small(rng, dims, dtype="float32"):
    """Whole numbers so small that their sums and products are exact in any order."""
    return np.asarray(
        rng.integers(0 if dtype == "bool" else -2, 2 + (dtype != "bool"), dims)
    ).astype(dtype)


def positive(rng, dims):
    return np.asarray(rng.uniform(0.25, 1, dims), np.float32)


def chance(rng, probability=0.5):
    return bool(rng.random() < probability)
