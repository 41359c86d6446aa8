"""Writes the files in tests/data/gradients. It needs TensorFlow; the tests do not.

Each model has signatures from `x` to `y`. Its answers.npz has, for each, `y` and the gradients of
its sum by `x` and by the trainable variables.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.function import Defun

v1 = tf.compat.v1
X = np.linspace(-1, 1.5, 12, dtype=np.float32).reshape(3, 2, 2)
W = np.float32([[0.5, -0.3], [0.2, 0.7]])


def recurrent(x, w):
    """As `dynamic_rnn` with sequence lengths."""
    steps = tf.shape(x)[0]
    inputs = tf.TensorArray(tf.float32, steps, element_shape=x.shape[1:]).unstack(x)

    def step(i, state, outputs):
        new = tf.tanh(inputs.read(i) + state @ w)
        new = tf.cond(i < 1, lambda: new, lambda: tf.where([[True], [False]], new, state))
        return i + 1, new, outputs.write(i, new)

    start = 0, tf.zeros([2, 2]), tf.TensorArray(tf.float32, steps)
    _, state, outputs = tf.while_loop(lambda i, *_: i < steps, step, start)
    return outputs.stack() * state


def nested(x, w):
    def outer(i, y):
        def inner():
            return tf.while_loop(lambda j, _: j <= i, lambda j, z: (j + 1, tf.sin(z @ w)), (0, y))[
                1
            ]

        return i + 1, tf.cond(tf.equal(i, 1), lambda: y * x[i], inner)

    return tf.while_loop(lambda i, _: i < 3, outer, (0, x[0]))[1]


def branches(x, w):
    """Two conditionals on one predicate, and one that is not taken and has no finite gradient."""
    positive = tf.reduce_sum(x) > 0
    a, b = tf.cond(positive, lambda: (x @ w, tf.exp(x)), lambda: (tf.sqrt(x - x), x))
    return tf.cond(positive, lambda: tf.cond(a[0, 0, 0] > 9, lambda: a, lambda: a * b), lambda: b)


def growing(x, w):
    def step(i, rows, parts):
        return i + 1, tf.concat([rows, rows[-1:] @ w], 0), parts.write(i, rows * rows)

    parts = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    shapes = tf.TensorShape([]), tf.TensorShape([None, 2]), tf.TensorShape(None)
    _, _, parts = tf.while_loop(lambda i, *_: i < 3, step, (0, x[0], parts), shapes)
    halves = tf.TensorArray(tf.float32, 2, infer_shape=False).split(parts.concat(), [4, 5])
    return halves.read(1) * tf.cast(parts.size(), tf.float32)


def mapped(x, w):
    return tf.map_fn(lambda matrix: tf.scan(lambda a, row: a * w[0] + row, matrix), x)


def updating(x, w):
    """As a batch norm that updates its statistics in a branch."""
    mean = v1.get_variable("mean", initializer=0.0, trainable=False)

    def training():
        with tf.control_dependencies([v1.assign_add(mean, 1.0)]):
            return x @ w

    return tf.cond(v1.placeholder_with_default(True, []), training, lambda: x - mean)


def overridden(x, w):
    with v1.get_default_graph().gradient_override_map({"Sign": "Identity"}):
        return tf.sign(x @ w) * x


def defined(x, w):
    @Defun(tf.float32, tf.float32, tf.float32)
    def gradient(a, b, grad):
        return 3 * grad, tf.reduce_sum(grad * a, 0) + b

    @Defun(tf.float32, tf.float32, grad_func=gradient)
    def product(a, b):
        return a * b

    return product(x, w)


def tf1(folder, cases, use_resource):
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable_scope().set_use_resource(use_resource)
        x, w = v1.placeholder(tf.float32, [None, 2, 2], "x"), v1.get_variable("w", initializer=W)
        ys = {case.__name__: case(x, w) for case in cases}
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(folder)
        signatures = {
            n: v1.saved_model.predict_signature_def({"x": x}, {"y": y}) for n, y in ys.items()
        }
        builder.add_meta_graph_and_variables(
            session, ["serve"], signatures, strip_default_attrs=True
        )
        builder.save()
        found = {name: [y, *tf.gradients(y, [x, w])] for name, y in ys.items()}
        found = tf.nest.map_structure(tf.convert_to_tensor, found)
        write_answers(folder, session.run(found, {x: X}))
    v1.enable_control_flow_v2()


def tf2(folder):
    module = tf.Module()
    module.w, scale = tf.Variable(W, name="w"), tf.constant([2.0, 3.0])

    @tf.custom_gradient
    def with_variable(x):
        y = x @ module.w

        def gradient(grad, variables):
            return grad * scale * y, [tf.reduce_sum(grad, 0) * module.w]

        return y * scale, gradient

    @tf.custom_gradient
    def partly(count, a, b):
        return (a * b, a + b), lambda first, second: (None, first * 5 + second, None)

    def in_loop(x):
        factor = tf.cos(x)

        @tf.custom_gradient
        def scaled(y):
            return y * factor, lambda grad: grad * factor * 2

        def step(i, y):
            return i + 1, scaled(tf.nn.silu(y @ module.w))

        return tf.while_loop(lambda i, _: i < 2, step, (0, x))[1]

    cases = {
        "swish": lambda x: tf.nn.silu(x @ module.w),
        "with_variable": with_variable,
        "partly": lambda x: partly(tf.constant(1), x @ module.w, x)[0] + x,
        "in_loop": in_loop,
    }
    spec, answers = tf.TensorSpec([None, 2, 2], name="x"), {}
    signatures = {name: traced(case, spec) for name, case in cases.items()}
    tf.saved_model.save(module, folder, signatures)
    for name, signature in signatures.items():
        with tf.GradientTape() as tape:
            tape.watch(x := tf.constant(X))
            y = signature(x)["y"]
        answers[name] = [y, *tape.gradient(y, [x, module.w])]
    write_answers(folder, answers)


def traced(case, spec):
    return tf.function(lambda x: {"y": case(x)}).get_concrete_function(spec)


def write_answers(folder, answers):
    parts = "y", "by_x", "by_w"
    arrays = {
        f"{n} {p}": a for n, found in answers.items() for p, a in zip(parts, found, strict=True)
    }
    np.savez_compressed(f"{folder}/answers.npz", x=X, **arrays)


if __name__ == "__main__":
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("gradients")
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    os.chdir(root)
    loops = [recurrent, nested, growing, mapped]
    tf1("references", [*loops, branches, updating, overridden, defined], False)
    tf1("resources", [recurrent, updating], True)
    tf2("custom")
    for path in Path().glob("*/fingerprint.pb"):
        path.unlink()
