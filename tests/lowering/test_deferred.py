import re
import subprocess
import sys

import pytest

import graphrt as rt
from graphrt import ops
from graphrt.backends.cpu.target import CPU
from graphrt.ir import registry
from graphrt.lowering.pipeline import lowering_pipeline, simplifying_pipeline
from graphrt.optimizers.deferred import Deferred
from graphrt.optimizers.patterns import Apply, Either

# Their functions, and not their patterns, look for the op that they need.
LOOK_FURTHER = {"broadcast_in_place", "gathered_bags", "fold_half_into_slopes"}
PARTS = [
    (step, path)
    for step in (*simplifying_pipeline(), *lowering_pipeline(CPU))
    if isinstance(step, Deferred)
    for path in step.parts
]


def matches_without(pattern, need):
    """Whether it may match nodes of which none meets `need`."""
    inner = [matches_without(part, need) for part in pattern.parts()]
    if isinstance(pattern, Either):
        return any(inner)
    if not isinstance(pattern, Apply):
        return True
    definitions = map(registry.op_def, registry.op_types())
    return all(inner) and any(pattern.types()[d.name] and not need(d.traits) for d in definitions)


@pytest.mark.parametrize(("step", "path"), PARTS, ids=[path for _, path in PARTS])
def test_no_rule_matches_a_graph_for_which_it_is_skipped(step, path):
    rules = getattr(step._of_parts((path,)), "rules", ())
    missed = {rule.name for rule in rules if matches_without(rule.pattern, step.parts[path])}
    assert missed <= LOOK_FURTHER


def test_a_model_imports_only_what_its_nodes_need(tmp_path):
    with rt.Graph() as graph:
        ops.Tanh(rt.placeholder(rt.float32, [2], name="x") * 3.0, name="y")
    rt.save_graph(graph, tmp_path / "model.pb")
    script = (
        "import sys, graphrt as rt; session = rt.Session(rt.load_graph(sys.argv[1]));"
        "session.run('y:0', {'x:0': [1.0, 2.0]}); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, str(tmp_path / "model.pb")]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    unneeded = "attention|products|stateful|control_flow|builder|meta_graphs|google.protobuf"
    assert "graphrt.backends.cpu.native.elementwise" in modules
    assert [name for name in modules if re.search(unneeded, name)] == []
