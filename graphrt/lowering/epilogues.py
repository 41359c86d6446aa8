"""Finds what a product or convolution can take in of the nodes that follow it."""

from __future__ import annotations

import math

import numpy as np

from graphrt.ir import dtypes
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.op_types import ADD, CONVOLUTION
from graphrt.ir.values import Array
from graphrt.lowering.activations import match_activation
from graphrt.lowering.contractions import (
    CONTRACTIONS,
    columns_of,
    equation_of,
    matrix_labels,
)
from graphrt.lowering.slopes import IsExposed, find_slopes, per_column
from graphrt.lowering.windows import MAX_RANK
from graphrt.optimizers.passes.facts import is_modest_bias

CONVOLUTIONS = (*CONVOLUTION, "Conv2DBackpropInput")
_CLAMPS = ("ClipByValue", "Maximum", "Minimum", "Relu", "Relu6")


def is_product(op: Operation) -> bool:
    """Whether `op` is a product or convolution of the kind that kernels serve."""
    if op.type in CONVOLUTIONS:
        return op.outputs[0].dtype is dtypes.float32 and op.attrs["data_format"] == "NHWC"
    return (
        op.type in CONTRACTIONS
        and all(tensor.dtype is dtypes.float32 for tensor in (*op.inputs, *op.outputs))
        and equation_of(op) is not None
    )


class Epilogue:
    """The nodes after `product` that a kernel can apply to its sums. Each step is optional.

    In order: add `bias` and `before`; clamp from `low` to `high`; multiply negative values by
    `slopes`, or apply `activation`; add `after`. `reshape` is a Reshape or Squeeze before the adds.
    """

    def __init__(self, product: Operation, is_exposed: IsExposed) -> None:
        self.product, self.nodes, self.result = product, [product], product.outputs[0]
        self.bias: Array | None = None
        self.before: Tensor | None = None
        self.low, self.high = -math.inf, math.inf
        self.slopes: Array | None = None
        self.activation: str | None = None
        self.after: Tensor | None = None
        self.reshape: Operation | None = None
        self._is_exposed = is_exposed
        equation = equation_of(product) if product.type in CONTRACTIONS else None
        self._columns = columns_of(product, equation) if equation else self.result.shape[-1]
        self._follow()

    def weights(self) -> Tensor | None:
        """The product's right operand, if the kernel will take it in as a constant."""
        op = self.product
        if op.inputs[1].known.constant is None:
            return None
        equation = equation_of(op) if op.type in CONTRACTIONS else None
        return op.inputs[1] if equation is None or matrix_labels(equation) else None

    def inputs(self) -> list[Tensor]:
        """What a kernel reads as it runs: the left operand, the right, and then the rest."""
        left, right, *rest = self.product.inputs
        if rest:  # a transposed convolution has its sizes first
            left, rest = rest[0], [left]
        extras = (self.before, self.after, *(self.reshape.inputs[1:] if self.reshape else ()))
        operands = [left, right] if self.weights() is None else [left]
        return [*operands, *rest, *(tensor for tensor in extras if tensor is not None)]

    def _follow(self) -> None:
        while (op := self.next_node()) and (self._add_bias(op) or self._add_reshape(op)):
            self._take(op)
        if (op := self.next_node()) and (residual := self._residual(op)) is not None:
            self.before = residual
            self._take(op)
        while (op := self.next_node()) and self._add_clamp(op):
            self._take(op)
        self._take_activation()
        if (op := self.next_node()) and (residual := self._residual(op)) is not None:
            self.after = residual
            self._take(op)
        if self.nodes[-1] is self.reshape:  # by itself it is free, and others may want it
            self.nodes.pop()
            self.reshape, self.result = None, self.nodes[-1].outputs[0]

    def next_node(self) -> Operation | None:
        """The one node that reads the result so far."""
        if len(self.result.uses) != 1:
            return None
        (op,) = self.result.consumers()
        is_free = op.device == self.product.device and not self._is_exposed(self.result.op, [op])
        return op if is_free else None

    def _take(self, *nodes: Operation) -> None:
        self.nodes += nodes
        self.result = nodes[-1].outputs[0]

    def _take_activation(self) -> None:
        x, is_exposed = self.result, self._is_exposed
        if self._columns and (found := find_slopes(x, self._columns, is_exposed)):
            nodes, self.slopes = found
            self._take(*nodes)
        elif activation := match_activation(x):
            inner = [op for op in activation.ops if op is not activation.output.op]
            if not any(is_exposed(op, activation.ops) for op in (x.op, *inner)):
                self.activation = activation.name
                self._take(*inner, activation.output.op)
        elif (op := self.next_node()) and op.type in ("Sigmoid", "Tanh"):
            self.activation = op.type.lower()
            self._take(op)

    def _other(self, op: Operation) -> Tensor:
        return op.inputs[op.inputs[0] is self.result]

    def _add_bias(self, op: Operation) -> bool:
        if op.type == "BiasAdd":
            bias_shape, last = op.inputs[1].shape.dims, self.result.shape.dims
            fits = last is not None and len(last) >= 2 and bias_shape == last[-1:]
            if not fits or op.attrs["data_format"] != "NHWC":
                return False
        elif op.type not in ADD:
            return False
        bias = per_column(self._other(op), self.result, self._columns)
        if bias is None or not self._columns or self.bias is not None:
            return False
        if not is_modest_bias(bias):  # a kernel's sums start from it, and round at every step
            return False
        self.bias = bias if bias.size == self._columns else bias.repeat(self._columns)
        return True

    def _add_reshape(self, op: Operation) -> bool:
        if op.type not in ("Reshape", "Squeeze") or self.reshape:
            return False
        ranks = self.result.shape.rank, op.outputs[0].shape.rank
        if any(rank is None or rank > MAX_RANK for rank in ranks):
            return False
        if op.type == "Squeeze":
            axes, rank = op.attrs["squeeze_dims"], len(self.result.shape)
            if not axes or not all(-rank <= axis < rank for axis in axes):
                return False
        self.reshape = op
        return True

    def _residual(self, op: Operation) -> Tensor | None:
        """What `op` adds, if that is likely to have the result's shape."""
        if op.type not in (*ADD, "AddN") or len(op.inputs) != 2:
            return None
        other, shape = self._other(op), self.result.shape
        return (
            other if shape and other.shape == shape and None not in shape.as_list()[-1:] else None
        )

    def _add_clamp(self, op: Operation) -> bool:
        if op.type not in _CLAMPS:
            return False
        bounds = [per_column(t, self.result, None) for t in op.inputs if t is not self.result]
        if any(bound is None or np.isnan(bound).any() for bound in bounds):
            return False
        match op.type, *(bound.item() for bound in bounds if bound is not None):
            case ("Relu",):
                low, high = 0.0, math.inf
            case ("Relu6",):
                low, high = 0.0, 6.0
            case "Maximum", low:
                high = math.inf
            case "Minimum", high:
                low = -math.inf
            case "ClipByValue", low, high if op.inputs[0] is self.result and low <= high:
                if any(tensor.shape.rank for tensor in op.inputs[1:]):
                    return False
            case _:
                return False
        self.low, self.high = (min(max(bound, low), high) for bound in (self.low, self.high))
        return True
