"""Tells a graph's likely inputs and outputs from the nodes that save, report and train."""

from __future__ import annotations

import re

from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.subgraph import called_functions
from graphrt.ir.traits import EXIT, MERGE, SWITCH, WHILE
from graphrt.ir.walk import ancestors, forward_predecessors, topological

_SAVING = re.compile(r"(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints|ShardedFile(name|spec)")
_REPORTING = re.compile(r".*Summary.*|IsVariableInitialized|VarIsInitializedOp")
_TRAINING = re.compile(r"(Resource)?(Sparse)?Apply[A-Z].*")
_UPDATING = re.compile(r"Assign.*|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)|Assert|Print.*")
_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/")
_LOSS_SCOPE = re.compile(r"(^|[/_])(loss(es)?|cost|accuracy|metrics?)(_\d+)?(/|$)", re.IGNORECASE)
_OUTPUT_NAME = re.compile(r"(^|_)(out(put)?|pred\w*|prob\w*|logit|score)s?(_|\d|$)", re.IGNORECASE)
_COMPARING = frozenset({"Sub", "SquaredDifference", "Equal", "Mul", "InTopK", "InTopKV2"})
_RECODING = frozenset({"Identity", "Cast", "Reshape", "Squeeze", "ExpandDims", "OneHot", "ArgMax"})


def likely_outputs(graph: Graph) -> list[Tensor]:
    """What a user would most likely fetch, likeliest first."""
    order = topological(graph)
    is_trained = any(_TRAINING.fullmatch(op.type) or _is_gradient(op) for op in order)
    training = set(filter(_trains, order)) if is_trained else set()
    chores = _chores(order, training)
    depths = _depths_below_inputs(order, chores)
    ends = [op for op in graph if op not in chores and _is_end(op, chores)]
    if is_trained:  # what is made of a prediction while training hides it
        ends += [op for op in depths if "/" not in op.name and _is_named(op)]
    candidates = [tensor for op in dict.fromkeys(ends) for tensor in _results(op)]

    def tier(tensor: Tensor) -> tuple[bool, ...]:
        op = tensor.op
        is_computed = op.type != "Const" and not op.traits.is_feedable
        is_figure = is_trained and tensor.shape.dims == ()
        is_only_reported = bool(tensor.uses) and training.isdisjoint(_readers(op))
        return is_computed, op in depths, not is_figure, _is_named(op) or not is_only_reported

    def merit(tensor: Tensor) -> tuple[int, ...]:
        return not _is_loop_counter(tensor), _is_named(tensor.op), depths.get(tensor.op, 0)

    best = max(map(tier, candidates), default=None)
    return sorted((t for t in candidates if tier(t) == best), key=merit, reverse=True)


def likely_inputs(graph: Graph) -> list[Tensor]:
    """The placeholders, less those that only tell a saver where its files are."""
    placeholders = [op for op in graph if op.traits.is_feedable]
    texts = {op for op in placeholders if op.outputs[0].dtype.kind == "S"}
    if texts:
        texts &= ancestors(op for op in graph if _saves(op))
    return [op.outputs[0] for op in placeholders if op not in texts]


def _is_named(op: Operation) -> bool:
    return bool(_OUTPUT_NAME.search(op.name.rpartition("/")[2]))


def _saves(op: Operation) -> bool:
    nodes = [op, *(inner for function in called_functions([op]) for inner in function.graph)]
    return any(_SAVING.fullmatch(node.type) for node in nodes)


def _is_gradient(op: Operation) -> bool:
    return bool(_GRADIENT_SCOPE.search(op.name))


def _chores(order: list[Operation], training: set[Operation]) -> set[Operation]:
    """The nodes that save, report or train, all that follows them, and what serves only them."""
    chores = set(training)
    for op in order:
        follows = any(earlier in chores for earlier in forward_predecessors(op))
        if follows or _saves(op) or _REPORTING.fullmatch(op.type):
            chores.add(op)
    for op in reversed(order):
        users = _readers(op)
        is_update = bool(_UPDATING.fullmatch(op.type))
        if (is_update or _is_statistic(op, training)) and chores.issuperset(users):
            chores.add(op)
    return chores


def _is_statistic(op: Operation, training: set[Operation]) -> bool:
    users = _readers(op)
    return bool(users) and training.isdisjoint(users) and op.outputs[0].shape.dims == ()


def _readers(op: Operation) -> list[Operation]:
    return [user for tensor in op.outputs for user, _ in tensor.uses]


def _trains(op: Operation) -> bool:
    if _TRAINING.fullmatch(op.type) or "CrossEntropy" in op.type or _is_gradient(op):
        return True
    return bool(_LOSS_SCOPE.search(op.name)) or _compares_with_labels(op)


def _compares_with_labels(op: Operation) -> bool:
    """Whether `op` sets something computed against an input that is used for nothing else."""
    if op.type not in _COMPARING:
        return False
    sources = [_before_recoding(tensor) for tensor in op.inputs]
    labels = [t for t in sources if t.op.traits.is_placeholder and t.shape.rank]
    computed = [t for t in sources if t.op.inputs and t.op.type != "ReadVariableOp"]
    return len(labels) == len(computed) == 1 and all(
        user.type in _COMPARING | _RECODING or _is_gradient(user) for user in labels[0].consumers()
    )


def _before_recoding(tensor: Tensor) -> Tensor:
    while tensor.op.type in _RECODING and tensor.op.inputs:
        tensor = tensor.op.inputs[0]
    return tensor


def _depths_below_inputs(order: list[Operation], chores: set[Operation]) -> dict[Operation, int]:
    """For each node that depends on an input, the longest way to it from one."""
    depths: dict[Operation, int] = {}
    for op in order:
        is_input = op.traits.is_feedable or op.definition is None  # such as a queue or an iterator
        above = [depths[earlier] for earlier in forward_predecessors(op) if earlier in depths]
        if op not in chores and (is_input or above):
            depths[op] = max(above, default=0) + 1
    return depths


def _is_end(op: Operation, chores: set[Operation]) -> bool:
    is_only_awaited = any(later not in chores and later.outputs for later in op.control_outputs)
    return not is_only_awaited and chores.issuperset(_readers(op))


def _results(op: Operation) -> list[Tensor]:
    """The outputs of `op` that are worth fetching."""
    if op.definition is None:
        return [op.output(0)]
    if op.traits.dataflow == SWITCH:
        return []
    has_one_result = op.traits.dataflow == MERGE or op.traits.normalization == "batch"
    outputs = op.outputs[:1] if has_one_result else op.outputs
    return [t for t in outputs if not t.dtype.is_handle and not _is_loop_invariant(t)]


def _is_loop_invariant(tensor: Tensor) -> bool:
    source = _before_recoding(tensor)
    loop = source.op
    if loop.traits.control_flow != WHILE:
        return False
    body = loop.graph.functions.get(loop.attrs["body"].name)
    return body is not None and source.index in body.passed_through()


def _is_loop_counter(tensor: Tensor) -> bool:
    source = _before_recoding(tensor).op.traits
    is_from_loop = source.control_flow == WHILE or source.dataflow == EXIT
    return is_from_loop and tensor.dtype.is_integer
