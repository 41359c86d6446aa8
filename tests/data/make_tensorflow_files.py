"""Writes the files in tests/data/tensorflow. It needs TensorFlow; the tests do not."""

import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


class Scorer(tf.Module):
    def __init__(self, vocabulary):
        self.weight = tf.Variable([1.0, 2.0], name="weight")
        self.calls = tf.Variable(0, name="calls")
        lines = tf.lookup.TextFileIndex
        self.ids = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(
                vocabulary, tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER
            ),
            default_value=-1,
        )
        self.seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        self.seen.insert([b"ant"], [7])

    @tf.function(input_signature=[tf.TensorSpec([None, 2]), tf.TensorSpec([])])
    def score(self, x, bias):
        return {"y": x * self.weight + bias, "calls": self.calls.assign_add(1)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def look_up(self, words):
        return {"ids": self.ids.lookup(words), "seen": self.seen.lookup(words)}


def write_module():
    Path("words.txt").write_text("ant\nbee\n")
    module = Scorer("words.txt")
    tf.saved_model.save(module, "module", {"score": module.score, "look_up": module.look_up})
    os.remove("words.txt")
    os.remove("module/fingerprint.pb")


def write_partitioned():
    """A table in two partitions and a renamed scalar: as a .meta file, and under two tag sets."""
    with tf.Graph().as_default(), v1.Session() as session:
        table = v1.get_variable(
            "table",
            [100, 2],
            initializer=v1.zeros_initializer(),
            partitioner=v1.fixed_size_partitioner(2),
            use_resource=False,
        )
        scale = v1.get_variable("scale", initializer=3.0, use_resource=True)
        row = v1.placeholder(tf.int32, [], name="row")
        y = tf.multiply(tf.gather(tf.convert_to_tensor(table), row), scale, name="y")
        session.run(v1.global_variables_initializer())
        for part, rows in zip(table, np.arange(200.0).reshape(2, 50, 2), strict=True):
            part.load(rows, session)
        saver = v1.train.Saver({"table": table, "old_scale": scale}, save_relative_paths=True)
        saver.save(session, "partitioned/model", strip_default_attrs=True)

        signature = v1.saved_model.predict_signature_def({"row": row}, {"y": y})
        builder = v1.saved_model.Builder("two_graphs")
        builder.add_meta_graph_and_variables(session, ["train"], saver=saver)
        builder.add_meta_graph(["serve"], {"serving_default": signature}, saver=saver)
        builder.save()


def write_kinds():
    values = {
        "words": tf.constant([[b"", b"\xff\0"], [b"a" * 200, b"bee"]]),
        "word": tf.constant(b"one"),
        "half": tf.constant([0.5, -2.0], tf.bfloat16),
        "flags": tf.constant([True, False]),
        "step": tf.constant(2**40, tf.int64),
        "none": tf.zeros([0, 3]),
    }
    tf.raw_ops.SaveV2(
        prefix="kinds/all",
        tensor_names=list(values),
        shape_and_slices=[""] * len(values),
        tensors=list(values.values()),
    )


if __name__ == "__main__":
    folder = Path(__file__).with_name("tensorflow").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)
    write_module()
    write_partitioned()
    write_kinds()
