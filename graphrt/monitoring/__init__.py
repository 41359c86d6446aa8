"""Labelled counters, gauges and samplers in prometheus-client's default registry.

Importing this module also registers the runtime's own metrics.
"""

from __future__ import annotations

import itertools
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from graphrt import forking
from graphrt.errors import AlreadyExistsError, InvalidArgumentError
from graphrt.monitoring.runtime import IS_MULTIPROCESS, RuntimeCollector, share_totals

__all__ = ["Counter", "Gauge", "Sampler", "exponential_buckets", "scrape"]

Cell = TypeVar("Cell")
_GAUGE_VALUES: dict[type, Any] = {
    float: numbers.Real,
    int: numbers.Integral,
    bool: bool | np.bool_,
    str: str,
}
_metrics: dict[str, _Metric[Any]] = {}
# Held while a cell uses prometheus-client, whose own locks a fork could leave taken for good.
_lock = forking.lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class CounterCell:
    def __init__(self, series: prometheus.Counter) -> None:
        self._series = series

    def increment(self, amount: float = 1) -> None:
        if not isinstance(amount, numbers.Real) or not 0 <= float(amount) < math.inf:
            raise InvalidArgumentError(
                f"a counter cannot grow by {amount!r}.",
                "give a finite number that is not negative; for a value that falls, use a Gauge.",
            )
        with _lock:
            self._series.inc(float(amount))

    @property
    def value(self) -> float:
        """The total, which is an int if it is whole."""
        total = _samples(self._series, "_total")[0].value
        return int(total) if total.is_integer() else total


class GaugeCell:
    def __init__(self, export: Callable[[Any], None], value_type: type) -> None:
        self._export, self._type, self._value = export, value_type, value_type()

    def set(self, value: float | str) -> None:
        if not isinstance(value, _GAUGE_VALUES[self._type]):
            raise InvalidArgumentError(
                f"a gauge of {self._type.__name__} cannot hold {value!r}.",
                "convert the value, or define the gauge with another value_type.",
            )
        plain = self._type(value)
        with _lock:
            self._export(plain)
            self._value = plain

    @property
    def value(self) -> Any:
        return self._value


class _SharedString:
    """A string in multiprocess mode, which has no Info and cannot remove a series."""

    def __init__(self, family: prometheus.Gauge, key: tuple[str, ...]) -> None:
        self._family, self._key = family, key
        self._current: prometheus.Gauge | None = None

    def export(self, value: str) -> None:
        previous, self._current = self._current, self._family.labels(*self._key, value)
        self._current.set(1)
        if previous is not None and previous is not self._current:
            previous.set(0)


class Distribution(NamedTuple):
    """`buckets[limit]` counts the samples above the previous limit, and up to this one."""

    num: int
    sum: float
    buckets: dict[float, int]


class SamplerCell:
    def __init__(self, series: prometheus.Histogram) -> None:
        self._series = series
        self._sum = 0.0  # Prometheus withholds its own if a limit is negative
        if IS_MULTIPROCESS:  # in which a child's buckets start empty
            os.register_at_fork(after_in_child=lambda: setattr(self, "_sum", 0.0))

    def add(self, sample: float) -> None:
        if not isinstance(sample, numbers.Real) or math.isnan(sample):
            raise InvalidArgumentError(f"{sample!r} cannot be a sample.", "give a number.")
        with _lock:
            self._series.observe(float(sample))
            self._sum += float(sample)

    @property
    def value(self) -> Distribution:
        with _lock:
            samples, total = _samples(self._series, "_bucket"), self._sum
        below = [0, *(int(sample.value) for sample in samples)]
        buckets = {float(s.labels["le"]): below[i + 1] - below[i] for i, s in enumerate(samples)}
        return Distribution(below[-1], total, buckets)


def _samples(series: Collector, suffix: str) -> list[Any]:
    with _lock:
        (family,) = series.collect()
    return [sample for sample in family.samples if sample.name == family.name + suffix]


