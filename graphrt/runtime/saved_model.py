"""Runs a SavedModel as it is: restored, initialized, and called by signature."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any, NoReturn

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError, NotFoundError, PermissionDeniedError, suggest
from graphrt.formats.models import Model, read_model
from graphrt.formats.saved_model.meta_graphs import SignatureDef
from graphrt.fs import files, kinds
from graphrt.ir.graph import Graph
from graphrt.ir.nodes import Tensor
from graphrt.ir.values import Array, frozen
from graphrt.ir.walk import ancestors
from graphrt.runtime.session import Session


class Signature:
    """One way to call a model: `signature(x=value)` gives a dict of arrays."""

    def __init__(self, name: str, definition: SignatureDef, session: Session) -> None:
        self.name = name
        self.session = session
        self.inputs = {key: info.tensor for key, info in definition.inputs.items()}
        self.outputs = {key: info.tensor for key, info in definition.outputs.items()}
        self._defaults = {key: np.asarray(value) for key, value in definition.defaults.items()}
        self._calls: dict[tuple[str, ...], Callable[..., Any]] = {}  # by the keys given, in order

    def __call__(self, /, *value: Any, **inputs: Any) -> dict[str, Any]:
        if value:
            inputs = self._name_only_input(value, inputs)
        if self._defaults:
            inputs = self._defaults | inputs
        keys = tuple(inputs)
        call = self._calls.get(keys) or self._prepare(keys)
        return dict(zip(self.outputs, call(*inputs.values())))  # noqa: B905

    def _name_only_input(self, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        if named or len(values) != 1 or len(self.inputs) != 1:
            raise InvalidArgumentError(
                f"signature {self.name!r} takes its inputs by name.", self._usage()
            )
        return dict(zip(self.inputs, values, strict=True))

    def _prepare(self, keys: tuple[str, ...]) -> Callable[..., Any]:
        for key in keys:
            if key not in self.inputs:
                raise InvalidArgumentError(
                    f"signature {self.name!r} has no input {key!r}.",
                    suggest(key, self.inputs, self._usage()),
                )
        needed = ancestors(tensor.op for tensor in self.outputs.values())
        for key, tensor in self.inputs.items():
            if key not in keys and tensor.op in needed and not has_own_value(tensor):
                raise InvalidArgumentError(
                    f"signature {self.name!r} needs the input {key!r}, "
                    f"a {tensor.dtype}{tensor.shape}.",
                    self._usage(),
                )
        feeds = [self.inputs[key] for key in keys]
        call = self._calls[keys] = self.session.make_callable(list(self.outputs.values()), feeds)
        return call

    def _usage(self) -> str:
        return f"its inputs are {files.listing(list(self.inputs))}."

    def __repr__(self) -> str:
        return f"<Signature {self.name!r} {list(self.inputs)} -> {list(self.outputs)}>"


class _NoSuchSignature(NotFoundError, KeyError):
    """Both what graphrt and what a dict would raise."""


class _Signatures(dict[str, Signature]):
    def __missing__(self, name: str) -> NoReturn:
        raise _NoSuchSignature(
            f"the model has no signature {name!r}; it has {files.listing(list(self))}.",
            suggest(str(name), self, "use one of those, or export the model with that signature."),
        )


class SavedModel:
    """A loaded model. Its `signatures` share one `session`, and so its variables and tables."""

    def __init__(
        self, model: Model, *, timeout: float | None = None, **session_options: Any
    ) -> None:
        self.graph: Graph = model.graph
        self.tags = model.tags
        asset_feeds = _bind_assets(model)
        self.session = Session(model.graph, **session_options)
        folder = model.path.parent
        if model.checkpoint:
            self.session.restore(str(model.checkpoint))
        elif model.format == "SavedModel" and model.variables and "saver" in model.graph.extra:
            raise NotFoundError(
                f"the model in {str(folder)!r} lacks its weights, 'variables/variables.index'.",
                files.what_is_in(folder / "variables"),
            )
        if any(op.type != "NoOp" or op.control_inputs for op in model.initializers):
            self.session.run(list(model.initializers), asset_feeds, timeout=timeout)
        self.signatures: dict[str, Signature] = _Signatures(
            (name, Signature(name, definition, self.session))
            for name, definition in model.signatures.items()
        )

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
            "open it with load_graph, and run it in a Session.",
        )
    return SavedModel(model, timeout=timeout, **session_options)


def _bind_assets(model: Model) -> dict[Tensor, Array]:
    """Put each asset's path into its constant, and return the feeds for those that are not one."""
    feeds = {}
    for tensor_name, file_name in model.assets.items():
        path = _asset_path(model.path.parent.absolute() / "assets", file_name)
        tensor, value = model.graph.tensor(tensor_name), np.array(os.fsencode(str(path)), object)
        if tensor.op.type == "Const":
            tensor.op.set_attr("value", frozen(value))
        else:
            feeds[tensor] = value
    model.graph.forget_shapes()
    return feeds


def _asset_path(folder: files.Location, name: str) -> files.Location:
    relative = PurePosixPath(name)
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


def has_own_value(tensor: Tensor) -> bool:
    """Whether an input need not be fed."""
    return tensor.op.type in ("Const", "PlaceholderWithDefault")
