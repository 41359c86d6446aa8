"""Native variable updates agree with their references, and work in place."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from tests.support import assert_native, assert_same, placeholders_for
from tools.fuzz.kernels.draws import data, ints, pick, shape

# Each rule's variables, its scalars before and after the gradient, and its option.
RULES = {
    "GradientDescent": (1, 1, 0, None),
    "Momentum": (2, 1, 1, "use_nesterov"),
    "KerasMomentum": (2, 1, 1, "use_nesterov"),
    "Adam": (3, 6, 0, "use_nesterov"),
    "RMSProp": (3, 4, 0, None),
    "Adagrad": (2, 1, 0, "update_slots"),
    "AdagradV2": (2, 2, 0, "update_slots"),
}
FORMS = [
    (form, rule)
    for rule in RULES
    for form in ("Resource", "", "ResourceSparse", "Sparse")
    if hasattr(ops, f"{form}Apply{rule}")
]


class Update:
    """A Session with variables that hold `values`, and one op on them and on fed `arguments`."""

    def __init__(self, op_type, values, arguments, **attrs):
        with rt.Graph() as graph:
            made = [self.variable(op_type.startswith("Resource"), value) for value in values]
            handles, self.reads, starts = zip(*made, strict=True)
            inputs = placeholders_for(arguments, static=False)
            self.op = getattr(ops, op_type)(*handles, *inputs, **attrs)
        self.feeds = dict(zip(inputs, arguments, strict=True))
        self.session = rt.Session(graph, threads=2)
        self.session.run(starts)

    @staticmethod
    def variable(is_resource, value):
        if not is_resource:
            ref = ops.VariableV2(shape=value.shape, dtype=value.dtype)
            return ref, ref, ops.Assign(ref, value)
        handle = ops.VarHandleOp(shape=value.shape, dtype=value.dtype)
        return handle, ops.ReadVariableOp(handle, value.dtype), ops.AssignVariableOp(handle, value)

    def step(self):
        return self.session.run(self.op, self.feeds)

    def history(self):
        """All that three steps give and leave, read so that an overwritten snapshot would show."""
        found = [[self.step(), *self.session.run(self.reads)] for _ in range(3)]
        return [value for values in found for value in values if value is not None]


def check_update(monkeypatch, *arguments, **attrs):
    monkeypatch.setenv("GRAPHRT_REFERENCE", "1")
    expected = Update(*arguments, **attrs).history()
    monkeypatch.delenv("GRAPHRT_REFERENCE")
    update = Update(*arguments, **attrs)
    assert_same(update.history(), expected, 1e-6)
    assert_native(update.session, update.op, update.feeds)


@pytest.mark.parametrize(("form", "rule"), FORMS)
def test_optimizer_steps(form, rule, monkeypatch):
    count, before, after, option = RULES[rule]
    rng = np.random.default_rng(0)
    for index, dims in enumerate([(), (0, 2), (5,), (3, 11), (201, 203), (8, 8)]):
        values = [np.asarray(rng.uniform(0.1, 2, dims), np.float32) for _ in range(count)]
        arguments = list(rng.uniform(0.1, 0.9, before + after).astype(np.float32))
        if "Sparse" in form:
            if not dims:
                continue
            arguments.insert(before, ints(rng, rng.integers(dims[0] or 1, size=min(dims[0], 6))))
            dims = (len(arguments[before]), *dims[1:])
        arguments.insert(before, np.asarray(rng.normal(size=dims), np.float32))
        attrs = {option: bool(index % 2)} if option else {}
        check_update(monkeypatch, f"{form}Apply{rule}", values, arguments, **attrs)


@pytest.mark.parametrize("form", ["Resource", ""])
@pytest.mark.parametrize("how", ["Update", "Add", "Sub"])
def test_scatters(form, how, monkeypatch):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = data(rng, shape(rng, 1, 3, 1), None if how == "Update" else "float32")
        indices = ints(rng, rng.integers(len(table), size=pick(rng, (), 0, 5, (2, 3))))
        rows = data(rng, pick(rng, (), *[indices.shape + table.shape[1:]] * 3), table.dtype.name)
        check_update(monkeypatch, f"{form}Scatter{how}", [table], [indices, rows])


def test_gather():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        table = data(rng, shape(rng, 1, 3, 1))
        indices = ints(rng, rng.integers(len(table), size=pick(rng, (), 0, 5, (2, 3))))
        gather = Update("ResourceGather", [table], [indices], dtype=table.dtype)
        assert_same(gather.step(), table[indices])
        assert_native(gather.session, gather.op, gather.feeds)


@pytest.mark.parametrize(
    ("op_type", "arguments"),
    [
        ("ResourceScatterAdd", [np.int32([0, 4]), np.ones((2, 9), "f")]),
        ("ScatterUpdate", [np.int32([0, -1]), np.ones((2, 9), "f")]),
        ("ResourceScatterSub", [np.int32([0, 1]), np.ones((2, 8), "f")]),
        ("ResourceApplyGradientDescent", [np.float32(1), np.ones((9, 4), "f")]),
        ("ApplyGradientDescent", [np.ones(2, "f"), np.ones((4, 9), "f")]),
        ("SparseApplyAdagrad", [np.float32(1), np.ones((2, 9), "f"), np.int32([0, 4])]),
    ],
)
def test_a_bad_update_changes_nothing(op_type, arguments):
    update = Update(op_type, [np.zeros((4, 9), "f")] * (1 + ("Adagrad" in op_type)), arguments)
    with pytest.raises(rt.errors.InvalidArgumentError):
        update.step()
    with ThreadPoolExecutor(1) as pool:  # another thread, which a lock left behind would stop
        assert not pool.submit(update.session.run, update.reads[0]).result().any()


def test_concurrent_steps_all_count():
    ones = np.ones(50_000, np.float32)
    arguments = [np.float32(1), ones, np.float32(0)]
    update = Update("ResourceApplyMomentum", [0 * ones, 0 * ones], arguments)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: update.step(), range(90)))
    assert_same(update.session.run(update.reads[0]), -90 * ones)


def test_a_training_step_is_native_and_lets_go_of_its_reads_before_it_updates():
    """A read that was still held would make the update copy its variable."""
    with rt.Graph() as graph:
        x, labels = rt.placeholder(rt.float32, [None, 16]), rt.placeholder(rt.int32, [None])
        weights, y = [rt.Variable(np.eye(16, dtype="f")) for _ in range(3)], x
        for w in weights:
            y = y + ops.Tanh(y @ w)
        losses, _ = ops.SparseSoftmaxCrossEntropyWithLogits(y, labels)
        loss = ops.Mean(losses, 0) + ops.L2Loss(weights[0])
        pairs = list(zip(weights, rt.gradients(loss, weights), strict=True))
        fetches = [loss, *(ops.ResourceApplyGradientDescent(w, 0.1, g) for w, g in pairs[::-1])]
    session = rt.Session(graph)
    session.run([w.initializer for w in weights])
    assert_native(session, fetches, {x: np.ones((4, 16), "f"), labels: np.int32([1, 2, 3, 4])})
    steps = [step.label for step in session.plan(fetches, [x, labels]).steps]
    after_first_update = steps[steps.index("ResourceApplyGradientDescent") :]
    assert not [label for label in after_first_update if "MatMul" in label]
