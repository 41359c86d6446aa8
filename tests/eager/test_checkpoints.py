"""Saving and restoring eager variables is all or nothing."""

import contextlib
import threading

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops


def filled(value, count=30):
    return [rt.Variable(np.full(50, value, "f")) for _ in range(count)]


@contextlib.contextmanager
def meanwhile(work):
    """Another thread does `work` again and again. Gives the list of its results."""
    results, is_done, has_begun = [], threading.Event(), threading.Event()

    def repeat():
        while not is_done.is_set():
            results.append(work())
            has_begun.set()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    assert has_begun.wait(30)
    try:
        yield results
    finally:
        is_done.set()
        thread.join()


def test_a_traced_call_never_sees_half_of_a_restore(tmp_path):
    prefixes = [rt.eager.save_variables(tmp_path / str(n), filled(n)) for n in (1, 2)]
    variables = filled(0)
    firsts = rt.function(lambda: ops.Pack([variable[0] for variable in variables]))
    with meanwhile(lambda: len(set(firsts().numpy()))) as counts:
        for prefix in prefixes * 10:
            rt.eager.restore_variables(prefix, variables)
    assert set(counts) == {1}
    assert firsts()[0] == 2.0


def test_a_save_never_has_half_of_a_traced_step(tmp_path):
    variables = filled(0)
    step = rt.function(
        lambda: [v.assign_add(np.ones(50, "f"), read_value=False) for v in variables]
    )
    with meanwhile(step):
        prefixes = [rt.eager.save_variables(tmp_path / str(n), variables) for n in range(10)]
    for reader in map(rt.CheckpointReader, prefixes):
        assert len({reader.get_tensor(str(key))[0] for key in range(30)}) == 1


def test_a_restore_follows_the_ops_before_it(tmp_path):
    v = rt.Variable(1.0)
    with rt.eager.Executor(asynchronous=True):
        for _ in range(100):
            v.assign_add(1.0, read_value=False)
        prefix = rt.eager.save_variables(tmp_path / "model", [v])
        for _ in range(100):
            v.assign_add(1.0, read_value=False)
        rt.eager.restore_variables(prefix, [v])
    assert v.numpy() == 101


class Full(rt.eager.Device):
    """Refuses to hold a 7."""

    def copy_to(self, tensor):
        return self.new_tensor(tensor, tensor.dtype, tensor.shape)

    def copy_from(self, tensor):
        return tensor.payload

    def execute(self, op, inputs):
        plain = [x.payload if x.device == self.name else x for x in inputs]
        if op.type == "AssignVariableOp" and plain[1].numpy() == 7:
            raise errors.ResourceExhaustedError("it is full.", "free some memory.")
        return [self.copy_to(y) for y in rt.eager.execute_on("/cpu:0", op, plain)]


def test_a_device_that_fails_leaves_every_variable_as_it_was(tmp_path):
    prefix = rt.eager.save_variables(tmp_path / "model", [rt.Variable(n) for n in (5, 6, 7)])
    variables = [rt.Variable(0)]
    with rt.device(rt.eager.register_custom_device("/device:FULL:0", Full()).name):
        variables += [rt.Variable(1), rt.Variable(2)]
    with pytest.raises(errors.ResourceExhaustedError):
        rt.eager.restore_variables(prefix, variables)
    assert list(map(int, variables)) == [0, 1, 2]
    rt.eager.restore_variables(prefix, variables[:2])
    assert list(map(int, variables)) == [5, 6, 2]


def test_nothing_is_left_out_silently(tmp_path):
    v, table = rt.Variable(0), ops.MutableHashTableV2(rt.int64, rt.int64)
    prefix = rt.eager.save_variables(tmp_path / "model", {"a": rt.Variable(1), "b": rt.Variable(2)})
    refused = {
        "'b' is 3": {"a": v, "b": 3},
        "LookupTableExportV2": {"a": v, "b": table},
        "the key 'a/0'": {"a": [v], "a/0": rt.Variable(0)},
    }
    for way in rt.eager.save_variables, rt.eager.restore_variables:
        for message, variables in refused.items():
            with pytest.raises(errors.InvalidArgumentError, match=message):
                way(prefix, variables)
        with pytest.raises(errors.FailedPreconditionError, match="between its calls"):
            rt.function(way)(prefix, {"a": v})
    with pytest.raises(errors.InvalidArgumentError, match="one variable"):
        rt.eager.restore_variables(prefix, {"a": v, "b": v})
    assert v.numpy() == 0
