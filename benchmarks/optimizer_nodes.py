"""Compares the graphs that our portable passes leave with grappler's. It needs TensorFlow.

    python benchmarks/optimizer_nodes.py CONFORMANCE_FOLDER [MODEL ...]

The folder has `casefile.py`, and a `case.npz` of recorded answers for each model under `models/`.
Each optimized graph is saved, then loaded and run by TensorFlow with its own optimizers off.
It exits non-zero if an answer differs, or if grappler leaves fewer nodes.
"""

from __future__ import annotations

import argparse
import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.grappler import tf_optimizer

import graphrt as rt

Run = tuple[dict[str, Any], dict[str, Any]]  # feeds, and the recorded fetches, by tensor name


class Task(NamedTuple):
    """A graph that no optimizer has touched, and the runs that it must reproduce."""

    name: str
    graph: rt.Graph
    runs: list[Run]
    variables: dict[str, Any]  # the first values of those that the runs change


def ends(runs: list[Run]) -> tuple[list[str], list[str]]:
    """The fetches and the feeds of all `runs`."""
    feeds, fetches = ({name: None for run in runs for name in run[side]} for side in (0, 1))
    return list(fetches), list(feeds)


def frozen_task(name: str, session: rt.Session, runs: list[Run]) -> Task:
    return Task(name, rt.freeze(session, *ends(runs), passes=[]), runs, {})


def tasks_of(case: Any, folder: Path) -> list[Task]:
    """One for each signature; or one in all, for a graph or for signatures that share state."""
    if case.kind == "graph":
        session = rt.Session(rt.load_graph(folder / case.model))
        if case.restore:
            session.restore(folder / case.restore)
        return [frozen_task(folder.name, session, [(s.feeds, s.expected) for s in case.steps])]
    model = rt.load_saved_model(folder / case.model)
    runs: list[Run] = []
    groups: dict[str, list[Run]] = {}
    for step in case.steps:
        call = model.signatures[step.signature]
        runs.append((by_tensor(step.feeds, call.inputs), by_tensor(step.expected, call.outputs)))
        groups.setdefault(step.signature, []).append(runs[-1])
    try:
        return [
            frozen_task(folder.name + f" `{name}`" * (len(groups) > 1), model.session, group)
            for name, group in groups.items()
        ]
    except rt.errors.FailedPreconditionError:
        graph = rt.optimize(model.graph, *ends(runs), passes=[])
        names = [op.outputs[0].name for op in graph if op.type == "VariableV2"]
        return [Task(folder.name, graph, runs, {name: model.session.run(name) for name in names})]


def by_tensor(values: dict[str, Any], tensors: dict[str, rt.Tensor]) -> dict[str, Any]:
    return {tensors[key].name: value for key, value in values.items()}


def as_graph_def(graph: rt.Graph) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        rt.save_graph(graph, path := Path(folder, "graph.pb"))
        graph_def = tf.GraphDef.FromString(path.read_bytes())
    for node in graph_def.node:
        node.device = ""
    return graph_def


def count_nodes(graph_def: Any) -> int:
    return len(graph_def.node) + sum(len(f.node_def) for f in graph_def.library.function)


def after_grappler(graph_def: Any, task: Task) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
        meta_graph = tf.train.export_meta_graph(graph=graph)
    fetches, feeds = ends(task.runs)
    meta_graph.collection_def["train_op"].node_list.value.extend(fetches + feeds)
    config = tf.ConfigProto()
    options = config.graph_options.rewrite_options
    options.remapping = options.arithmetic_optimization = options.OFF
    options.min_graph_nodes = -1
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def answers_in_tensorflow(graph_def: Any, task: Task) -> list[tuple[Any, Any]]:
    """Each value that TensorFlow computes, with the recorded one."""
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph, tf.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        for name, value in task.variables.items():
            session.run(tf.assign(graph.get_tensor_by_name(name), value))
        return [
            pair
            for feeds, expected in task.runs
            for pair in zip(session.run(list(expected), feeds), expected.values(), strict=True)
        ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help="only the models of these names")
    args = parser.parse_args()
    sys.path.insert(0, str(args.folder))
    casefile = importlib.import_module("casefile")
    print("| Model | Nodes | Grappler | graphrt | Answers in TensorFlow |")
    print("| --- | ---: | ---: | ---: | --- |")
    is_met = True
    for path in sorted(args.folder.glob("models/**/case.npz")):
        if args.models and path.parent.name not in args.models:
            continue
        case = casefile.load(path)
        for task in tasks_of(case, path.parent):
            given = as_graph_def(task.graph)
            ours = as_graph_def(rt.optimize(task.graph, *ends(task.runs)))
            counts = [count_nodes(g) for g in (given, after_grappler(given, task), ours)]
            pairs = answers_in_tensorflow(ours, task)
            faults = [f for pair in pairs if (f := casefile.difference(*pair, case.tolerance))]
            is_met &= not faults and counts[2] <= counts[1]
            answers = faults[0] if faults else "as recorded"
            print("|", " | ".join([task.name, *map(str, counts), answers]), "|", flush=True)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
