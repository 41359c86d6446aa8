"""The `SetAttr*` calls, one for each kind of attribute. `FinishOperation` checks their values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from graphrt.builder.operation import OperationDescription, set_attr
from graphrt.ir.shape import Shape

DTypeLike = Any  # a DType, a NumPy dtype or a name
ShapeLike = Shape | Iterable[int | None] | None  # None, or -1 in a list, is unknown


def SetAttrInt(description: OperationDescription, name: str, value: int) -> None:
    set_attr(description, name, "int", value)


def SetAttrIntList(description: OperationDescription, name: str, values: Iterable[int]) -> None:
    set_attr(description, name, "list(int)", values)


def SetAttrFloat(description: OperationDescription, name: str, value: float) -> None:
    set_attr(description, name, "float", value)


def SetAttrFloatList(description: OperationDescription, name: str, values: Iterable[float]) -> None:
    set_attr(description, name, "list(float)", values)


def SetAttrBool(description: OperationDescription, name: str, value: bool) -> None:
    set_attr(description, name, "bool", value)


def SetAttrBoolList(description: OperationDescription, name: str, values: Iterable[bool]) -> None:
    set_attr(description, name, "list(bool)", values)


def SetAttrString(description: OperationDescription, name: str, value: str | bytes) -> None:
    set_attr(description, name, "string", value)


def SetAttrStringList(
    description: OperationDescription, name: str, values: Iterable[str | bytes]
) -> None:
    set_attr(description, name, "list(string)", values)


def SetAttrType(description: OperationDescription, name: str, value: DTypeLike) -> None:
    set_attr(description, name, "type", value)


def SetAttrTypeList(
    description: OperationDescription, name: str, values: Iterable[DTypeLike]
) -> None:
    set_attr(description, name, "list(type)", values)


def SetAttrShape(description: OperationDescription, name: str, value: ShapeLike) -> None:
    set_attr(description, name, "shape", value)


def SetAttrShapeList(
    description: OperationDescription, name: str, values: Iterable[ShapeLike]
) -> None:
    set_attr(description, name, "list(shape)", values)


def SetAttrTensor(description: OperationDescription, name: str, value: Any) -> None:
    set_attr(description, name, "tensor", value)


def SetAttrTensorList(description: OperationDescription, name: str, values: Iterable[Any]) -> None:
    set_attr(description, name, "list(tensor)", values)


def SetAttrFuncName(description: OperationDescription, name: str, value: str) -> None:
    set_attr(description, name, "func", value)


def SetAttrFuncNameList(
    description: OperationDescription, name: str, values: Iterable[str]
) -> None:
    set_attr(description, name, "list(func)", values)
