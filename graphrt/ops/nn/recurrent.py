"""Fused LSTM and GRU cells, spelled in the products and loops that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from graphrt import ops
from graphrt.builder.loops import while_loop
from graphrt.ir.calls import Call, Value
from graphrt.ir.declare import one_of, op
from graphrt.ir.decomposing import Decomposed
from graphrt.ir.dtypes import DType, float16, float32, int32
from graphrt.ir.graph import Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ops.common import sum_dims
from graphrt.ops.requirements import require, shaped
from graphrt.ops.xla._shapes import Size, cast, sizes_of, vector

Tensors = Sequence[Tensor]


def _typed(names: str) -> str:
    return ", ".join(f"{name}: T" for name in names.split())


_OPERANDS = _typed("x cs_prev h_prev w wci wcf wco b")
_STATES = _typed("i cs f o ci co h")
_PEEPHOLE_GRADS = _typed("wci_grad wcf_grad wco_grad")


def _state_shape(operands: Sequence[Known], rank: int) -> Shape:
    """Of the results of an LSTM. A shape rule that built the loop would be slow."""
    x, cs, h, w, *peepholes, bias = (known.shape for known in operands)
    *times, batch, width = x.with_rank(rank, "x")
    state = cs.merge(Shape([batch, None]), "shape of cs_prev and [batch, units]").merge(h)
    for each in peepholes:
        state = state.merge_dim(1, each.with_rank(1, "a peephole")[0], "numbers of units")
    gates = None if state[1] is None else 4 * state[1]
    w.merge(Shape([sum_dims(width, state[1]), gates]), "shape of w and the one that it needs")
    bias.merge(Shape([gates]), "shape of b and the one that it needs")
    return Shape([*times, *state])


class _Lstm(NamedTuple):
    """The operands, with their shapes checked."""

    x: Tensor
    cs: Tensor
    h: Tensor
    w: Tensor
    peepholes: list[Tensor]
    bias: Tensor
    uses_peepholes: bool
    order: str  # of the gates' columns

    @staticmethod
    def of(operands: Tensors, rank: int, uses_peepholes: bool, order: str = "icfo") -> _Lstm:
        x, cs, h, w, *peepholes, bias = operands
        x = shaped(x, "x", *[None] * rank)
        *_, batch, width = sizes_of(x)
        cs = shaped(cs, "cs_prev", batch, None)
        units = sizes_of(cs)[1]
        h, w = shaped(h, "h_prev", batch, units), shaped(w, "w", width + units, 4 * units)
        peepholes = [shaped(each, "a peephole", units) for each in peepholes]
        return _Lstm(x, cs, h, w, peepholes, shaped(bias, "b", 4 * units), uses_peepholes, order)

    def weights(self) -> tuple[Tensor, Tensor]:
        """Those for the input, and for the state."""
        width = sizes_of(self.x)[-1]
        return self.w[:width], self.w[width:]

    def _peeping(self, x: Tensor, through: int, state: Tensor) -> Tensor:
        return x + state * self.peepholes[through] if self.uses_peepholes else x

    def step(self, sums: Tensor, cs_prev: Tensor, forget_bias: float, limit: float) -> Tensors:
        gates = dict(zip(self.order, ops.Split(1, sums, num_split=4), strict=True))
        i, ci = ops.Sigmoid(self._peeping(gates["i"], 0, cs_prev)), ops.Tanh(gates["c"])
        f = gates["f"] + forget_bias if forget_bias else gates["f"]
        f = ops.Sigmoid(self._peeping(f, 1, cs_prev))
        cs = i * ci + f * cs_prev
        cs = ops.Maximum(ops.Minimum(cs, limit), -limit) if limit > 0 else cs
        o, co = ops.Sigmoid(self._peeping(gates["o"], 2, cs)), ops.Tanh(cs)
        return i, cs, f, o, ci, co, o * co

    def step_back(
        self, cs_prev: Tensor, states: Tensors, cs_grad: Tensor, h_grad: Tensor
    ) -> Tensors:
        """The gradients of `cs_prev` and of the gates' sums. As in TensorFlow, none is clipped."""
        i, _, f, o, ci, co = states
        grads = {"o": ops.SigmoidGrad(o, h_grad * co)}
        cs_grad = self._peeping(ops.TanhGrad(co, h_grad * o) + cs_grad, 2, grads["o"])
        grads["i"], grads["c"] = ops.SigmoidGrad(i, cs_grad * ci), ops.TanhGrad(ci, cs_grad * i)
        grads["f"] = ops.SigmoidGrad(f, cs_grad * cs_prev)
        before = self._peeping(self._peeping(cs_grad * f, 0, grads["i"]), 1, grads["f"])
        return before, ops.ConcatV2([grads[gate] for gate in self.order], 1)

    def peephole_grads(self, sums_grad: Tensor, cs_prev: Tensor, cs: Tensor) -> Tensors:
        if not self.uses_peepholes:
            return [ops.ZerosLike(each) for each in self.peepholes]
        grads = dict(zip(self.order, ops.Split(1, sums_grad, num_split=4), strict=True))
        seen = {"i": cs_prev, "f": cs_prev, "o": cs}
        return [ops.Sum(grads[gate] * state, 0) for gate, state in seen.items()]


