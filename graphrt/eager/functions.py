"""`graphrt.function`: finds or makes the trace for a call's arguments."""

from __future__ import annotations

import collections
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphrt import forking
from graphrt.eager.fastpath import quick_signature
from graphrt.eager.specs import TensorSpec, conform, describe, is_hashable, map_tensors
from graphrt.eager.trace_cache import MOST_TRACES, TraceCache, weakly
from graphrt.eager.traces import Signature, Trace
from graphrt.eager.tracing import Traced, trace
from graphrt.errors import FailedPreconditionError, InvalidArgumentError
from graphrt.ir import nest
from graphrt.ir.graph import Graph

if TYPE_CHECKING:
    from graphrt.runtime.merging import Source

_tracing = forking.lock()


def function(
    python_function: Callable[..., Any] | None = None,
    *,
    input_signature: Sequence[Any] | None = None,
) -> Any:
    """Have a function traced once for each signature, and then run as an optimized plan.

    A signature is the dtypes and shapes of tensors and arrays, and the values of all else. With
    `input_signature`, a TensorSpec for each leading argument, there is only one.
    """
    if python_function is None:
        return functools.partial(function, input_signature=input_signature)
    if not callable(python_function):
        raise InvalidArgumentError(f"{python_function!r} cannot be called.", "give a function.")
    is_listed = isinstance(input_signature, list | tuple)
    if input_signature is not None and not (
        is_listed and all(isinstance(leaf, TensorSpec) for leaf in nest.flatten(input_signature))
    ):
        raise InvalidArgumentError(
            f"input_signature is {input_signature!r}.", "give a list of graphrt.TensorSpec."
        )
    return TracedFunction(python_function, input_signature)


class TracedFunction:
    """What `graphrt.function` returns."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None,
        signature: inspect.Signature | None = None,
    ) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.input_signature = input_signature
        self._name = getattr(python_function, "__name__", type(python_function).__name__)
        self._signature = signature or _signature_of(python_function)
        self._cache = TraceCache()
        self._traces, self._quick = self._cache.traces, self._cache.quick
        # A quick key says nothing of the defaults, so it does not serve if they can change.
        self._has_fixed_defaults = all(
            is_hashable(parameter.default) for parameter in self._signature.parameters.values()
        )
        self._methods: dict[int, TracedFunction] = {}
        self._pinned: collections.deque[int] = collections.deque()  # keys of `_methods`
        self._being_traced: set[Hashable] = set()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given: list[Any] = []
        key = None if kwargs else quick_signature(args, given)
        found = self._quick.get(key)
        if found is not None:
            return found.run(given)
        if self.input_signature is not None:
            concrete = self._only_concrete
            found, tensors = concrete._trace, concrete._tensors_for(args, kwargs)
        else:
            found, tensors = self._trace_for(args, kwargs)
            if any(isinstance(tensor, TensorSpec) for tensor in tensors):
                raise InvalidArgumentError(
                    "a TensorSpec has no value to call with.", "give it to get_concrete_function."
                )
        # They differ where a default is a tensor, or where the input_signature converts.
        is_as_given = [t.dtype for t in tensors] == [t.dtype for t in given]
        if key is not None and is_as_given and self._has_fixed_defaults:
            self._cache.add_quick(key, found)
        return found.run(tensors)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, among which a TensorSpec stands for a tensor."""
        if self.input_signature is not None:
            args, kwargs = tuple(self.input_signature), {}
        found, _ = self._trace_for(args, kwargs)
        return ConcreteFunction(found, self._signature, self._bound(args, kwargs))

    @forking.cached_property
    def _only_concrete(self) -> ConcreteFunction:
        return self.get_concrete_function()

    @property
    def trace_count(self) -> int:
        """The number of signatures that it holds a trace for."""
        return len(self._traces)

    def as_signature(self) -> Signature:
        """What `graphrt.freeze` takes."""
        return self._the_trace().as_signature()

    def as_source(self, name: str) -> Source:
        """What `graphrt.save_saved_model` takes."""
        return _source_of(self._the_trace(), name, self._signature)

    def _the_trace(self) -> Trace:
        if self.input_signature is not None or not self._signature.parameters:
            return self.get_concrete_function()._trace
        if len(self._traces) != 1:
            raise FailedPreconditionError(
                f"{self._name} has been traced for {len(self._traces)} signatures.",
                "choose one with get_concrete_function(...), or give an input_signature.",
            )
        return next(iter(self._traces.values()))

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def _trace_for(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Trace, list[Any]]:
        arguments = self._bound(args, kwargs)
        tensors: list[Any] = []
        objects: list[Any] = []
        key = describe(list(arguments.values()), tensors, objects)
        found = self._traces.get(key)
        if found is None:
            with _tracing:
                found = self._traces.get(key) or self._cache.add(
                    key, objects, self._traced(key, arguments, tensors), self._name
                )
        return found, tensors

    def _traced(self, key: Hashable, arguments: Mapping[str, Any], tensors: list[Any]) -> Traced:
        def call(symbolic: Mapping[str, Any]) -> Any:
            bound = inspect.BoundArguments(self._signature, dict(symbolic))  # type: ignore[arg-type]
            return self.python_function(*bound.args, **bound.kwargs)

        attempt = key, threading.current_thread()  # a forked child lacks the other threads
        if attempt in self._being_traced:
            raise InvalidArgumentError(
                f"{self._name} calls itself with the same signature, so its trace would never end.",
                "write the recursion as a graphrt.while_loop.",
            )
        parameters = self._signature.parameters.values()
        keywords = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
        self._being_traced.add(attempt)
        try:
            traced = trace(call, self._name, arguments, tensors, keywords)
            if traced.new_variables:  # later calls may take another way through the Python
                traced = trace(call, self._name, arguments, tensors, keywords)
        finally:
            self._being_traced.remove(attempt)
        if traced.new_variables:
            raise InvalidArgumentError(
                f"{self._name} makes the variable {traced.new_variables[0]!r} on every call.",
                "make it outside the function, or only on the first call and keep it.",
            )
        return traced

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        key, methods, unbound = id(instance), self._methods, self.python_function
        if (found := methods.get(key)) is None:
            get_instance = weakly(instance, lambda: methods.pop(key, None))

            @functools.wraps(unbound)
            def method(*args: Any, **kwargs: Any) -> Any:
                return unbound(get_instance(), *args, **kwargs)

            signature = _signature_of(functools.partial(unbound, None))
            found = methods.setdefault(key, TracedFunction(method, self.input_signature, signature))
            if not isinstance(get_instance, weakref.ref):  # so its end would never be seen
                self._pinned.append(key)
                if len(self._pinned) > MOST_TRACES:
                    methods.pop(self._pinned.popleft(), None)
        return _Method(instance, found)

    def __repr__(self) -> str:
        return f"<graphrt.function {self._name}>"


