import copy
import gc
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphrt as rt
from graphrt import errors, ops


def test_a_tensor_describes_itself():
    x = rt.constant([[1, 2, 3]])
    assert (x.dtype, x.shape, x.ndim, len(x)) == (rt.int32, (1, 3), 2, 1)
    assert x.device == "/job:localhost/replica:0/task:0/device:CPU:0"
    assert x.debug_info() == (x.device, rt.int32, True, (1, 3), 12)
    assert "int32[1, 3]" in repr(x) and "[[1 2 3]]" in repr(x)


def test_conversions_to_python():
    assert type(rt.constant(1.5).numpy()) is np.float32
    assert (float(rt.constant(1.5)), int(rt.constant(3)), [0, 1, 2][rt.constant(2)]) == (1.5, 3, 2)
    assert f"{rt.constant(0.25):.1%}" == "25.0%"
    assert rt.constant(2) > 1 and not rt.constant(2) == 1  # noqa: SIM201
    assert (rt.constant("a") + "b").numpy() == b"ab"
    assert [row.numpy().tolist() for row in rt.constant([[1], [2]])] == [[1], [2]]
    with pytest.raises(errors.InvalidArgumentError, match=r"ops\.All"):
        bool(rt.constant([True, False]))


@pytest.mark.parametrize("size", [2, 100, 10_000])
def test_a_tensor_never_changes(size):
    source = np.ones(size, np.float32)
    x = rt.constant(source)
    doubled = x * 2 + source
    source[:] = 5
    x.numpy()[:] = 7
    ops.Relu(-ops.Reshape(x, [-1, 2]))
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x)[0] = 9
    assert_array_equal(x, np.ones(size))
    assert_array_equal(doubled, np.full(size, 3))


def test_operators_match_numpy():
    a, b = np.float32([[1, 2], [3, 4]]), np.float32([2, 5])
    for formula in [
        lambda x, y: (x + y) * (x - y) / y,
        lambda x, y: 1 - x + 2.5 * y - 3 / x,
        lambda x, y: -(x**2) % y // 2 + abs(-y),
        lambda x, y: x @ x + x[0] + x[:, ::-1] + y[None, -1],
        lambda x, y: (x < y) | (x == 4) & (x != y),
        lambda x, y: a * y + np.float32(2) * x,
    ]:
        for _ in range(2):  # the second time is from the cache
            assert_allclose(formula(rt.constant(a), rt.constant(b)), formula(a, b), rtol=1e-6)
    assert (rt.constant([3]) / 2).numpy().tolist() == [1.5]


def test_numpy_functions_take_tensors_and_its_operators_give_way():
    array = np.float32([1, 4])
    for x in rt.constant(array), rt.Variable(array):
        assert (np.sum(x), np.sqrt(x).tolist(), np.allclose(x, array)) == (5, [1, 2], True)
        for result in array * x, np.float32(2) - x, array < x, np.eye(2, dtype="f") @ x[:, None]:
            assert isinstance(result, rt.eager.EagerTensor)
    with rt.Graph():
        for x in rt.constant(array), rt.Variable(array):
            assert isinstance(array * x, rt.Tensor) and isinstance(np.float32(2) * x, rt.Tensor)


def test_a_cached_call_is_not_mistaken_for_another():
    for _ in range(2):
        assert ops.Identity(1).dtype is rt.int32
        assert ops.Identity(2**40).dtype is rt.int64
        assert ops.Identity(True).dtype is rt.bool
        assert ops.Identity([1, 2.0]).dtype is rt.float32
        assert ops.Identity(np.ones(2)).dtype is rt.float64
        assert ops.Identity(np.uint8(1)).dtype is rt.uint8
        assert ops.Pack([[1], [2]]).shape == (2, 1) and ops.Pack([[1, 2]]).shape == (1, 2)
        for alpha in 0.0, -0.0:
            assert np.signbit(ops.LeakyRelu(-1.0, alpha=alpha).numpy()) != np.signbit(alpha)
        for rank in [0, 1, 3, 9, 1]:
            assert (rt.constant(np.ones([1] * rank)) * 2).shape == [1] * rank
    assert (rt.constant(np.uint8(1)) + 2).numpy() == 3
    with pytest.raises(errors.InvalidArgumentError, match=r"AddV2.*does not fit"):
        rt.constant(np.uint8(1)) + 300


