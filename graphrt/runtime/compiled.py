"""Runs a compiled model: by its stored plans where they serve, and else by its portable graph."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from graphrt import _kernels, forking, limits
from graphrt.backends.cpu.selection import are_kernels_allowed
from graphrt.errors import InvalidArgumentError
from graphrt.formats.compiled.arrays import read_array
from graphrt.formats.compiled.container import CompiledFile, decoding
from graphrt.fs import files
from graphrt.fs.failures import corrupt, naming
from graphrt.ir.context import Context
from graphrt.kernels.core.epochs import Use
from graphrt.runtime.plan.stored import StoredPlan, build_identity
from graphrt.runtime.signatures import ByName, Signature
from graphrt.runtime.threads import thread_count

if TYPE_CHECKING:
    from graphrt.ir.graph import Graph, Tensor
    from graphrt.runtime.plan.planners import Planner
    from graphrt.runtime.saved_functions import SavedFunction
    from graphrt.runtime.saved_model import SavedModel
    from graphrt.runtime.session import Session

Sections = list[bytes]  # of a stored plan


@limits.reporting_exhaustion()
def load_compiled(
    path: files.PathLike, *, timeout: float | None = None, **session_options: Any
) -> CompiledModel:
    """Load what `graph-dump MODEL -o model.grt` wrote. `timeout` is for filling its tables."""
    location = files.expanded(path)
    with naming(location):
        return CompiledModel(CompiledFile(location), timeout, session_options)


class _Functions(ByName["SavedFunction"]):
    what, fix = "function", "use one of those, or name it with --function when you compile."


class CompiledModel:
    """A loaded model. Its `signatures` share one `session`'s state."""

    def __init__(self, file: CompiledFile, timeout: float | None, options: dict[str, Any]) -> None:
        self._parts = parts = _Parts(file, timeout, options)
        with decoding("its index"):
            file.section(file.index["graph"])  # so that damage shows now, and not in some call
            cache = file.index.get("plans", {})
            is_usable = cache.get("build") == build_identity() and _are_usual(options)
            plans = cache["signatures"] if is_usable else {}
            texts = {name: parts.sections(numbers) for name, numbers in plans.items()}
            self.signatures: dict[str, CompiledSignature] = ByName(
                (name, CompiledSignature(name, parts, texts.get(name)))
                for name in file.index["signatures"]
            )
            start = cache["initializer"] if texts else None
            has_state = file.index["initializer"] is not None
        if texts and (start or not has_state):
            parts.start_from_plans(start)
        else:
            parts.portable()

    @property
    def session(self) -> Session:
        return self._parts.portable().session

    @property
    def graph(self) -> Graph:
        return self.session.graph

    @forking.cached_property
    def functions(self) -> dict[str, SavedFunction]:
        """The saved `tf.function`s that were compiled, by paths such as "encoder.embed"."""
        from graphrt.formats.compiled.portable import read_functions
        from graphrt.runtime.saved_functions import SavedFunction

        with naming(self._parts.file.path):
            found, signatures = read_functions(self._parts.file), self.signatures
        return _Functions(
            (name, SavedFunction(name, saved, lambda _, trace: signatures[trace.name]))
            for name, saved in found.items()
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the saved object itself."""
        return self.functions["__call__"](*args, **kwargs)

    def __getattr__(self, name: str) -> SavedFunction:
        if name.startswith("_") or name not in self._parts.file.index.get("functions", ()):
            raise AttributeError(f"the model has no attribute or function {name!r}")
        return self.functions[name]

    def __repr__(self) -> str:
        return f"<CompiledModel with signatures {list(self.signatures)}>"


def _are_usual(options: dict[str, Any]) -> bool:
    """Whether they ask for the plans that were stored."""
    others = options.keys() - {"threads", "allow_paths", "optimize", "device"}
    is_optimized = options.get("optimize", True) is True and are_kernels_allowed()
    return is_optimized and options.get("device") in (None, "cpu") and not others


class _Parts:
    """What the signatures share. It refers to none of them, so a model is freed at once."""

    def __init__(self, file: CompiledFile, timeout: float | None, options: dict[str, Any]) -> None:
        self.file, self._timeout, self._options = file, timeout, options
        self.lock = forking.lock()
        self.threads = thread_count(options.get("threads"))
        self.has_default_threads = not options.get("threads")
        self.context: Context | None = None  # the state, if the plans came first
        self.versions: dict[Any, int] = {}  # of its variables, when they held the file's values
        self._portable: SavedModel | None = None

    def sections(self, numbers: list[int]) -> Sections:
        return [self.file.section(number).tobytes() for number in numbers]

    def start_from_plans(self, initializer: list[int] | None) -> None:
        paths = self._options.get("allow_paths", ())
        self.context = Context([], [paths] if isinstance(paths, str | os.PathLike) else paths)
        if initializer:
            with decoding("a plan"):
                plan = StoredPlan(self.file, *self.sections(initializer))
                planner = _StoredPlanner(plan, self, "")
            _kernels.Callable(planner, self.context.epoch, list)(timeout=self._timeout)
            self.file.constants.clear()
            state = self.context.resources.values()
            self.versions = {each: each.version for each in state if hasattr(each, "version")}

    def check_open(self) -> None:
        if self._portable is not None:
            self._portable.session.planning.check_open()

    def portable(self) -> SavedModel:
        from graphrt.formats.models import compiled_model
        from graphrt.runtime.saved_model import SavedModel

        with self.lock, limits.reporting_exhaustion(), naming(self.file.path):
            if self._portable is None:
                model = compiled_model(self.file)
                model = model if self.context is None else model._replace(initializers=())
                loaded = SavedModel(model, timeout=self._timeout, **self._options)
                if self.context is not None:
                    loaded.session.context = self.context
                self._portable = loaded
        return self._portable


class _StoredPlanner:
    """Gives a callable the stored plan, until a variable that it holds as a constant changes."""

    def __init__(self, plan: StoredPlan, parts: _Parts, name: str) -> None:
        assert parts.context is not None
        self._parts, self._name, self._use = parts, name, plan.use
        self._keys = list(plan.feeds), plan.outputs
        self._assumptions = plan.assumptions(parts.context, parts.versions)
        folded = self._assumptions.versions if self._assumptions else {}
        program = plan.link(parts.context, folded, parts.threads)
        program.has_default_threads = parts.has_default_threads
        self._program: _kernels.Program | None = program

    def current_program(self, at_latest: float) -> tuple[_kernels.Program, Use]:
        self._parts.check_open()
        if (program := self._program) and (not self._assumptions or self._assumptions.hold()):
            return program, self._use
        self._program = None
        return self._successor.current_program(at_latest)

    def review(self) -> None:
        if "_successor" in vars(self):
            self._successor.review()

    @forking.cached_property
    def _successor(self) -> Planner:
        signature, (inputs, outputs) = self._parts.portable().signatures[self._name], self._keys
        with decoding("a plan"):
            feeds = [signature.inputs[key] for key in inputs]
            return signature.session._planner([signature.outputs[key] for key in outputs], feeds)

    def wrong_feed_count(self, given: int) -> Exception:
        return corrupt("a plan is malformed")

    def checked_timeout(self, timeout: Any) -> float:
        from graphrt.runtime import refusals

        return refusals.checked_timeout(timeout)

    def not_picklable(self) -> Exception:
        from graphrt.runtime import refusals

        return refusals.not_picklable()


class _Stored(Signature):
    """Its inputs are the feeds of a plan. Calls with other keys are left to the portable graph."""

    def __init__(self, name: str, parts: _Parts, sections: Sections) -> None:
        assert parts.context is not None
        plan, entry = StoredPlan(parts.file, *sections), parts.file.index["signatures"][name]
        defaults = {key: read_array(parts.file, item) for key, item in entry["defaults"].items()}
        ends: Any = None, plan.feeds, dict.fromkeys(plan.outputs)
        super().__init__(name, *ends, defaults)  # type: ignore[call-arg]
        self._parts, self._has_all_inputs = parts, entry["inputs"].keys() == plan.feeds.keys()
        self._run = _kernels.Callable(_StoredPlanner(plan, parts, name), parts.context.epoch, list)

    def _portable(self) -> Signature:
        return self._parts.portable().signatures[self.name]

    def _name_only_input(self, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        if self._has_all_inputs:
            return super()._name_only_input(values, named)
        return self._portable()._name_only_input(values, named)

    def _prepare(self, keys: tuple[str, ...]) -> Callable[..., Any]:
        try:
            call = self._callable(keys, self._in_order)
        except InvalidArgumentError:
            call = self._portable()._prepare(keys)
        return self._calls.setdefault(keys, call)

    def _check_given(self, fed: Mapping[str, Any]) -> None:
        if len(fed) < len(self.inputs):
            raise InvalidArgumentError("the plan needs all its inputs.")

    def _in_order(self, _: object, given: list[Any]) -> Callable[..., Any]:
        run, places = self._run, {feed.slot: place for place, feed in enumerate(given)}
        order = [places[feed.slot] for feed in self.inputs.values()]  # type: ignore[attr-defined]
        return run if order == sorted(order) else lambda *values: run(*[values[i] for i in order])


class CompiledSignature:
    """One way to call a compiled model: `signature(x=value)` gives a dict of arrays."""

    def __init__(self, name: str, parts: _Parts, plan: Sections | None) -> None:
        self.name, self._parts, self._plan = name, parts, plan
        self._signature: Signature | None = None

    def __call__(self, /, *value: Any, **inputs: Any) -> dict[str, Any]:
        return (self._signature or self._open())(*value, **inputs)

    @limits.reporting_exhaustion()
    def _open(self) -> Signature:
        parts = self._parts
        with parts.lock:
            if self._plan is not None and parts.context is not None:
                with naming(parts.file.path), decoding("a plan"):
                    self._signature = _Stored(self.name, parts, self._plan)
            self._signature, self._plan = self._signature or self._portable, None
            return self._signature

    @forking.cached_property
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
