"""Searches for inputs on which a graph runs: the user's, and generated ones of several sizes."""

from __future__ import annotations

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.errors import DeadlineExceededError, Error, InvalidArgumentError, suggest
from graphrt.ir import dtypes, registry
from graphrt.ir.conversion import to_array
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.traits import NEXT_ITERATION, WHILE
from graphrt.ir.values import Array
from graphrt.ir.walk import ancestors, predecessors
from graphrt.optimizers.verifying import inputs
from graphrt.optimizers.verifying.harness import Harness, Results
from graphrt.optimizers.verifying.inputs import Dims, Style
from graphrt.optimizers.verifying.snapshots import Snapshot

_LAYOUTS_WANTED = 4
_LAYOUTS_TRIED = 80
_MOST_ELEMENTS = 1 << 18  # of an input whose size is ours to choose
_ELEMENTS_WANTED = 200  # small inputs are drawn again until a style has had this many
_MOST_DRAWS = 12
_FIRST_TIMEOUT, _LEAST_TIMEOUT = 2.0, 0.02  # in seconds, for a loop that an input makes endless
_MOST_TIMEOUTS = 3  # of one style

Layout = dict[str, Dims]


class Trial(NamedTuple):
    """`timeout` is long enough for any graph that is worth having in place of the first."""

    name: str
    inputs: dict[str, Array]
    timeout: float
    is_moderate: bool
    is_ordinary: bool


