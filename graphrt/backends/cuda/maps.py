"""Runs a Map as one generated kernel, or as one for each shape that its results have.

Operands are read through their strides, so broadcasts, views and transposes cost no copy. Sizes,
strides and scalars are arguments: a new shape needs a new kernel only if other axes merge.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from graphrt.backends.cuda.addressing import Access, access_of, address_of, loads_of
from graphrt.backends.cuda.device import CupyDevice, Dims, Launch, Pointer
from graphrt.backends.cuda.expressions import Statements, statements_of
from graphrt.backends.cuda.source import by_value, stored_type
from graphrt.backends.interface import Buffer
from graphrt.ir import traits
from graphrt.ir.dtypes import DType, as_dtype
from graphrt.ir.scalars import Term
from graphrt.lowering.primitives import Map, Operand

T = TypeVar("T")

_MOST_ARGUMENTS = 470  # of 8 bytes, in the 4 KB that a launch may pass
_MOST_LAYOUTS_KEPT = 64


class Elements(NamedTuple):
    """How a thread computes `lanes` neighbouring elements of some results, from `i` on.

    It runs `loads`, and then the statements for each lane.
    """

    loads: str
    statements: Statements
    lanes: int
    given: dict[str, Any]  # as `Formulas.run` passes them
    fixed: dict[str, Any]
    reach: int


class Formulas:
    """The part of a kernel that computes a Map.

    The nodes' shape rules have made its checks, but those of its views.
    """

    def __init__(self, gpu: CupyDevice, group: Map) -> None:
        self._gpu, self.group = gpu, group
        self._sources = [
            source if isinstance(source, int) else gpu.device_constant(source)
            for source, _, _ in group.operands
        ]

    def accesses(self, inputs: list[Any]) -> list[Access] | None:
        """None if the host must run the nodes instead, as with the next two."""
        accesses = []
        for source, dtype, view in self.group.operands:
            is_input = isinstance(source, int)
            access = access_of(inputs[source] if is_input else source, dtype, view, is_input)
            if access is None:
                return None
            accesses.append(access)
        for rule, turned, other, axis, _ in self.group.checks:
            if rule in (traits.CHANNELS, traits.CONDITION):
                (number,), rank = turned, max((len(accesses[n].axes) for n in other), default=0)
                if rank and len(accesses[number].axes) == 1:
                    accesses[number] = accesses[number].turned(rank - 1 - axis % rank)
        return accesses

    def shape(self, result: int, accesses: list[Access]) -> Dims | None:
        shapes = [[axis.size for axis in accesses[n].axes] for n in self.group.shapes[result]]
        try:
            return np.broadcast_shapes(*shapes)
        except (ValueError, RuntimeError):  # they do not fit, or have too many axes
            return None

    def elements(
        self,
        inputs: list[Any],
        accesses: list[Access],
        shape: Dims,
        results: Sequence[int] = (0,),
        order: Sequence[int] | None = None,
        run: int = 0,
    ) -> Elements | None:
        """Of `results` of that `shape`, with their axes in `order`. See `loads_of` for `run`."""
        terms = [self.group.results[number] for number in results]
        statements = statements_of(terms)
        read = [accesses[number] for number in statements.operands]
        if order is not None:
            read = [access.transposed(shape, order) for access in read]
            shape = tuple(shape[axis] for axis in order)
        loads = loads_of(shape, read, max(term.dtype.itemsize for term in terms), run)
        given = {f"in{n}": value for n, value in enumerate(self._operands(statements, inputs))}
        given = {
            name: value if isinstance(value, np.generic) else Pointer(value.dtype, value.size)
            for name, value in given.items()
        }
        given |= {"out_failure": Pointer(np.dtype(np.bool_), 1)} if statements.can_fail else {}
        fixed = statements.constants | loads.arguments
        if len(terms) + len(given) + len(fixed) > _MOST_ARGUMENTS:
            return None
        return Elements(loads.text, statements, loads.lanes, given, fixed, loads.reach)

    def run(self, launch: Launch, elements: Elements, inputs: list[Any], *others: Any) -> bool:
        """Launch a kernel that takes `others`, and then what `elements` needs. False on failure."""
        operands = self._operands(elements.statements, inputs)
        if not elements.statements.can_fail:
            launch(*others, *operands)
            return True
        launch(*others, *operands, flag := self._gpu.failure_flag())
        return not self._gpu.has_failed(flag)

    def _operands(self, statements: Statements, inputs: list[Any]) -> list[Any]:
        operands = []
        for number in statements.operands:
            source = self._sources[number]
            value = inputs[source] if isinstance(source, int) else source.buffer()
            operands.append(by_value(value) if isinstance(value, np.ndarray) else value)
        return operands


class ByLayout(Generic[T]):
    """Keeps what has been prepared for inputs of given shapes, strides and alignments."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, T] = {}

    def get(self, prepare: Callable[..., T], inputs: list[Any], *others: Hashable) -> T:
        key = (*[(value.shape, value.strides, address_of(value)) for value in inputs], *others)
        if (found := self._kept.get(key)) is None:
            if len(self._kept) >= _MOST_LAYOUTS_KEPT:
                self._kept.clear()
            found = self._kept[key] = prepare(inputs, *others)
        return found


