"""Fuses Fourier transforms with their neighbours, and splits complex sums and products in parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.values import resident
from graphrt.lowering.fusions import Group, fusion
from graphrt.lowering.target import Target
from graphrt.optimizers import pat
from graphrt.optimizers.item import Item
from graphrt.optimizers.patterns import Node
from graphrt.optimizers.rules import Rule, decline, rule


@fusion(pat.op(lambda traits: traits.fourier_transform, ..., bind="transform"))
def spectrum(transform: Node, item: Item) -> Iterator[Group]:
    from graphrt.lowering.fourier import Surrounded, fourier_of

    if alone := fourier_of(transform.op):
        found = Surrounded(transform.op, alone[0], item.is_used_outside)
        if len(found.nodes) > 1:
            yield Group(found.primitive, found.inputs, found.result, found.nodes)


def _is_linear(traits: Any) -> bool:
    return traits.is_contraction or traits.reduction_operation in ("sum", "mean")


def complex_rules(target: Target) -> list[Rule]:
    is_complex = pat.any(where=lambda x: x.dtype.is_complex)

    @rule(pat.op(_is_linear, is_complex, pat.any(), bind="node"), portable=False)
    def complex_by_parts(node: Node) -> Tensor:
        """Kernels add and multiply real numbers. The Maps around them take the parts apart."""
        op, (x, y), dtype = node.op, node.op.inputs, node.op.outputs[0].dtype
        if not target.is_on_host(op):
            raise decline("it is meant for a device")
        if x.dtype is not dtype or (op.traits.is_contraction and y.dtype is not dtype):
            raise decline("the dtypes differ")
        if "equation" in op.attrs and (turned := _with_batch_first(op)) is not None:
            return turned
        (a, b), real = _parts(x, op.attrs.get("adj_x", False)), _real_version(op)
        if not op.traits.is_contraction:
            return ops.Complex(real(a, y), real(b, y), Tout=dtype)
        c, d = _parts(y, op.attrs.get("adj_y", False))
        return ops.Complex(real(a, c) - real(b, d), real(a, d) + real(b, c), Tout=dtype)

    @rule(pat.op("ConjugateTranspose", pat.any(), pat.any(), bind="node"), portable=False)
    def conjugate_then_transpose(node: Node) -> Tensor:
        """Each of the two has a kernel."""
        x, perm = node.op.inputs
        if not target.is_on_host(node.op):
            raise decline("it is meant for a device")
        return ops.Transpose(ops.Conj(x) if x.dtype.is_complex else x, perm)

    return [complex_by_parts, conjugate_then_transpose]


def _with_batch_first(op: Operation) -> Tensor | None:
    """An Einsum with the axes that all its tensors share moved to the front, unless they are.

    Mixing the channels of each frequency leaves them last, where no vector can run along a matrix.
    """
    from graphrt.builder.sources import constant
    from graphrt.lowering.contractions import equation_of

    equation = equation_of(op)
    if equation is None or "." in op.attrs["equation"]:
        return None
    (a, b), output = equation
    batch = [label for label in output if label in a and label in b]
    turned = [[*batch, *(x for x in labels if x not in batch)] for labels in (a, b, output)]
    if any(len(set(labels)) < len(labels) for labels in (a, b)):
        return None
    if not any(labels[-1] in batch and len(labels) > len(batch) for labels in (a, b) if labels):
        return None

    def moved(x: Tensor, old: Sequence[Any], new: Sequence[Any]) -> Tensor:
        order, value = [old.index(label) for label in new], x.known.constant
        return (
            ops.Transpose(x, order) if value is None else constant(resident(value).transpose(order))
        )

    left, right, result = ("".join(map(str, labels)) for labels in turned)
    factors = list(map(moved, op.inputs, (a, b), turned))
    return moved(ops.Einsum(factors, f"{left},{right}->{result}"), turned[2], output)


def _parts(x: Tensor, conjugates: bool) -> tuple[Tensor, Tensor]:
    if (value := x.known.constant) is not None:  # so that they are packed as weights
        from graphrt.builder.sources import constant

        array = resident(value)
        return constant(array.real), constant(-array.imag if conjugates else array.imag)
    imag = ops.Imag(x, Tout=dtypes.PART_OF[x.dtype])
    return ops.Real(x, Tout=imag.dtype), -imag if conjugates else imag


def _real_version(op: Operation) -> Callable[[Tensor, Tensor], Tensor]:
    part = dtypes.PART_OF[op.outputs[0].dtype]
    attrs = {
        name: part if value is op.outputs[0].dtype else value for name, value in op.attrs.items()
    }
    return lambda *inputs: op.graph.add(
        op.type, inputs, attrs, name=op.graph.unique_name(f"{op.name}/part"), device=op.device
    ).outputs[0]
