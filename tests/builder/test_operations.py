import operator

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import assert_same, run


def node(graph, op_type, name, *inputs, **setters):
    description = rt.NewOperation(graph, op_type, name)
    for given in inputs:
        (rt.AddInputList if isinstance(given, list) else rt.AddInput)(description, given)
    for attr, (setter, value) in setters.items():
        setter(description, attr, value)
    return rt.FinishOperation(description)


@pytest.fixture
def graph():
    with rt.Graph() as graph:
        rt.placeholder(rt.float32, [None, 3], name="x")
        rt.placeholder(rt.float32, [4], name="four")
        rt.placeholder(rt.int32, [], name="i")
    return graph


def test_a_described_node_is_inferred_and_runs(graph):
    x = graph.tensor("x:0")
    axis = node(
        graph, "Const", "axis", value=(rt.SetAttrTensor, 1), dtype=(rt.SetAttrType, np.int32)
    )
    d = rt.NewOperation(graph, "ConcatV2", "joined")
    rt.AddInputList(d, [x, x])
    rt.AddInput(d, axis.outputs[0])
    rt.AddControlInput(d, axis)
    rt.SetDevice(d, "/device:CPU:0")
    op = rt.FinishOperation(d)
    assert op.attrs == {"N": 2, "T": rt.float32, "Tidx": rt.int32}
    assert (op.outputs[0].shape, op.control_inputs, op.device) == (
        [None, 6],
        [axis],
        "/device:CPU:0",
    )
    assert rt.Session(graph).run("joined:0", {x: [[1, 2, 3]]}).tolist() == [[1, 2, 3, 1, 2, 3]]
    with pytest.raises(errors.FailedPreconditionError, match="finished already"):
        rt.FinishOperation(d)


def test_every_kind_of_attribute_is_stored_and_saved(graph, tmp_path):
    kinds = {
        "Int": (3, 3),
        "Float": (0.5, 0.5),
        "Bool": (True, True),
        "String": (b"\xff", "\udcff"),
        "Type": (np.int8, rt.int8),
        "Shape": ([-1, 2], rt.Shape([None, 2])),
        "Tensor": (7, np.int32(7)),
    }
    setters = {f"_{k}": (getattr(rt, f"SetAttr{k}"), given) for k, (given, _) in kinds.items()}
    setters |= {
        f"_{k}s": (getattr(rt, f"SetAttr{k}List"), [given]) for k, (given, _) in kinds.items()
    }
    node(graph, "NoOp", "marked", **setters)
    rt.save_graph(graph, tmp_path / "g.pb")
    attrs = rt.load_graph(tmp_path / "g.pb").operation("marked").attrs
    for kind, (_, stored) in kinds.items():
        assert attrs[f"_{kind}"] == stored
        assert attrs[f"_{kind}s"] == [stored]


def foreign():
    with rt.Graph():
        return rt.placeholder(rt.float32, name="stranger")


@pytest.mark.parametrize(
    ("op_type", "name", "inputs", "setters", "message"),
    [
        ("AddV2", "n", ["x", "i"], {}, "'y' is int32, but must be float32"),
        ("AddV2", "n", ["x", "four"], {}, r"\[\?, 3\] and \[4\] do not broadcast"),
        ("AddV2", "n", ["x"], {}, "takes 2 inputs, but has 1"),
        ("AddN", "n", ["x"], {}, "AddInputList"),
        ("Sqrt", "n", ["i"], {}, "'T' is int32"),
        ("Neg", "x", ["x"], {}, "already has a node of that name"),
        ("Neg", "a b", ["x"], {}, "not a valid node name"),
        ("Neg", "n", [foreign], {}, "'stranger:0' belongs to another graph"),
        ("Neg", "n", [lambda: 1.0], {}, "not a tensor"),
        ("Nag", "n", ["x"], {}, "did you mean 'Neg'"),
        ("Placeholder", "n", [], {}, "'dtype' is not set"),
        ("LeakyRelu", "n", ["x"], {"alpha": (rt.SetAttrString, "1")}, "must be of type float"),
        ("LeakyRelu", "n", ["x"], {"alpha": (rt.SetAttrFloat, "1")}, "must be of type float"),
        ("LeakyRelu", "n", ["x"], {"alfa": (rt.SetAttrFloat, 1)}, "did you mean 'alpha'"),
    ],
)
def test_a_bad_node_is_named_and_leaves_no_trace(graph, op_type, name, inputs, setters, message):
    tensors = [given() if callable(given) else graph.tensor(given) for given in inputs]
    with pytest.raises(errors.Error, match=message) as caught:
        node(graph, op_type, name, *tensors, **setters)
    assert str(caught.value).startswith(f"node {name!r} ({op_type}): ")
    assert "\nTo fix: " in str(caught.value)
    assert [op.name for op in graph.operations] == ["x", "four", "i"]
    assert not any(op.outputs[0].uses for op in graph)