class _Pass(NamedTuple):
    """One kernel, prepared for one layout of the inputs. No elements need no launch."""

    shape: Dims
    results: list[int]
    elements: Elements
    launch: Launch | None


class MapKernel:
    def __init__(self, gpu: CupyDevice, group: Map) -> None:
        self._gpu, self._formulas = gpu, Formulas(gpu, group)
        self._dtypes = [term.dtype.numpy for term in group.results]
        self._passes = ByLayout[list[_Pass] | None]()

    def __call__(self, inputs: list[Any], _: Dims | None = None) -> list[Buffer] | None:
        if (passes := self._passes.get(self._prepare, inputs)) is None:
            return None
        outputs, empty = [None] * len(self._dtypes), self._gpu.xp.empty
        for shape, results, elements, launch in passes:
            made = []
            for number in results:
                outputs[number] = buffer = empty(shape, self._dtypes[number])
                made.append(buffer)
            if launch is not None and not self._formulas.run(launch, elements, inputs, *made):
                return None
        return outputs

    def _prepare(self, inputs: list[Any]) -> list[_Pass] | None:
        if (accesses := self._formulas.accesses(inputs)) is None:
            return None
        by_shape: dict[Dims, list[int]] = {}
        for number in range(len(self._dtypes)):
            if (shape := self._formulas.shape(number, accesses)) is None:
                return None
            by_shape.setdefault(shape, []).append(number)
        if len(by_shape) > 1 and any(0 in shape for shape in by_shape):
            return None  # an empty batch norm has statistics that its formula does not give
        passes = []
        for shape, results in by_shape.items():
            if (elements := self._formulas.elements(inputs, accesses, shape, results)) is None:
                return None
            launch = None if 0 in shape else self._launch(elements, math.prod(shape), results)
            passes.append(_Pass(shape, results, elements, launch))
        return passes

    def _launch(self, elements: Elements, size: int, results: list[int]) -> Launch:
        outs = {f"out{n}": Pointer(self._dtypes[result], size) for n, result in enumerate(results)}
        lines = [
            f"constexpr int LANES = {elements.lanes}; const index i = thread * LANES;",
            elements.loads,
            *(f"Pack<{stored_type(out.dtype)}, LANES> of_{name};" for name, out in outs.items()),
            f"EACH_LANE {{ {elements.statements.text}",
            *map("of_{}[lane] = {};".format, outs, elements.statements.results),
            "}",
            *(f"store({name} + i, of_{name});" for name in outs),
        ]
        count, given = size // elements.lanes, outs | elements.given
        return self._gpu.prepare("\n".join(lines), count, given, elements.fixed, elements.reach)


def map_over(dtypes: Sequence[DType], formula: Callable[..., Sequence[Term]]) -> Map:
    """That of inputs of `dtypes`, which are all broadcast together."""
    results = tuple(formula(*(Term("operand", d, payload=n) for n, d in enumerate(dtypes))))
    shapes, used = (frozenset(range(len(dtypes))),) * len(results), frozenset(dtypes)
    return Map(
        tuple(map(Operand, range(len(dtypes)), dtypes)), results, shapes, (), True, used, used
    )


def identity(dtype: DType) -> Map:
    return map_over([dtype], lambda x: [x])


def copied(gpu: CupyDevice, buffer: Buffer) -> Buffer:
    """Into new memory, in C order."""
    outputs = _copier(gpu, buffer.dtype)([buffer])
    assert outputs is not None
    return outputs[0]


def dense(gpu: CupyDevice, buffer: Buffer) -> Buffer:
    """In C order, and aligned for packs."""
    is_ready = buffer.flags.c_contiguous and not address_of(buffer)
    return buffer if is_ready else copied(gpu, buffer)


@functools.lru_cache(maxsize=64)
def _copier(gpu: CupyDevice, dtype: np.dtype[Any]) -> MapKernel:
    return MapKernel(gpu, identity(as_dtype(dtype)))
