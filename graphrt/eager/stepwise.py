"""An eager op that is described step by step, as in TensorFlow's C API."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any, Self

from graphrt.builder.apply import bind_inputs, convert_inputs
from graphrt.builder.operation import AddInputList, OperationDescription
from graphrt.builder.scopes import device
from graphrt.eager.execution import definition_of, to_eager
from graphrt.errors import Error, InvalidArgumentError, NotFoundError, suggest
from graphrt.ir import dispatch
from graphrt.ir.attrs import convert_attr, wrong_kind
from graphrt.ir.blame import name_node
from graphrt.ir.graph import Graph
from graphrt.ir.opdef import ArgDef, OpDef


class Op(OperationDescription):
    """An op type or a registered function, to be given inputs and attributes and then executed.

    `graphrt.AddInput`, `AddInputList`, `SetDevice` and the `SetAttr*` calls work on it too.
    """

    def __init__(self, op_type: str) -> None:
        self.reset(op_type)

    def reset(self, op_type: str) -> Self:
        """Start afresh."""
        self._definition = definition_of(op_type)
        super().__init__(Graph(), op_type, op_type)
        return self

    @property
    def type(self) -> str:
        return self._op_type

    @property
    def device(self) -> str | None:
        return self._device

    @property
    def inputs(self) -> list[Any]:
        """The flat inputs so far."""
        return [x for given in self._inputs for x in (given if type(given) is list else [given])]

    def add_input(self, value: Any) -> Self:
        self._inputs.append(tuple(value) if isinstance(value, list) else value)  # data, not a list
        return self

    def add_input_list(self, values: Iterable[Any]) -> Self:
        AddInputList(self, values)
        return self

    def set_device(self, name: str | None) -> Self:
        self._device = name
        return self

    def set_attr(self, name: str, value: Any) -> Self:
        kind = self.attr_type(name)
        convert_attr(name, kind, value)
        self._attrs[name] = (kind, value)
        return self

    def attr_type(self, name: str) -> str:
        """The attribute's kind, spelt as in TensorFlow: "int", "list(type)" ..."""
        if name not in self._definition.attrs:
            raise name_node(self._definition.no_such_attr(name), self.type, self.type)
        return self._definition.attrs[name].type

    @property
    def attrs(self) -> dict[str, Any]:
        """Those that are set, that follow from the inputs so far, or that have a default."""
        attrs = {name: convert_attr(name, *given) for name, given in self._attrs.items()}
        whole = self._definition
        part = OpDef(
            whole.name,
            whole.inputs[: len(self._inputs)],
            (),
            [*whole.attrs.values()],
            whole.declaration,
        )
        bind_inputs(part, convert_inputs(part, self._inputs, attrs, _described), attrs)
        defaults = {
            name: attr.default for name, attr in whole.attrs.items() if attr.default is not None
        }
        return defaults | attrs

    def get_attr(self, name: str) -> Any:
        self.attr_type(name)
        if name not in (attrs := self.attrs):
            error = NotFoundError(f"attribute {name!r} is not set.", "set it, or add the inputs.")
            raise name_node(error, self.type, self.type)
        return attrs[name]

    def input_length(self, name: str) -> int:
        """The number of tensors in the input argument `name`."""
        return self._length(self._definition.inputs, name)

    def output_length(self, name: str) -> int:
        return self._length(self._definition.outputs, name)

    def execute(self) -> list[Any]:
        """Run the op, as often as you like, and give its flat outputs."""
        try:
            attrs = self._checked_attrs()
        except Error as error:
            raise name_node(error, self.type, self.type) from None
        with contextlib.nullcontext() if self._device is None else device(self._device):
            results = dispatch.target(self.type, self._inputs, attrs, None)
        if not self._definition.outputs or results is None:
            return []
        grouped = [results] if len(self._definition.outputs) == 1 else results
        return [x for result in grouped for x in (result if type(result) is list else [result])]

    def _checked_attrs(self) -> dict[str, Any]:
        if self._control_inputs:
            raise InvalidArgumentError("an eager op waits for no node.", "leave that call out.")
        for name, (kind, value) in self._attrs.items():
            if kind != self.attr_type(name):
                raise wrong_kind(name, self.attr_type(name), value)
        return {name: value for name, (_, value) in self._attrs.items()}

    def _length(self, arguments: tuple[ArgDef, ...], name: str) -> int:
        by_name = {arg.name: arg for arg in arguments}
        if name not in by_name:
            fix = suggest(name, by_name, f"use one of {list(by_name)}.")
            raise name_node(
                NotFoundError(f"it has no argument {name!r}.", fix), self.type, self.type
            )
        arg = by_name[name]
        if arg.type_list_attr:
            return len(self.get_attr(arg.type_list_attr))
        return self.get_attr(arg.number_attr) if arg.number_attr else 1

    def __repr__(self) -> str:
        return f"<eager Op {self.type}>"


def _described(value: Any, dtype: Any, _: str) -> Any:
    return to_eager(value, dtype)
