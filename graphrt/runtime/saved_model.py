"""Runs a SavedModel as it is: restored, initialized, and called by signature."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable, Iterable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrt import limits
from graphrt.errors import (
    Error,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnimplementedError,
)
from graphrt.formats.models import Model, read_model
from graphrt.formats.saved_model.meta_graphs import SignatureDef
from graphrt.formats.saved_model.savers import ASSET
from graphrt.fs import files, kinds
from graphrt.ir.graph import Graph, Tensor
from graphrt.ir.values import Array, frozen
from graphrt.ir.walk import ancestors
from graphrt.runtime.session import Session
from graphrt.runtime.signatures import ByName, EagerSide, Signature
from graphrt.runtime.state import keys_of_state, state_of

if TYPE_CHECKING:
    from graphrt.builder.sources import Variable
    from graphrt.formats.saved_model.traces import Trace
    from graphrt.runtime.saved_functions import SavedFunction


class _Functions(ByName["SavedFunction"]):
    what = "function"


class SavedModel:
    """A loaded model. Its `signatures` and `functions` share one `session`, and so its state."""

    def __init__(
        self, model: Model, *, timeout: float | None = None, **session_options: Any
    ) -> None:
        self.graph: Graph = model.graph
        self.tags = model.tags
        self._objects = model.objects
        asset_feeds = _bind_assets(model)
        self.session = Session(model.graph, **session_options)
        self._eager = EagerSide(model, self.session)
        self._is_compiled = model.format == "compiled model"
        # Why a variable or table could not be set up, which matters only to those that use it.
        self._failures: dict[Hashable, Error] = {}
        folder = model.path.parent
        if model.checkpoint:
            self._restore(model)
        elif model.lacks_weights:
            raise NotFoundError(
                f"the model in {str(folder)!r} lacks its weights, 'variables/variables.index'.",
                files.what_is_in(folder / "variables"),
            )
        self._initialize(model, asset_feeds, timeout)
        self.signatures: dict[str, Signature] = ByName(
            (name, self._open(name, definition)) for name, definition in model.signatures.items()
        )

    def _restore(self, model: Model) -> None:
        try:
            self.session.restore(str(model.checkpoint))
        except (NotFoundError, UnimplementedError) as error:
            if not model.signatures:
                raise
            lacking = set(self.session.restore(str(model.checkpoint), allow_partial=True))
            unset = {key for key, state in state_of(self.graph).items() if state.name in lacking}
            self._failures = dict.fromkeys(unset - keys_of_state(model.initializers), error)

    def _initialize(self, model: Model, feeds: dict[Tensor, Array], timeout: float | None) -> None:
        steps = ancestors(model.initializers, lambda op: op.control_inputs * (op.type == "NoOp"))
        if all(op.type == "NoOp" for op in steps):
            return
        try:
            self.session.run(list(model.initializers), feeds, timeout=timeout)
        except UnimplementedError:
            if not model.signatures:
                raise
            for op in (op for op in self.graph if op in steps and op.type != "NoOp"):
                try:
                    self.session.run(op, feeds, timeout=timeout)
                except UnimplementedError as error:
                    self._failures |= dict.fromkeys(keys_of_state([op]), error)

    def _open(self, name: str, definition: SignatureDef) -> Signature:
        inputs, outputs = (
            {key: info.tensor for key, info in ports.items()}
            for ports in (definition.inputs, definition.outputs)
        )
        for key in keys_of_state(t.op for t in outputs.values()) if self._failures else ():
            if key in self._failures:
                raise self._failures[key]
        eager = None if self._is_compiled else self._eager
        return Signature(name, self.session, inputs, outputs, definition.defaults, eager)

    @property
    def variables(self) -> list[Variable]:
        """They share their values with `session`, so that a change to one shows in every call."""
        return list(self._eager.open().variables)

    @property
    def trainable_variables(self) -> list[Variable]:
        return list(self._eager.open().trainable_variables)

    @functools.cached_property
    def functions(self) -> dict[str, SavedFunction]:
        """The `tf.function`s that were saved with it, by paths such as "encoder.embed"."""
        from graphrt.runtime.saved_functions import SavedFunction

        if (objects := self._objects) is None:
            return _Functions()

        def open_trace(name: str, trace: Trace) -> Signature:
            return self._open(name, trace.add_signature(objects))

        return _Functions(
            (name, SavedFunction(name, saved, open_trace))
            for name, saved in objects.functions().items()
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the saved object itself."""
        return self.functions["__call__"](*args, **kwargs)

    def __getattr__(self, name: str) -> SavedFunction:
        if name.startswith("_") or name == "functions" or name not in self.functions:
            raise AttributeError(f"the model has no attribute or function {name!r}")
        return self.functions[name]

    def __repr__(self) -> str:
        return f"<SavedModel with signatures {list(self.signatures)}>"


@limits.reporting_exhaustion()
def load_saved_model(
    path: files.PathLike,
    tags: str | Iterable[str] | None = None,
    *,
    timeout: float | None = None,
    **session_options: Any,
) -> SavedModel:
    """Load a TF1 or TF2 SavedModel. `tags` is needed only where it holds several graphs.

    `timeout` is for the run of its initializers.
    """
    model = read_model(path, tags)
    if model.format != "SavedModel":
        raise InvalidArgumentError(
            f"{str(model.path)!r} is a {model.format}, not a SavedModel.",
            "open it with load_compiled."
            if model.format == "compiled model"
            else "open it with load_graph, and run it in a Session.",
        )
    return SavedModel(model, timeout=timeout, **session_options)


def _bind_assets(model: Model) -> dict[Tensor, Array]:
    """Put each asset's path into its constant, and return the feeds for those that are not one."""
    feeds = {}
    for tensor_name, file_name in model.assets.items():
        path = asset_path(model, file_name)
        tensor, value = model.graph.tensor(tensor_name), np.array(os.fsencode(str(path)), object)
        tensor.op.set_attr(ASSET, file_name)
        if tensor.op.type == "Const":
            tensor.op.set_attr("value", frozen(value))
        else:
            feeds[tensor] = value
    model.graph.forget_shapes()
    return feeds


def asset_path(model: Model, name: str) -> files.Location:
    folder, relative = model.path.parent.absolute() / "assets", PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts or "\0" in name:
        raise PermissionDeniedError(
            f"the asset {name!r} lies outside the model's assets folder.",
            "export the model again, so that the file is copied into it.",
        )
    path = folder / relative
    if not (files.is_file(path) or files.is_folder(path)):
        raise NotFoundError(f"the model lacks its asset {name!r}.", files.what_is_in(folder))
    if files.is_file(path) and kinds.of_file(files.read_bytes(path, 64)) is kinds.LFS_POINTER:
        files.refuse_other_kind(path, "the model's asset")  # it would be read as a vocabulary
    return path
