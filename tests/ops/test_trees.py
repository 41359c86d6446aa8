"""Boosted trees, against a walk of each row through each tree."""

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from graphrt.ops.stateful.trees import _MESSAGES
from tests.ops.direct import gives


def random_tree(rng, width):
    nodes = [{"leaf": {}}]
    for _ in range(rng.integers(8)):
        place = rng.choice([i for i, node in enumerate(nodes) if "leaf" in node])
        feature, value, column = rng.integers([2, 4, 2]).tolist()
        children = {"right": len(nodes), "left": len(nodes) + 1}
        split = {"feature": feature, "value": value, "column": column * feature, **children}
        nodes[place] = {str(rng.choice(["at_most", "equal"])): split}
        nodes += [{"leaf": {}}, {"leaf": {}}]
    for leaf in (node["leaf"] for node in nodes if "leaf" in node):
        values = rng.integers(-9, 9, width).tolist()
        leaf |= {"vector": {"values": values}} if width > 1 else {"scalar": values[0]}
    return nodes


def walk(nodes, row):
    node = nodes[0]
    while "leaf" not in node:
        ((kind, split),) = node.items()
        value = row[split["feature"] + split["column"]]
        goes_left = value == split["value"] or (kind == "at_most" and value < split["value"])
        node = nodes[split["left" if goes_left else "right"]]
    return np.array(node["leaf"].get("vector", {}).get("values") or [node["leaf"]["scalar"]])


def model(trees, width, rows):
    listed = [{"nodes": nodes} for nodes in trees]
    serialized = _MESSAGES.Ensemble(trees=listed, weights=[0.5] * len(trees)).SerializeToString()
    with rt.Graph() as graph:
        handle = ops.BoostedTreesEnsembleResourceHandleOp(shared_name="trees")
        ops.BoostedTreesCreateEnsemble(handle, 7, serialized, name="create")
        ops.BoostedTreesPredict(handle, [rows[:, 0], rows[:, 1:]], width, name="logits")
        ops.BoostedTreesGetEnsembleStates(handle, name="states")
    return graph


@pytest.mark.parametrize(("count", "width"), [(0, 1), (6, 1), (6, 3)])
def test_predictions_outlast_a_checkpoint(tmp_path, count, width):
    rng = np.random.default_rng(width)
    trees = [random_tree(rng, width) for _ in range(count)]
    rows = rng.integers(-1, 5, (40, 3), np.int32)
    first, second = (rt.Session(model(trees, width, rows)) for _ in range(2))
    with pytest.raises(errors.FailedPreconditionError):
        first.run("logits:0")
    first.run("create")
    second.restore(first.save(tmp_path / "model"))
    expected = [sum((walk(nodes, row) / 2 for nodes in trees), np.zeros(width)) for row in rows]
    np.testing.assert_array_equal(second.run("logits:0"), expected)
    assert second.run(["states:0", "states:1"]) == [7, count]


def test_a_tree_with_a_cycle_is_refused():
    tree = [{"at_most": {"left": 0, "right": 1}}, {"leaf": {}}]
    session = rt.Session(model([tree], 1, np.zeros((1, 3), np.int32)))
    session.run("create")
    with pytest.raises(errors.InvalidArgumentError, match="no split into two nodes"):
        session.run("logits:0")


def test_buckets():
    values, bounds = np.float32([0, 1, 1.5, 9, np.nan]), np.float32([1, 2, 3])
    gives("BoostedTreesBucketize", [[values], [bounds]], [0, 0, 1, 2, 0])
    with rt.Graph() as graph:
        handle = ops.BoostedTreesQuantileStreamResourceHandleOp()
        given = ops.BoostedTreesQuantileStreamResourceDeserialize(handle, [bounds, bounds[:0]])
        with rt.control_dependencies([given]):
            found = ops.BoostedTreesQuantileStreamResourceGetBucketBoundaries(handle, 2)
    assert [each.tolist() for each in rt.Session(graph).run(found)] == [[1, 2, 3], []]
