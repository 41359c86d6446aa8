"""`save_saved_model`: describes a loaded model, or signatures of any kind, for the writer."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from graphrt import limits
from graphrt.autodiff.edits import Edits
from graphrt.autodiff.saved import attach_saved_gradients
from graphrt.errors import Error, InvalidArgumentError
from graphrt.formats.models import Model
from graphrt.formats.saved_model.contents import Contents
from graphrt.formats.saved_model.editing import every_node, turn_into
from graphrt.formats.saved_model.gradients import saved_gradients
from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.formats.saved_model.savers import ASSET
from graphrt.formats.saved_model.variables import list_variables
from graphrt.formats.saved_model.writer import write_saved_model
from graphrt.fs import files
from graphrt.ir import dispatch, dtypes
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.shape import SCALAR
from graphrt.ir.traits import VARIABLE
from graphrt.optimizers import Item, Pipeline
from graphrt.optimizers.passes.layout import use_channels_last
from graphrt.runtime.assets import Home, other_files
from graphrt.runtime.compiled import CompiledModel, CompiledSignature
from graphrt.runtime.initializers import repeatable_steps
from graphrt.runtime.merging import Label, Source, merge
from graphrt.runtime.resaving import as_loaded, is_as_loaded
from graphrt.runtime.saved_model import SavedModel
from graphrt.runtime.session import Session
from graphrt.runtime.signature_graphs import Signatures, cut_out, moved, optimized
from graphrt.runtime.signatures import Signature


@limits.reporting_exhaustion()
def save_saved_model(source: Any, path: files.PathLike) -> None:
    """Write a SavedModel, with the values that its variables and tables have now.

    `source` is a loaded model; or a dict of signatures by name, each a `graphrt.function` with an
    input_signature, a concrete function or a loaded model's signature. The folder appears whole or
    not at all, and may replace only another SavedModel.
    """
    if isinstance(source, str | bytes) or hasattr(source, "__fspath__"):
        raise InvalidArgumentError(
            "the first argument is a path.", "call save_saved_model(model, path)."
        )
    folder = files.expanded(path)
    model = source._eager._model if isinstance(source, SavedModel) else None
    with dispatch.load_eager().saving():
        if model and _has_own_signatures(source):
            contents = describe_model(model, source.session)
        else:
            is_model = isinstance(source, SavedModel | CompiledModel)
            contents = _describe_signatures(source.signatures if is_model else source)
        write_saved_model(contents, folder)
    if model and (message := what_is_lost(model, contents)):
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def what_is_lost(model: Model, contents: Contents, *, is_optimized: bool = False) -> str | None:
    """A sentence, if a model that is not written whole has more than its signatures."""
    lost = []
    if model.objects is not None and model.objects.functions():
        lost.append("other functions and objects")
    if (is_optimized or not contents.wants_objects) and any(saved_gradients(model.graph)):
        lost.append("custom gradients")
    if contents.meta or not lost:
        return None
    return f"the signatures are written, but not the model's {', nor its '.join(lost)}."


def _has_own_signatures(loaded: SavedModel) -> bool:
    model = loaded._eager._model
    return loaded.signatures.keys() == model.signatures.keys() and all(
        isinstance(signature, Signature) and _definition(signature, model) is model.signatures[name]
        for name, signature in loaded.signatures.items()
    )


def describe_model(
    model: Model,
    session: Session,
    signatures: Signatures | None = None,
    options: Mapping[str, Any] | None = None,
) -> Contents:
    """The whole model, or only `signatures` of its graph. `options` are those of `optimize`."""
    home = Home(model, session.context)
    if signatures is None and options is None and is_as_loaded(model):
        return as_loaded(home, _state_of(session))
    chosen = model.signatures if signatures is None else signatures
    contents = _merged([_loaded(session, model, chosen, options)])
    others = other_files(home) if signatures is None else {}
    return contents._replace(files=others | contents.files, tags=model.tags)


def _state_of(session: Session) -> Context:
    session.planning.check_open()
    return session.context if session._remote is None else session._remote.copy_state()


def _describe_signatures(given: Any) -> Contents:
    if not isinstance(given, Mapping) or not given:
        raise InvalidArgumentError(
            f"{given!r:.80} cannot be saved as a model.",
            'give a loaded model, or signatures by name, as in {"serving_default": function}.',
        )
    sources = []
    loaded: dict[Session, dict[str, Signature]] = defaultdict(dict)
    for name, signature in given.items():
        if not isinstance(name, str) or not name or name.startswith("__saved_model_"):
            raise InvalidArgumentError(
                f"{name!r} cannot name a signature.", 'use a str such as "serving_default".'
            )
        if isinstance(signature, CompiledSignature):
            signature = signature._portable
        if isinstance(signature, Signature):
            loaded[signature.session][name] = signature
        elif hasattr(signature, "as_source"):
            try:
                sources.append(signature.as_source(name))
            except Error as error:
                error.details.append(f"in signature {name!r}")
                raise
        else:
            raise InvalidArgumentError(
                f"signature {name!r} is {signature!r:.80}.",
                "give a graphrt.function with an input_signature, or one of a model's signatures.",
            )
    for session, signatures in loaded.items():
        owner = next(iter(signatures.values()))._eager
        model = owner._model if owner else None
        definitions = {name: _definition(each, model) for name, each in signatures.items()}
        sources.append(_loaded(session, model, definitions))
    return _merged(sources)


def _definition(signature: Signature, model: Model | None) -> SignatureDef:
    """The file's, unless the signature has come to have other tensors."""
    ports = [signature.inputs, signature.outputs]
    own = model.signatures.get(signature.name) if model else None
    if own and ports == [
        {key: info.tensor for key, info in end.items()} for end in (own.inputs, own.outputs)
    ]:
        return own
    inputs, outputs = ({key: TensorInfo(t, t.shape) for key, t in end.items()} for end in ports)
    return SignatureDef(inputs, outputs, dict(signature._defaults), "")


