"""Runs a compiled model: by its stored plans where they serve, and else by its portable graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphrt import forking, limits
from graphrt.errors import Error
from graphrt.formats.compiled.arrays import read_array
from graphrt.formats.compiled.container import CompiledFile, decoding
from graphrt.fs import files
from graphrt.fs.failures import naming
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Tensor
from graphrt.runtime.plan.stored import build_identity, read_lowered
from graphrt.runtime.session import Session
from graphrt.runtime.signatures import ByName, Signature

if TYPE_CHECKING:
    from graphrt.runtime.saved_model import SavedModel


@limits.reporting_exhaustion()
def load_compiled(
    path: files.PathLike, *, timeout: float | None = None, **session_options: Any
) -> CompiledModel:
    """Load what `graph-dump MODEL -o model.grt` wrote. `timeout` is for filling its tables."""
    location = files.expanded(path)
    with naming(location):
        return CompiledModel(CompiledFile(location), timeout, session_options)


class CompiledModel:
    """A loaded model. Its `signatures` share one `session`'s state."""

    def __init__(self, file: CompiledFile, timeout: float | None, options: dict[str, Any]) -> None:
        self._parts = parts = _Parts(file, timeout, options)
        with decoding("its index"):
            file.section(file.index["graph"])  # so that damage shows now, and not in some call
            cache = file.index.get("plans", {})
            is_usable = cache.get("build") == build_identity() and _are_usual(options)
            plans = cache["signatures"] if is_usable else {}
            texts = {name: file.section(number).tobytes() for name, number in plans.items()}
            self.signatures: dict[str, CompiledSignature] = ByName(
                (name, CompiledSignature(name, parts, texts.get(name)))
                for name in file.index["signatures"]
            )
        if texts:
            parts.start_from_plans()
        else:
            parts.portable()

    @property
    def session(self) -> Session:
        return self._parts.portable().session

    @property
    def graph(self) -> Graph:
        return self.session.graph

    def __repr__(self) -> str:
        return f"<CompiledModel with signatures {list(self.signatures)}>"


def _are_usual(options: dict[str, Any]) -> bool:
    """Whether they ask for the plans that were stored."""
    others = options.keys() - {"threads", "allow_paths", "optimize", "device"}
    is_optimized = options.get("optimize", True) is True
    return is_optimized and options.get("device") in (None, "cpu") and not others


class _Parts:
    """What the signatures share. It refers to none of them, so a model is freed at once."""

    def __init__(self, file: CompiledFile, timeout: float | None, options: dict[str, Any]) -> None:
        self.file, self._timeout, self._options = file, timeout, options
        self.lock = forking.lock()
        self._context: Context | None = None  # the state, if the plans came first
        self._portable: SavedModel | None = None

    def session_for(self, graph: Graph) -> Session:
        """One that runs a lowered graph as it is."""
        session = Session(graph, **{**self._options, "optimize": False, "device": "cpu"})
        if self._context is not None:
            session.context = self._context
        return session

    def start_from_plans(self) -> None:
        with decoding("a plan"):
            number, name = self.file.index["plans"]["initializer"], self.file.index["initializer"]
            text = None if number is None else self.file.section(number).tobytes()
            graph = Graph() if text is None else read_lowered(self.file, text).graph
        session = self.session_for(graph)
        if text is not None:
            with decoding("a plan"):
                initialize = session.make_callable(graph.operation(name))
            initialize(timeout=self._timeout)
            self.file.constants.clear()
        self._context = session.context

    def portable(self) -> SavedModel:
        from graphrt.formats.models import compiled_model
        from graphrt.runtime.saved_model import SavedModel

        with self.lock, limits.reporting_exhaustion(), naming(self.file.path):
            if self._portable is None:
                model = compiled_model(self.file)
                model = model if self._context is None else model._replace(initializers=())
                loaded = SavedModel(model, timeout=self._timeout, **self._options)
                if self._context is not None:
                    loaded.session.context = self._context
                self._portable = loaded
        return self._portable


class CompiledSignature:
    """One way to call a compiled model: `signature(x=value)` gives a dict of arrays."""

    def __init__(self, name: str, parts: _Parts, plan: bytes | None) -> None:
        self.name, self._parts, self._text = name, parts, plan
        self._stored: Signature | None = None
        self._optional: frozenset[str] = frozenset()  # the keys that the stored plan does not take

    def __call__(self, /, *value: Any, **inputs: Any) -> dict[str, Any]:
        stored = self._stored if self._text is None else self._read_plan()
        if stored and not (self._optional and (value or not self._optional.isdisjoint(inputs))):
            try:
                return stored(*value, **inputs)
            except Error as error:
                if error.op_type != "_Fused":
                    raise
            # A kernel has declined, and only the portable graph has the nodes that it stands for.
            self._stored = stored = None
        return self._portable(*value, **inputs)

    @limits.reporting_exhaustion()
    def _read_plan(self) -> Signature | None:
        file = self._parts.file
        with self._parts.lock, naming(file.path), decoding("a plan"):
            if self._text is not None:
                graph, inputs, outputs = read_lowered(file, self._text)
                entry = file.index["signatures"][self.name]
                defaults = {key: read_array(file, item) for key, item in entry["defaults"].items()}
                session = self._parts.session_for(graph)
                self._optional = frozenset(entry["inputs"].keys() - inputs.keys())
                self._stored = _Stored(self.name, session, inputs, outputs, defaults)
                self._text = None
        return self._stored

    @functools.cached_property
    def _portable(self) -> Signature:
        return self._parts.portable().signatures[self.name]

    @property
    def session(self) -> Session:
        return self._portable.session

    @property
    def inputs(self) -> dict[str, Tensor]:
        return self._portable.inputs

    @property
    def outputs(self) -> dict[str, Tensor]:
        return self._portable.outputs

    def __repr__(self) -> str:
        return repr(self._portable)


class _Stored(Signature):
    def _prepare(self, keys: tuple[str, ...]) -> Callable[..., Any]:
        with decoding("a plan"):
            return super()._prepare(keys)