def test_lists_of_inputs_and_outputs():
    parts = ops.Split(0, ops.Range(0, 40, 1), 20)
    assert_array_equal(ops.ConcatV2(parts, 0), np.arange(40))
    assert_array_equal(ops.AddN(parts), [380, 400])
    assert ops.TopKV2([1.0, 3, 2], 1).indices.numpy().tolist() == [1]
    assert_array_equal(ops.Reshape(parts[0], [rt.constant(2), 1]), [[0], [1]])
    assert ops.NoOp() is None


def test_tensor_lists_and_tables():
    empty = ops.EmptyTensorList([50], -1, rt.float32)
    one = ops.TensorListPushBack(empty, ops.Fill([50], 2.0))
    assert [int(ops.TensorListLength(each)) for each in (empty, one)] == [0, 1]
    assert_array_equal(ops.TensorListStack(one, [50], rt.float32), np.full((1, 50), 2))
    tables = [ops.MutableHashTableV2(rt.string, rt.int64) for _ in range(2)]
    ops.LookupTableInsertV2(tables[0], ["a"], np.int64([4]))
    assert [int(ops.LookupTableFindV2(table, "a", np.int64(-1))) for table in tables] == [4, -1]


def test_random_ops_move_on():
    assert float(ops.RandomUniform([], rt.float32)) != float(ops.RandomUniform([], rt.float32))


def test_errors_name_the_op_and_its_inputs():
    for _ in range(2):
        with pytest.raises(errors.InvalidArgumentError, match=r"(?s)MatMul.*float32\[2\]"):
            ops.MatMul([1.0, 2], [[1.0]])
        with pytest.raises(errors.InvalidArgumentError, match=r"(?s)Mul.*ops\.Cast"):
            rt.constant(1.0) * rt.constant(1)
    with pytest.raises(errors.FailedPreconditionError, match=r"graphrt\.Graph"):
        rt.placeholder(rt.float32)


def test_release():
    x = ops.Fill([100], 1.0)
    view = np.asarray(x)
    x.release()
    assert view.sum() == 100 and "released" in repr(x)
    for use in x.numpy, lambda: x + 1, lambda: x.shape:
        with pytest.raises(errors.FailedPreconditionError, match="released"):
            use()


def test_an_op_joins_the_graph_of_a_block_or_of_an_input():
    x, v = rt.constant([1.0, 2]), rt.Variable(3.0)
    with rt.Graph() as graph:
        fed = rt.placeholder(rt.float32, [2])
        inside = x * x * v
        with pytest.raises(errors.InvalidArgumentError, match="eager variable"):
            v.assign(1.0)
    outside = x + fed
    assert inside.graph is outside.graph is graph
    assert_array_equal(rt.Session(graph).run([inside, outside], {fed: x}), [[3, 12], [2, 4]])


def test_cond_and_while_loop_run_at_once():
    assert rt.cond(rt.constant(2) > 1, lambda: "yes", lambda: 1 / 0) == "yes"
    i, state = rt.while_loop(
        lambda i, _: i < 10, lambda i, s: (i + 1, {"sum": s["sum"] + i}), (0, {"sum": 0})
    )
    assert (i.numpy(), state["sum"].numpy()) == (10, 45)
    assert rt.while_loop(lambda _: True, lambda x: x * 2, 1.0, maximum_iterations=3).numpy() == 8
    with pytest.raises(errors.InvalidArgumentError, match="starts as int32"):
        rt.while_loop(lambda i: i < 1, lambda i: [rt.constant(1.0)], [0])


def test_variables():
    v = rt.Variable(np.ones(100, np.float32), name="weight")
    before = v.read_value()
    assert isinstance(v, rt.Variable) and v.assign_add(v).numpy()[0] == 2
    v.assign_sub(before * 0.5)
    ops.ResourceScatterUpdate(v, [1], [9.0])
    assert (before.numpy()[0], v.numpy()[0], v[1].numpy()) == (1, 1.5, 9)
    with pytest.raises(errors.InvalidArgumentError, match=r"'weight' is float32\[100\]"):
        v.assign([1.0])
    with pytest.raises(errors.InvalidArgumentError, match="assign_add"):
        v += 1
    assert rt.Variable([1], shape=None).assign([[1, 2]]).shape == (1, 2)
    assert rt.Variable(lambda: 2, dtype=rt.float64).numpy().dtype == np.float64


def test_a_dropped_variable_is_freed():
    gc.disable()
    try:
        v = rt.Variable([1.0] * 100)
        v.assign_add(v * 2)
        storage = weakref.ref(v.handle.contents())
        del v
        assert storage() is None
    finally:
        gc.enable()