class Search:
    """`trials` are those on which the graph ran, or failed one of its own checks."""

    def __init__(
        self,
        snapshot: Snapshot,
        harness: Harness,
        variables: Mapping[str, Operation],
        given: Sequence[Mapping[Any, Any]],
    ) -> None:
        self.trials: list[Trial] = []
        self.outcomes: list[Results | Error] = []
        self.failure: Error | None = None  # of the first input that was no use
        self._harness, self._rng = harness, np.random.default_rng(0)
        nodes = list(snapshot.nodes.values())
        fed = [op for op in snapshot.graph if op.traits.is_feedable]
        fed = [op for op in fed if not op.inputs or op.name in snapshot.preserved]
        self._sources = {op.outputs[0].name: _declared(op) for op in fed}
        self._sources |= {name: _declared(op) for name, op in variables.items()}
        self._optional = {op.outputs[0].name for op in fed if op.inputs}
        self._sizing = {f"{op.name}:0" for op in _size_sources(snapshot.graph)}
        self._constants = [op.outputs[0].known for op in nodes if op.type == "Const"]
        self._may_hang = any(
            op.traits.control_flow == WHILE or op.traits.dataflow == NEXT_ITERATION for op in nodes
        )
        self._fastest = math.inf
        self._timeouts: Counter[str] = Counter()
        own_names = {theirs: ours for ours, theirs in snapshot.stand_ins.items()}
        for number, feeds in enumerate(given):
            self._try_given(f"your input {number + 1}", self._read(feeds, own_names))
        if all(k.dtype.itemsize or k.dtype is dtypes.string for k in self._sources.values()):
            self._generate()

    def _read(self, feeds: Mapping[Any, Any], own_names: dict[str, str]) -> dict[str, Array]:
        values = {}
        for key, value in feeds.items():
            name = getattr(key, "name", key)
            name = name if name in self._sources or ":" in str(name) else f"{name}:0"
            name = own_names.get(name, name)
            if name not in self._sources:
                raise InvalidArgumentError(
                    f"verify is given a value for {name!r}, which is no input of the graph.",
                    suggest(name, self._sources, "name it in feeds."),
                )
            values[name] = to_array(value, self._sources[name].dtype, truncate=True)
        return values

    def _try_given(self, name: str, example: dict[str, Array]) -> None:
        needed = [n for n in self._sources if n not in example and n not in self._optional]
        layout = {n: _sized(self._sources[n].shape, 1, itertools.repeat(2)) for n in needed}
        values = self._draw(layout, inputs.POSITIVE) | example
        floats = [v for v in values.values() if dtypes.as_dtype(v.dtype) in dtypes.INEXACT]
        is_finite = all(np.isfinite(value).all() for value in floats)
        self._try(Trial(name, values, math.inf, is_finite, is_finite))

    def _generate(self) -> None:
        scalars = [k.value for k in self._constants if k.shape.size == 1 and k.dtype.is_floating]
        near = sorted({float(v.flat[0]) for v in scalars if v is not None and abs(v) < 1e3})
        styles = inputs.varied_styles(near)
        for number, (layout, working) in enumerate(self._working_layouts()):
            sizes = [math.prod(dims) for dims in layout.values()]
            is_small = sum(sizes) < _MOST_ELEMENTS // 64 and not self._harness.keeps_state
            draws = _ELEMENTS_WANTED // max(1, min(sizes, default=1)) if is_small else 1
            chosen = styles * min(max(draws, 1), _MOST_DRAWS) + inputs.UNIFORM
            if number:
                chosen = styles if is_small else []
            for style in chosen if layout else ():
                values = self._draw(layout, style)
                if self._timeouts[style.name] or not self._try_style(style, values):
                    others = {n: v for n, v in working.items() if v.dtype.kind in "iubO"}
                    if others and len(others) < len(values):
                        self._try_style(style, values | others)

    def _working_layouts(self) -> Iterator[tuple[Layout, dict[str, Array]]]:
        """Shapes at which the graph runs, each with values for which it does."""
        ran = zip(list(self.trials), list(self.outcomes), strict=True)
        found = [trial.inputs for trial, outcome in ran if isinstance(outcome, dict)][:1]
        seen = [{name: value.shape for name, value in values.items()} for values in found]
        yield from zip(list(seen), found, strict=True)
        for layout in itertools.islice(self._layouts(), _LAYOUTS_TRIED):
            is_huge = any(
                math.prod(dims) > _MOST_ELEMENTS and not self._sources[n].shape.is_fully_defined()
                for n, dims in layout.items()
            )
            if layout not in seen and not is_huge:
                seen.append(layout)
                if (values := self._working_values(layout)) is not None:
                    found.append(values)
                    yield layout, values
            if len(found) >= _LAYOUTS_WANTED + 3 * self._has_open_ranks():
                return

    def _has_open_ranks(self) -> bool:
        return any(known.shape.rank is None for known in self._sources.values())

    def _layouts(self) -> Iterator[Layout]:
        """Equal sizes first, since unknown ones must often agree; then any mixture."""
        rng, sources = self._rng, self._sources
        needed = [name for name in sources if name not in self._optional]
        shapes = [known.shape for known in (*sources.values(), *self._constants)]
        own = sorted({size for shape in shapes for size in shape.dims or () if size})

        def equal(names: Sequence[str], rank: int, size: int) -> Layout:
            return {n: _sized(sources[n].shape, rank, itertools.repeat(size)) for n in names}

        def mixed(rank: int, sizes: Sequence[int]) -> Layout:
            draws = (int(rng.choice(sizes)) for _ in itertools.count())
            return {name: _sized(sources[name].shape, rank, draws) for name in needed}

        yield equal(needed, 2, 4)
        yield equal(list(sources), 1, 1)
        yield mixed(2, [1, 2, 3, 5])
        for rank, size in [(0, 0), (3, 3), (1, 6), (4, 2), *((2, size) for size in own[:12])]:
            yield equal(needed, rank, size)
        for size in (16, 32, 64, 128, 256):
            yield {n: _sized(sources[n].shape, 4, _batch_of(sources[n], size)) for n in needed}
        while True:
            yield mixed(int(rng.integers(5)), [1, 2, 3, 4, *own[:6]])

    def _working_values(self, layout: Layout) -> dict[str, Array] | None:
        """Integers may be indexes, sizes or a permutation, so ever smaller ones are tried."""
        integers = [name for name in layout if self._sources[name].dtype.is_integer]
        ordinary, positive = (self._draw(layout, s) for s in (inputs.ORDINARY, inputs.POSITIVE))
        attempts = [(inputs.ORDINARY, ordinary), (inputs.POSITIVE, positive)]
        for fill in (np.ones_like, np.zeros_like, _counting_down) if integers else ():
            attempts.append((inputs.POSITIVE, positive | {n: fill(positive[n]) for n in integers}))
        if self._may_hang:  # a loop that multiplies until it reaches a limit needs a factor above 1
            attempts.insert(1, (inputs.ABOVE_ONE, self._draw(layout, inputs.ABOVE_ONE)))
        return next((values for style, values in attempts if self._try_style(style, values)), None)

    def _draw(self, layout: Layout, style: Style) -> dict[str, Array]:
        return {
            name: inputs.make_value(
                self._sources[name].dtype,
                dims,
                inputs.POSITIVE if name in self._sizing else style,
                self._rng,
            )
            for name, dims in layout.items()
        }

    def _try_style(self, style: Style, values: dict[str, Array]) -> bool:
        timeout = (
            _FIRST_TIMEOUT if math.isinf(self._fastest) else _LEAST_TIMEOUT + 10 * self._fastest
        )
        is_ordinary = style in (inputs.ORDINARY, inputs.POSITIVE, inputs.ABOVE_ONE)
        if self._timeouts[style.name] >= _MOST_TIMEOUTS:
            return False
        timeout = timeout if self._may_hang else math.inf
        return self._try(Trial(style.name, values, timeout, style.moderate, is_ordinary))

    def _try(self, trial: Trial) -> bool:
        began = time.perf_counter()
        outcome = self._harness.run(
            trial.inputs, None if math.isinf(trial.timeout) else trial.timeout
        )
        seconds = time.perf_counter() - began
        if isinstance(outcome, Error):
            self.failure = self.failure or outcome
            self._timeouts[trial.name] += isinstance(outcome, DeadlineExceededError)
            if not is_failed_check(outcome):
                return False
        else:
            self._fastest = min(self._fastest, seconds)
        self.trials.append(trial._replace(timeout=2 * _FIRST_TIMEOUT + 50 * seconds))
        self.outcomes.append(outcome)
        return not isinstance(outcome, Error)