def _scan(
    step: Callable[..., tuple[Tensors, Tensors]],
    start: Tensors,
    x: Tensor,
    count: Tensor,
    widths: Sequence[Size],
    is_reversed: bool = False,
) -> tuple[Tensors, Tensors]:
    """The last state, and the results of `step(time, *state)` for the first `count` times of `x`.

    Those of later times are zeros.
    """
    times, batch, _ = sizes_of(x)
    require(
        lambda count, times: (count >= 0) & (count <= times),
        *(shaped(count, "seq_len_max"), ops.Shape(x, out_type=count.dtype)[0]),
        cause="seq_len_max is negative, or above the number of steps.",
        fix="put time on the first axis of x, and keep seq_len_max within it.",
    )
    count, shapes = cast(count, int32), [vector([batch, width]) for width in widths]
    lists = [ops.TensorListReserve(shape, times, x.dtype) for shape in shapes]

    def body(done: Tensor, state: Tensors, lists: Tensors) -> tuple[Tensor, Tensors, Tensors]:
        time = count - 1 - done if is_reversed else done
        state, results = step(time, *state)
        pairs = zip(lists, results, strict=True)
        return done + 1, list(state), [ops.TensorListSetItem(to, time, item) for to, item in pairs]

    _, state, lists = while_loop(lambda done, *_: done < count, body, [0, list(start), lists])
    stacked = (ops.TensorListStack(*each, x.dtype) for each in zip(lists, shapes, strict=True))
    length = x.shape[0]
    return state, [shaped(each, "a result", length, None, None) for each in stacked]


def _rows(x: Tensor) -> Tensor:
    times, batch, width = sizes_of(x)
    return ops.Reshape(x, vector([times * batch, width]))


class _Forward(Decomposed):
    forget_bias: float = 1.0
    cell_clip: float = 3.0
    use_peephole: bool = False
    T: DType = one_of(float16, float32)


class _Backward(Decomposed):
    differentiable = False
    use_peephole: bool
    T: DType = one_of(float16, float32)


@op("LSTMBlockCell", _OPERANDS, _STATES)
class LSTMBlockCell(_Forward):
    """One step of an LSTM, with the gates' columns in the order input, cell, forget, output."""

    def shape(self, *inputs: Known) -> tuple[Shape, ...]:
        return (_state_shape(inputs, 2),) * 7

    def decompose(self, *operands: Tensor) -> Tensors:
        lstm = _Lstm.of(operands, 2, self.use_peephole)
        sums = ops.BiasAdd(ops.ConcatV2([lstm.x, lstm.h], 1) @ lstm.w, lstm.bias)
        return lstm.step(sums, lstm.cs, self.forget_bias, self.cell_clip)


