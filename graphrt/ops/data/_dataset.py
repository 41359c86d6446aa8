"""The value of a dataset's variant, and what the ops on datasets share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import Op, at_least
from graphrt.ir.dtypes import DType
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape, merge_dims
from graphrt.ops.control import list_elements
from graphrt.ops.linalg.pieces import check_interruptions

Element = Sequence[Any]  # a value for each component

INFINITE, UNKNOWN_SIZE = -1, -2


class Dataset:
    """`start` gives the elements anew on each call."""

    def __init__(
        self,
        types: Sequence[DType],
        start: Callable[[], Iterable[Element]],
        size: int = UNKNOWN_SIZE,
    ) -> None:
        self.types, self.start, self.size = list(types), start, size

    def __iter__(self) -> Iterator[Element]:
        for element in self.start():
            check_interruptions()
            yield element

    def check_types(self, wanted: Sequence[DType]) -> None:
        if self.types != list(wanted):
            raise InvalidArgumentError(
                f"the dataset's elements are {self.types}, not {list(wanted)}.",
                "ask for the dtypes that it holds.",
            )


def as_dataset(value: Any) -> Dataset:
    if not isinstance(value, Dataset):
        raise InvalidArgumentError("its input is not a dataset.", "pass a dataset op's handle.")
    return value


def scalar(value: Any, what: str) -> Any:
    list_elements.shape_of(value).with_rank(0, what)
    return value.item()


def slices(element: Element, types: Sequence[DType]) -> Dataset:
    """The rows of all components, side by side."""
    count = None
    for value in element:
        rows = list_elements.shape_of(value).with_rank_at_least(1, "each component")[0]
        count = merge_dims(count, rows, "numbers of rows of the components")

    def row(value: Any, dtype: DType, index: int) -> Any:
        return (
            list_elements.rows(value[index : index + 1])[0]
            if dtype.is_handle
            else value[index, ...]
        )

    def start() -> Iterator[Element]:
        for index in range(count or 0):
            yield [row(value, dtype, index) for value, dtype in zip(element, types, strict=True)]

    return Dataset(types, start, count or 0)


def stacked(elements: Sequence[Element], types: Sequence[DType]) -> Element:
    return [
        list_elements.stack([element[i] for element in elements], dtype, UNKNOWN)
        for i, dtype in enumerate(types)
    ]


class Typed(Op):
    takes_handles = True

    output_types: list[DType] = at_least(1)
    output_shapes: list[Shape] = at_least(1)


class GivesScalar(Op):
    takes_handles = True

    def shape(self, *_: Any) -> Shape:
        return SCALAR


class Named(Op):
    metadata: str = ""


class GivesElement(Typed):
    def shape(self, *_: Any) -> list[Shape]:
        merge_dims(len(self.output_types), len(self.output_shapes), "numbers of types and shapes")
        return self.output_shapes

    def checked(self, element: Element) -> Element:
        for shape, value in zip(self.output_shapes, element, strict=True):
            list_elements.check_fits(shape, value)
        return element
