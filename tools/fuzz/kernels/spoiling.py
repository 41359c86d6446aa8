"""Harms that make a valid case empty, mismatched, huge or not finite."""

import numpy as np

from tools.fuzz.kernels.draws import chance, number, pick

_SMALL = [-9, -2, -1, 0, 0, 1, 2, 3, 9, 64]
_HUGE = [
    2**14,
    2**24,
    2**30 - 1,
    2**30,
    2**31 - 1,
    -(2**31),
    2**32,
    2**43,
    2**62,
    2**63 - 1,
    -(2**63),
]
_FLOATS = [np.nan, np.inf, -np.inf, -0.0, 3e38, -3e38, 1e10, -1.0]
_VAST = [2**12, 2**23, 2**31, 2**40, 2**58]  # beside a size of 0


def spoil(rng, case):
    """Harm an attribute or an input in place."""
    attrs = [
        (node.attrs, name)
        for node in case.nodes
        if isinstance(node.op, str)
        for name, value in node.attrs.items()
        if isinstance(value, int | float | list) and not isinstance(value, bool)
    ]
    if attrs and chance(rng, 0.35):
        held, name = pick(rng, *attrs)
        held[name] = _spoiled_attr(rng, held[name])
        return
    harm = _retyped if chance(rng, 0.15) else spoiled_values
    for leaf, value in harm(rng, {leaf: leaf.value for leaf in case.leaves}).items():
        leaf.value = value


def spoiled_values(rng, values):
    """A copy of the dict with one array harmed, or with one size changed wherever it stands."""
    sizes = [size for array in values.values() for size in array.shape]
    if sizes and chance(rng, 0.35):
        old = pick(rng, *sizes)
        new = pick(rng, 0, 0, 1, old + 1, old + 1, max(old - 1, 0), old // 2, min(2 * old, 70))
        return {key: _with_size(rng, array, old, new) for key, array in values.items()}
    key = pick(rng, *values)
    array = values[key]
    can_change = array.size and array.dtype.kind in "if"
    is_kept_in_shape = can_change and chance(rng, 0.8 if array.size <= 16 else 0.4)
    return values | {key: (_with_element if is_kept_in_shape else _reshaped)(rng, array)}


def _retyped(rng, values):
    """One integer array, or all arrays of one dtype, in a dtype that kernels may not expect."""
    chosen = pick(rng, *values)
    old = values[chosen].dtype
    if old.kind == "i":
        new = pick(rng, "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
        keys = [chosen] if chance(rng) else [key for key in values if values[key].dtype == old]
    else:
        new = pick(rng, "float16", "float32", "float64")
        keys = [key for key in values if values[key].dtype == old and old.kind == "f"]
    with np.errstate(all="ignore"):
        return values | {key: values[key].astype(new) for key in keys if values[key].size}


def _integer(rng):
    return pick(rng, *pick(rng, _SMALL, _HUGE))


def _spoiled_attr(rng, old):
    if isinstance(old, float):
        return pick(rng, 0.0, *_FLOATS)
    if not isinstance(old, list):
        return _integer(rng)
    if not old or chance(rng, 0.1):
        return pick(rng, old[1:], [*old, 1])
    # The ends of a window's list are for the batch and channels, and are refused at once.
    at = number(rng, len(old) // 4, len(old) - 1 - len(old) // 4)
    return [*old[:at], _integer(rng), *old[at + 1 :]]


def _with_element(rng, array):
    changed = array.copy()
    if array.dtype.kind == "f":
        element = pick(rng, *_FLOATS)
    else:
        bounds = np.iinfo(array.dtype)
        element = min(max(_integer(rng), bounds.min), bounds.max)
    with np.errstate(all="ignore"):
        changed.reshape(-1)[slice(None) if chance(rng, 0.2) else rng.integers(array.size)] = element
    return changed


def _with_size(rng, array, old, new):
    dims = [new if size == old else size for size in array.shape]
    if new == 0 and 0 in dims and len(dims) > 1 and chance(rng, 0.2):
        dims[number(rng, 1, len(dims) - 1)] *= pick(rng, *_VAST)
    return _filled(array, dims)


def _reshaped(rng, array):
    dims = list(array.shape)
    at = number(rng, 0, len(dims))
    vast = pick(rng, *_VAST)
    dims[at : at + pick(rng, 0, 1, 1)] = pick(rng, [], [0], [1], [2], [3], [1] * 7)
    if array.ndim > 1 and chance(rng, 0.25):
        dims = list(rng.permutation([0, vast, *[1] * (array.ndim - 2)]))
    return _filled(array, dims)


def _filled(array, dims):
    """`array` cut or repeated to `dims`, or as it is if that would be large."""
    count, extent = (np.prod(sizes, dtype=float) for sizes in (dims, [d or 1 for d in dims]))
    if count > 1 << 19 or extent * array.itemsize >= 2**63:
        return array
    source = array if array.size else np.full(1, b"" if array.dtype == object else 1, array.dtype)
    return np.resize(source, dims) if count else np.empty(dims, array.dtype)
