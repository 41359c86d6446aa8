import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.optimizers import Observer, Pass, Pipeline, Report, default_pipeline
from graphrt.optimizers.catalog import find_pass, pass_names
from graphrt.optimizers.pass_files import load_passes
from tests.optimizers.pass_support import normal, optimized, run_plainly, types_in

PLUGIN = """
from graphrt.optimizers import Pass, pat, rule

@rule(pat.Neg(pat.Neg(pat.any("x"))))
def my_rule(x):
    return x

class MyPass(Pass):
    def run(self, item):
        return False
"""


def negations(count):
    with rt.Graph() as graph:
        value = rt.placeholder(rt.float32, [], name="x")
        for _ in range(count):
            value = -value
        ops.Exp(value, name="y")
    return graph


def as_pass(function):
    return type("Mine", (Pass,), {"run": lambda self, item: function(item)})()


def test_a_pass_sees_the_item_and_is_closed():
    events = []

    class Watch(Pass):
        def run(self, item):
            events.append((item.fetches, item.feeds, item.preserved, item.graph.tensor("y").shape))
            return False

        def close(self):
            events.append("closed")

    rt.optimize(negations(1), ["y:0"], ["x:0"], Pipeline([Pipeline([Watch()])]))
    assert events == [(["y:0"], ["x:0"], {"x", "y"}, ()), "closed"]


def test_a_pass_may_assign_a_new_graph():
    def start_over(item):
        if item.graph.node_count == 2:
            return False
        item.graph = negations(0)
        return True

    assert types_in(rt.optimize(negations(2), "y:0", passes=as_pass(start_over))) == {"Exp": 1}


def dangle(item):
    with rt.Graph():
        item.graph.operation("y").set_input(0, rt.constant(1.0))


def make_cycle(item):
    item.graph.operation("Neg").set_input(0, item.graph.tensor("y:0"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda item: {}["oops"], "KeyError"),
        (dangle, "dangling"),
        (make_cycle, "cycle"),
        (lambda item: item.graph.remove(item.graph.operation("y")), "'y:0'.* is gone"),
        (lambda item: True, "never settles"),
    ],
)
def test_a_faulty_pass_is_named_and_the_graph_is_untouched(function, message):
    graph = negations(3)
    before = [(op.name, list(op.inputs)) for op in graph]
    with pytest.raises(rt.errors.InternalError, match=message) as caught:
        rt.optimize(graph, "y:0", passes=[as_pass(function), *default_pipeline()])
    assert "'Mine'" in str(caught.value)
    assert [(op.name, op.inputs) for op in graph] == before


def test_passes_and_rules_are_switched_by_name():
    graph = negations(2)
    assert types_in(rt.optimize(graph, "y:0", passes=["arithmetic"])) == {"Exp": 1}
    assert types_in(rt.optimize(graph, "y:0", passes="cancel_involution")) == {"Exp": 1}
    for name in ("arithmetic", "cancel_involution"):
        assert "Neg" in types_in(rt.optimize(graph, "y:0", passes=default_pipeline().without(name)))


def test_an_unknown_name_lists_the_known_ones():
    for attempt in (lambda: Pipeline(["prun"]), lambda: default_pipeline().without("prun")):
        with pytest.raises(rt.errors.NotFoundError, match=r"(?s)fold_constants.*mean 'prune'"):
            attempt()


def test_passes_come_from_a_file(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    loaded = load_passes(tmp_path / "mine.py")
    assert [step.name for step in loaded] == ["my_rule", "MyPass"]
    assert find_pass("MyPass", loaded) is loaded[1]
    (tmp_path / "broken.py").write_text("1 +")
    with pytest.raises(rt.errors.InvalidArgumentError, match="SyntaxError"):
        load_passes(tmp_path / "broken.py")


def test_passes_come_from_installed_packages(tmp_path, monkeypatch):
    (tmp_path / "installed_passes.py").write_text(PLUGIN)
    (info := tmp_path / "installed_passes-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: installed_passes\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[graphrt.passes]\ntidy = installed_passes:my_rule\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "tidy" in pass_names()
    assert types_in(rt.optimize(negations(2), "y:0", passes="tidy")) == {"Exp": 1}


@pytest.mark.parametrize("limit", [0, 1, 2, 3])
def test_it_stops_after_a_number_of_rewrites(limit):
    result = rt.optimize(negations(7), "y:0", limit=limit)
    assert types_in(result)["Neg"] == 7 - 2 * limit


def test_observers_follow_passes_and_rewrites():
    events = []

    class Watch(Observer):
        def after_pass(self, step, item, changed):
            events.append((step.name, changed))

        def after_rewrite(self, rule, item, node):
            events.append((rule.name, node))

    report = Report()
    rt.optimize(negations(2), "y:0", passes="arithmetic", observers=[Watch(), report])
    assert events == [("cancel_involution", "Neg_1"), ("arithmetic", True), ("arithmetic", False)]
    record = report.passes["arithmetic"]
    assert (record.runs, record.rewrites, record.node_change) == (2, 1, -2)


def test_one_of_several_outputs_can_still_be_fed_and_fetched():
    with rt.Graph() as graph:
        first, second = ops.Split(0, np.arange(4.0), num_split=2, name="parts")
        ops.Sub(first, second, name="y")
    fed = rt.optimize(graph, "y:0", "parts:1")
    assert run_plainly(fed, "y:0", {"parts:1": [5.0, 5.0]}).tolist() == [-5, -4]
    assert run_plainly(rt.optimize(graph, "parts:1"), "parts:1", {}).tolist() == [2, 3]


def test_a_default_is_folded_only_once_the_feeds_are_known():
    with rt.Graph() as graph:
        ops.Square(ops.PlaceholderWithDefault(3.0, shape=[], name="x"), name="y")
    assert run_plainly(rt.optimize(graph, "y:0"), "y:0", {"x:0": 4.0}) == 16
    assert [op.type for op in rt.optimize(graph, "y:0", [])] == ["Const"]


def test_unknown_ops_stay_and_the_rest_is_optimized():
    with rt.Graph() as graph:
        twins = [graph.add("Mystery", check=False).output(0) for _ in range(2)]
        first, second = (graph.add("Neg", [t], {"T": rt.float32}).outputs[0] for t in twins)
        ops.Neg(first, name="y"), ops.Mul(second, 1.0, name="z")
    result = rt.optimize(graph, ["y:0", "z:0"])
    assert types_in(result) == {"Mystery": 2, "Neg": 1}
    assert result.operation("y").attrs["T"] is rt.float32


def test_open_scopes_do_not_leak_into_new_nodes():
    with rt.device("/cpu:0"):
        with rt.Graph() as graph:
            x = graph.add("Placeholder", attrs={"dtype": rt.float32}).outputs[0]
            graph.add("RealDiv", [x, graph.add_constant(np.array(2, np.float32))], {"T": x.dtype})
        result = rt.optimize(graph, "RealDiv:0")
    assert [(op.type, op.device) for op in result if op.inputs] == [("Mul", "")]


def test_depth_is_no_limit():
    def build(x):
        for _ in range(1500):
            x = ops.Identity(-x)
        return x

    assert types_in(optimized(build, normal(2))) == {}
