"""A saved function's traces, each of which can be made a signature."""

from __future__ import annotations

import inspect
from typing import Any

from graphrt.errors import Error
from graphrt.formats.protobuf.schema import Message
from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.formats.saved_model.objects import Objects, SavedFunction
from graphrt.formats.saved_model.structures import Spec, decode, parameters_of
from graphrt.fs.failures import corrupt
from graphrt.ir import nest


class Trace:
    """`arguments` has each parameter's structure by its name, and `results` that of the results."""

    def __init__(self, name: str, message: Message, parameters: inspect.Signature) -> None:
        self.name = name
        self.results = decode(message.output_signature)
        try:
            self.positional, self.keywords = decode(message.canonicalized_input_signature)
            bound = parameters.bind_partial(*self.positional, **self.keywords)
        except (TypeError, ValueError):
            raise corrupt(f"the arguments of function {name!r} do not fit it") from None
        bound.apply_defaults()
        self.arguments: dict[str, Any] = dict(bound.arguments)

    @property
    def specs(self) -> list[Spec]:
        """Those of the arguments, in the order in which the function takes them."""
        return _specs_in((self.positional, self.keywords))

    def add_signature(self, objects: Objects) -> SignatureDef:
        """Adds its placeholders and its call to the graph. Keys are as TensorFlow would give."""
        inputs: dict[str, TensorInfo] = {}
        names = {id(spec): n for n, value in self.arguments.items() for spec in _specs_in(value)}
        for spec in self.specs:
            for part in spec.parts:
                key = _unused(spec.name or names[id(spec)], inputs)
                tensor = objects.graph.add_placeholder(part, "saved_function/input")
                inputs[key] = TensorInfo(tensor, part.shape)
        call = objects.add_call(
            self.name, [info.tensor for info in inputs.values()], "saved_function"
        )
        keyed = self.results if isinstance(self.results, dict) else {}
        names = {id(spec): key for key, value in keyed.items() for spec in _specs_in(value)}
        parts = [(spec, part) for spec in _specs_in(self.results) for part in spec.parts]
        if len(parts) > len(call.outputs):
            raise corrupt(f"function {self.name!r} gives too few results")
        outputs: dict[str, TensorInfo] = {}
        for tensor, (spec, part) in zip(call.outputs, parts, strict=False):
            key = _unused(names.get(id(spec), f"output_{tensor.index}"), outputs)
            outputs[key] = TensorInfo(tensor, part.shape)
        return SignatureDef(inputs, outputs, {}, "")


def traces_of(function: SavedFunction) -> tuple[inspect.Signature, list[Trace]]:
    parameters = parameters_of(function.spec)
    return parameters, [Trace(*named, parameters) for named in function.traces.items()]


def as_signatures(objects: Objects) -> dict[str, SignatureDef]:
    """For each function that can be called, the trace that is nearest to its defaults."""
    signatures = {}
    for name, function in objects.functions().items():
        try:
            parameters, traces = traces_of(function)
            nearest = min(traces, key=lambda trace: _departures(trace, parameters))
            signatures[name] = nearest.add_signature(objects)
        except Error:  # which a call of the function raises
            continue
    return signatures


def _departures(trace: Trace, parameters: inspect.Signature) -> int:
    """The arguments that are not at their defaults. None and False both mean inference."""
    defaults = {name: parameter.default for name, parameter in parameters.parameters.items()}
    return sum(
        repr(value) != repr(defaults[name]) and (value, defaults[name]) != (False, None)
        for name, value in trace.arguments.items()
        if not hasattr(value, "__array__") and not hasattr(defaults[name], "__array__")
    )


def _specs_in(structure: Any) -> list[Spec]:
    return [leaf for leaf in nest.flatten(structure) if isinstance(leaf, Spec)]


def _unused(key: str, taken: dict[str, TensorInfo]) -> str:
    choices = (f"{key}_{count}" if count else key for count in range(len(taken) + 1))
    return next(choice for choice in choices if choice not in taken)
