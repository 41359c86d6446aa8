"""Fuses Fourier transforms with their neighbours, and splits complex sums and products in parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from graphrt import ops
from graphrt.builder.sources import constant
from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation, Tensor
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


def by_parts(target: Target) -> Rule:
    @rule(
        pat.op(_is_linear, pat.any(where=lambda x: x.dtype.is_complex), pat.any(), bind="node"),
        portable=False,
    )
    def complex_by_parts(node: Node) -> Tensor:
        """Kernels add and multiply real numbers. The Maps around them take the parts apart."""
        op, dtype = node.op, node.op.inputs[0].dtype
        if op.outputs[0].dtype is not dtype or not target.at(op).maps([dtype], ()):
            raise decline("the target has no Maps of complex numbers")
        a, b = _parts(op.inputs[0], op.attrs.get("adj_x", False))
        real = _real_version(op)
        if not op.traits.is_contraction:
            return ops.Complex(real(a, op.inputs[1]), real(b, op.inputs[1]), Tout=dtype)
        if op.inputs[1].dtype is not dtype:
            raise decline("the factors differ in dtype")
        c, d = _parts(op.inputs[1], op.attrs.get("adj_y", False))
        return ops.Complex(real(a, c) - real(b, d), real(a, d) + real(b, c), Tout=dtype)

    return complex_by_parts


@rule(pat.op("ConjugateTranspose", pat.any("x"), pat.any("perm")), portable=False)
def conjugate_then_transpose(x: Tensor, perm: Tensor) -> Tensor:
    """Each of the two has a kernel."""
    return ops.Transpose(ops.Conj(x) if x.dtype.is_complex else x, perm)


def _parts(x: Tensor, conjugates: bool) -> tuple[Tensor, Tensor]:
    if (value := x.known.constant) is not None:  # so that they are packed as weights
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
