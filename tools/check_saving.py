"""Saves SavedModels again, as they are and optimized, and holds each copy to its original.

A copy is opened by graphrt, by `tf.saved_model.load`, by TensorFlow's Session loader and by the
C++ loader that Serving uses. It needs TensorFlow. Inputs come from the conformance case or the
`.feeds` pickle that lies beside a model, and the expected answers from TensorFlow on the original.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import gc
import io
import json
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import graphrt as rt
from graphrt.cli import dump

Call = Callable[[str, dict[str, Any]], dict[str, Any]]  # from a signature's name and its inputs
Steps = list[tuple[str, dict[str, Any]]]

# As a share of the largest value, by a word of the model's name.
TOLERANCES = {
    "bf16": 5e-2,
    "f16": 1e-2,
    "float8": 5e-2,
    "int8": 1e-2,
    "jpeg": 1e-2,
    "decode_image": 1e-2,
    "": 1e-4,
}


def in_graphrt(folder: Path) -> Call:
    model = rt.load_saved_model(folder)
    return lambda name, feeds: model.signatures[name](**feeds)


def in_eager_tensorflow(folder: Path) -> Call:
    import tensorflow as tf

    model = tf.saved_model.load(str(folder), tags=["serve"])

    def call(name: str, feeds: dict[str, Any]) -> dict[str, Any]:
        results = model.signatures[name](**{key: tf.constant(x) for key, x in feeds.items()})
        return {key: value.numpy() for key, value in results.items()}

    return call


def in_session(folder: Path) -> Call:
    from tensorflow.compat import v1

    session = v1.Session(graph=v1.Graph())
    with session.graph.as_default():
        signatures = v1.saved_model.loader.load(session, ["serve"], str(folder)).signature_def

    def call(name: str, feeds: dict[str, Any]) -> dict[str, Any]:
        signature = signatures[name]
        fed = {signature.inputs[key].name: value for key, value in feeds.items()}
        return session.run({key: info.name for key, info in signature.outputs.items()}, fed)

    return call


def load_as_serving_does(folder: Path) -> None:
    """It restores the variables and runs the initializer, with the assets fed."""
    import tensorflow as tf

    c = ctypes.CDLL(str(Path(tf.__file__).with_name("libtensorflow_cc.so.2")))
    for name in (
        "TF_NewStatus",
        "TF_NewGraph",
        "TF_NewSessionOptions",
        "TF_LoadSessionFromSavedModel",
    ):
        getattr(c, name).restype = type("Handle", (ctypes.c_void_p,), {})
    c.TF_Message.restype = ctypes.c_char_p
    status, graph, options = c.TF_NewStatus(), c.TF_NewGraph(), c.TF_NewSessionOptions()
    tags = (ctypes.c_char_p * 1)(b"serve")
    session = c.TF_LoadSessionFromSavedModel(
        options, None, bytes(folder), tags, 1, graph, None, status
    )
    if c.TF_GetCode(status):
        raise RuntimeError(c.TF_Message(status).decode())
    c.TF_DeleteSession(session, status)
    c.TF_DeleteGraph(graph)


LOADERS = {"graphrt": in_graphrt, "tf.saved_model.load": in_eager_tensorflow, "Session": in_session}


def steps_beside(folder: Path) -> Steps:
    if (pickled := folder.with_suffix(".feeds")).exists():
        return [("serving_default", feeds) for feeds in pickle.loads(pickled.read_bytes())[:1]]
    case = next(filter(Path.exists, (folder.with_suffix(".npz"), folder.with_name("case.npz"))))
    with np.load(case) as arrays:

        def value(entry: dict[str, Any]) -> np.ndarray:
            if "text" not in entry:
                return arrays[entry["key"]]
            strings = [text.encode("latin-1") for text in entry["text"]]
            return np.array(strings, object).reshape(entry["shape"])

        steps = json.loads(arrays["case"].tobytes())["steps"]
        return [
            (step["signature"], {key: value(entry) for key, entry in step["feeds"].items()})
            for step in steps
            if not step["error"]
        ]


def difference(found: dict[str, Any], expected: dict[str, Any], tolerance: float) -> str | None:
    for key in expected:
        a, b = np.asarray(found.get(key)), np.asarray(expected[key])
        if a.shape != b.shape or (a.dtype != b.dtype and b.dtype.kind not in "OS"):
            return f"{key} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}"
        if b.dtype.kind in "OSbiu":
            if a.tolist() != b.tolist():
                return f"{key} differs"
        elif not np.allclose(
            a := a.astype(complex),
            b := b.astype(complex),
            0,
            tolerance * abs(b[np.isfinite(b)]).max(initial=0),
            equal_nan=True,
        ):
            return f"{key} differs by {abs(a - b).max():.2g}"
    return None


def faults_of(
    copy: Path, steps: Steps, expected: list[Any], tolerance: float = 1e-5
) -> Iterator[str]:
    for name, load in {**LOADERS, "Serving's loader": load_as_serving_does}.items():
        try:
            call = load(copy)
            for step, answers in zip(steps, expected, strict=True) if call else ():
                if fault := difference(call(*step), answers, tolerance):
                    yield f"{name}: {fault}"
                    break
        except Exception as error:
            yield f"{name}: {type(error).__name__}: {' '.join(str(error).split())[-400:]}"


def optimize(source: Path, copy: Path) -> None:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        status = dump.main([str(source), "--optimize", "--format", "saved_model", "-o", str(copy)])
    if status:
        raise RuntimeError(said.getvalue())


def trace_and_save_twice(source: Path, copy: Path) -> None:
    def traced(signature: Any) -> Any:
        specs = [rt.TensorSpec(t.shape, t.dtype, key) for key, t in signature.inputs.items()]
        keys = list(signature.inputs)
        return rt.function(
            lambda values: signature(**dict(zip(keys, values, strict=True))),
            input_signature=[specs],
        )

    signatures = rt.load_saved_model(source).signatures
    rt.save_saved_model({name: traced(each) for name, each in signatures.items()}, copy)
    rt.save_saved_model(rt.load_saved_model(copy), copy)


WAYS: dict[str, Callable[[Path, Path], None]] = {
    "whole": lambda source, copy: rt.save_saved_model(rt.load_saved_model(source), copy),
    "optimized": optimize,
    "traced": trace_and_save_twice,
    "signatures": lambda source, copy: rt.save_saved_model(
        rt.load_saved_model(source).signatures, copy
    ),
}


def check(folder: Path, ways: list[str]) -> Iterator[str]:
    steps = steps_beside(folder)
    tolerance = next(share for word, share in TOLERANCES.items() if word in folder.name)
    original = (
        in_eager_tensorflow(folder) if folder.with_suffix(".feeds").exists() else in_session(folder)
    )
    expected = [original(*step) for step in steps]
    for way in ways:
        with tempfile.TemporaryDirectory() as scratch:
            source, copy = Path(scratch, "source"), Path(scratch, "copy")
            shutil.copytree(folder, source)
            try:
                WAYS[way](source, copy)
            except Exception as error:
                yield f"{way}: not saved: {type(error).__name__}: {error}"
                continue
            shutil.rmtree(source)
            if any(os.fsencode(scratch) in f.read_bytes() for f in copy.rglob("*") if f.is_file()):
                yield f"{way}: it holds a path of this machine"
            yield from (f"{way}: {fault}" for fault in faults_of(copy, steps, expected, tolerance))
        gc.collect()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="to search for SavedModels")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=["whole", "optimized"])
    args = parser.parse_args()
    models = [file.parent for top in args.folders for file in sorted(top.rglob("saved_model.pb"))]
    failed = 0
    for folder in models:
        faults = list(check(folder, args.ways))
        failed += bool(faults)
        print(f"{'FAIL' if faults else 'ok  '} {folder}", *faults, sep="\n    ", flush=True)
    print(f"{len(models) - failed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