def _declared(op: Operation) -> Known:
    return Known(op.attrs["dtype"], op.attrs["shape"])


def _sized(shape: Shape, rank: int, sizes: Iterator[int]) -> Dims:
    dims = [None] * rank if shape.dims is None else shape.dims
    return tuple(next(sizes) if size is None else size for size in dims)


def _batch_of(known: Known, size: int) -> Iterator[int]:
    """Sizes for one large example, where the input looks like a batch of them."""
    dims = known.shape.dims or (None,) * 4
    return itertools.chain([1] * (len(dims) > 2 and dims[0] is None), itertools.repeat(size))


def is_failed_check(error: Error) -> bool:
    definition = registry.declared(error.op_type or "")
    return definition is not None and definition.traits.debugging == "check"


def _counting_down(like: Array) -> Array:
    return np.arange(like.size)[::-1].reshape(like.shape).astype(like.dtype)


def _size_sources(graph: Graph) -> set[Operation]:
    """The nodes whose values have a part in the size of some result."""
    sizes = [tensor for op in graph for tensor in op.inputs_named(op.traits.sized_by)]
    for op in graph if graph.functions else ():
        for function in op.functions:
            inner = _size_sources(function.graph)
            arguments = zip(reversed(op.inputs), reversed(function.inputs), strict=False)
            sizes += [given for given, parameter in arguments if parameter.op in inner]
    return ancestors(
        (tensor.op for tensor in sizes),
        lambda op: [] if op.traits.reads_only_shapes else predecessors(op),
    )
