"""Writes the files in tests/data/objects. It needs TensorFlow and Keras 3; the tests do not."""

import os
import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1
WORDS = tf.TensorSpec([None], tf.string)


class Functions(tf.Module):
    def __init__(self):
        self.weight, self.calls = tf.Variable([2.0, 3.0]), tf.Variable(0)
        self.offset = tf.constant([10.0, 20.0])
        lines = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
        self.ids = tf.lookup.StaticHashTable(lines, -1)
        self.seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        self.seen.insert(["ant"], [7])
        self.inner = tf.Module()
        self.inner.step = tf.Variable(0.5)
        self.inner.shift = tf.function(
            lambda d: d["a"] + d["b"][0] * self.inner.step,
            input_signature=[{"a": tf.TensorSpec([]), "b": [tf.TensorSpec([])]}],
        )

    @tf.function
    def __call__(self, x, training=False, scale=1.0):
        y = x * self.weight * scale + self.offset
        return -y if training else y

    @tf.function(input_signature=[WORDS])
    def look_up(self, words):
        calls = self.calls.assign_add(1)
        return {"ids": self.ids.lookup(words), "seen": self.seen.lookup(words), "calls": calls}

    @tf.function(input_signature=[tf.RaggedTensorSpec([None] * 3), tf.SparseTensorSpec([None, 4])])
    def composite(self, rows, cells):
        return rows * 2, tf.sparse.reduce_sum(cells, 1), None


def functions():
    Path("words.txt").write_text("ant\nbee\n")
    module, x = Functions(), tf.TensorSpec([2], name="x")
    for arguments in ((x, True), (x,), (x, False, tf.TensorSpec([]))):
        module.__call__.get_concrete_function(*arguments)
    tf.saved_model.save(module, "functions", signatures={})
    options = tf.saved_model.SaveOptions(experimental_skip_saver=True)
    tf.saved_model.save(module, "no_saver", module.look_up, options)
    os.remove("words.txt")


def keras_3():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.set_weights([np.float32([[2], [3]]), np.float32([0.5])])
    tf.saved_model.save(model, "keras_3")


def idle_state():
    module = tf.Module()
    module.weight = tf.Variable(2.0)
    empty = tf.raw_ops.EmptyTensorList(element_shape=[1], max_num_elements=-1, element_dtype=1)
    module.history = tf.Variable(empty)
    module.recall = tf.function(
        lambda: tf.raw_ops.TensorListLength(input_handle=module.history), input_signature=[]
    )
    serve = tf.function(lambda x: x * module.weight, input_signature=[tf.TensorSpec([], name="x")])
    tf.saved_model.save(module, "idle_state", serve)


def partitioned_variable():
    with tf.device("/cpu:1"):
        w = v1.get_variable("layer/w", [4], partitioner=v1.fixed_size_partitioner(2))
    v1.Variable([b"ab", b""], name="names")
    fill = [part.assign(values) for part, values in zip(w, ([1, 2], [3, 4]), strict=True)]
    return tf.identity(w, "y"), fill


def hub_module(session):
    """No version, tags, saver or init op."""
    y, fill = partitioned_variable()
    table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [3]), 0)
    word = v1.placeholder(tf.string, [])
    outputs = {"y": tf.gather(y, table.lookup(word))}
    signature = v1.saved_model.predict_signature_def({"word": word}, outputs)
    model = saved_model_pb2.SavedModel(meta_graphs=[v1.train.export_meta_graph()])
    model.meta_graphs[0].signature_def["default"].CopyFrom(signature)
    model.meta_graphs[0].meta_info_def.ClearField("stripped_op_list")
    session.run(v1.global_variables_initializer())
    session.run(fill)
    os.makedirs("hub/variables")
    v1.train.Saver().save(session, "hub/variables/variables", None, None, "meta", False, False)
    Path("hub/saved_model.pb").write_bytes(model.SerializeToString())


def single_files(session):
    _, fill = partitioned_variable()
    session.run(v1.global_variables_initializer())
    session.run(fill)
    for folder, sharded in (("single_file", False), ("single_file_shards", True)):
        os.mkdir(folder)
        saver = v1.train.Saver(write_version=1, sharded=sharded, save_relative_paths=True)
        saver.save(session, f"{folder}/net.ckpt", write_meta_graph=not sharded)


if __name__ == "__main__":
    root = Path(__file__).with_name("objects")
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    os.chdir(root)
    functions(), keras_3(), idle_state()
    for write in (hub_module, single_files):
        config = v1.ConfigProto(device_count={"CPU": 2})
        with tf.Graph().as_default(), v1.Session(config=config) as session:
            write(session)
    for path in root.glob("*/fingerprint.pb"):
        path.unlink()
