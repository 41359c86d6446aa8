"""Writes a compiled model with one of everything that its portable part holds; see README.md."""

import sys
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.runtime.compiling import write_compiled


def signature(inputs, outputs, defaults=None):
    ports = ({k: TensorInfo(t, t.shape) for k, t in end.items()} for end in (inputs, outputs))
    return SignatureDef(*ports, defaults or {}, "")


def build():
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 16], name="x")
        trips = rt.placeholder(rt.int32, [], name="trips")
        gain = ops.PlaceholderWithDefault(np.float32(1), [], name="gain")
        weights = rt.Variable(2 * np.eye(16, dtype=np.float32)[::-1], name="weights")
        _, y = rt.while_loop(lambda i, _: i < trips, lambda i, v: [i + 1, v @ weights], [0, x])
        y = y * gain

        count = rt.Variable(np.int64(40), name="count")
        with rt.control_dependencies([count.assign_add(np.int64(1))]):
            counted = ops.Identity(count)

        words = rt.placeholder(rt.string, name="words")
        table = ops.HashTableV2(key_dtype=rt.string, value_dtype=rt.int64, name="table")
        keys = np.array([b"word %d" % number for number in range(150)], object)
        fill = ops.LookupTableImportV2(table, keys, np.arange(150))
        ids = ops.LookupTableFindV2(table, words, np.int64(-1))
    session = rt.Session(graph)
    session.run([weights.initializer, count.initializer, fill])
    return session, {
        "serving_default": signature(
            {"x": x, "trips": trips, "gain": gain}, {"y": y}, {"trips": np.array(3, np.int32)}
        ),
        "count": signature({}, {"count": counted}),
        "look_up": signature({"words": words}, {"ids": ids}),
    }


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    with open(folder / "model.grt", "wb") as file:
        write_compiled(file, *build())
