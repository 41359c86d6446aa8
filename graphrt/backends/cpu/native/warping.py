"""The kernel of projective transforms."""

from __future__ import annotations

from graphrt.backends.cpu.selection import native
from graphrt.ir import dtypes
from graphrt.ir.graph import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.images.warping import Project
from graphrt.ops.media.warping import FILL_MODES, INTERPOLATIONS


@native("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def _project(op: Operation) -> Kernel | None:
    dtype, interpolation, mode = (
        op.attrs[name] for name in ("dtype", "interpolation", "fill_mode")
    )
    is_served = dtype in (dtypes.uint8, dtypes.float32, *dtypes.HALF)
    if not is_served or interpolation not in INTERPOLATIONS or mode not in FILL_MODES:
        return None
    return Project(interpolation == "BILINEAR", FILL_MODES.index(mode))
