"""`graphrt.GradientTape`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from graphrt.builder.apply import Readable
from graphrt.eager.recording import GraphRecording, Recording
from graphrt.eager.scopes import remove_from
from graphrt.errors import FailedPreconditionError, InvalidArgumentError
from graphrt.ir import dtypes, nest
from graphrt.ir.dispatch import call
from graphrt.ir.graph import Graph, Tensor, scopes
from graphrt.ir.indexed_slices import dense
from graphrt.ir.operators import Concrete, TensorOperators


class GradientTape:
    """Records the ops of its `with` block that depend on what it watches, to differentiate them.

    It watches trainable variables as they are used. Unless `persistent`, it serves one call of
    `gradient`, and then frees what it held.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self.persistent = persistent
        self._watches_accessed = watch_accessed_variables
        self._recording: Recording | GraphRecording | None = None
        self._variables: dict[int, Any] = {}
        self._listener: _Listener | None = None  # while it is recording
        self._is_used = False

    def __enter__(self) -> Self:
        if self._listener is not None:
            raise FailedPreconditionError("the tape is recording already.", "nest another tape.")
        if self._recording is None:
            self._recording = GraphRecording(scopes.graphs[-1]) if scopes.graphs else Recording()
            self._is_used = False
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def watch(self, tensors: Any) -> None:
        """Record what is computed from these tensors or variables, which may be nested."""
        recording = self._open()
        leaves = nest.flatten(tensors)
        recording.watch([self._anchor(leaf, "watch") for leaf in leaves])
        self._variables.update((id(leaf), leaf) for leaf in leaves if isinstance(leaf, Readable))

    def watched_variables(self) -> tuple[Any, ...]:
        """The variables that it watches, in the order of their first use."""
        return tuple(self._variables.values())

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """A block whose ops this tape does not record."""
        if self._listener is None:
            raise FailedPreconditionError("the tape is not recording.", "use this in its block.")
        self._open()
        self._stop()
        try:
            yield
        finally:
            if self._recording is not None:
                self._start()

    def reset(self) -> None:
        """Forget all that was recorded and watched."""
        if was_recording := self._listener is not None:
            self._open()
        self._stop()
        self._recording, self._variables, self._is_used = None, {}, False
        if was_recording:
            self.__enter__()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: str = "none",
    ) -> Any:
        """The gradient of the sum of `target` by each of `sources`, nested as those are.

        Each is a tensor, IndexedSlices, or None if the target does not depend on that source.
        `output_gradients` weigh the targets, and default to ones.
        """
        if unconnected_gradients not in ("none", "zero"):
            raise InvalidArgumentError(
                f"unconnected_gradients is {unconnected_gradients!r}.", 'use "none" or "zero".'
            )
        recording, leaves = self._open(), nest.flatten(sources)
        anchors = [self._anchor(leaf, "differentiate by") for leaf in leaves]
        if recording.graph is None:
            recording.check_exits(nest.flatten(target), anchors)
        seeds = self._seeds(target, output_gradients)
        if not self.persistent:
            self._stop()
            self._recording, self._is_used = None, True
        found = recording.gradients(seeds, anchors)
        if unconnected_gradients == "zero":
            pairs = zip(leaves, found, strict=True)
            found = [call("ZerosLike", leaf) if grad is None else grad for leaf, grad in pairs]
        return nest.pack(sources, found)

    def _start(self) -> None:
        self._open().start()
        self._listener = _Listener(self)
        scopes.variable_lists.append(self._listener)

    def _stop(self) -> None:
        if self._listener is not None and self._recording is not None:
            remove_from(scopes.variable_lists, self._listener)
            self._recording.stop()
        self._listener = None

    def _open(self) -> Any:
        if self._is_used:
            raise FailedPreconditionError(
                "the tape has been used for a gradient, and holds nothing now.",
                "make it with persistent=True to ask for several.",
            )
        if self._recording is None:
            raise FailedPreconditionError("the tape has not recorded.", "enter it with `with`.")
        graph = self._recording.graph
        if graph is None and scopes.graphs:
            misuse = "the tape records eager ops, but is used in a graph or a graphrt.function."
        elif graph is not None and graph.outermost.is_trace and not _is_being_built(graph):
            misuse = "the tape has recorded in a graphrt.function, but is used outside of it."
        else:
            return self._recording
        raise FailedPreconditionError(
            misuse, "use a tape wholly inside the function, or wholly outside."
        )

    def _notice(self, variable: Any) -> None:
        recording: Any = self._recording
        is_for_this_tape = scopes.graphs if recording.graph else isinstance(variable, Concrete)
        if is_for_this_tape and self._watches_accessed and variable.trainable:
            self._variables[id(variable)] = variable
            recording.watch_handle(_handle_of(variable))

    def _anchor(self, leaf: Any, verb: str) -> Any:
        """The tensor by which the recording knows `leaf`."""
        if not isinstance(leaf, Tensor | Readable | Concrete):
            raise InvalidArgumentError(
                f"a tape cannot {verb} {leaf!r}.",
                "give tensors or variables; graphrt.constant makes a tensor.",
            )
        return self._open().convert(_handle_of(leaf) if isinstance(leaf, Readable) else leaf)

    def _seeds(self, target: Any, weights: Any) -> list[tuple[Any, Any]]:
        recording, targets = self._open(), nest.flatten(target)
        if weights is None:
            weights = [None] * len(targets)
        elif isinstance(target, TensorOperators):
            is_wrapped = isinstance(weights, list | tuple) and _is_one_tensor_for(weights, target)
            weights = weights if is_wrapped else [weights]
        elif not (isinstance(weights, list | tuple) and len(weights) == len(targets)):
            weights = nest.flatten(weights)
        if len(weights) != len(targets):
            raise InvalidArgumentError(
                f"there are {len(targets)} targets and {len(weights)} output_gradients.",
                "give one for each target, or None.",
            )
        seeds = []
        for leaf, weight in zip(targets, weights, strict=True):
            y = like = self._anchor(dense(leaf), "differentiate")
            if isinstance(leaf, Readable):  # then `y` is its handle
                like, weight = leaf, call("OnesLike", leaf) if weight is None else weight
            seed = None if weight is None else recording.convert(weight, like.dtype)
            if seed is not None and like.dtype is not dtypes.variant:
                _check_seed(like, seed)
            seeds.append((y, seed))
        return seeds


