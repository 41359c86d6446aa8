"""A loaded model's signatures, as Python callables."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from graphrt import forking
from graphrt.errors import InvalidArgumentError, NotFoundError, suggest
from graphrt.fs import files
from graphrt.ir import dispatch
from graphrt.ir.values import Array, LazyArray
from graphrt.ir.walk import ancestors

if TYPE_CHECKING:
    from graphrt.formats.models import Model
    from graphrt.ir.graph import Tensor
    from graphrt.runtime.session import Session

T = TypeVar("T")


class EagerSide:
    """What a model and its signatures share with eager code. That is loaded when first needed."""

    def __init__(self, model: Model, session: Session) -> None:
        from graphrt.ir.graph import scopes  # which a stored plan does without

        self.scopes = scopes
        self._model, self._session, self._opened = model, session, None
        self._lock = forking.lock()

    def open(self) -> Any:
        with self._lock:
            self._session.planning.check_open()
            if self._opened is None:
                self._opened = dispatch.load_eager().model_type()(self._model, self._session)
            return self._opened

    def takes_calls(self) -> bool:
        """Whether this thread is under a tape, or is tracing a function."""
        scopes = self.scopes
        is_wanted = scopes.graphs[-1].outermost.is_trace if scopes.graphs else bool(scopes.tapes)
        return is_wanted and not self._session.is_remote


class Signature:
    """One way to call a model: `signature(x=value)` gives a dict of arrays.

    Under a tape or in a `graphrt.function` it gives tensors, and can be differentiated.
    """

    def __init__(
        self,
        name: str,
        session: Session,
        inputs: dict[str, Tensor],
        outputs: dict[str, Tensor],
        defaults: Mapping[str, Array | LazyArray],
        eager: EagerSide | None = None,
    ) -> None:
        self.name, self.session, self.inputs, self.outputs = name, session, inputs, outputs
        self._defaults = {key: np.asarray(value) for key, value in defaults.items()}
        self._calls: dict[tuple[str, ...], Callable[..., Any]] = {}  # by the keys given, in order
        self._eager = eager
        self._eager_calls: dict[tuple[str, ...], Callable[..., Any]] = {}

    def __call__(self, /, *value: Any, **inputs: Any) -> dict[str, Any]:
        if value:
            inputs = self._name_only_input(value, inputs)
        if self._defaults:
            inputs = self._defaults | inputs
        keys = tuple(inputs)
        if self._eager and self._eager.scopes.variable_lists and self._eager.takes_calls():
            call = self._eager_calls.get(keys) or self._prepare_eager(keys, self._eager)
        else:
            call = self._calls.get(keys) or self._prepare(keys)
        return dict(zip(self.outputs, call(*inputs.values())))  # noqa: B905

    def _name_only_input(self, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        key = min(self.inputs, default="")
        key = key if len(self.inputs) == 1 else key.partition("/")[0]
        if named or len(values) != 1 or len(self._keys_of(key, ())) != (len(self.inputs) or -1):
            raise InvalidArgumentError(
                f"signature {self.name!r} takes its inputs by name.", self._usage()
            )
        return {key: values[0]}

    def _keys_of(self, key: str, given: tuple[str, ...]) -> list[str]:
        if key in self.inputs and (f"{key}_1" in given or f"{key}_1" not in self.inputs):
            return [key]
        from graphrt.runtime.composites import keys_of_parts

        return keys_of_parts(key, self.inputs, given)

    def _prepare(self, keys: tuple[str, ...]) -> Callable[..., Any]:
        call = self._calls[keys] = self._callable(keys, self.session.make_callable)
        return call

    def _prepare_eager(self, keys: tuple[str, ...], eager: EagerSide) -> Callable[..., Any]:
        make = functools.partial(eager.open().make_callable, self.name)
        return self._eager_calls.setdefault(keys, self._callable(keys, make))

    def _callable(self, keys: tuple[str, ...], make: Callable[..., Any]) -> Callable[..., Any]:
        groups = {key: self._keys_of(key, keys) for key in keys}
        for key, parts in groups.items():
            if not parts:
                raise InvalidArgumentError(
                    f"signature {self.name!r} has no input {key!r}.",
                    suggest(key, self.inputs, self._usage()),
                )
        fed = {part: self.inputs[part] for parts in groups.values() for part in parts}
        self._check_given(fed)
        call = make(list(self.outputs.values()), list(fed.values()))
        if len(fed) > len(keys):
            tensors = {key: [fed[part] for part in parts] for key, parts in groups.items()}
            call = functools.partial(_call_with_parts, call, tensors)
        return call

    def _check_given(self, fed: Mapping[str, Tensor]) -> None:
        needed = ancestors(tensor.op for tensor in self.outputs.values())
        for key, tensor in self.inputs.items():
            if key not in fed and tensor.op in needed and not has_own_value(tensor):
                raise InvalidArgumentError(
                    f"signature {self.name!r} needs the input {key!r}, "
                    f"a {tensor.dtype}{tensor.shape}.",
                    self._usage(),
                )

    def _usage(self) -> str:
        return f"its inputs are {files.listing(list(self.inputs))}."

    def __repr__(self) -> str:
        return f"<Signature {self.name!r} {list(self.inputs)} -> {list(self.outputs)}>"


def _call_with_parts(call: Callable[..., T], parts: Mapping[str, list[Tensor]], *values: Any) -> T:
    from graphrt.runtime.composites import split

    flat = []
    for (key, tensors), value in zip(parts.items(), values, strict=True):
        flat += split(key, value, tensors) if len(tensors) > 1 else [value]
    return call(*flat)


def has_own_value(tensor: Tensor) -> bool:
    """Whether an input need not be fed."""
    return tensor.op.type in ("Const", "PlaceholderWithDefault")


class _NoSuchName(NotFoundError, KeyError):
    """Both what graphrt and what a dict would raise."""


class ByName(dict[str, T]):
    """A model's signatures or functions."""

    what, fix = "signature", ""

    def __missing__(self, name: str) -> NoReturn:
        fix = self.fix or f"use one of those, or export the model with that {self.what}."
        raise _NoSuchName(
            f"the model has no {self.what} {name!r}; it has {files.listing(list(self))}.",
            suggest(str(name), self, fix),
        )
