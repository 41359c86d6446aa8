import math
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import prometheus_client
import pytest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

import graphrt as rt
from graphrt import monitoring, ops
from graphrt.backends import registry
from graphrt.errors import AlreadyExistsError, InvalidArgumentError
from tests.embedding.scripts import run_script

scraped = prometheus_client.REGISTRY.get_sample_value


def test_counter_cells_are_separate_and_exported():
    hits = monitoring.Counter("/app/cache/hits", "Cache hits", labels=["model"])
    hits.cell("a").increment()
    hits.cell("a").increment(np.int64(4))
    assert (hits.cell("a").value, hits.cell("b").value) == (5, 0)
    assert scraped("app_cache_hits_total", {"model": "a"}) == 5
    hits.cell('x"\ny').increment(0.5)
    assert r'app_cache_hits_total{model="x\"\ny"} 0.5' in monitoring.scrape()


def test_threads_lose_no_increment():
    def work(_):
        for _ in range(500):
            monitoring.Counter("shared_total").cell().increment()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert monitoring.Counter("shared_total").cell().value == 2000


@pytest.mark.parametrize("value", [-2.5, 2**60 + 1, True, "v2"])
def test_gauge_keeps_its_type(value):
    kind = type(value)
    cell = monitoring.Gauge(f"level_{kind.__name__}", labels=["k"], value_type=kind).cell("a")
    assert cell.value == kind()
    cell.set(value)
    assert (cell.value, type(cell.value)) == (value, kind)
    if kind is str:
        assert scraped("level_str_info", {"k": "a", "value": "v2"}) == 1
    else:
        assert scraped(f"level_{kind.__name__}", {"k": "a"}) == float(value)


def test_sampler():
    limits = [-1, *monitoring.exponential_buckets(1, 2, 2)]
    cell = monitoring.Sampler("sizes", buckets=limits).cell()
    for sample in (-3, 1, 1.5, 2, 9):
        cell.add(sample)
    assert cell.value == (5, 10.5, {-1: 1, 1: 1, 2: 2, math.inf: 1})
    assert scraped("sizes_bucket", {"le": "2.0"}) == 4


def test_a_name_stands_for_one_metric():
    first = monitoring.Sampler("once", "One", ["a"], buckets=[1, 2])
    assert monitoring.Sampler("once", "Two", ("a",), buckets=(1.0, 2.0, math.inf)) is first
    for clash in (
        lambda: monitoring.Counter("once", labels=["a"]),
        lambda: monitoring.Sampler("once", labels=["b"], buckets=[1, 2]),
        lambda: monitoring.Sampler("once", labels=["a"], buckets=[1, 3]),
        lambda: monitoring.Gauge("/once"),
        lambda: monitoring.Counter("graphrt_runs"),
    ):
        with pytest.raises(AlreadyExistsError):
            clash()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: monitoring.Counter(""),
        lambda: monitoring.Counter("two\nlines"),
        lambda: monitoring.Counter("bad", ["model"]),
        lambda: monitoring.Counter("bad", labels=["a", "a"]),
        lambda: monitoring.Counter("bad", labels=3),
        lambda: monitoring.Counter("misused").cell("extra"),
        lambda: monitoring.Counter("misused").cell().increment(-1),
        lambda: monitoring.Counter("misused").cell().increment(math.nan),
        lambda: monitoring.Gauge("misused_gauge").cell().set("3"),
        lambda: monitoring.Gauge("bad", value_type=list),
        lambda: monitoring.Gauge("bad", labels=["value"], value_type=str),
        lambda: monitoring.Sampler("bad", labels=["le"]),
        lambda: monitoring.Sampler("bad", buckets=[2, 1]),
        lambda: monitoring.Sampler("bad", buckets=[]),
        lambda: monitoring.Sampler("misused_sampler").cell().add(math.nan),
        lambda: monitoring.exponential_buckets(1, 1, 3),
        lambda: monitoring.exponential_buckets(1, 10, 400),
    ],
)
def test_misuse(misuse):
    with pytest.raises(InvalidArgumentError):
        misuse()


def growth(action):
    """What `action` adds to each of the runtime's metrics, by name and label value."""

    def read():
        return {
            " ".join([s.name.removeprefix("graphrt_"), *s.labels.values()]): s.value
            for family in prometheus_client.REGISTRY.collect()
            for s in family.samples
        }

    before = read()
    action()
    return {key: value - before[key] for key, value in read().items()}


def callable_of(build, dtype=rt.float32, **options):
    with rt.Graph() as graph:
        x = rt.placeholder(dtype, [None])
        y = build(x)
    return rt.Session(graph, **options).make_callable(y, [x])


def test_runs_latency_and_plan_cache():
    call, value = callable_of(lambda x: x * x), np.ones(8, np.float32)
    grown = growth(lambda: [call(value) for _ in range(5)])
    assert grown["runs_total session"] == grown["run_seconds_count"] == 5
    assert grown["run_seconds_sum"] > 0
    assert (grown["plan_cache_misses_total"], grown["plan_cache_hits_total"]) == (1, 4)
    assert grown["copied_bytes_total feed"] == grown["fallbacks_total no_kernel"] == 0
    assert growth(lambda: call(np.ones(16, np.float32)[::2]))["copied_bytes_total feed"] == 32
    assert growth(lambda: call([1, 2, 3]))["copied_bytes_total feed"] == 12
    x = rt.constant(value)
    assert growth(lambda: x + x)["runs_total eager"] == 1


