"""Makes a Fourier of a transform, and finds what it can take in of the nodes around it."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphrt.ir import dtypes, traits
from graphrt.ir.equations import ELLIPSIS, matrix_labels
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.values import Array, resident
from graphrt.lowering.contractions import equation_of
from graphrt.lowering.formulas import formula_of, operation_of
from graphrt.lowering.primitives import MOST_BINS, Fourier, Frames
from graphrt.lowering.slopes import IsExposed

_PARTS = {"real": "real", "hypot": "magnitude"}  # by the scalar operation that gives each


def fourier_of(op: Operation) -> tuple[Fourier, list[Tensor]] | None:
    """And its inputs. None if the real and the complex dtype differ in precision."""
    dtype, declared = dtypes.PART_OF[op.attrs["Tcomplex"]], op.declared
    if op.attrs.get("Treal", dtype) is not dtype:
        return None
    source, result = (
        "complex" if t.dtype.is_complex else "real" for t in (op.inputs[0], *op.outputs)
    )
    is_inverse, lengths = op.traits.fourier_transform == "inverse", 1 if op.inputs[1:] else None
    return Fourier(dtype, declared.rank, is_inverse, lengths, source, result=result), op.inputs  # type: ignore[attr-defined]


class Surrounded:
    """A transform, with those of the nodes before and after it that are steps of a `Fourier`."""

    def __init__(self, op: Operation, alone: Fourier, is_exposed: IsExposed) -> None:
        self.primitive, self.nodes, self.inputs, self.result = (
            alone,
            [op],
            list(op.inputs),
            op.outputs[0],
        )
        self._is_exposed = is_exposed
        for take in (
            self._take_padding,
            self._take_cast,
            self._take_padding,
            self._take_window,
            self._take_frames,
        ):
            if self._is_free(self.inputs[0], self.nodes[0]):
                take(self.inputs[0].op)
        for take in (self._take_part, self._take_square, self._take_bank):
            if following := self._only_reader(self.result):
                take(following)

    def _is_free(self, tensor: Tensor, reader: Operation) -> bool:
        return tensor.op.device == reader.device and not self._is_exposed(tensor.op, [reader])

    def _only_reader(self, tensor: Tensor) -> Operation | None:
        reader = next(iter(tensor.consumers()), None)
        return reader if reader and self._is_free(tensor, reader) else None

    def _prepend(self, op: Operation, x: Tensor, **steps: Any) -> None:
        self.nodes.insert(0, op)
        self.inputs[0], self.primitive = x, self.primitive._replace(**steps)

    def _append(self, op: Operation, **steps: Any) -> None:
        self.nodes.append(op)
        self.result, self.primitive = op.outputs[0], self.primitive._replace(**steps)

    def _add_input(self, tensor: Tensor) -> int:
        self.inputs.append(tensor)
        return len(self.inputs) - 1

    def _take_padding(self, op: Operation) -> None:
        if op.traits.view_operation != "pad" or len(op.inputs) != 2 or self.primitive.padding:
            return
        amounts, rank = op.inputs[1].known.value, self.primitive.rank
        if amounts is None or amounts.shape != (op.inputs[0].shape.rank, 2) or len(amounts) < rank:
            return
        after = amounts[-rank:, 1]
        if np.count_nonzero(amounts) == np.count_nonzero((after > 0) & (after < 1 << 31)):
            self._prepend(op, op.inputs[0], padding=tuple(after.tolist()))

    def _take_cast(self, op: Operation) -> None:
        is_cast = op.type == "Cast" and op.inputs[0].dtype is self.primitive.dtype
        if is_cast and self.primitive.source == "complex" and self.primitive.lengths is None:
            self._prepend(op, op.inputs[0], source="real")

    def _take_window(self, op: Operation) -> None:
        if self.primitive.rank != 1 or self.primitive.source != "real" or operation_of(op) != "mul":
            return
        for x, factor in (op.inputs, op.inputs[::-1]):
            window = factor.known.constant
            if window is not None and x.shape.rank and window.shape == (x.shape[-1],):
                self._prepend(op, x, window=resident(window))
                return

    def _take_frames(self, op: Operation) -> None:
        """As tf.signal.frame spells them: runs of short rows are gathered, and joined."""
        if self.primitive.rank != 1 or op.type != "Reshape" or op.inputs[0].op.type != "GatherV2":
            return
        gather = op.inputs[0].op
        (rows, indices, axis), sizes = gather.inputs, op.inputs[1]
        rank, parts = rows.shape.rank or 0, indices.shape[1] if indices.shape.rank == 2 else None
        if rank < 2 or not parts or not op.outputs[0].shape.rank or gather.attrs["batch_dims"]:
            return
        is_of_rows = axis.shape.rank == 0 and axis.known.value in (-2, rank - 2)
        is_joined = op.outputs[0].shape[-1] == parts * (rows.shape[-1] or -1)
        starts = _starts_of(indices, parts) if is_of_rows and is_joined else None
        if (
            starts is None
            or starts.dtype not in dtypes.INDEX
            or not self._is_free(op.inputs[0], op)
        ):
            return
        frames = Frames(self._add_input(starts), parts, self._add_input(sizes))
        self.nodes[:0] = [gather]
        self._prepend(op, rows, frames=frames)
        if starts is not indices and self._is_free(indices, gather):
            self.nodes.append(indices.op)

    def _take_part(self, op: Operation) -> None:
        formula = formula_of(op) if len(op.inputs) == 1 else None
        if (
            formula is None
            or self.primitive.result != "complex"
            or op.outputs[0].dtype is not self.primitive.dtype
        ):
            return
        last = formula.terms[-1]
        arguments = [term.name for term in formula.terms[:-1]]
        if last.name in _PARTS and sorted(arguments) in (["operand"], ["imag", "operand", "real"]):
            self._append(op, result=_PARTS[last.name])

    def _take_square(self, op: Operation) -> None:
        if self.primitive.result == "magnitude" and operation_of(op) == "square":
            self._append(op, result="power")

    def _take_bank(self, op: Operation) -> None:
        """A product with narrow bands, such as a mel filterbank's. A Tensordot reshapes first."""
        if self.primitive.rank != 1 or self.primitive.result not in ("magnitude", "power"):
            return
        reshapes = op.type == "Reshape" and op.outputs[0].shape.rank == 2
        product = self._only_reader(op.outputs[0]) if reshapes else op
        equation = product and equation_of(product)
        labels = equation and matrix_labels(equation)
        if not (product and equation and labels) or equation.inputs[1] != labels[0] + labels[1]:
            return
        rows, bank = product.inputs[0].shape, product.inputs[1].known.constant
        if bank is None or bank.ndim != 2 or not 0 < bank.size <= 1 << 22 or (rows.rank or 0) < 2:
            return
        if bank.shape[0] > MOST_BINS or self.result.shape[-1:] != bank.shape[:1]:
            return
        fits = ELLIPSIS in equation.output or rows.rank == len(equation.output)
        if not (fits and _is_banded(bank := resident(bank))):
            return
        if reshapes:
            self._append(op, sizes=self._add_input(op.inputs[1]))
        self._append(product, bank=bank)


def _starts_of(indices: Tensor, parts: int) -> Tensor | None:
    """A matrix with the same first column, if each row of `indices` is sure to count up from it."""
    steps = np.arange(parts)
    if (value := indices.known.value) is not None:
        return indices if np.array_equal(value, value[:, :1] + steps) else None
    op = indices.op
    if op.traits.elementwise == traits.BROADCAST and operation_of(op) == "add":
        for starts, added in (op.inputs, op.inputs[::-1]):
            value = added.known.value
            if (
                value is not None
                and np.array_equal(value, [steps])
                and starts.shape.rank == 2
                and starts.shape[1] == 1
            ):
                return starts
    return None


def _is_banded(matrix: Array) -> bool:
    """Whether little is left of its columns without the zeros at their ends."""
    is_used = matrix != 0
    widths = (len(matrix) - is_used.argmax(0) - is_used[::-1].argmax(0)) * is_used.any(0)
    return bool(4 * widths.sum() <= matrix.size)