class _Listener(dict[int, Any]):
    """Stands in `scopes.variable_lists`, to tell the tape of each variable before it is used."""

    def __init__(self, tape: GradientTape) -> None:
        self._notice = tape._notice

    def __setitem__(self, _: int, variable: Any) -> None:
        self._notice(variable)


def _is_being_built(graph: Graph) -> bool:
    return bool(scopes.graphs) and scopes.graphs[-1].lies_in(graph)


def _handle_of(variable: Any) -> Any:
    """The handle, without counting as a use of the variable."""
    return variable._eager_handle if isinstance(variable, Concrete) else variable.handle  # type: ignore[attr-defined]


def _is_one_tensor_for(weights: Any, target: Any) -> bool:
    """Whether `weights` is a list that holds the one weight, rather than its elements."""
    if len(weights) != 1:
        return False
    if isinstance(weights[0], TensorOperators):
        return weights[0].shape.is_compatible_with(target.shape)
    return weights[0] is None or target.shape.is_compatible_with(np.shape(weights[0]))


def _check_seed(target: Any, seed: Any) -> None:
    if seed.dtype is not target.dtype or not seed.shape.is_compatible_with(target.shape):
        raise InvalidArgumentError(
            f"a target is {target.dtype}{target.shape}, "
            f"but its entry in output_gradients is {seed.dtype}{seed.shape}.",
            "give it the dtype and shape of its target.",
        )
