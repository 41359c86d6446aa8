import dask.array as da
import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.distributed.helpers import count

WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2)
ROWS = np.arange(300, dtype=np.float32).reshape(100, 3)


@pytest.fixture
def graph():
    with rt.Graph() as graph:
        ops.MatMul(rt.placeholder(rt.float32, [None, 3], name="x"), WEIGHTS, name="y")
    return graph


def loads(cluster):
    return np.array([count(cluster, index, "models_loaded") for index in range(3)])


def test_a_stream_comes_back_in_order_from_a_model_loaded_once(cluster, graph, tmp_path, capsys):
    rt.save_graph(graph, tmp_path / "model.pb")
    before = loads(cluster)
    results = cluster.predict(tmp_path / "model.pb", np.array_split(ROWS, 30), progress=True)
    np.testing.assert_array_equal(np.concatenate(list(results)), ROWS @ WEIGHTS)
    assert (loads(cluster) - before).max() == 1
    assert "30/30" in capsys.readouterr().err


def test_an_endless_source_that_reuses_its_array(cluster, graph):
    def source(buffer):
        while True:
            buffer += 1
            yield {"x": buffer}

    results = cluster.predict(graph, source(np.zeros((1, 3), np.float32)))
    assert [next(results)[0, 0] for _ in range(20)] == [6 * n for n in range(1, 21)]
    results.close()


def test_a_dask_array_gives_a_dask_array(cluster, graph, capsys):
    before = loads(cluster)
    result = cluster.predict(graph, da.from_array(ROWS, (7, 2)), progress=True)
    assert (result.shape, result.dtype, result.chunksize) == ((100, 2), np.float32, (7, 2))
    np.testing.assert_array_equal(result.compute(), ROWS @ WEIGHTS)
    assert (loads(cluster) - before).max() == 1
    assert "15/15" in capsys.readouterr().err


def test_a_function_with_variables_and_several_inputs_and_outputs(cluster):
    scale = rt.Variable(2.0)
    specs = [rt.TensorSpec([None, 3], rt.float32)] * 2
    model = rt.function(lambda a, b: (a * scale, ops.Sum(a - b, 1)), input_signature=specs)
    (streamed,) = cluster.predict(model, [(ROWS, ROWS - 1)])
    mapped = cluster.predict(model, (da.from_array(ROWS, 40), da.from_array(ROWS - 1, 30)))
    for result in (streamed, mapped):
        np.testing.assert_array_equal(result[0], ROWS * 2)
        np.testing.assert_array_equal(result[1], np.full(100, 3))


def test_a_bad_batch_fails_in_its_turn(cluster):
    with rt.Graph() as graph:
        ops.GatherV2([10, 11], rt.placeholder(rt.int32, [None]), 0, name="pick")
    results = cluster.predict(graph, [[0], [1], [2], [0]])
    assert [next(results).tolist(), next(results).tolist()] == [[10], [11]]
    with pytest.raises(errors.InvalidArgumentError, match="pick"):
        next(results)
    with pytest.raises(errors.InvalidArgumentError, match="pick"):
        cluster.predict(graph, da.arange(4, dtype=np.int32, chunks=1))


def test_bad_arguments_are_refused(cluster, graph):
    with pytest.raises(errors.InvalidArgumentError, match="array_split"):
        cluster.predict(graph, ROWS)
    with pytest.raises(errors.InvalidArgumentError, match="inputs are"):
        list(cluster.predict(graph, [{"z": ROWS}]))
    with pytest.raises(errors.InvalidArgumentError, match="not a model"):
        cluster.predict(len, [])
    with pytest.raises(errors.NotFoundError):
        cluster.predict(graph, [], job="ps")
    with graph:
        ops.Sum(graph.tensor("x:0"), [0, 1], name="total")
    with pytest.raises(errors.InvalidArgumentError, match="outputs="):
        cluster.predict(graph, [])
    with pytest.raises(errors.InvalidArgumentError, match="a row for each"):
        cluster.predict(graph, da.from_array(ROWS), outputs="total")
