"""Writes SavedModels of both kinds, with one of everything that they can hold; see README.md."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.cli import dump

WORDS = rt.TensorSpec([None], rt.string)


@rt.custom_gradient
def doubled_backwards(x):
    return ops.Identity(x), lambda grad: 2.0 * grad


def traced(folder):
    weights = rt.Variable(2 * np.eye(16, dtype=np.float32)[::-1], name="weights")
    count = rt.Variable(np.int64(40), trainable=False, name="count")
    seen = ops.MutableHashTableV2(key_dtype=rt.string, value_dtype=rt.int64)
    ops.LookupTableInsertV2(seen, [b"cat"], np.int64([9]))
    loaded = rt.load_saved_model(Path(__file__).parent / "tensorflow" / "module")

    @rt.function(input_signature=[rt.TensorSpec([None, 16]), rt.TensorSpec([], rt.int32)])
    def serve(x, trips=3):
        _, y = rt.while_loop(lambda i, _: i < trips, lambda i, v: [i + 1, v @ weights], [0, x])
        return {"y": doubled_backwards(y)}

    @rt.function(input_signature=[WORDS])
    def look_up(words):
        ids = loaded.signatures["look_up"](words=words)["ids"]
        return ids, ops.LookupTableFindV2(seen, words, np.int64(0)), count.assign_add(np.int64(1))

    rt.save_saved_model({"serving_default": serve, "look_up": look_up}, folder)


def from_graph(folder):
    with rt.Graph() as graph:
        total = ops.VariableV2(shape=[], dtype=rt.float32, name="total")
        ops.Assign(total, 1.5)
        step = ops.PlaceholderWithDefault(np.float32(1), [], name="step")
        ops.Identity(ops.AssignAdd(total, step), name="y")
    with tempfile.NamedTemporaryFile() as file:
        rt.save_graph(graph, file.name)
        dump.main([file.name, "--fetch", "y", "--format", "saved_model", "-o", str(folder)])


if __name__ == "__main__":
    traced(Path(sys.argv[1], "traced"))
    from_graph(Path(sys.argv[1], "from_graph"))