class _Metric(Generic[Cell]):
    """A name stands for one metric, so making it again gives the object that there is."""

    name: str
    description: str
    labels: tuple[str, ...]
    _options: Mapping[str, Any]
    _family: Any
    _cells: dict[tuple[str, ...], Cell]

    @classmethod
    def _define(cls, name: str, description: str, labels: Iterable[str], **options: Any) -> Self:
        new = object.__new__(cls)
        new.name, new.description, new.labels = name, description, _label_names(labels)
        new._options, new._cells = options, {}
        exported = _exported_name(name)
        if not isinstance(description, str):
            raise InvalidArgumentError(f"the description is {description!r}.", "give a string.")
        with _lock:
            if name not in _metrics:
                new._register(exported)
                _metrics[name] = new
        found = _metrics[name]
        if not isinstance(found, cls) or (found.labels, found._options) != (new.labels, options):
            raise AlreadyExistsError(
                f"{new!r} differs from {found!r}, which exists already.",
                "define both alike, or use another name.",
            )
        return found

    def _register(self, exported: str) -> None:
        try:
            self._family = self._new_family(exported, self.description, self.labels, registry=None)
        except ValueError as fault:
            raise InvalidArgumentError(f"{self!r}: {fault}.", "use another name.") from None
        try:
            prometheus.REGISTRY.register(self._family)
        except ValueError:
            raise AlreadyExistsError(
                f"Prometheus has another metric under the name {exported!r}.", "use another name."
            ) from None

    def _new_family(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _new_cell(self, key: tuple[str, ...]) -> Cell:
        raise NotImplementedError

    def _series(self, key: tuple[str, ...]) -> Any:
        return self._family.labels(*key) if key else self._family

    def cell(self, *values: object) -> Cell:
        """The cell for one value of each label. Values are taken as strings."""
        key = tuple(map(str, values))
        if key not in self._cells:
            if len(key) != len(self.labels):
                raise InvalidArgumentError(
                    f"{self!r} is given the label values {list(key)}.", "give one for each label."
                )
            with _lock:
                self._cells.setdefault(key, self._new_cell(key))
        return self._cells[key]

    def __repr__(self) -> str:
        options = "".join(f", {key}={value!r}" for key, value in self._options.items())
        return f"{type(self).__name__}({self.name!r}, labels={list(self.labels)}{options})"


class Counter(_Metric[CounterCell]):
    """Totals that only grow: `cell(...).increment(amount)`."""

    def __new__(cls, name: str, description: str = "", labels: Iterable[str] = ()) -> Self:
        return cls._define(name, description, labels)

    def _new_family(self, *args: Any, **kwargs: Any) -> Any:
        return prometheus.Counter(*args, **kwargs)

    def _new_cell(self, key: tuple[str, ...]) -> CounterCell:
        return CounterCell(self._series(key))


class Gauge(_Metric[GaugeCell]):
    """Current values of a `value_type` (float, int, bool or str): `cell(...).set(value)`."""

    def __new__(
        cls,
        name: str,
        description: str = "",
        labels: Iterable[str] = (),
        *,
        value_type: type = float,
    ) -> Self:
        if not isinstance(value_type, type) or value_type not in _GAUGE_VALUES:
            raise InvalidArgumentError(
                f"value_type is {value_type!r}.", "use float, int, bool or str."
            )
        return cls._define(name, description, labels, value_type=value_type)

    def _new_family(self, name: str, text: str, labels: tuple[str, ...], **kwargs: Any) -> Any:
        if self._options["value_type"] is str:
            if "value" in labels:
                raise ValueError("the label 'value' is needed for the string itself")
            if not IS_MULTIPROCESS:
                return prometheus.Info(name, text, labels, **kwargs)
            name, labels = f"{name}_info", (*labels, "value")
        return prometheus.Gauge(name, text, labels, multiprocess_mode="liveall", **kwargs)

    def _new_cell(self, key: tuple[str, ...]) -> GaugeCell:
        if (value_type := self._options["value_type"]) is not str:
            return GaugeCell(self._series(key).set, value_type)
        if IS_MULTIPROCESS:
            return GaugeCell(_SharedString(self._family, key).export, str)
        series = self._series(key)
        return GaugeCell(lambda value: series.info({"value": value}), str)


class Sampler(_Metric[SamplerCell]):
    """Histograms: `cell(...).add(sample)`. `buckets` are upper limits, and infinity is added."""

    def __new__(
        cls,
        name: str,
        description: str = "",
        labels: Iterable[str] = (),
        *,
        buckets: Iterable[float] = prometheus.Histogram.DEFAULT_BUCKETS,
    ) -> Self:
        return cls._define(name, description, labels, buckets=_limits(buckets))

    def _new_family(self, *args: Any, **kwargs: Any) -> Any:
        return prometheus.Histogram(*args, **{**kwargs, **self._options})

    def _new_cell(self, key: tuple[str, ...]) -> SamplerCell:
        return SamplerCell(self._series(key))


def exponential_buckets(scale: float, growth_factor: float, bucket_count: int) -> list[float]:
    """The limits `scale`, `scale * growth_factor` ... for a Sampler."""
    try:
        if scale > 0 and growth_factor > 1 and bucket_count > 0:
            return [scale * float(growth_factor) ** i for i in range(bucket_count)]
    except (TypeError, OverflowError):
        pass
    raise InvalidArgumentError(
        f"there are no {bucket_count!r} buckets from {scale!r} that grow by {growth_factor!r}.",
        "give a positive scale, a factor above 1, and a positive count that keeps them finite.",
    )


def scrape() -> str:
    """The default registry's metrics, or in multiprocess mode all processes', as text."""
    registry = prometheus.REGISTRY
    if IS_MULTIPROCESS:
        MultiProcessCollector(registry := prometheus.CollectorRegistry())
    return prometheus.generate_latest(registry).decode()


def _exported_name(name: str) -> str:
    """TensorFlow's "/app/cache/hits" is Prometheus's "app_cache_hits"."""
    if not isinstance(name, str) or not re.fullmatch(r"/?[A-Za-z_][\w/.:-]*", name, re.ASCII):
        raise InvalidArgumentError(
            f"{name!r} cannot name a metric.",
            "start with a letter, and go on with letters, digits and _ / . : -",
        )
    return re.sub(r"[/.-]", "_", name.removeprefix("/"))


def _label_names(labels: Iterable[str]) -> tuple[str, ...]:
    names = tuple(labels) if isinstance(labels, Iterable) and type(labels) is not str else (labels,)
    valid = [n for n in names if isinstance(n, str) and re.fullmatch(r"[A-Za-z_]\w*", n, re.ASCII)]
    if len(set(valid)) != len(names):
        raise InvalidArgumentError(
            f"the labels are {labels!r}.", "give distinct names of letters, digits and underscores."
        )
    return tuple(valid)


def _limits(buckets: Iterable[float]) -> list[float]:
    given = list(buckets) if isinstance(buckets, Iterable) else []
    if all(isinstance(limit, numbers.Real) for limit in given):
        limits = [*map(float, given), *([] if math.inf in given else [math.inf])]
        if len(limits) > 1 and all(a < b for a, b in itertools.pairwise(limits)):
            return limits
    raise InvalidArgumentError(f"the buckets are {buckets!r}.", "give numbers in rising order.")


if IS_MULTIPROCESS:
    share_totals()
    os.register_at_fork(after_in_child=share_totals)
prometheus.REGISTRY.register(RuntimeCollector())