def _loaded(
    session: Session,
    model: Model | None,
    signatures: Signatures,
    options: Mapping[str, Any] | None = None,
) -> Source:
    if not signatures:
        raise InvalidArgumentError("the model has no signature to save.", "name its outputs.")
    context, cut = _state_of(session), cut_out(session.graph, signatures)
    objects, collections = (model.objects, model.collections) if model else (None, {})
    listing = list_variables(session.graph, objects, collections)
    trained = {variable.node for variable in listing.trainable_variables}
    labels = {
        context.resources.get(node.declared.key): Label(name, node in trained)  # type: ignore[attr-defined]
        for node, name, _ in listing.variables
    }
    if options is None:
        attach_saved_gradients(cut.graph.operations, session.graph, Edits())
    elif model is not None:
        for op in cut.graph:  # no pass may look at a path of this machine
            if ASSET in op.attrs and op.type == "Const":
                attrs = {"dtype": dtypes.string, "shape": SCALAR, ASSET: op.attrs[ASSET]}
                turn_into(op, "Placeholder", (), **attrs)
        shapes = {op.declared.key: op.attrs["shape"] for op in _reference_variables(cut.graph)}  # type: ignore[attr-defined]
        cut = optimized(cut, context, options, set().union(*repeatable_steps(model).values()))
        for op in _reference_variables(cut.graph):  # TensorFlow refuses a loosened shape
            op.set_attr("shape", shapes.get(op.declared.key, op.attrs["shape"]))  # type: ignore[attr-defined]
    return Source(cut, context, labels, model and Home(model, session.context))


def _reference_variables(graph: Graph) -> list[Operation]:
    return [op for op in graph if op.traits.creates == VARIABLE and op.outputs[0].is_ref]


def _merged(sources: list[Source]) -> Contents:
    """With channels last, which is all that most of TensorFlow's CPU kernels take."""
    contents = merge(sources)
    graph = contents.graph
    formats = {op.attrs["data_format"] for op in every_node(graph) if op.traits.is_layout_sensitive}
    if not any(name.startswith("NC") for name in formats):
        return contents
    fetches = [t.name for s in contents.signatures.values() for t, _ in s.outputs.values()]
    kept = [op.name for op in graph if not op.traits.is_layout_sensitive]
    Pipeline([use_channels_last]).run(Item(graph, fetches, [], kept))
    return contents._replace(signatures=moved(contents.signatures, lambda t: graph.tensor(t.name)))
