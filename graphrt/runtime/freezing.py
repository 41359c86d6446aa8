"""Makes one self-contained graph of a model and its state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from graphrt import limits
from graphrt.errors import FailedPreconditionError, InvalidArgumentError
from graphrt.ir import nest
from graphrt.ir.blame import name_node
from graphrt.ir.context import Context
from graphrt.ir.dtypes import resource
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.resources import may_be_of_variable, only_forwards
from graphrt.ir.specialize import specialize_functions
from graphrt.ir.subgraph import all_operations, extract, find, find_tensor
from graphrt.ir.traits import TABLE, VARIABLE
from graphrt.ir.walk import ancestors
from graphrt.ops.stateful.tables import HashTable
from graphrt.ops.stateful.variables import variable_of
from graphrt.optimizers import optimize
from graphrt.runtime.plan.folding import Assumptions, assume_shapes, fold_reads, values_to_fold
from graphrt.runtime.plan.support import check_runnable, unsupported
from graphrt.runtime.restoring import copy_of_state
from graphrt.runtime.session import Session


@limits.reporting_exhaustion()
def freeze(
    source: Any, fetches: Any = None, feeds: Iterable[Any] | None = None, **options: Any
) -> Graph:
    """An optimized graph in which variables are constants, and tables fill themselves.

    `source` is a SavedModel's signature, a traced function, or a Session with the `fetches` to
    keep. Inputs and outputs keep their tensors' names. `options` are those of `optimize`.
    """
    if hasattr(source, "as_signature"):
        source = source.as_signature()
    if isinstance(source, Session):
        if fetches is None:
            raise InvalidArgumentError("there are no fetches.", "name the outputs to keep.")
        return _freeze(
            source, nest.flatten(fetches), None if feeds is None else list(feeds), options
        )
    if not isinstance(getattr(source, "session", None), Session) or not hasattr(source, "outputs"):
        raise InvalidArgumentError(
            f"{source!r} cannot be frozen.",
            'give a signature, such as model.signatures["serving_default"], or a Session.',
        )
    inputs = nest.flatten(source.inputs)
    # A feed would lose its default. A fetch keeps that, and its name, under which it can be fed.
    optional = [item for item in inputs if _has_default(find(source.session.graph, item))]
    required = [item for item in inputs if item not in optional]
    return _freeze(source.session, nest.flatten(source.outputs) + optional, required, options)


def _has_default(item: Tensor | Operation) -> bool:
    op = item.op if isinstance(item, Tensor) else item
    return op.type == "PlaceholderWithDefault" and not unsupported(ancestors([op]))


def _freeze(
    session: Session, fetches: list[Any], feeds: list[Any] | None, options: dict[str, Any]
) -> Graph:
    remote = session._remote
    context = copy_of_state(session.context) if remote is None else remote.copy_state()
    wanted = [find(session.graph, item) for item in fetches]
    fed = list(dict.fromkeys(find_tensor(session.graph, item) for item in feeds or ()))
    graph, fetch_names, feed_names = extract(session.graph, wanted, fed)
    check_runnable(all_operations(graph))
    specialize_functions(graph)
    assume_shapes(graph, context, Assumptions())
    values = values_to_fold(graph, context, lambda _: True, Assumptions())
    fold_reads(graph, all_operations(graph), values)
    options = verifying_on(context, options)
    frozen = optimize(graph, fetch_names, None if feeds is None else feed_names, **options)
    ops = all_operations(frozen)
    # Passes that do not inline leave handles behind, which do no harm if nothing opens them.
    are_handles_idle = not any(map(_opens_variable, ops))
    changes = [op for op in ops if op.traits.writes == TABLE]
    for op in ops:
        if op.traits.creates == VARIABLE and not (op.type == "VarHandleOp" and are_handles_idle):
            raise _not_constant(op, context)
        if op.traits.creates == TABLE:
            _embed_table(op, context, changes)
    frozen.folder = None
    frozen.extra.pop("saver", None)
    frozen.extra.pop("objects", None)  # which would keep the whole model alive
    return frozen


def verifying_on(context: Context, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `optimize`, whose checks then start from the tables in `context`."""
    if (verify := options.get("verify")) is False or verify is None:
        return dict(options)
    from graphrt.optimizers.verifying.verifier import Verifier

    def evaluator(graph: Graph) -> Session:
        session = Session(graph, optimize=False)
        session.context = copy_of_state(context)
        return session

    return {**options, "verify": Verifier(() if verify is True else verify, evaluator)}


def _opens_variable(op: Operation) -> bool:
    takes_handle = any(tensor.dtype is resource for tensor in op.inputs)
    return takes_handle and not only_forwards(op) and may_be_of_variable(op)


def _embed_table(maker: Operation, context: Context, changes: list[Operation]) -> None:
    """Have each user of the table wait for a node that fills it with what it holds now."""
    assert isinstance(maker.declared, HashTable)
    graph, handle = maker.graph, maker.outputs[0]
    settings: list[Any] = [tensor.known.value for tensor in maker.inputs]
    table = maker.declared.execute(context, *settings)
    changes = [op for op in changes if _may_change(op, maker)]
    if changes and not len(table):
        return  # a new Session starts with it so
    users = handle.consumers()
    if changes and table.is_mutable and not _are_same_on_every_run(changes, users):
        error = FailedPreconditionError(
            f"the graph changes this table, in {changes[0].name!r}, so it cannot be filled anew "
            "on each run.",
            "freeze outputs that only read their tables.",
        )
        raise name_node(error, maker.name, maker.type)
    keys, values = table.export()
    fill = graph.add(
        "LookupTableImport" if handle.is_ref else "LookupTableImportV2",
        [handle, *(graph.add_constant(a, f"{maker.name}/contents") for a in (keys, values))],
        {"Tin": maker.attrs["key_dtype"], "Tout": maker.attrs["value_dtype"]},
        name=graph.unique_name(f"{maker.name}/fill"),
    )
    for user in users:
        user.add_control_input(fill)


def _may_change(change: Operation, maker: Operation) -> bool:
    source = change.inputs[0].op.declared
    return not isinstance(source, HashTable) or source.key == maker.declared.key  # type: ignore[attr-defined]


def _are_same_on_every_run(changes: list[Operation], users: list[Operation]) -> bool:
    """Whether the changes are constants, and are made before anything reads the table."""
    return all(
        change in users and all(tensor.known.constant is not None for tensor in change.inputs[1:])
        for change in changes
    ) and all(ancestors([user]).issuperset(changes) for user in users if user not in changes)


def _not_constant(op: Operation, context: Context) -> Exception:
    if variable_of(context, op).value is None:
        cause, fix = "the variable has no value.", "initialize or restore it first."
    else:
        cause = "the graph changes this variable, so it cannot be a constant."
        fix = "freeze outputs that only read their variables."
    return name_node(FailedPreconditionError(cause, fix), op.name, op.type)