@op(
    "LSTMBlockCellGrad",
    f"{_OPERANDS}, {_typed('i cs f o ci co cs_grad h_grad')}",
    f"cs_prev_grad: T, dicfo: T, {_PEEPHOLE_GRADS}",
)
class LSTMBlockCellGrad(_Backward):
    """The gradients of LSTMBlockCell's old cell state, gates and peepholes."""

    def decompose(self, *inputs: Tensor) -> Tensors:
        lstm = _Lstm.of(inputs[:8], 2, self.use_peephole)
        *states, cs_grad, h_grad = (shaped(x, "a state", *sizes_of(lstm.cs)) for x in inputs[8:])
        before, sums_grad = lstm.step_back(lstm.cs, states, cs_grad, h_grad)
        return before, sums_grad, *lstm.peephole_grads(sums_grad, lstm.cs, states[1])


class _Block(Decomposed):
    order: ClassVar[str]

    def shape(self, *inputs: Known) -> tuple[Shape, ...]:
        inputs[0].shape.with_rank(0, "seq_len_max")
        return (_state_shape(inputs[1:], 3),) * 7

    def decompose(self, count: Tensor, *operands: Tensor) -> Tensors:
        settings = vars(self)
        lstm = _Lstm.of(operands, 3, settings["use_peephole"], self.order)
        for_inputs, for_state = lstm.weights()
        from_inputs = ops.BiasAdd(lstm.x @ for_inputs, lstm.bias)

        def step(time: Tensor, cs: Tensor, h: Tensor) -> tuple[Tensors, Tensors]:
            sums = h @ for_state + from_inputs[time]
            states = lstm.step(sums, cs, settings.get("forget_bias", 0.0), settings["cell_clip"])
            return (states[1], states[6]), states

        return _scan(step, (lstm.cs, lstm.h), lstm.x, count, sizes_of(lstm.cs)[1:] * 7)[1]

    def gradient(self, forward: Call, *grads: Value) -> Value:
        """As in TensorFlow, only through `cs` and `h`."""
        backward = ops.BlockLSTMGrad if self.order == "icfo" else ops.BlockLSTMGradV2
        seeds = [
            ops.ZerosLike(forward.outputs[i]) if grads[i] is None else grads[i] for i in (1, 6)
        ]
        values = *forward.inputs, *forward.outputs, *seeds
        return None, *backward(*values, use_peephole=vars(self)["use_peephole"])  # type: ignore[misc, arg-type]


@op("BlockLSTM", f"seq_len_max: int64, {_OPERANDS}", _STATES)
class BlockLSTM(_Block, _Forward):
    """LSTMBlockCell for the first `seq_len_max` steps of a sequence. Later results are zeros."""

    order: ClassVar[str] = "icfo"


@op("BlockLSTMV2", f"seq_len_max: int64, {_OPERANDS}", _STATES)
class BlockLSTMV2(_Block):
    """BlockLSTM with no forget bias, and the gates in the order input, forget, cell, output."""

    order: ClassVar[str] = "ifco"
    cell_clip: float = 0.0
    use_peephole: bool = False
    T: DType = one_of(float16, float32)


_BLOCK_GRAD = (
    f"seq_len_max: int64, {_OPERANDS}, {_STATES}, cs_grad: T, h_grad: T",
    f"{_typed('x_grad cs_prev_grad h_prev_grad w_grad')}, {_PEEPHOLE_GRADS}, b_grad: T",
)


