"""No pass, kernel or plan changes the answer of a random graph.

GRAPHRT_RANDOM_GRAPHS=5000 tries that many, and GRAPHRT_RANDOM_GRAPHS=1000:2000 those seeds.
"""

import os

import pytest

import graphrt as rt
from graphrt.backends import registry
from graphrt.backends.cpu.target import CPU
from graphrt.lowering.pipeline import lowering_pipeline
from graphrt.optimizers import Item, Pipeline, default_pipeline
from graphrt.optimizers.verifying.changes import Promise, may_round
from graphrt.optimizers.verifying.harness import Harness, variables_of
from graphrt.optimizers.verifying.judging import compare
from graphrt.optimizers.verifying.snapshots import Snapshot
from graphrt.optimizers.verifying.trials import Search
from tests.optimizers.random_graphs import random_graph

SEEDS = range(*map(int, os.environ.get("GRAPHRT_RANDOM_GRAPHS", "20").split(":")))


@pytest.mark.filterwarnings("error")  # as when a graph runs on no input, so nothing is compared
@pytest.mark.parametrize("seed", SEEDS)
def test_no_pass_changes_an_answer(seed):
    passes = Pipeline([default_pipeline(), lowering_pipeline(CPU)], repeat=False)
    rt.optimize(*random_graph(seed), passes=passes, verify=True)


@pytest.mark.parametrize("device", ["cpu", "gpu"] if registry.available("GPU") else ["cpu"])
@pytest.mark.parametrize("seed", SEEDS)
def test_an_optimized_session_agrees_with_the_references(seed, device, monkeypatch):
    graph, fetches, feeds = random_graph(seed)
    names = [[end.name for end in ends] for ends in (fetches, feeds)]
    snapshot = Snapshot(Item(graph, *names))
    variables = variables_of(snapshot)
    rounders = [place for place, op in snapshot.nodes.items() if may_round(op)]

    def plain(graph):
        return rt.Session(graph, optimize=False)

    monkeypatch.setenv("GRAPHRT_REFERENCE", "1")
    search = Search(snapshot, Harness(snapshot, plain, variables), variables, [])
    pairs = [
        pair for pair in zip(search.trials, search.outcomes, strict=True) if pair[0].is_ordinary
    ]
    assert pairs
    monkeypatch.delenv("GRAPHRT_REFERENCE")
    optimized = Harness(snapshot, lambda graph: rt.Session(graph, device=device), variables)
    for trial, expected in pairs:
        actual = optimized.run(trial.inputs, None)
        if compare(expected, actual, Promise.ROUNDING):
            with monkeypatch.context() as patch:
                patch.setenv("GRAPHRT_REFERENCE", "1")
                harnesses = [
                    Harness(snapshot, plain, variables, (), rounders, s) for s in (1, -1, 2, -2)
                ]
                shaken = [harness.run(trial.inputs, None) for harness in harnesses]
            assert compare(expected, actual, Promise.ROUNDING, shaken) is None
