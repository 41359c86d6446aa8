"""Modules that three versions of JAX exported, with JAX's results."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors
from tools.check_jax import build, differences, stored
from tools.fuzz.readers.damage import damage_bytes

FOLDER = Path(__file__).parents[1] / "data" / "jax"
VERSIONS = {path.stem: stored(path) for path in sorted(FOLDER.glob("*.npz"))}
NEWEST = VERSIONS["0.10.2"]


def run(program, inputs=None, **options):
    graph, fed, outputs = build(program, **options)
    return rt.Session(graph).run(outputs, dict(zip(fed, inputs or program.inputs, strict=True)))


@pytest.mark.parametrize("version", ["0.4.38", "0.6.2", "0.10.2"])
@pytest.mark.parametrize("name", NEWEST)
def test_gives_the_results_of_jax(version, name):
    assert not differences(VERSIONS[version][name], optimize=version != "0.6.2")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_failed_shape_assertion_has_the_message_of_jax(version):
    program = VERSIONS[version]["symbolic"]
    with pytest.raises(errors.InvalidArgumentError, match=r"symbolic shape constraint.*n >= 2"):
        run(program, [program.inputs[0][:, :1]])


def test_all_that_is_lacking_is_named_in_one_error():
    program = NEWEST["linear_algebra"]
    module = program.module.replace(b"potrf_ffi", b"potrx_ffi").replace(b"negate_v1", b"negate_v7")
    with pytest.raises(errors.UnimplementedError) as caught:
        run(program._replace(module=module), version=11)
    assert caught.value.node == "call"
    for name in ("potrx_ffi", "vhlo.negate_v7", "version 11"):
        assert name in str(caught.value)


def test_gradients_are_those_of_jax():
    program = NEWEST["network"]
    graph, fed, outputs = build(program)
    with graph:
        grads = rt.gradients(outputs[0], fed)
    found = rt.Session(graph).run(grads, dict(zip(fed, program.inputs, strict=True)))
    for grad, wanted in zip(found, program.expected[1:], strict=True):
        np.testing.assert_allclose(grad, wanted, rtol=1e-4, atol=1e-4)


def test_a_saved_graph_keeps_the_op_and_an_optimized_one_has_ordinary_ops(tmp_path):
    program = NEWEST["products"]
    graph, fed, outputs = build(program)
    rt.Session(graph).run(outputs, dict(zip(fed, program.inputs, strict=True)))
    rt.save_graph(graph, tmp_path / "graph.pb")
    assert program.module in (tmp_path / "graph.pb").read_bytes()
    assert rt.load_graph(tmp_path / "graph.pb").operation("call").type == "XlaCallModule"
    assert "XlaCallModule" not in {op.type for op in rt.optimize(graph, outputs)}


def test_a_damaged_module_runs_or_is_refused():
    refused = 0
    for seed in range(40):
        program = NEWEST["products"]
        try:
            run(program._replace(module=damage_bytes(program.module, random.Random(seed))))
        except errors.Error as error:
            assert not isinstance(error, errors.InternalError), seed
            refused += 1
    assert refused >= 10


def test_other_graphs_do_not_import_the_reader():
    script = """
import sys, graphrt as rt
with rt.Graph() as graph:
    y = rt.placeholder(rt.float32, name="x") * 2.0
rt.Session(graph).run(y, {"x:0": 1.0})
print([name for name in sys.modules if "stablehlo" in name or "_translation" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("version", VERSIONS)
def test_erfc_is_one_op_again(version):
    program = VERSIONS[version]["network"]
    graph, _, outputs = build(program)
    assert "Erfc" in {op.type for op in rt.optimize(graph, outputs[:1])}
