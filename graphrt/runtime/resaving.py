"""Describes a loaded SavedModel as its file did, with the values that it has now."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from graphrt.errors import FailedPreconditionError, UnimplementedError
from graphrt.formats.checkpoint.layout import decode_key
from graphrt.formats.checkpoint.reader import BundleReader
from graphrt.formats.checkpoint.slices import Part
from graphrt.formats.checkpoint.writer import Item, Verbatim
from graphrt.formats.models import Model
from graphrt.formats.saved_model.contents import Contents, Stored
from graphrt.formats.saved_model.savers import STORED_AS, STORED_PART
from graphrt.ir.context import Context
from graphrt.ir.graph import Function, Graph, Operation, copy_ops
from graphrt.ir.resources import makes_state
from graphrt.ir.subgraph import called_functions
from graphrt.ir.traits import TABLE
from graphrt.ir.walk import ancestors, topological
from graphrt.ops.stateful.variables import Variable
from graphrt.runtime.assets import Home, other_files
from graphrt.runtime.initializers import repeatable_steps
from graphrt.runtime.merging import values_of
from graphrt.runtime.restoring import steady_state
from graphrt.runtime.saver_ops import MISSING, SaverRun, usable_savers
from graphrt.runtime.signature_graphs import moved
from graphrt.runtime.state import state_of


def _results(model: Model) -> list[Operation]:
    return [tensor.op for s in model.signatures.values() for tensor, _ in s.outputs.values()]


def is_as_loaded(model: Model) -> bool:
    """Not once a signature has gained nodes, which TF2's objects would know nothing of."""
    if model.format != "SavedModel" or model.carried is None:
        return False
    return model.objects is None or ancestors(_results(model)) <= set(model.carried.nodes)


def as_loaded(home: Home, context: Context) -> Contents:
    model = home.model
    assert model.carried is not None
    graph = _copy_of_file(model, model.carried.nodes)
    saver = graph.extra.pop("saver", None)
    run = _Saving(context)
    steps = {} if model.objects else repeatable_steps(model)
    with steady_state(context.epoch, context.resources.values()):
        if saver in usable_savers(model.graph):
            graph.extra["saver"] = saver
            run.run(model.graph, saver, saver.save)
        is_covered = model.objects is not None and "saver" in graph.extra
        state = (
            []
            if is_covered
            else _other_state(graph, context, run.used, set().union(*steps.values()))
        )
    if model.objects is not None:  # TensorFlow's loader makes the rest anew, whatever we write
        state = [stored for stored in state if STORED_AS in stored.node.attrs]
    items = [item._replace(value=_without_folder(item.value, model)) for item in run.items]
    if run.missing or (model.objects is not None and not is_covered):
        items += _carried_items(model, run.missing, {stored.key for stored in state})
    return Contents(
        graph,
        moved(model.signatures, lambda tensor: graph.tensor(tensor.name)),
        [graph.operation(op.name) for op in (model.initializers if model.objects else steps)],
        state,
        other_files(home, "keras_metadata.pb", "tfhub_module.pb"),
        model.tags,
        model.carried.op_types,
        meta=model.carried.meta,
        items=tuple(items),
    )


def _copy_of_file(model: Model, nodes: tuple[Operation, ...]) -> Graph:
    """Without what calls, gradients and the user have added since, unless a signature needs it."""
    source, graph = model.graph, Graph()
    needed = ancestors([*(op for op in nodes if op in source), *_results(model)])
    read = [function for function in source.functions.values() if "versions" in function.extra]
    called = {*read, *called_functions([*needed, *(op for f in read for op in f.graph)])}
    graph.functions.update((name, f) for name, f in source.functions.items() if f in called)
    for name, function in graph.functions.items():
        graph.functions[name] = _whole_copy(function, graph.functions)
    copy_ops([op for op in source if op in needed], graph)
    graph.extra = dict(source.extra)
    return graph


def _whole_copy(function: Function, library: dict[str, Function]) -> Function:
    """A loop's body would leave out what only a saved gradient needs."""
    ends = function.inputs, function.outputs
    whole = Function(function.name, function.graph, *ends, control_outputs=function.control_outputs)
    twin = whole.copy(library, function.name)
    twin.output_names, twin.drops_loose_effects = (
        [*function.output_names],
        function.drops_loose_effects,
    )
    twin.attrs, twin.extra = dict(function.attrs), dict(function.extra)
    return twin


class _Saving(SaverRun):
    """Collects what a saver would write, and the keys for which we have nothing."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, {"MergeV2Checkpoints": lambda *_: []}, skips_unknown=True)
        self.items: list[Item] = []
        self.missing: list[str] = []

    def _outputs(self, op: Operation, inputs: list[Any]) -> list[Any]:
        if op.type != "SaveV2":
            try:
                return super()._outputs(op, inputs)
            except (FailedPreconditionError, UnimplementedError):
                return [MISSING] * len(op.outputs)
        op.check_signature()
        _, keys, parts, *values = inputs
        for key, part, value in zip(keys.flat, parts.flat, values, strict=True):
            if isinstance(value, Variable):
                self.used.add(value)
                value = value.value
            if hasattr(value, "dtype"):
                self.items.append(Item(decode_key(key), value, Part.parse(part)))
            else:
                self.missing.append(decode_key(key))
        return []


def _other_state(
    graph: Graph, context: Context, covered: set[Any], initialized: set[Any]
) -> list[Stored]:
    """What has a value, but gets it from neither the saver nor the initializers."""
    pieces, state = state_of(graph), []
    makers = {op.declared.key: op for op in reversed(graph.operations) if makes_state(op)}  # type: ignore[attr-defined]
    for key in {**pieces, **{key: op for key, op in makers.items() if op.traits.creates == TABLE}}:
        storage = context.resources.get(key)
        if storage is None or storage in covered or key in initialized:
            continue
        if not isinstance(storage, Variable) or storage.has_value:
            if (node := makers.get(key)) is None:  # it lies in a function
                node = copy_ops(topological([pieces[key].node]), graph)[pieces[key].node]
            name = pieces[key].name if key in pieces else node.name
            state.append(Stored(node, values_of(storage), name, node.attrs.get(STORED_PART, "")))
    return state


def _without_folder(value: Any, model: Model) -> Any:
    """An initializer may have put an asset's path on this machine into a variable."""
    if value.dtype != object or value.shape:
        return value
    folder = os.fsencode(f"{model.path.parent.absolute() / 'assets'}/")
    return np.array(value.item().removeprefix(folder), object)


def _carried_items(model: Model, keys: list[str], written: set[str]) -> list[Item]:
    """What graphrt cannot read it has not changed. Without `keys`, all that is not `written`."""
    if model.checkpoint is None:
        return []
    bundle = BundleReader(model.checkpoint)
    written = {f"{key}{ending}" for key in written for ending in ("", "-keys", "-values")}
    keys = keys or [key for key in bundle if key not in written]
    return [Item(key, Verbatim(*bundle.read_verbatim(key))) for key in keys]
