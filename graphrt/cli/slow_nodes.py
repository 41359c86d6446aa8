"""Finds the nodes of a model that will run in NumPy, by planning it without its checkpoint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphrt.cli.subject import Subject
from graphrt.errors import DeadlineExceededError, Error
from graphrt.ir import deadline
from graphrt.ir.graph import Operation
from graphrt.ir.walk import predecessors, topological
from graphrt.runtime.plan.folding import only_reads_variables, unwritten_variables
from graphrt.runtime.session import Session

if TYPE_CHECKING:
    from graphrt.ir.graph import Graph
    from graphrt.optimizers import Pipeline

_MOST_SECONDS = 5.0


def numpy_facts(subject: Subject, pipeline: Pipeline | None) -> dict[str, Any]:
    """The user's nodes by op and dtype; or None, with the reason. Nothing of the model is run.

    A "refusal" is the error that a run would give.
    """
    try:
        with deadline.after(_MOST_SECONDS):
            session = Session(subject.graph, True if pipeline is None else pipeline, 1, "cpu")
            plan = session.plan(subject.fetches, [p.tensor for p in subject.missing_inputs()])
    except DeadlineExceededError:
        return {"numpy_nodes": None, "not_planned": "planning takes long; --plan waits for it."}
    except Error as error:
        reason = error.message.splitlines()[0].rstrip(":")
        return {"numpy_nodes": None, "not_planned": reason, "refusal": error.message}
    found: dict[str, dict[str, None]] = {}
    folded = _made_of_weights(plan.graph)
    for step, instruction in zip(plan.steps, plan.code.instructions, strict=True):
        op = instruction.op
        if op and step.kind == "reference" and instruction.opcode == "Compute" and op not in folded:
            dtype = next((f" of {t.dtype}" for t in op.inputs if not t.dtype.is_handle), "")
            names = (name.partition("/new_")[0] for name in step.nodes)
            found.setdefault(step.label + dtype, {}).update(dict.fromkeys(names))
    return {"numpy_nodes": {what: list(found[what]) for what in sorted(found)}}


def _made_of_weights(graph: Graph) -> set[Operation]:
    """The nodes that a Session works out while it plans, once its variables have values."""
    found = set(unwritten_variables(graph))
    for op in topological(graph):
        is_fixed = op.is_pure or only_reads_variables(op)
        is_source = op.traits.is_placeholder or op.traits.creates
        if is_fixed and not is_source and found.issuperset(predecessors(op)):
            found.add(op)
    return found
