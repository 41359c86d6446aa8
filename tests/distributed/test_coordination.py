import pytest

from graphrt import errors
from tests.distributed.helpers import TASKS


def test_keys(cluster):
    store = cluster.coordinator
    for key in ("run/a", "run//deep/b/", "runner"):
        store.insert_key_value(key, key.encode())
    with pytest.raises(errors.AlreadyExistsError):
        store.insert_key_value("/run/a", "again")
    store.insert_key_value("run/a", "again", allow_overwrite=True)
    assert store.get_key_value("run/a", timeout=0) == "again"
    assert store.get_key_value_dir("run") == {"run/a": "again", "run/deep/b": b"run//deep/b/"}
    store.delete_key_value("run/a")
    assert list(store.get_key_value_dir("run")) == ["run/deep/b"]
    store.delete_key_value("run")
    with pytest.raises(errors.DeadlineExceededError, match="run/deep/b"):
        store.get_key_value("run/deep/b", timeout=0.05)
    assert store.get_key_value("runner") == b"runner"
    with pytest.raises(errors.InvalidArgumentError):
        store.delete_key_value("/")
    with pytest.raises(errors.InvalidArgumentError):
        store.insert_key_value("number", 1)


def test_workers_meet_at_keys_and_barriers(cluster):
    def member(store, task):
        store.get_key_value("meeting/start", timeout=30)
        seen = []
        for turn in range(2):
            store.insert_key_value(f"meeting/{turn}/{task}", "here")
            store.barrier("meeting", task, timeout=30)
            seen.append(len(store.get_key_value_dir(f"meeting/{turn}")))
        return seen, store.is_alive(task)

    futures = [
        cluster.client.submit(member, cluster.coordinator, task, workers=[name])
        for task, name in zip(TASKS, cluster.jobs["worker"].values(), strict=True)
    ]
    cluster.coordinator.insert_key_value("meeting/start", "")
    assert cluster.client.gather(futures) == [([3, 3], True)] * 3


def test_a_barrier_names_who_is_missing(cluster):
    barrier = cluster.coordinator.barrier
    with pytest.raises(errors.DeadlineExceededError, match=r"waiting for /job:worker/task:2\."):
        barrier("late", TASKS[0], timeout=0.05, tasks=TASKS[::2])
    barrier("late", TASKS[0], tasks=TASKS[:1])
    with pytest.raises(errors.InvalidArgumentError):
        barrier("late", TASKS[0], tasks=TASKS[1:])
    with pytest.raises(errors.NotFoundError):
        barrier("late", "/job:ps/task:0")
