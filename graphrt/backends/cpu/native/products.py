"""Native kernels for matrix products and convolutions, alone or with their epilogues."""

from __future__ import annotations

import itertools
from collections.abc import Collection

from graphrt.backends.cpu.native._contractions import contraction_kernel
from graphrt.backends.cpu.native._convolutions import convolution_kernel, separable_kernel
from graphrt.backends.cpu.native._weights import spec_of
from graphrt.backends.cpu.selection import Native, native
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products.attention import Attention
from graphrt.lowering.contractions import CONTRACTIONS
from graphrt.lowering.epilogues import CONVOLUTIONS, Epilogue, is_product


@native(*CONTRACTIONS, *CONVOLUTIONS)
def _plain(op: Operation) -> Native | None:
    if not is_product(op):
        return None
    alone = Epilogue(op, lambda *_: True)
    kernel = _kernel(alone)
    return None if kernel is None else Native(kernel, alone.inputs())


@native("_Fused:product")
def _fused(op: Operation) -> Kernel | None:
    return _kernel(*_stages(op))


@native("_Fused:separable")
def _separable(op: Operation) -> Kernel | None:
    return separable_kernel(_stages(op))


@native("_Fused:attention")
def _attention(op: Operation) -> Kernel:
    roles = iter(op.attrs["_roles"])
    by_tensor = [list(itertools.islice(roles, rank)) for rank in op.attrs["_ranks"]]
    return Attention(by_tensor, op.attrs["_scale"])


def _stages(fused: Operation) -> list[Epilogue]:
    """Each product in the body of `fused`, with its epilogue, as the lowering pass found them."""
    (body,) = fused.functions

    def is_exposed(op: Operation, group: Collection[Operation]) -> bool:
        users = (user for tensor in op.outputs for user in tensor.consumers())
        return op.outputs[0] in body.outputs or any(user not in group for user in users)

    stages = [Epilogue(op, is_exposed) for op in body.graph if is_product(op)]
    assert [stages[-1].result] == body.outputs
    return stages


def _kernel(epilogue: Epilogue) -> Kernel | None:
    make = convolution_kernel if epilogue.product.type in CONVOLUTIONS else contraction_kernel
    return make(epilogue, spec_of(epilogue))
