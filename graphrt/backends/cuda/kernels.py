"""The GPU as a Target, and each node's kernel: that of its primitive, or else its reference."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from graphrt.backends.cuda import attention, operations, products, references, variables
from graphrt.backends.cuda.device import DTYPES, CupyDevice
from graphrt.backends.cuda.maps import MapKernel
from graphrt.backends.cuda.normalization import NormalizeKernel
from graphrt.backends.cuda.reductions import ReduceKernel
from graphrt.backends.cuda.windows import WindowKernel
from graphrt.backends.interface import Buffer, DeviceKernel, Shapes
from graphrt.ir.dtypes import FLOAT
from graphrt.ir.graph import Operation
from graphrt.lowering import primitives
from graphrt.lowering.lower import Lowered, lower
from graphrt.lowering.primitives import Attention, Contract, Map, Normalize, Reduce, Window
from graphrt.lowering.target import Target

_KERNELS: dict[type[primitives.Primitive], Callable[[CupyDevice, Any], operations.Run]] = {
    Map: MapKernel,
    Reduce: ReduceKernel,
    Normalize: NormalizeKernel,
    Contract: products.ContractKernel,
    Window: WindowKernel,
    Attention: attention.AttentionKernel,
}


class _Cuda(Target):
    def takes(self, primitive: primitives.Primitive) -> bool:
        match primitive:
            case Window(operation="transposed"):
                return False
            case Contract() if not products.is_matrix_product(primitive.equation):
                return False
            case Attention() if not attention.is_plain(primitive):
                return False
            case Map() | Window(operation="max"):
                return super().takes(primitive)
            case Reduce() if primitive.operation != "mean":
                return super().takes(primitive)
        return primitive.dtype in FLOAT and super().takes(primitive)


class Gpu(CupyDevice):
    target: Target = _Cuda(dict.fromkeys(_KERNELS, DTYPES), reduces_maps=True)

    def kernel(self, op: Operation) -> DeviceKernel | None:
        if lowered := None if op.traits.moves_data else lower(op, self.target):
            return self._as_step(self._of_primitive(op, lowered))
        return self._as_step(self._of_operation(op) or references.kernel_for(self, op))

    def variable_kernel(self, op: Operation) -> DeviceKernel | None:
        return self._as_step(variables.kernel_for(self, op))

    def _as_step(self, kernel: DeviceKernel | None) -> DeviceKernel | None:
        return kernel and kernel._replace(run=functools.partial(self.in_use, kernel.run))

    def _of_operation(self, op: Operation) -> DeviceKernel | None:
        moves = op.traits.moves_data
        if op.type not in operations.KERNELS or not (moves or op.outputs[0].dtype in FLOAT):
            return None
        compute, result = operations.KERNELS[op.type](self, op), op.outputs[0]

        def run(inputs: list[Any], shapes: Shapes) -> list[Buffer] | None:
            return compute(inputs, shapes[result])

        return DeviceKernel(run, references.host_inputs(op), (), moves)

    def _of_primitive(self, op: Operation, lowered: Lowered) -> DeviceKernel:
        primitive, tensors = lowered
        compute, result = _KERNELS[type(primitive)](self, primitive), op.outputs[0]
        is_in_order = list(tensors) == op.inputs[: len(tensors)]
        positions = range(len(tensors)) if is_in_order else list(map(op.inputs.index, tensors))

        def run(inputs: list[Any], shapes: Shapes) -> list[Buffer] | None:
            return compute([inputs[position] for position in positions], shapes.get(result, ()))

        on_host, anywhere = set(), set(range(len(op.inputs))).difference(positions)
        match primitive:
            case Map():  # it takes scalars by value
                anywhere.update(at for at in positions if op.inputs[at].shape.rank == 0)
            case Normalize():
                anywhere.update(positions[1:])
            case Reduce():
                on_host.add(positions[primitive.axes_input])
                scalars = (at for at in positions if op.inputs[at].shape.rank == 0)
                anywhere.update(set(scalars) - on_host if primitive.source else ())
            case Contract() | Window():
                on_host.update(filter(None, [primitive.epilogue.sizes]))
                if primitive.weights is not None and op.type != "_Fused":
                    anywhere.clear()  # the kernel shares this upload, and the host keeps no copy
        return DeviceKernel(run, on_host, anywhere)
