"""Maps a model over Dask arrays as Dask tasks, which run where their blocks are.

The scheduler computes a lost block again, and each block has one place in the result.
"""

from __future__ import annotations

import contextlib
import queue
import warnings
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
from distributed import KilledWorker

from graphrt.distributed.membership import Membership
from graphrt.distributed.models import Model
from graphrt.distributed.peers import Deadline, Held
from graphrt.eager.context import context
from graphrt.errors import InvalidArgumentError, UnavailableError


def row_blocks(arrays: list[da.Array]) -> list[tuple[Any, ...]]:
    """The arrays cut into the same batches of whole rows, by the first one's chunks."""
    first = arrays[0]
    if not all(array.ndim and str(array.shape[0]) == str(first.shape[0]) for array in arrays):
        raise InvalidArgumentError(
            f"the arrays have the shapes {[array.shape for array in arrays]}.",
            "give each input the same number of rows, along its first axis.",
        )
    cut = [array.rechunk((first.chunks[0], *[-1] * (array.ndim - 1))) for array in arrays]
    return list(zip(*(array.to_delayed().ravel() for array in cut), strict=True))


def map_blocks(
    cluster: Membership,
    tasks: list[str],
    model: Model,
    blocks: list[tuple[Any, ...]],
    advance: Callable[[], None],
) -> list[da.Array]:
    """An array for each output, whose blocks are computed and stay on the workers."""
    client = cluster.client
    pins = _pin(cluster, tasks, model)
    is_restricted = len(tasks) < len(cluster._workers.listed())
    allowed = [pin.peer.endpoint.address for pin in pins] if is_restricted else None
    shared = dask.delayed(model, name=f"model-{model.token}", traverse=False)
    with warnings.catch_warnings():
        # Scattered weights would spare the scheduler, but could not be had again once lost.
        warnings.filterwarnings("ignore", "Sending large graph")
        results = client.compute(
            [dask.delayed(_predict)(shared, *b) for b in blocks], workers=allowed
        )
    layouts = client.map(_layout, results)

    def has_workers() -> bool:
        if is_restricted:
            return not all(pin.peer.is_lost for pin in pins)
        return bool(cluster._workers.listed())

    try:
        _wait(layouts, advance, has_workers, cluster.timeout)
        described = client.gather(layouts)
    except BaseException as fault:
        client.cancel(results)
        if isinstance(fault, KilledWorker):
            cause = f"{fault.allowed_failures + 1} workers have died while running one block."
            raise UnavailableError(
                cause, "use smaller chunks, if they ran out of memory."
            ) from None
        raise
    columns = [
        [da.from_delayed(dask.delayed(result)[i], *pair) for i, pair in enumerate(layout)]
        for result, layout in zip(results, described, strict=True)
    ]
    return [da.concatenate(list(column)) for column in zip(*columns, strict=True)]


def _pin(cluster: Membership, tasks: list[str], model: Model) -> list[Held]:
    """Keep the model loaded on each task, though Dask may drop and fetch its bytes again."""
    pins, failure = [], None
    for task in tasks:
        try:
            pins.append(pin := Held(cluster._peer(task)))
            pin.peer.start("pin_model", pin.key, model.token)
        except UnavailableError as error:
            failure = error
    if failure is not None and not pins:
        raise failure
    return pins


def _wait(
    futures: list[Any], advance: Callable[[], None], has_workers: Callable[[], bool], timeout: float
) -> None:
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    left, patience = len(futures), Deadline(timeout)
    while left:
        with contextlib.suppress(queue.Empty):
            if (future := finished.get(timeout=1.0)).status in ("error", "cancelled"):
                future.result()
            left, patience = left - 1, Deadline(timeout)
            advance()
            continue
        if has_workers():
            patience = Deadline(timeout)
        elif patience.has_passed:
            raise UnavailableError("no worker is left to run the blocks.", "start more workers.")


def _predict(model: Model, *batch: Any) -> list[Any]:
    outputs = model.run(batch, context.threads)
    for output in outputs:
        if getattr(output, "shape", ())[:1] != (len(batch[0]),):
            raise InvalidArgumentError(
                f"{len(batch[0])} rows give an output of shape {getattr(output, 'shape', ())}.",
                "choose outputs with a row for each of the input's, or give a stream of batches.",
            )
    return outputs


def _layout(outputs: list[Any]) -> list[tuple[tuple[int, ...], Any]]:
    return [(output.shape, output.dtype) for output in outputs]
