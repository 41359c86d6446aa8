"""The kernel of Attention."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native_primitive
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.products import attention
from graphrt.lowering.primitives import Attention


@native_primitive(Attention)
def _attention(block: Attention) -> Kernel:
    roles = block.queries, block.keys, block.values, block.mask, block.result
    return attention.Attention(list(map(list, roles)), block.scale)
