"""Native kernels for matrix products and convolutions, alone or with their epilogues."""

from __future__ import annotations

import itertools

from graphrt.ir.graph import Operation
from graphrt.kernels.attention import Attention
from graphrt.kernels.base import Kernel
from graphrt.optimizers.lowering.contractions import CONTRACTIONS
from graphrt.optimizers.lowering.products import CONVOLUTIONS, Epilogue, is_product
from graphrt.runtime.cpu.native._contractions import contraction_kernel
from graphrt.runtime.cpu.native._convolutions import convolution_kernel
from graphrt.runtime.cpu.native._weights import exposure_in, tail_of
from graphrt.runtime.cpu.selection import Native, native


@native(*CONTRACTIONS, *CONVOLUTIONS)
def _plain(op: Operation) -> Native | None:
    return _native(Epilogue(op, lambda *_: True)) if is_product(op) else None


@native("_Fused:product")
def _fused(op: Operation) -> Native | None:
    (body,) = op.functions
    product = next(filter(is_product, body.graph))
    epilogue = Epilogue(product, exposure_in(body))
    choice = _native(epilogue) if [epilogue.result] == body.outputs else None
    return choice and Native(choice.kernel, op.inputs)


@native("_Fused:attention")
def _attention(op: Operation) -> Kernel:
    roles = iter(op.attrs["_roles"])
    by_tensor = [list(itertools.islice(roles, rank)) for rank in op.attrs["_ranks"]]
    return Attention(by_tensor, op.attrs["_scale"])


def _native(epilogue: Epilogue) -> Native | None:
    make = convolution_kernel if epilogue.product.type in CONVOLUTIONS else contraction_kernel
    kernel = make(epilogue, tail_of(epilogue))
    return None if kernel is None else Native(kernel, epilogue.inputs())