def test_copies():
    v, x = rt.Variable([1.0], name="v"), rt.constant([b"a"])
    twin = copy.deepcopy(v)
    twin.assign([2.0])
    assert (v.numpy(), twin.numpy(), twin.name) == ([1], [2], "v")
    assert pickle.loads(pickle.dumps(x)).numpy() == copy.deepcopy(x).numpy() == [b"a"]


def test_variables_save_and_restore(tmp_path):
    def model(value):
        return {
            "dense": [rt.Variable([value] * 3), rt.Variable(str(value))],
            "n": rt.Variable(value),
        }

    prefix = rt.eager.save_variables(tmp_path / "model", model(1.0))
    assert set(rt.CheckpointReader(prefix).get_variable_to_shape_map()) == {
        "dense/0",
        "dense/1",
        "n",
    }
    other = model(2.0)
    with pytest.raises(errors.InvalidArgumentError, match="'n' has the shape"):
        rt.eager.restore_variables(prefix, {**other, "n": rt.Variable([1.0])})
    assert other["dense"][1].numpy() == b"2.0"
    rt.eager.restore_variables(prefix, other)
    assert (other["dense"][1].numpy(), other["n"].numpy()) == (b"1.0", 1)


def test_a_session_restores_named_variables(tmp_path):
    prefix = rt.eager.save_variables(tmp_path / "model", [rt.Variable(4.0, name="scale")])
    with rt.Graph() as graph:
        scale = rt.Variable(0.0, name="scale")
    session = rt.Session(graph)
    session.restore(prefix)
    assert session.run(scale) == 4


def test_an_op_built_step_by_step():
    op = rt.eager.Op("MatMul").add_input([[1.0, 2]])
    rt.AddInput(op, rt.constant([[3.0, 4]]))
    rt.SetAttrBool(op, "transpose_b", True)
    assert (op.get_attr("T"), op.get_attr("transpose_a")) == (rt.float32, False)
    assert (op.attr_type("transpose_b"), op.get_attr("transpose_b")) == ("bool", True)
    assert [y.numpy().tolist() for y in op.execute()] == [[[11]]]
    assert op.set_device("/cpu:1").execute()[0].device.endswith("CPU:1")
    with pytest.raises(errors.InvalidArgumentError, match="did you mean"):
        op.set_attr("transpose_z", True)
    rt.SetAttrInt(op, "transpose_a", 1)
    with pytest.raises(errors.InvalidArgumentError, match="of type bool"):
        op.execute()

    op.reset("IdentityN")
    with pytest.raises(errors.NotFoundError, match="'T' is not set"):
        op.get_attr("T")
    op.add_input_list([1, 2.0])
    assert op.input_length("input") == op.output_length("output") == len(op.execute()) == 2


def test_registered_functions():
    def register(build):
        with rt.Graph() as graph:
            x = rt.placeholder(rt.float32)
            rt.eager.add_function(rt.GraphToFunction(graph, "registered", [x], [build(x)]))

    x = rt.constant(3.0)
    for build, expected, slope in (ops.Square, 9, 6), (ops.Neg, -3, -1):
        register(build)
        assert rt.eager.has_function("registered")
        with rt.GradientTape() as tape:
            tape.watch(x)
            (y,) = rt.eager.Op("registered").add_input(x).execute()
        assert (y.numpy(), tape.gradient(y, x).numpy()) == (expected, slope)
        assert ops.PartitionedCall([x], [rt.float32], "registered")[0].numpy() == expected
        rt.eager.remove_function("registered")
    with pytest.raises(errors.NotFoundError, match="no function 'registered'"):
        ops.PartitionedCall([x], [rt.float32], "registered")


def test_threads_share_ops_and_variables():
    total = rt.Variable(np.zeros(64))

    def work(rank):
        for _ in range(300):
            total.assign_add(ops.Reshape(ops.OnesLike(np.zeros([1] * rank + [64])), [64]))

    threads = [threading.Thread(target=work, args=(rank,)) for rank in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(total, np.full(64, 1200))


def test_a_graph_only_program_does_not_load_eager_execution():
    program = (
        "import sys, graphrt as rt\n"
        "with rt.Graph() as g: v = rt.Variable(1.0); y = rt.constant(2.0) * 3\n"
        "assert rt.Session(g).run(y) == 6 and 'graphrt.eager' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