def test_a_failed_op_takes_its_constants_back(graph):
    with pytest.raises(errors.InvalidArgumentError, match=r"bias +'BiasAdd/bias:0' +float32\[2\]"):
        ops.BiasAdd(graph.tensor("x:0"), [1, 2])
    assert graph.node_count == 3


@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "matmul"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_operators_agree_with_numpy(name, dtype):
    a, b = np.array([[1, 2], [3, 7]], dtype), np.array([[2, 2], [1, 3]], dtype)
    apply = getattr(operator, name)
    results = run(lambda x, y: [apply(x, y), apply(a, y), apply(x, b.tolist())], a, b)
    assert_same(results, [apply(a, b)] * 3, 1e-6)


def test_logical_and_bitwise_operators():
    for a, b in (
        (np.array([True, False]), np.array([True, True])),
        (np.int32([6, -1]), np.int32([3, 5])),
    ):
        assert_same(run(lambda x, y: [x & y, x | y, x ^ y, ~x], a, b), [a & b, a | b, a ^ b, ~a])


@pytest.mark.parametrize(
    "key",
    [1, -1, np.s_[::-1], np.s_[1:, ..., None, -2], np.s_[:, 5:1:-2], np.s_[None, 0, 1, 2], ()],
)
def test_indexing_agrees_with_numpy(key):
    a = np.arange(24).reshape(2, 3, 4)
    assert_same(run(lambda x: x[key], a), a[key])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_tensor_can_index(dtype):
    a = np.arange(12.0).reshape(3, 4)
    assert_same(run(lambda x, i: [x[i], x[1:, :i]], a, dtype(-1)), [a[-1], a[1:, :-1]])


def test_a_symbolic_tensor_is_no_bool(graph):
    with pytest.raises(errors.InvalidArgumentError, match=r"graphrt\.cond"):
        bool(graph.tensor("i:0") > 0)


def test_a_constant_is_safe_from_its_source():
    source = np.ones(100)
    with rt.Graph() as graph:
        constant = rt.constant(source)
    source[:] = 2
    session = rt.Session(graph)
    session.run(constant)[:] = 3
    assert session.run(constant).sum() == 100


def test_control_dependencies_stay_with_their_graph():
    with rt.Graph():
        earlier = ops.NoOp()
        with rt.control_dependencies([earlier]):
            with rt.Graph():
                assert rt.constant(1).op.control_inputs == []
            assert rt.constant(1).op.control_inputs == [earlier]
    refused = pytest.raises(errors.InvalidArgumentError, match="another graph")
    with rt.Graph(), rt.control_dependencies([earlier]), refused:
        rt.constant(1)


def test_nested_devices_are_merged():
    with rt.Graph(), rt.device("/job:worker/task:1"):
        with rt.device("/gpu:0"):
            assert ops.NoOp().device == "/job:worker/task:1/device:GPU:0"
        with rt.device(None), rt.device("/gpu:0"):
            assert ops.NoOp().device == "/gpu:0"


def test_a_dtype_equals_its_other_spellings():
    assert all(rt.float32 == other for other in (np.float32, np.dtype("f4"), "float32"))
    assert all(rt.float32 != other for other in (np.float64, rt.int32, "x", None, 1))
    assert rt.int64.as_numpy_dtype is np.int64


def test_a_symbolic_tensor_is_no_array():
    with rt.Graph(), pytest.raises(errors.InvalidArgumentError, match="cannot be an array"):
        np.asarray(rt.placeholder(rt.float32, [2]))


def test_a_constant_casts_an_array_to_its_dtype_but_not_python_floats():
    assert rt.constant(np.array([1.5, -2.5]), rt.int32).numpy().tolist() == [1, -2]
    with pytest.raises(rt.errors.InvalidArgumentError):
        rt.constant([1.5], rt.int32)
