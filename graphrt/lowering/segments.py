"""The `Segments` of a node that has a `segment_operation`."""

from __future__ import annotations

from graphrt.ir import dtypes, traits
from graphrt.ir.graph import Operation, Tensor
from graphrt.lowering.primitives import Segments

# For each grouping, the positions of a node's rows, ids and extent.
_POSITIONS = {traits.UNSORTED: (0, 1, 2), traits.SCATTER: (1, 0, 2), traits.UPDATE: (2, 1, 0)}
_POLICIES = ("", "DEFAULT", "ERROR", "IGNORE")


def segments_of(op: Operation) -> tuple[Segments, list[Tensor]] | None:
    operation, grouping, inputs = op.traits.segment_operation, op.traits.grouping, op.inputs
    policy = op.attrs.get("bad_indices_policy", "")
    if operation is None or policy not in _POLICIES or op.attrs.get("adjoint_b"):
        return None
    segments = Segments(operation, op.outputs[0].dtype, grouping, skips_outside=policy == "IGNORE")
    if grouping == traits.MATRIX:
        coordinates, values, sizes, rows = inputs
        inputs = [rows, coordinates, sizes, values]
        segments = segments._replace(
            extent=2, picks=1, weights=3, is_transposed=op.attrs["adjoint_a"]
        )
    elif grouping != traits.SORTED:
        segments, inputs = segments._replace(extent=2), [inputs[at] for at in _POSITIONS[grouping]]
    elif len(inputs) > 2:
        rows, picks, ids, *count = inputs
        segments = segments._replace(picks=2, extent=3 if count else None)
        inputs = [rows, ids, picks, *count]
    return (segments, inputs) if inputs[1].dtype in dtypes.INDEX else None
