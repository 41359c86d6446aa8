"""Exports a model with random weights, and a feed: `serving_models.py NAME CACHE`."""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

RNG = np.random.default_rng(0)
WORDS = np.array([b"w%d" % number for number in range(2000)], object)
ROWS = 256


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def tabular(folder):
    feed = {
        "city": RNG.choice(WORDS[:120], (ROWS, 1)),
        "user": RNG.choice(WORDS, (ROWS, 1)),
        "item": RNG.integers(0, 60, (ROWS, 1)),
        "age": normal(ROWS, 1),
    }
    dtypes = {"city": "string", "user": "string", "item": "int64", "age": "float32"}
    inputs = {name: keras.Input((1,), dtype=dtype, name=name) for name, dtype in dtypes.items()}
    city, user, item, age = inputs.values()
    cities = [word.decode() for word in WORDS[:100]]
    features = [
        layers.CategoryEncoding(101, "one_hot")(layers.StringLookup(vocabulary=cities)(city)),
        layers.CategoryEncoding(4, "multi_hot")(layers.Discretization([-1.0, 0.0, 1.0])(age)),
        layers.Embedding(1000, 16)(layers.Hashing(1000)(user)),
        layers.IntegerLookup(vocabulary=list(range(1, 50)), output_mode="multi_hot")(item),
        layers.Normalization(mean=0.1, variance=2.0)(age),
    ]
    x = layers.Concatenate()([keras.ops.cast(layers.Flatten()(f), "float32") for f in features])
    for width, activation in [(128, "relu"), (64, "relu"), (1, "sigmoid")]:
        x = layers.Dense(width, activation)(x)
    keras.Model(inputs, x).export(folder, verbose=False)
    return feed


def example(folder):
    numbers = [f"n{number}" for number in range(20)]
    features = {name: tf.io.FixedLenFeature([1], tf.float32, [0.0]) for name in numbers}
    features |= {"ids": tf.io.VarLenFeature(tf.int64), "tags": tf.io.RaggedFeature(tf.string)}
    model = tf.Module()
    model.table, model.weights = tf.Variable(normal(1000, 16)), tf.Variable(normal(52, 1))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(examples):
        parsed = tf.io.parse_example(examples, features)
        ids = tf.nn.safe_embedding_lookup_sparse(model.table, parsed["ids"])
        tags = tf.gather(model.table, tf.strings.to_hash_bucket_fast(parsed["tags"], 1000))
        columns = [ids, tf.reduce_sum(tags, 1), *(parsed[name] for name in numbers)]
        return {"y": tf.concat(columns, 1) @ model.weights}

    def serialized():
        message = tf.train.Example()
        feature = message.features.feature
        for name in numbers:
            feature[name].float_list.value.append(RNG.random())
        feature["ids"].int64_list.value.extend(RNG.integers(0, 1000, RNG.integers(0, 20)))
        feature["tags"].bytes_list.value.extend(RNG.choice(WORDS, RNG.integers(1, 6)))
        return message.SerializeToString()

    tf.saved_model.save(model, folder, signatures=serve)
    return {"examples": np.array([serialized() for _ in range(ROWS)], object)}


def encoder(folder):
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(2000, 128)(ids)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 32)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(512, "gelu")(x)))
    keras.Model(ids, layers.Dense(4)(layers.GlobalAveragePooling1D()(x))).export(
        folder, verbose=False
    )
    return {"ids": RNG.integers(0, 2000, (8, 64), np.int32)}


def mlp(folder):
    x = y = keras.Input((256,), name="x")
    for width, activation in [(1024, "relu"), (1024, "relu"), (10, None)]:
        y = layers.Dense(width, activation)(y)
    keras.Model(x, y).export(folder, verbose=False)
    return {"x": normal(ROWS, 256)}


if __name__ == "__main__":
    name, cache = sys.argv[1:]
    keras.utils.set_random_seed(0)
    export = {model.__name__: model for model in (tabular, example, encoder, mlp)}[name]
    feed = export(str(Path(cache, name)))
    Path(cache, f"{name}.feeds").write_bytes(pickle.dumps([feed]))