@op("BlockLSTMGrad", *_BLOCK_GRAD)
class BlockLSTMGrad(_Backward):
    """The gradients of BlockLSTM."""

    order: ClassVar[str] = "icfo"

    def shape(self, *inputs: Known) -> tuple[Shape, ...]:
        inputs[0].shape.with_rank(0, "seq_len_max")
        state = _state_shape(inputs[1:9], 3)
        for known in inputs[9:]:
            state = state.merge(known.shape, "shapes of the states")
        return tuple(known.shape for known in inputs[1:9])

    def decompose(self, count: Tensor, *inputs: Tensor) -> Tensors:
        lstm = _Lstm.of(inputs[:8], 3, self.use_peephole, self.order)
        sizes = sizes_of(lstm.x)[0], *sizes_of(lstm.cs)
        *states, h, cs_grads, h_grads = (shaped(x, "a state", *sizes) for x in inputs[8:])
        cs_prev = ops.ConcatV2([lstm.cs[None], states[1]], 0)[:-1]
        h_prev = ops.ConcatV2([lstm.h[None], h], 0)[:-1]
        for_inputs, for_state = lstm.weights()

        def step(time: Tensor, cs_grad: Tensor, h_grad: Tensor) -> tuple[Tensors, Tensors]:
            grads = cs_grad + cs_grads[time], h_grad + h_grads[time]
            before, sums_grad = lstm.step_back(cs_prev[time], [x[time] for x in states], *grads)
            return (before, ops.MatMul(sums_grad, for_state, transpose_b=True)), [sums_grad]

        zeros = [ops.ZerosLike(lstm.cs)] * 2
        first, (sums_grads,) = _scan(step, zeros, lstm.x, count, [4 * sizes[2]], is_reversed=True)
        taken = cast(count, int32)  # TensorFlow leaves later states unwritten
        seen = sums_grads, ops.ConcatV2([lstm.x, h_prev], 2), cs_prev, states[1]
        rows, operands, before, after = (_rows(x[:taken]) for x in seen)
        return (
            ops.BatchMatMulV2(sums_grads, for_inputs, adj_y=True),
            *first,
            ops.MatMul(operands, rows, transpose_a=True),
            *lstm.peephole_grads(rows, before, after),
            ops.Sum(rows, 0),
        )


@op("BlockLSTMGradV2", *_BLOCK_GRAD)
class BlockLSTMGradV2(BlockLSTMGrad):
    """The gradients of BlockLSTMV2."""

    order: ClassVar[str] = "ifco"


_GRU = _typed("x h_prev w_ru w_c b_ru b_c")


def _gru_operands(x: Tensor, h: Tensor, *weights: Tensor) -> Tensors:
    x = shaped(x, "x", None, None)
    batch, width = sizes_of(x)
    h = shaped(h, "h_prev", batch, None)
    units = sizes_of(h)[1]
    shapes = (width + units, 2 * units), (width + units, units), (2 * units,), (units,)
    return x, h, *(shaped(w, "a weight", *sizes) for w, sizes in zip(weights, shapes, strict=True))


@op("GRUBlockCell", _GRU, _typed("r u c h"))
class GRUBlockCell(Decomposed):
    """One step of a GRU: its reset and update gates, candidate, and new state."""

    T: DType = one_of(float32)

    def decompose(self, *operands: Tensor) -> Tensors:
        x, h, w_ru, w_c, b_ru, b_c = _gru_operands(*operands)
        gates = ops.Sigmoid(ops.BiasAdd(ops.ConcatV2([x, h], 1) @ w_ru, b_ru))
        r, u = ops.Split(1, gates, num_split=2)
        c = ops.Tanh(ops.BiasAdd(ops.ConcatV2([x, h * r], 1) @ w_c, b_c))
        return r, u, c, u * (h - c) + c


@op(
    "GRUBlockCellGrad",
    f"{_GRU}, {_typed('r u c d_h')}",
    _typed("d_x d_h_prev d_c_bar d_r_bar_u_bar"),
)
class GRUBlockCellGrad(Decomposed):
    """The gradients of GRUBlockCell's input, old state, and sums."""

    differentiable = False
    T: DType = one_of(float32)

    def decompose(self, *inputs: Tensor) -> Tensors:
        x, h, w_ru, w_c, _, _ = _gru_operands(*inputs[:6])
        r, u, c, grad = (shaped(each, "a state", *sizes_of(h)) for each in inputs[6:])
        width = sizes_of(x)[1]
        c_grad = ops.TanhGrad(c, grad * (1.0 - u))
        from_c = ops.MatMul(c_grad, w_c, transpose_b=True)
        reset_grad = from_c[:, width:]
        gates = ops.SigmoidGrad(r, reset_grad * h), ops.SigmoidGrad(u, grad * (h - c))
        gates_grad = ops.ConcatV2(gates, 1)
        from_gates = ops.MatMul(gates_grad, w_ru, transpose_b=True)
        h_grad = from_gates[:, width:] + reset_grad * r + grad * u
        return from_gates[:, :width] + from_c[:, :width], h_grad, c_grad, gates_grad