def _source_of(found: Trace, name: str, parameters: inspect.Signature) -> Source:
    from graphrt.eager.serving import source_of

    return source_of(found, name, parameters)


def _signature_of(python_function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(python_function, follow_wrapped=False)
    except ValueError:  # a built-in, or an object whose __call__ is traced
        return inspect.signature(lambda *args, **kwargs: None)


class _Method:
    """The traces of a method for one instance, which this keeps alive and they do not."""

    __slots__ = ("_function", "_instance")

    def __init__(self, instance: Any, traced: TracedFunction) -> None:
        self._instance, self._function = instance, traced

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        return self._function.get_concrete_function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


class ConcreteFunction:
    """One trace. Arguments that were no tensors may be left out of a call."""

    def __init__(
        self, found: Trace, signature: inspect.Signature, arguments: Mapping[str, Any]
    ) -> None:
        self._trace = found
        self._signature = signature
        specs = iter(found.specs)
        self._parameters = {
            name: map_tensors(value, lambda _: next(specs)) for name, value in arguments.items()
        }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._trace.run(self._tensors_for(args, kwargs))

    def _tensors_for(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        given = self._signature.bind_partial(*args, **kwargs).arguments
        tensors: list[Any] = []
        for name, wanted in self._parameters.items():
            default = self._signature.parameters[name].default
            if name in given:
                conform(wanted, given[name], name, tensors)
            elif any(isinstance(leaf, TensorSpec) for leaf in nest.flatten(wanted)):
                if default is inspect.Parameter.empty:
                    raise InvalidArgumentError(f"argument {name} is missing.", f"give {wanted!r}.")
                conform(wanted, default, name, tensors)
        return tensors

    @property
    def graph(self) -> Graph:
        """What was traced, to look at."""
        (traced,) = self._trace.op.functions.values()
        return traced.graph

    @property
    def structured_outputs(self) -> Any:
        """The results, with a TensorSpec for each tensor."""
        return self._trace.results

    def as_signature(self) -> Signature:
        return self._trace.as_signature()

    def as_source(self, name: str) -> Source:
        return _source_of(self._trace, name, self._signature)
