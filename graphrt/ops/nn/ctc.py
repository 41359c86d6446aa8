"""Decoding the outputs of models trained by connectionist temporal classification."""

from __future__ import annotations

from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType, float32, float64
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, merge_dims, normalize_axis
from graphrt.ir.values import Array
from graphrt.ops.sparse.components import rows_and_places


@op(
    "CTCGreedyDecoder",
    inputs="inputs: T, sequence_length: int32",
    outputs="decoded_indices: int64, decoded_values: int64, decoded_shape: int64, "
    "log_probability: T",
)
class CTCGreedyDecoder:
    """Each step's best class, less blanks, as sparse rows; and minus the sum of their logits."""

    merge_repeated: bool = False
    blank_index: int = -1
    T: DType = one_of(float32, float64, default=float32)

    def shape(self, logits: Known, lengths: Known) -> tuple[Shape, ...]:
        _, batch, classes = logits.shape.with_rank(3, "the [time, batch, classes] inputs")
        batch = merge_dims(batch, lengths.shape.with_rank(1, "sequence_length")[0], "batch sizes")
        if classes is not None:
            normalize_axis(self.blank_index, classes, "blank_index")
        return Shape([None, 2]), Shape([None]), Shape([2]), Shape([batch, 1])

    def evaluate(self, xp: ArrayModule, logits: Array, lengths: Array) -> tuple[Array, ...]:
        steps, batch, classes = logits.shape
        if (lengths > steps).any():
            raise InvalidArgumentError(
                f"a sequence has {lengths.max()} steps, but the inputs have {steps}.",
                "put time on the first axis, and keep the lengths within it.",
            )
        best, is_inside = logits.argmax(2).T, xp.arange(steps) < lengths[:, None]
        kept = is_inside & (best != self.blank_index % classes)
        if self.merge_repeated:
            kept[:, 1:] &= best[:, 1:] != best[:, :-1]
        counts = kept.sum(1)
        cost = xp.where(is_inside, -logits.max(2).T, 0).sum(1, keepdims=True)
        dims = xp.asarray([batch, counts.max(initial=0)])
        return xp.stack(rows_and_places(xp, counts), 1), best[kept], dims, cost
