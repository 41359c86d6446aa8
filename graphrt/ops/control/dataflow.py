"""TF1's control flow, spelt with dead tensors and loop frames. The planner runs these nodes."""

from __future__ import annotations

import functools

from graphrt.ir import dtypes, traits
from graphrt.ir.declare import at_least, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Shape
from graphrt.ir.values import Array


@op("Switch", inputs="data: T, pred: bool", outputs="output_false: T, output_true: T")
@op("RefSwitch", "data: Ref(T), pred: bool", "output_false: Ref(T), output_true: Ref(T)")
class Switch:
    """Passes `data` to the output that `pred` chooses; the other is dead."""

    dataflow = traits.SWITCH

    T: DType

    def shape(self, data: Known, pred: Known) -> tuple[Known, Known]:
        pred.shape.with_rank(0, "the predicate")
        return data, data


@op("_SwitchN", inputs="data: T, output_index: int32", outputs="outputs: num_outs * T")
class SwitchN:
    """Passes `data` to the output at `output_index`, or to the last; the others are dead."""

    dataflow = traits.SWITCH

    num_outs: int = at_least(1)
    T: DType

    def shape(self, data: Known, index: Known) -> list[Known]:
        index.shape.with_rank(0, "the index")
        return [data] * self.num_outs


@op("Merge", inputs="inputs: N * T", outputs="output: T, value_index: int32")
@op("RefMerge", inputs="inputs: Ref(N * T)", outputs="output: Ref(T), value_index: int32")
class Merge:
    """The input that is alive, and its position."""

    dataflow = traits.MERGE

    T: DType
    N: int = at_least(1)

    def shape(self, inputs: list[Known]) -> tuple[Known, Known]:
        return functools.reduce(Known.relax, inputs).without_value(), Known(dtypes.int32, SCALAR)


class _Forwards:
    T: DType

    def shape(self, data: Known) -> Known:
        return data


@op("Enter", inputs="data: T", outputs="output: T")
@op("RefEnter", inputs="data: Ref(T)", outputs="output: Ref(T)")
class Enter(_Forwards):
    """Passes `data` into a loop: to its first iteration, or to all if `is_constant`."""

    dataflow = traits.ENTER

    frame_name: str
    is_constant: bool = False
    parallel_iterations: int = 10


@op("Exit", inputs="data: T", outputs="output: T")
@op("RefExit", inputs="data: Ref(T)", outputs="output: Ref(T)")
class Exit(_Forwards):
    """Passes `data` out of a loop."""

    dataflow = traits.EXIT


@op("NextIteration", inputs="data: T", outputs="output: T")
@op("RefNextIteration", inputs="data: Ref(T)", outputs="output: Ref(T)")
class NextIteration(_Forwards):
    """Passes `data` to the loop's next iteration."""

    dataflow = traits.NEXT_ITERATION


@op("LoopCond", inputs="input: bool", outputs="output: bool")
class LoopCond:
    """Marks the predicate of a loop."""

    dataflow = traits.LOOP_COND

    def shape(self, pred: Known) -> Shape:
        return pred.shape.with_rank(0, "the predicate")

    def execute(self, context: object, pred: Array) -> Array:
        return pred


@op("_IsOutdated", outputs="outdated: bool", stateful=True)
class IsOutdated:
    """Whether a variable that the running plan holds as a constant has changed."""

    def shape(self) -> Shape:
        return SCALAR


@op("ControlTrigger")
class ControlTrigger:
    """Runs once its control inputs have run or turned out dead."""

    dataflow = traits.TRIGGER
