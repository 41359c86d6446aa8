import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.conversion import to_array
from graphrt.ir.evaluate import evaluate_op
from graphrt.ir.shape import Shape
from graphrt.ir.values import frozen
from graphrt.ops.stateful.variables import Variable

both_forms = pytest.mark.parametrize("form", ["", "Resource"])


def variable(value):
    array = frozen(to_array(value))
    state = Variable("v", dtypes.as_dtype(array.dtype), Context())
    state.assign(array)
    return state


def apply(op_type, *arguments, **attrs):
    """Run one node, whose variables' shapes are not known until then."""
    values = [a if isinstance(a, Variable) else to_array(a) for a in arguments]

    def source(value):
        if not isinstance(value, Variable):
            return ops.Placeholder(dtype=dtypes.as_dtype(value.dtype))
        declare = ops.VarHandleOp if op_type.startswith("Resource") else ops.VariableV2
        return declare(dtype=value.dtype, shape=Shape(None))

    with rt.Graph() as graph:
        getattr(ops, op_type)(*map(source, values), **attrs)
    return evaluate_op(graph.operations[-1], values, Context())


def test_gathering_from_a_variable():
    v = variable([[1, 2], [3, 4]])
    assert apply("ResourceGather", v, [1], dtype=rt.int32)[0].tolist() == [[3, 4]]
    assert apply("ResourceGather", v, [1, 0], dtype=rt.int32, batch_dims=1)[0].tolist() == [2, 3]
    assert apply("ResourceGatherNd", v, [1, 0], dtype=rt.int32)[0] == 3
    with pytest.raises(rt.errors.InvalidArgumentError, match="not float32"):
        apply("ResourceGather", v, [1], dtype=rt.float32)


@both_forms
@pytest.mark.parametrize(
    ("suffix", "expected"),
    [("Update", 3), ("Add", -8), ("Sub", -18), ("Mul", -78), ("Div", -2), ("Min", -13), ("Max", 3)],
)
def test_scatter_applies_repeats_in_order(form, suffix, expected):
    v = variable([1, -13])
    assert apply(f"{form}Scatter{suffix}", v, [1, 1], [2, 3]) == ([] if form else [v])
    assert v.value.tolist() == [1, expected]


@both_forms
def test_updates_by_scalar_coordinate_and_slice(form):
    v = variable([[0, 0], [0, 0]])
    apply(f"{form}ScatterAdd", v, [0], 1)
    apply(f"{form}ScatterNdSub", v, [[1, 0], [1, 0]], [2, 3])
    apply(f"{form}StridedSliceAssign", v, [0, 1], [2, 2], [1, 1], [[8], [9]])
    assert v.value.tolist() == [[1, 8], [-5, 9]]


@both_forms
@pytest.mark.parametrize(
    ("op_type", "arguments"),
    [
        ("ScatterUpdate", ([0, -1], [5, 5])),
        ("ScatterUpdate", ([0], [[5]])),
        ("ScatterDiv", ([0], [0])),
        ("ScatterNdUpdate", ([[0], [2]], [5, 5])),
        ("ApplyGradientDescent", (1, [1])),
        ("ApplyGradientDescent", ([1, 1], [1, 1])),
    ],
)
def test_a_refused_update_changes_nothing(form, op_type, arguments):
    v = variable([1, 2])
    with pytest.raises(rt.errors.InvalidArgumentError):
        apply(form + op_type, v, *arguments)
    assert v.value.tolist() == [1, 2]


@both_forms
def test_count_up_to(form):
    v, attrs = variable(0), {"limit": 2, **({"T": rt.int32} if form else {})}
    assert [apply(f"{form}CountUpTo", v, **attrs)[0] for _ in range(2)] == [0, 1]
    with pytest.raises(rt.errors.OutOfRangeError, match="limit of 2"):
        apply(f"{form}CountUpTo", v, **attrs)


def test_a_step_needs_initialized_slots():
    v, slot = variable([1.0]), Variable("slot", rt.float32, Context())
    with pytest.raises(rt.errors.FailedPreconditionError, match="slot"):
        apply("ApplyMomentum", v, slot, 0.1, [1.0], 0.9)


