"""Makes up inputs that a graph accepts."""

from __future__ import annotations

import io
import itertools
import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from graphrt import limits
from graphrt.cli.feeding import Feeds, by_tensor
from graphrt.cli.subject import Port, Subject
from graphrt.errors import InvalidArgumentError
from graphrt.ir import dtypes
from graphrt.ir.graph import Tensor
from graphrt.ir.subgraph import called_functions
from graphrt.ir.values import Array
from graphrt.optimizers.op_classes import CONVOLUTION, MATMUL

Result = TypeVar("Result")
Dims = tuple[int, ...]

_LENGTHS = (32, 224, 1)  # for unknown dimensions, in the order tried
_MOST_NODES_SEARCHED = 200
_MOST_DISTINCT_STRINGS = 1000
_WORDS = (b"the", b"quick", b"brown", b"fox", b"jumps", b"over", b"a", b"lazy", b"dog")
_SAMPLE_RATE = 16_000


def run_on_random_inputs(
    subject: Subject,
    given: Feeds,
    shapes: dict[Tensor, Dims],
    seed: int,
    run: Callable[[Feeds], Result],
) -> tuple[Feeds, Result]:
    """Call `run` on `given` and guesses at the other inputs, until the graph accepts one."""
    ports = subject.missing_inputs([*by_tensor(given), *shapes])
    ports += [Port.of(tensor) for tensor in shapes if tensor not in by_tensor(given)]
    if not ports:
        return given, run(given)
    names = {port.tensor: port.name for port in subject.inputs}
    ports = [port._replace(name=names.get(port.tensor, port.name)) for port in ports]
    guesses = [[shapes[p.tensor]] if p.tensor in shapes else _shape_guesses(p) for p in ports]
    needed = list(subject.needed_nodes(by_tensor(given)))
    op_types = {op.type for op in needed}
    op_types.update(op.type for function in called_functions(needed) for op in function.graph)
    refusals = []
    for dims, lowest in _attempts(guesses, any(p.tensor.dtype.is_integer for p in ports)):
        rng = np.random.default_rng(seed)
        made = {p: _values(p, d, lowest, op_types, rng) for p, d in zip(ports, dims, strict=True)}
        try:
            return given | made, run(given | made)
        except InvalidArgumentError as error:
            error.details += [
                f"{p.name!r} was random, of shape {list(made[p].shape)}" for p in made
            ]
            refusals.append(error)
    refusals[0].fix = "give shapes with --shape NAME=1,2,3, or values with --feed NAME=FILE.npy."
    raise refusals[0]


def _attempts(guesses: list[list[Dims]], has_integers: bool) -> Iterator[tuple[list[Dims], int]]:
    """A shape for each input, and the lowest integer: 1 suits a divisor where 0 does not."""
    rounds = range(max(map(len, guesses)))
    rows = dict.fromkeys(tuple(each[i % len(each)] for each in guesses) for i in rounds)
    for lowest, row in itertools.product((0, 1) if has_integers else (0,), rows):
        yield list(row), lowest


def _shape_guesses(port: Port) -> list[Dims]:
    """The same number for every input, so that those which must agree do."""
    width, rank = _first_weights(port.tensor)
    if port.tensor.dtype is dtypes.string:
        width, rank = None, 0
    elif port.tensor.dtype in dtypes.INDEX:  # ids, which are looked up rather than multiplied
        width, rank = None, min(rank, 2)
    guesses = []
    for length in _LENGTHS:
        for guessed_rank, batch in itertools.product((rank, 0, 1, 2, 3, 4), (1, length)):
            dims = (None,) * guessed_rank if port.shape.dims is None else port.shape.dims
            fills = [batch, *[length] * len(dims)][: len(dims)]
            if len(dims) == 3 and dims[:2] == (None, None) and dims[2] in (1, 3, 4):
                fills[0] = length  # one image, with no batch axis
            if len(dims) > 1:
                fills[-1] = width or length
            if len(dims) > 3:
                fills[0] = 1
            guesses.append(tuple(f if d is None else d for d, f in zip(dims, fills, strict=True)))
    return guesses


def _first_weights(tensor: Tensor) -> tuple[int | None, int]:
    """The channels and the rank that the nearest product or convolution after `tensor` takes."""
    queue, seen = [tensor], {tensor.op}
    for current in itertools.islice(queue, _MOST_NODES_SEARCHED):
        for op in current.consumers():
            is_weighted = op.type in MATMUL or op.type in CONVOLUTION
            if is_weighted and len(op.inputs) == 2 and (op.inputs[1].shape.rank or 0) >= 2:
                weights = op.inputs[1].shape
                return weights[-1 if op.attrs.get("transpose_b") else -2], len(weights)
            if op not in seen:
                seen.add(op)
                queue.extend(op.outputs[:1])
    return None, 0


def _values(
    port: Port, dims: Dims, lowest: int, op_types: set[str], rng: np.random.Generator
) -> Array:
    dtype = port.tensor.dtype
    limits.check_tensor(dims, dtype.itemsize)
    if dtype is dtypes.string:
        count = min(math.prod(dims), _MOST_DISTINCT_STRINGS)
        return np.resize(np.array([_string(op_types, rng) for _ in range(count)], object), dims)
    if dtype is dtypes.bool_:  # a single one is most often "is training"
        return np.asarray(rng.random(dims) < 0.5 if dims else False)
    if dtype.is_integer:  # 0 and 1 are ids in any vocabulary; a single one is most often a count
        end = 256 if dtype is dtypes.uint8 else 2
        return np.asarray(rng.integers(lowest if dims else 1, end, dims), dtype.numpy)
    if not dtype.itemsize:
        raise InvalidArgumentError(
            f"there are no random values for {port.name!r}, which is a {dtype}.",
            "feed a later tensor with --feed NAME=FILE.npy.",
        )
    reals = rng.random(dims) if dims else rng.uniform(0.4, 0.6)  # a rate or a threshold
    return np.asarray(reals + 1j * rng.random(dims) if dtype.is_complex else reals, dtype.numpy)


def _string(op_types: set[str], rng: np.random.Generator) -> bytes:
    if "DecodeWav" in op_types:
        return _noise_wav(rng)
    if any(op_type.startswith("Parse") for op_type in op_types):
        return b""  # a protocol buffer with nothing set
    if "StringToNumber" in op_types:
        return b"%d" % rng.integers(10)
    count = 8 if any("Split" in op_type for op_type in op_types) else 1
    return b" ".join(_WORDS[index] for index in rng.integers(len(_WORDS), size=count))


def _noise_wav(rng: np.random.Generator) -> bytes:
    import wave

    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes(rng.integers(-3000, 3000, _SAMPLE_RATE, np.int16).tobytes())
    return buffer.getvalue()
