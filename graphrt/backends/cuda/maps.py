"""Runs a Map as one generated kernel, or as one for each shape that its results have.

Operands are read through their strides, so broadcasts, views and transposes cost no copy. Sizes,
strides and scalars are arguments: a new shape needs a new kernel only if other axes merge.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda.addressing import Access, access_of, loads_of
from graphrt.backends.cuda.device import CupyDevice, Dims, Launch
from graphrt.backends.cuda.expressions import Statements, statements_of
from graphrt.backends.cuda.source import by_value
from graphrt.backends.interface import Buffer
from graphrt.ir import traits
from graphrt.lowering.primitives import Map

_MOST_ARGUMENTS = 480  # of 8 bytes, in the 4 KB that a launch may pass
_MOST_LAYOUTS_KEPT = 64


class _Pass(NamedTuple):
    """One kernel, prepared for one layout of the inputs. No elements need no launch."""

    shape: Dims
    results: list[int]
    statements: Statements
    scalars: dict[str, np.generic]
    launch: Launch | None = None


class MapKernel:
    """The nodes' shape rules have made the Map's checks, but those of its views."""

    def __init__(self, gpu: CupyDevice, group: Map) -> None:
        self._gpu, self._group = gpu, group
        self._constants = {
            number: gpu.device_constant(source)
            for number, (source, _, _) in enumerate(group.operands)
            if not isinstance(source, int)
        }
        self._passes: dict[Any, list[_Pass] | None] = {}

    def __call__(self, inputs: list[Any], _: Dims | None = None) -> list[Buffer] | None:
        layout = tuple([(type(value), value.shape, value.strides) for value in inputs])
        passes = self._passes.get(layout)
        if passes is None:
            if len(self._passes) >= _MOST_LAYOUTS_KEPT:
                self._passes.clear()
            passes = self._passes[layout] = self._prepare(inputs)
            if passes is None:
                return None
        outputs = [None] * len(self._group.results)
        for each in passes:
            arguments = self._arguments(each, inputs)
            if each.launch is not None:
                each.launch(*arguments)
                if each.statements.can_fail and self._gpu.to_host(arguments[-1]):
                    return None
            for number, buffer in zip(each.results, arguments, strict=False):
                outputs[number] = buffer
        return outputs

    def _arguments(self, each: _Pass, inputs: list[Any]) -> list[Any]:
        """New results, the operands, the scalars, and a flag for failure if one is needed."""
        xp, terms = self._gpu.xp, self._group.results
        arguments = [xp.empty(each.shape, terms[number].dtype.numpy) for number in each.results]
        arguments += [self._operand(number, inputs) for number in each.statements.operands]
        arguments += each.scalars.values()
        return [*arguments, xp.zeros((), np.bool_)] if each.statements.can_fail else arguments

    def _operand(self, number: int, inputs: list[Any]) -> Any:
        source = self._group.operands[number].source
        value = inputs[source] if isinstance(source, int) else self._constants[number].buffer()
        return by_value(value) if isinstance(value, np.ndarray) else value

    def _prepare(self, inputs: list[Any]) -> list[_Pass] | None:
        """None if the host must run the nodes instead."""
        if (accesses := self._accesses(inputs)) is None:
            return None
        by_shape: dict[Dims, list[int]] = {}
        for number, operands in enumerate(self._group.shapes):
            if (shape := _broadcast([accesses[operand] for operand in operands])) is None:
                return None
            by_shape.setdefault(shape, []).append(number)
        if len(by_shape) > 1 and any(0 in shape for shape in by_shape):
            return None  # an empty batch norm has statistics that its formula does not give
        passes = [self._prepare_pass(*pair, accesses, inputs) for pair in by_shape.items()]
        return [each for each in passes if each] if all(passes) else None

    def _accesses(self, inputs: list[Any]) -> list[Access] | None:
        accesses = []
        for source, dtype, view in self._group.operands:
            is_input = isinstance(source, int)
            access = access_of(inputs[source] if is_input else source, dtype, view, is_input)
            if access is None:
                return None
            accesses.append(access)
        for rule, turned, other, axis, _ in self._group.checks:
            if rule in (traits.CHANNELS, traits.CONDITION):
                (number,), rank = turned, max((len(accesses[n].axes) for n in other), default=0)
                if rank and len(accesses[number].axes) == 1:
                    accesses[number] = accesses[number].turned(rank - 1 - axis % rank)
        return accesses

    def _prepare_pass(
        self, shape: Dims, results: list[int], accesses: list[Access], inputs: list[Any]
    ) -> _Pass | None:
        statements = statements_of([self._group.results[number] for number in results])
        if 0 in shape:
            return _Pass(shape, results, statements, {})
        loads = loads_of(shape, [accesses[number] for number in statements.operands])
        each = _Pass(shape, results, statements, statements.constants | loads.fills)
        names = [f"out{number}" for number in range(len(results))]
        names += [f"in{number}" for number in range(len(statements.operands))]
        names += [*each.scalars, *["failure"] * statements.can_fail]
        if len(names) + len(loads.sizes) > _MOST_ARGUMENTS:
            return None
        arguments = dict(zip(names, self._arguments(each, inputs), strict=True)) | loads.sizes
        body, count = loads.text + statements.text, math.prod(shape)
        return each._replace(launch=self._gpu.prepare(body, count, loads.reach, arguments))


def _broadcast(accesses: list[Access]) -> Dims | None:
    shapes = [[axis.size for axis in access.axes] for access in accesses]
    try:
        return np.broadcast_shapes(*shapes)
    except (ValueError, RuntimeError):  # they do not fit, or have too many axes
        return None
