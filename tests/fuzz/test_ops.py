"""A seeded slice of the op fuzzer, and that it sees each kind of fault."""

import warnings

import numpy as np
import pytest

import graphrt as rt
from tools.fuzz import ops


def test_a_slice_of_every_op_finds_nothing_and_most_ops_compute():
    count = len(ops.op_types())
    seeds = range(4 * count)
    served = {seed % count for seed in seeds if isinstance(ops.outcome_of(seed), list)}
    assert len(served) > 0.75 * count > 450


@pytest.mark.parametrize(
    ("evaluate", "finding"),
    [
        (lambda x: x.missing, AttributeError),
        (lambda x: x.reshape(1000), rt.errors.InvalidArgumentError),
        (lambda x: warnings.warn("careful", stacklevel=1), UserWarning),
        (lambda x: x[None], AssertionError),
        (lambda x: np.floor(x) + 1, AssertionError),
    ],
)
def test_a_faulty_op_is_found(monkeypatch, evaluate, finding):
    monkeypatch.setattr(rt.op_def("Floor").declaration, "evaluate", lambda _, xp, x: evaluate(x))
    count = len(ops.op_types())
    with pytest.raises(finding):
        for seed in range(ops.op_types().index("Floor"), 30 * count, count):
            ops.run_case(seed)
