"""Load one workload in one engine, at float32 and its fastest documented calling convention."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# Both peers report usage to their makers unless this is settled before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

Call = Callable[[], Any]


def feed_names(inputs: list[np.ndarray]) -> list[str]:
    return [f"x{i}:0" for i in range(len(inputs))]


def graphrt(stem: Path, inputs: list[np.ndarray], threads: int) -> Call:
    import graphrt as rt

    session = rt.Session(rt.load_graph(stem.with_suffix(".pb")), threads=threads)
    call = session.make_callable("Identity:0", feed_names(inputs))
    return lambda: call(*inputs)


def tensorflow(stem: Path, inputs: list[np.ndarray], threads: int) -> Call:
    import tensorflow.compat.v1 as tf
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    config = tf.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1)
    session = tf.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        tf.import_graph_def(tf.GraphDef.FromString(stem.with_suffix(".pb").read_bytes()), name="")
    call = session._make_callable_from_options(
        CallableOptions(feed=feed_names(inputs), fetch=["Identity:0"])
    )
    return lambda session=session: call(*inputs)[0]


def xla(stem: Path, inputs: list[np.ndarray], threads: int) -> Call:
    import tensorflow as tf
    from tensorflow.python.eager import context

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    graph_def = tf.compat.v1.GraphDef.FromString(stem.with_suffix(".pb").read_bytes())
    tensors = [tf.constant(x) for x in inputs]
    for function in graph_def.library.function:  # the compiler looks loop bodies up here
        context.context().add_function_def(function)

    def imported(*xs: Any) -> Any:
        return tf.import_graph_def(
            graph_def, dict(zip(feed_names(inputs), xs, strict=True)), ["Identity:0"]
        )[0]

    call = tf.function(imported, jit_compile=True, autograph=False).get_concrete_function(*tensors)
    return lambda: np.asarray(call(*tensors))


def onnxruntime(stem: Path, inputs: list[np.ndarray], threads: int) -> Call:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(stem.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
    feeds = dict(zip(feed_names(inputs), inputs, strict=True))
    return lambda: session.run(None, feeds)[0]


def openvino(stem: Path, inputs: list[np.ndarray], threads: int) -> Call:
    import openvino as ov

    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    model = ov.Core().compile_model(stem.with_suffix(".pb"), "CPU", config)
    request, feeds = (
        model.create_infer_request(),
        dict(zip(feed_names(inputs), inputs, strict=True)),
    )
    return lambda: request.infer(feeds)[0]


def litert(stem: Path, inputs: list[np.ndarray], threads: int) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    model = Interpreter(str(stem.with_suffix(".tflite")), num_threads=threads)
    model.allocate_tensors()
    slots = [
        slot["index"] for slot in sorted(model.get_input_details(), key=lambda slot: slot["name"])
    ]
    result = model.get_output_details()[0]["index"]

    def call() -> Any:
        for slot, x in zip(slots, inputs, strict=True):
            model.set_tensor(slot, x)
        model.invoke()
        return model.get_tensor(result)

    return call


RUNNERS = {f.__name__: f for f in (graphrt, tensorflow, xla, onnxruntime, openvino, litert)}
