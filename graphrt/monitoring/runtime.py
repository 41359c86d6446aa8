"""Exports the interpreter's totals, which cost a run no call into Python."""

from __future__ import annotations

import mmap
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from prometheus_client import values
from prometheus_client.core import Metric
from prometheus_client.mmap_dict import MmapedDict, mmap_key
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from graphrt._kernels import LATENCY_LIMITS, TOTALS
from graphrt.errors import FailedPreconditionError


class _Series(NamedTuple):
    suffix: str
    labels: dict[str, str]
    total: str | float  # its key in TOTALS


class _Family(NamedTuple):
    name: str
    kind: str
    description: str
    series: list[_Series]


def _counter(name: str, description: str, total: str) -> _Family:
    return _Family(f"graphrt_{name}", "counter", description, [_Series("_total", {}, total)])


def _counters(name: str, description: str, label: str, **totals: str) -> _Family:
    series = [_Series("_total", {label: value}, total) for value, total in totals.items()]
    return _Family(f"graphrt_{name}", "counter", description, series)


_FAMILIES = [
    _counters("runs", "Runs of a plan", "caller", session="session_runs", eager="eager_runs"),
    _counter("failed_runs", "Runs that raised", "failed_runs"),
    _Family(
        "graphrt_run_seconds",
        "histogram",
        "Latency of Sessions' runs",
        [
            *(_Series("_bucket", {"le": floatToGoString(up)}, up) for up in LATENCY_LIMITS),
            _Series("_sum", {}, "run_seconds"),
        ],
    ),
    _counter("plan_cache_hits", "Runs that reused a plan", "later_runs"),
    _counter("plan_cache_misses", "First runs of a plan", "first_runs"),
    _counter("branches", "Branches of a graph that ran side by side", "branches"),
    _counters(
        "fallbacks",
        "Steps that took a slower way",
        "reason",
        no_kernel="steps_without_kernel",
        declined="steps_declined",
        device="nodes_left_to_host",
    ),
    _counters(
        "copied_bytes",
        "Bytes copied",
        "kind",
        feed="bytes_converted",
        to_device="bytes_to_device",
        to_host="bytes_to_host",
    ),
]

# prometheus-client chooses its mode as it is imported.
IS_MULTIPROCESS = values.ValueClass is not values.MutexValue


class RuntimeCollector(Collector):
    """This process's totals."""

    def collect(self) -> Iterator[Metric]:
        for family in _FAMILIES:
            metric, below = Metric(family.name, family.description, family.kind), 0.0
            for suffix, labels, total in family.series:
                value = TOTALS.read(total)
                if suffix == "_bucket":
                    value = below = below + value
                elif suffix == "_sum":
                    metric.add_sample(f"{family.name}_count", {}, below)
                metric.add_sample(family.name + suffix, labels, value)
            yield metric


def share_totals() -> None:
    """Move the totals into files that Prometheus's MultiProcessCollector adds up.

    Runs then count straight into those, so a scrape is exact even once the process is killed.
    """
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR", os.environ.get("prometheus_multiproc_dir"))  # noqa: SIM112
    try:
        for kind in ("counter", "histogram"):
            # Not by process id, which recurs in time and across containers.
            _share(Path(folder or "", f"{kind}_graphrt-{uuid.uuid4().hex}.db"), kind)
    except OSError as fault:
        raise FailedPreconditionError(
            f"PROMETHEUS_MULTIPROC_DIR is {folder!r}, where no file can be made: {fault.strerror}.",
            "create that folder and let this process write to it, or unset the variable.",
        ) from None


def _share(path: Path, kind: str) -> None:
    totals = {
        mmap_key(f.name, f.name + suffix, [*labels], [*labels.values()], f.description): total
        for f in _FAMILIES
        if f.kind == kind
        for suffix, labels, total in f.series
    }
    entries = MmapedDict(str(path))
    for key in totals:
        entries.write_value(key, 0.0, 0.0)
    entries.close()
    with path.open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    for key, _, _, offset in MmapedDict.read_all_values_from_file(path):
        TOTALS.move(totals[key], np.frombuffer(memory, np.float64, 1, offset))
