"""Batch inference: the forms of batches and results, and the progress bar."""

from __future__ import annotations

import contextlib
import numbers
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import dask
import numpy as np

from graphrt.distributed.membership import Membership
from graphrt.distributed.models import Model, Tensors, freeze_model
from graphrt.distributed.streams import Stream
from graphrt.errors import InvalidArgumentError
from graphrt.ir import nest
from graphrt.runtime.feeds import convert_feed


class Inference:
    """One model, on some of a cluster's tasks."""

    def __init__(
        self, cluster: Membership, tasks: list[str], model: Any, inputs: Any, outputs: Any
    ) -> None:
        self._cluster, self._tasks = cluster, tasks
        self._model: Model
        self._inputs: Tensors
        self._model, self._inputs, outputs = freeze_model(model, inputs, outputs)
        self._output_keys = list(outputs)

    def over(self, data: Any, retries: int, progress: bool | None) -> Any:
        if not isinstance(retries, numbers.Integral) or retries < 0:
            raise InvalidArgumentError(f"retries is {retries!r}.", "give a whole number.")
        if _holds_dask_arrays(data):
            from graphrt.distributed.arrays import map_blocks, row_blocks

            blocks = row_blocks(self._in_order(data))
            with _progress_bar(progress, len(blocks)) as advance:
                arrays = map_blocks(self._cluster, self._tasks, self._model, blocks, advance)
            return self._result(arrays)
        if not isinstance(data, Iterable) or isinstance(data, np.ndarray | Mapping | str | bytes):
            raise InvalidArgumentError(
                f"the data is a {type(data).__name__}.",
                "give a Dask array or an iterable of batches, as from numpy.array_split(x, 100).",
            )
        return self._over_stream(data, retries, progress)

    def _over_stream(
        self, data: Iterable[Any], retries: int, progress: bool | None
    ) -> Iterator[Any]:
        stream = Stream(self._cluster, self._tasks, self._model, retries)
        batches: Iterator[list[Any]] = map(self._converted, data)
        if not isinstance(data, list | tuple):  # it may reuse an array before that is sent
            batches = (list(map(np.array, batch)) for batch in batches)
        with (
            _progress_bar(progress, len(data) if isinstance(data, Sized) else None) as advance,
            contextlib.closing(stream.results(batches)) as results,
        ):
            for arrays in results:
                advance()
                yield self._result(arrays)

    def _converted(self, batch: Any) -> list[Any]:
        pairs = zip(self._inputs.values(), self._in_order(batch), strict=True)
        return [convert_feed(t.name, t.known, value) for t, value in pairs]

    def _in_order(self, batch: Any) -> list[Any]:
        keys = list(self._inputs)
        if isinstance(batch, Mapping) and batch.keys() == set(keys):
            return [batch[key] for key in keys]
        values = list(batch) if isinstance(batch, tuple) else [batch]
        if isinstance(batch, Mapping) or len(values) != len(keys):
            given = list(batch) if isinstance(batch, Mapping) else len(values)
            raise InvalidArgumentError(
                f"the model's inputs are {keys}, but a batch has {given}.",
                "give a dict with those keys, or a tuple in that order.",
            )
        return values

    def _result(self, arrays: list[Any]) -> Any:
        return arrays[0] if len(arrays) == 1 else dict(zip(self._output_keys, arrays, strict=True))


def _holds_dask_arrays(data: Any) -> bool:
    parts = nest.flatten(data) if isinstance(data, Mapping | tuple) else [data]
    return bool(parts) and all(dask.is_dask_collection(x) and hasattr(x, "chunks") for x in parts)


@contextlib.contextmanager
def _progress_bar(is_wanted: bool | None, total: int | None) -> Iterator[Callable[[], None]]:
    if not (sys.stderr.isatty() if is_wanted is None else is_wanted):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # The caller's code runs between batches, and its output must stay where it goes.
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        row = bar.add_task("Batches", total=total)
        yield lambda: bar.advance(row)
