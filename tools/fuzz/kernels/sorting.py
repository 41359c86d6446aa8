"""Cases for the kernels that sort, search and suppress boxes."""

import numpy as np

from graphrt.ir import dtypes
from tools.fuzz.kernels.draws import chance, ints, number, pick, shape
from tools.fuzz.kernels.nodes import Case, Node

_NUMBERS = (dtypes.float32, dtypes.float64, *dtypes.INDEX)


def ranked(rng, dims, dtype):
    """With ties, zeros of both signs, infinities and NaN; or with only last bits apart."""
    if dtype.is_integer:
        whole = rng.integers(-(2**63), 2**63, dims) >> pick(rng, 0, 40, 56, 62)
        return np.asarray(whole).astype(dtype.numpy)
    x = np.asarray(rng.normal(size=dims) * pick(rng, 2, 40, 4000)).round()
    if chance(rng, 0.2):
        x = 1 + x * 2.0**-50
    odd = rng.choice([np.inf, -np.inf, np.nan, -np.nan], dims)
    return np.where(rng.random(dims) < pick(rng, 0, 0.02, 0.9), odd, x).astype(dtype.numpy)


def _rows(rng):
    return ranked(rng, shape(rng, 1, 3), pick(rng, *dtypes.REAL, *_NUMBERS))


def top_k(rng):
    x = _rows(rng)
    k = ints(rng, pick(rng, min(x.shape[-1], 3), number(rng, 0, x.shape[-1]), x.shape[-1]))
    if dtypes.as_dtype(x.dtype).is_floating and chance(rng, 0.3):
        return Case(Node("Neg", Node("TopKV2", Node("Neg", x), k).output(0)))
    top = Node("TopKV2", x, k, index_type=pick(rng, *dtypes.INDEX))
    return Case(pick(rng, top, top.output(0)))


def nth_element(rng):
    x = ranked(rng, shape(rng, 1, 3, 1), pick(rng, *dtypes.REAL))
    return Case(Node("NthElement", x, np.int32(rng.integers(x.shape[-1])), reverse=chance(rng)))


def where(rng):
    marks = np.asarray(rng.random(shape(rng)) < pick(rng, 0, 0.02, 0.5, 1))
    return Case(Node("Where", marks.astype(pick(rng, dtypes.bool_, dtypes.int8, *_NUMBERS).numpy)))


def unique(rng):
    x = ranked(rng, shape(rng, 1, 1), pick(rng, *dtypes.REAL))
    axis = pick(rng, [], [], [ints(rng, pick(rng, [], [0], [-1]))])
    op_type = pick(rng, "Unique", "UniqueWithCounts") + "V2" * len(axis)
    return Case(Node(op_type, x, *axis, out_idx=pick(rng, *dtypes.INDEX)))


def bound(rng):
    dims, dtype = shape(rng, 2, 2), pick(rng, *_NUMBERS)
    rows, values = np.split(ranked(rng, dims, dtype), [number(rng, 0, dims[1])], 1)
    op_type, rows = pick(rng, "LowerBound", "UpperBound"), pick(rng, np.sort(rows), rows)
    return Case(Node(op_type, rows, values, out_type=pick(rng, *dtypes.INDEX)))


def in_top_k(rng):
    x, k = ranked(rng, shape(rng, 2, 2), dtypes.float32), number(rng, 0, 9)
    targets = ints(rng, rng.integers(-1, x.shape[1] + 1, len(x)))
    if chance(rng):
        return Case(Node("InTopK", x, targets, k=k))
    return Case(Node("InTopKV2", x, targets, targets.dtype.type(k)))


def beam_search(rng):
    dims = [number(rng, 1, 6), number(rng, 1, 3), number(rng, 2, 5)]
    logits = rng.normal(size=dims).astype(pick(rng, "f", "d"))
    paths = pick(rng, 1, 1, 2)  # an empty sequence has only one
    lengths = rng.integers(paths - 1, dims[0] + 1, dims[1]).astype(np.int32)
    settings = {"beam_width": pick(rng, paths, 2, 5, 30), "top_paths": paths}
    found = Node("CTCBeamSearchDecoder", logits, lengths, **settings, merge_repeated=chance(rng))
    return Case(found, tolerance=1e-5)


def _rounded(rng, *dims):
    return rng.normal(size=dims).round(1).astype("f")


def _thresholds(rng):
    return np.float32([pick(rng, 0, 0.3, 0.5, 1), pick(rng, -np.inf, 0, 0.5)])


def suppression(rng):
    count, version = pick(rng, 0, 1, 10, 300, 1500), number(rng, 1, 5)
    inputs = [_rounded(rng, count, 4), _rounded(rng, count), np.int32(pick(rng, 0, 5, 60, 999))]
    settings = [*_thresholds(rng), np.float32(0)][: (0, 1, 2, 2, 3)[version - 1]]
    attrs = {"pad_to_max_output_size": chance(rng)} if version > 3 else {}
    return Case(
        Node("NonMaxSuppression" + f"V{version}" * (version > 1), *inputs, *settings, **attrs)
    )


def soft_suppression(rng):
    """Few are chosen, since the last bits of a score would decide between near ties."""
    count = pick(rng, 0, 1, 10, 300, 1500)
    inputs = [
        rng.normal(size=(count, 4)).astype("f"),
        _rounded(rng, count),
        np.int32(number(rng, 0, 20)),
    ]
    settings = [*_thresholds(rng), np.float32(pick(rng, 0.1, 0.5))]
    padded = chance(rng)
    return Case(
        Node("NonMaxSuppressionV5", *inputs, *settings, pad_to_max_output_size=padded),
        tolerance=1e-5,
    )


def combined_suppression(rng):
    batch, count, classes = pick(rng, 0, 1, 1, 3), pick(rng, 0, 1, 10, 300), pick(rng, 1, 2, 9)
    boxes = _rounded(rng, batch, count, pick(rng, 1, classes), 4)
    limits = [np.int32(pick(rng, 1, 3, 40, 999)) for _ in range(2)]
    inputs = [boxes, _rounded(rng, batch, count, classes), *limits, *_thresholds(rng)]
    attrs = {"pad_per_class": chance(rng), "clip_boxes": chance(rng)}
    return Case(Node("CombinedNonMaxSuppression", *inputs, **attrs))


DRAWS = [
    top_k,
    nth_element,
    where,
    unique,
    bound,
    in_top_k,
    beam_search,
    suppression,
    soft_suppression,
    combined_suppression,
]