INPUTS = {
    "var": [1.0],
    "ms": [4.0],
    "grad": [2.0],
    "delta": [2.0],
    "lr": 0.5,
    "alpha": 0.5,
    "beta1_power": 0.5,
    "beta2_power": 0.25,
    "beta1": 0.75,
    "beta2": 0.875,
    "rho": 0.75,
    "momentum": 0.5,
    "epsilon": 0.125,
    "l1": 0.25,
    "l2": 0.375,
    "l2_shrinkage": 0.625,
    "lr_power": -0.5,
}

# The variable after two steps from INPUTS, with other slots at 0.25, as TensorFlow gives it.
TWO_STEPS = [
    ("GradientDescent", {}, -1),
    ("ProximalGradientDescent", {}, -0.7368421),
    ("Momentum", {}, -1.59375),
    ("Momentum", {"use_nesterov": True}, -2.296875),
    ("KerasMomentum", {}, -1.3125),
    ("KerasMomentum", {"use_nesterov": True}, -2.15625),
    ("Adam", {}, -0.352725),
    ("Adam", {"use_nesterov": True}, -0.8243099),
    ("AdamWithAmsgrad", {}, -0.352725),
    ("AdaMax", {}, 0.1985294),
    ("Adagrad", {}, 0.1667734),
    ("Adagrad", {"update_slots": False}, -3),
    ("AdagradV2", {}, 0.2090234),
    ("AdagradV2", {"update_slots": False}, -2.2),
    ("ProximalAdagrad", {}, 0.02322981),
    ("Adadelta", {}, -0.07930541),
    ("RMSProp", {}, -0.4184149),
    ("CenteredRMSProp", {}, -0.5409416),
    ("Ftrl", {}, -0.1030962),
    ("Ftrl", {"multiply_linear_by_lr": True}, -0.1543982),
    ("FtrlV2", {}, -0.3289778),
    ("FtrlV2", {"multiply_linear_by_lr": True}, -0.3704058),
]


def optimizer_inputs(op_type, **changed):
    inputs = []
    for arg in rt.op_def(op_type).inputs:
        value = {**INPUTS, **changed}.get(arg.name, [0.25])
        inputs.append(variable(value) if arg.is_ref or arg.type is rt.resource else value)
    return inputs


@pytest.mark.parametrize(("rule", "attrs", "expected"), TWO_STEPS)
def test_every_form_of_an_optimizer_takes_the_same_steps(rule, attrs, expected):
    forms = [f"{form}Apply{rule}" for form in ("Resource", "", "Sparse", "ResourceSparse")]
    for op_type in (name for name in forms if name == forms[0] or hasattr(ops, name)):
        if "Sparse" in op_type:
            inputs = optimizer_inputs(op_type, grad=[2.0, 2.0], indices=[0, 0])
        else:
            inputs = optimizer_inputs(op_type)
            apply(op_type, *inputs, **attrs)
        apply(op_type, *inputs, **attrs)
        np.testing.assert_allclose(inputs[0].value, [expected], rtol=1e-5, err_msg=op_type)


def test_a_sparse_step_leaves_other_rows_alone():
    v, accum = variable([1.0, 1.0, 1.0]), variable([1.0, 1.0, 1.0])
    apply("SparseApplyMomentum", v, accum, 1.0, [1.0, 2.0, 3.0], [2, 0, 2], 0.5)
    assert v.value.tolist() == [-1.5, 1.0, -4.25]
    assert accum.value.tolist() == [2.5, 1.0, 3.75]


def test_a_generator_gives_its_state_and_carries_into_the_high_half():
    with rt.Graph() as graph:
        handle = ops.VarHandleOp(rt.int64, [3])
        start = ops.AssignVariableOp(handle, np.int64([-5, 7, 9]))
        state = ops.RngReadAndSkip(handle, 1, np.uint64(3))
    session = rt.Session(graph)
    session.run(start)
    assert [session.run(state).tolist() for _ in range(2)] == [[-5, 7, 9], [763, 8, 9]]
