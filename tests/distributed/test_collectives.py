import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.distributed import all_gather, all_reduce, broadcast
from tests.distributed.helpers import TASKS, count, on


def spread(values):
    tensors = []
    for index, value in enumerate(values):
        with on(index):
            tensors.append(ops.Identity(value))
    return tensors


@pytest.mark.parametrize("reduction", ["sum", "mean", "prod", "min", "max"])
@pytest.mark.parametrize("shape", [(), (2, 3), (257, 257)])
def test_all_reduce_gives_every_member_the_same_bits(cluster, reduction, shape):
    values = np.random.default_rng(0).standard_normal((3, *shape), np.float32)
    with rt.Graph() as graph:
        results = all_reduce(spread(values), reduction)
    first, *others = rt.Session(graph, cluster=cluster).run(results)
    np.testing.assert_allclose(first, getattr(np, reduction)(values, 0), atol=1e-5)
    assert [other.tobytes() for other in others] == [first.tobytes()] * 2


def test_eager_collectives_leave_each_result_on_its_task(cluster):
    tensors = spread([[1], [2, 3], [4]])
    homes = [tensor.device for tensor in tensors]
    large = spread(np.ones((3, 100_000), np.int32))
    for results, expected in (
        (all_gather(tensors), [1, 2, 3, 4]),
        (broadcast(tensors[1], TASKS), [2, 3]),
        (all_reduce(spread([[1], [2], [4]])), [7]),
        (all_reduce(large), [3] * 100_000),
    ):
        assert [result.device for result in results] == homes
        assert [result.numpy().tolist() for result in results] == [expected] * 3


def test_bad_members_are_refused(cluster):
    with pytest.raises(errors.InvalidArgumentError, match="shapes"):
        all_reduce(spread([[1], [2, 3]]))
    with pytest.raises(errors.InvalidArgumentError, match="reduction"):
        all_reduce(spread([1, 2]), "median")
    with pytest.raises(errors.InvalidArgumentError, match="one tensor for each task"):
        all_gather([])


def test_the_collective_ops_of_tensorflow(cluster):
    with rt.Graph() as graph:
        results = []
        for index in (1, 0):
            with on(index):
                x = rt.constant([index + 1.0])
                mean = ops.CollectiveReduceV2(x, 2, 7, 1, [], merge_op="Add", final_op="Div")
                if index:
                    shared = ops.CollectiveBcastSendV2(x, 2, 7, 2)
                else:
                    shared = ops.CollectiveBcastRecvV2(2, 7, 2, [1], T=rt.float32)
                results.append([mean, shared, ops.CollectiveGatherV2(x, 2, 7, 3, [])])
    session = rt.Session(graph, cluster=cluster)
    for member in session.run(results):
        assert [value.tolist() for value in member] == [[1.5], [2], [1, 2]]
    with pytest.raises(errors.InvalidArgumentError, match="fetch every member"):
        session.run(results[0])


def replica(start):
    weights = [rt.Variable(value) for value in start]
    x, target = rt.placeholder(rt.float32, [None, 6]), rt.placeholder(rt.float32, [None, 1])
    error = ops.Tanh(x @ weights[0]) @ weights[1] - target
    return weights, (x, target), ops.Mean(error * error, [0, 1])


def train(cluster, replicas, start, batches):
    """The final weights of each replica, all of which take a share of each batch."""
    with rt.Graph() as graph:
        copies = []
        for index in range(replicas):
            with on(index):
                copies.append(replica(start))
        gradients = [rt.gradients([loss], weights) for weights, _, loss in copies]
        updates = [
            weights[layer].assign_sub(0.1 * mean, read_value=False)
            for layer in range(len(start))
            for (weights, _, _), mean in zip(
                copies, all_reduce([each[layer] for each in gradients], "mean"), strict=True
            )
        ]
    session = rt.Session(graph, cluster=cluster)
    session.run([w.initializer for weights, _, _ in copies for w in weights])
    for batch in batches:
        feeds = {}
        for index, (_, inputs, _) in enumerate(copies):
            feeds.update(zip(inputs, (array[index::replicas] for array in batch), strict=True))
        session.run(updates, feeds)
    return session.run([weights for weights, _, _ in copies])


def test_two_workers_train_to_the_weights_of_one_process(cluster):
    rng = np.random.default_rng(0)
    start = [rng.standard_normal(shape, np.float32) for shape in ((6, 5), (5, 1))]
    batches = [(x, x[:, :1] * x[:, 1:2]) for x in rng.standard_normal((30, 16, 6), np.float32)]
    before = count(cluster, 0, "tensors_received")
    (alone,), (first, second) = train(None, 1, start, batches), train(cluster, 2, start, batches)
    assert count(cluster, 0, "tensors_received") - before == len(batches) * len(start)
    for layer in range(len(start)):
        assert np.abs(alone[layer] - start[layer]).max() > 0.1
        np.testing.assert_array_equal(first[layer], second[layer])
        np.testing.assert_allclose(first[layer], alone[layer], atol=1e-5)