def test_fallbacks_and_failures():
    call = callable_of(lambda x: ops.Acosh(x), rt.complex64)
    assert growth(lambda: call([1, 2]))["fallbacks_total no_kernel"] == 1
    gather = callable_of(lambda x: ops.GatherV2([1.0, 2.0], x, 0), rt.int32)

    def fail():
        with pytest.raises(InvalidArgumentError):
            gather([5])

    grown = growth(fail)
    assert grown["fallbacks_total declined"] == grown["failed_runs_total"] == 1


class Negator(rt.Accelerator):
    def to_device(self, array):
        return SimpleNamespace(shape=array.shape, array=array.copy())

    def to_host(self, buffer):
        return buffer.array.copy()

    def kernel(self, op):
        kernel = rt.DeviceKernel(lambda inputs, _: [self.to_device(-inputs[0].array)])
        return kernel if op.type == "Neg" else None


def test_copies_and_fallbacks_of_a_device(monkeypatch):
    monkeypatch.setattr(registry, "session_device", lambda _: Negator("NEGATOR"))
    call = callable_of(lambda x: ops.Exp(-x), device="negator")
    grown = growth(lambda: call(np.ones(8, np.float32)))
    assert grown["copied_bytes_total to_device"] == grown["copied_bytes_total to_host"] == 32
    assert (grown["fallbacks_total device"], grown["fallbacks_total no_kernel"]) == (1, 0)


def scraped_from(folder):
    """What another process reads in multiprocess mode, by name and the values of the labels."""
    return {
        (sample.name, *(v for k, v in sorted(sample.labels.items()) if k != "pid")): sample.value
        for family in MultiProcessCollector(None, str(folder)).collect()
        for sample in family.samples
    }


def test_forked_workers_add_up_in_multiprocess_mode(tmp_path):
    code = """
        call = parallel_call(threads=1)
        assert is_right(call) and is_right(call)
        assert works_in_child(lambda: rt.monitoring and is_right(call))  # it is first to import
        sizes = rt.monitoring.Sampler("sizes").cell()
        sizes.add(2)

        def work():
            sizes.add(5)
            assert all(is_right(call) for _ in range(3)) and sizes.value[:2] == (1, 5)
            return works_in_child(lambda: is_right(call))

        assert works_in_child(work) and works_in_child(work)
        assert works_in_child(lambda: is_right(call) and os.kill(os.getpid(), 9)) is False
        assert 'graphrt_runs_total{caller="session"} 12.0' in rt.monitoring.scrape()
    """
    run_script(code, PROMETHEUS_MULTIPROC_DIR=str(tmp_path))
    found = scraped_from(tmp_path)
    assert found["graphrt_runs_total", "session"] == found[("graphrt_run_seconds_count",)] == 12
    assert found[("graphrt_plan_cache_misses_total",)] == 1
    assert found[("graphrt_plan_cache_hits_total",)] == 11
    assert found[("sizes_sum",)] == 12
    names = {s.name for f in monitoring.RuntimeCollector().collect() for s in f.samples}
    assert names <= {key[0] for key in found}


def test_gauges_in_multiprocess_mode(tmp_path):
    code = """
        model = rt.monitoring.Gauge("model", labels=["role"], value_type=str).cell("main")
        for version in "v1", "v2", "v2":
            model.set(version)
        rt.monitoring.Gauge("load").cell().set(0.5)
        print(os.getpid())
    """
    pid = run_script(code, PROMETHEUS_MULTIPROC_DIR=str(tmp_path))
    gauges = {("model_info", "main", "v1"): 0, ("model_info", "main", "v2"): 1, ("load",): 0.5}
    assert gauges.items() <= scraped_from(tmp_path).items()
    mark_process_dead(pid, str(tmp_path))
    assert gauges.keys().isdisjoint(scraped_from(tmp_path))


def test_a_missing_multiprocess_folder_is_named(tmp_path):
    code = """
        try:
            rt.monitoring
        except rt.errors.FailedPreconditionError as error:
            print(error)
    """
    assert "absent" in run_script(code, PROMETHEUS_MULTIPROC_DIR=str(tmp_path / "absent"))


@pytest.mark.parametrize("is_multiprocess", [False, True])
def test_a_child_can_count_whatever_other_threads_were_doing(tmp_path, is_multiprocess):
    code = """
        hits = rt.monitoring.Counter("hits", labels=["n"])
        load, sizes = rt.monitoring.Gauge("load").cell(), rt.monitoring.Sampler("sizes").cell()

        def use_all():
            hits.cell(0).increment(), load.set(1), sizes.add(1)
            return hits.cell(0).value and sizes.value.num

        sys.setswitchinterval(1e-4)
        threading.Thread(target=lambda: all(iter(use_all, None)), daemon=True).start()
        assert all(works_in_child(use_all) for _ in range(40))
    """
    run_script(code, **{"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)} if is_multiprocess else {})
