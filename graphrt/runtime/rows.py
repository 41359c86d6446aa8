"""Joins calls of a signature along the first axis, and cuts its results back into theirs."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from graphrt.errors import InvalidArgumentError, NotFoundError
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.resources import names_state
from graphrt.ir.subgraph import called_functions
from graphrt.ir.values import Array
from graphrt.ir.walk import ancestors
from graphrt.runtime.feeds import convert_feed
from graphrt.runtime.plan.folding import changes_lasting_state
from graphrt.runtime.signatures import Signature

Arrays = dict[str, Array]

_TRIALS = 4  # the first batches, whose calls also run alone
# Another batch size may round differently, in bfloat16 too, and so break near ties another way.
_TOLERANCE = 0.03
_MOST_DIFFERING = 0.25
_MOST_FORMS = 1000


class Request:
    inputs: Arrays
    rows: int
    kind: Hashable  # equal for those that can be joined


class Joiner:
    """Any thread may make requests, but one at a time runs them."""

    def __init__(self, signature: Signature, timeout: float | None) -> None:
        self._signature, self._timeout = signature, timeout
        self._joined = {key for key, tensor in signature.inputs.items() if _has_rows(tensor)}
        if not self._joined:
            raise self._refusal("no input has a first axis of any size")
        for key, tensor in signature.outputs.items():
            if not _has_rows(tensor):
                raise self._refusal(f"its output {key!r} has the shape {tensor.shape}")
        ops = list(ancestors(tensor.op for tensor in signature.outputs.values()))
        ops += [op for function in called_functions(ops) for op in function.graph]
        for op in filter(_changes_something, ops):
            raise name_node(self._refusal("this node would not run once a call"), op.name, op.type)
        self._is_random = any(map(_has_other_effects, ops))
        self._trials = _TRIALS
        self.can_join = True
        self._forms: dict[Hashable, tuple[int, Hashable]] = {}  # of inputs that are fit as they are

    def _refusal(self, reason: str) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"calls of signature {self._signature.name!r} cannot be joined: {reason}.",
            "call it directly, or export one that only turns each row of input into one of output.",
        )

    def fill(self, request: Request, values: tuple[Any, ...], named: dict[str, Any]) -> None:
        named = self._signature._name_only_input(values, named) if values else named
        form: tuple[Any, ...] = ()
        for key, value in named.items():
            form += (key, value.dtype, value.shape) if type(value) is np.ndarray else (None,)
        if known := self._forms.get(form):
            request.inputs, (request.rows, request.kind) = named, known
            return
        request.inputs, request.rows, request.kind = self._checked(named)
        are_fit = (x is named.get(key) and x.ndim for key, x in request.inputs.items())
        if len(form) == 3 * len(named) and self._joined.issuperset(named) and all(are_fit):
            if len(self._forms) >= _MOST_FORMS:
                self._forms.clear()
            self._forms[form] = request.rows, request.kind

    def _checked(self, named: dict[str, Any]) -> tuple[Arrays, int, Hashable]:
        signature = self._signature
        inputs, counts = {}, {}
        kind: list[Hashable] = []
        for key, value in sorted((signature._defaults | named).items()):
            if (tensor := signature.inputs.get(key)) is None:
                signature._prepare((*named,))  # which explains a wrong name
                raise NotFoundError(f"{key!r} is sparse or ragged.", "call the signature directly.")
            if type(value) is not np.ndarray or value.dtype != tensor.dtype.numpy:
                value = convert_feed(tensor.name, tensor.known, value)
            inputs[key] = value
            if key in self._joined and value.ndim:
                kind.append((key, value.shape[1:]))
                counts[key] = len(value)
            else:
                content = repr(value.tolist()) if value.dtype.hasobject else value.tobytes()
                kind.append((key, value.shape, content))
        if len(rows := set(counts.values())) != 1:
            signature._prepare((*inputs,))  # which explains a missing input
            raise InvalidArgumentError(
                f"the inputs' numbers of rows are {counts}.", "give each input the same number."
            )
        return inputs, rows.pop(), tuple(kind)

    def run(self, requests: Sequence[Request]) -> list[Arrays]:
        """The result of each. They are all of one kind."""
        if len(requests) == 1:
            return [self._run(requests[0].inputs, requests[0].rows)]
        inputs = {
            key: np.concatenate([request.inputs[key] for request in requests])
            if key in self._joined and value.ndim
            else value
            for key, value in requests[0].inputs.items()
        }
        bounds = [0, *itertools.accumulate([request.rows for request in requests])]
        outputs = self._run(inputs, bounds[-1])
        if self._trials:
            return self._try_alone(requests, outputs)
        results: list[Arrays] = [{} for _ in requests]
        for key, value in outputs.items():
            for result, start, stop in zip(results, bounds, bounds[1:], strict=False):
                result[key] = value[start:stop].copy()  # a view would hold other callers' rows
        return results

    def _run(self, inputs: dict[str, Array], rows: int) -> Arrays:
        signature, keys = self._signature, tuple(sorted(inputs))
        call = signature._calls.get(keys) or signature._prepare(keys)
        values = call(*map(inputs.get, keys), timeout=self._timeout)
        outputs = dict(zip(signature.outputs, values, strict=True))
        for key, value in outputs.items():
            if (shape := np.shape(value))[:1] != (rows,):
                raise self._refusal(f"for {rows} rows, its output {key!r} has the shape {shape}")
        return outputs

    def _try_alone(self, requests: Sequence[Request], joined: Arrays) -> list[Arrays]:
        """Shapes cannot show that one row's result depends on the others, as on their mean."""
        results = [self._run(request.inputs, request.rows) for request in requests]
        self._trials -= 1
        for key, value in joined.items():
            parts = [result[key] for result in results]
            fits = all(part.shape[1:] == value.shape[1:] for part in parts)
            if not (fits and (self._is_random or _are_alike(np.concatenate(parts), value))):
                self.can_join, self._trials = False, _TRIALS
                logging.getLogger("graphrt").warning(
                    "Calls of signature %r will run one by one: joining them changed output %r.",
                    self._signature.name,
                    key,
                )
                break
        return results


def _has_rows(tensor: Tensor) -> bool:
    dims = tensor.shape.dims
    return not tensor.dtype.is_handle and (dims is None or dims[:1] == (None,))


def _has_other_effects(op: Operation) -> bool:
    """Beyond those on variables and tables, and those of checks, which may well happen twice."""
    is_known = op.functions or op.traits.debugging or any(map(names_state, op.inputs + op.outputs))
    return op.has_effects and not is_known


def _changes_something(op: Operation) -> bool:
    writes = (changes_lasting_state(op, position) for position in range(len(op.inputs)))
    return any(writes) or (not op.outputs and _has_other_effects(op))


def _are_alike(a: Array, b: Array) -> bool:
    if a.dtype.kind in "biuO":
        return int(np.count_nonzero(a != b)) <= _MOST_DIFFERING * a.size
    with np.errstate(all="ignore"):
        a, b = a.astype(np.complex128), b.astype(np.complex128)
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        return np.allclose(a, b, rtol=0, atol=_TOLERANCE * scale, equal_nan=True)
