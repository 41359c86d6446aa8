"""Opens a JAX model, which is a single node, so that a profile can show what is slow in it."""

from __future__ import annotations

import contextlib

from graphrt.cli.snapshots import MAIN, Snapshot, take_snapshot, typed_by_callers
from graphrt.errors import Error
from graphrt.ir.decomposing import make_call
from graphrt.ir.graph import Graph, Tensor
from graphrt.ir.subgraph import called_functions
from graphrt.ir.walk import ancestors

_MODULE = "XlaCallModule"


def open_modules(graph: Graph, outputs: list[Tensor]) -> Snapshot:
    """Makes each module a call of its ops, as planning does. In the snapshot it keeps its type."""
    needed = ancestors(tensor.op for tensor in outputs)
    main = [op for op in graph if op in needed]
    bodies = {MAIN: main} | {f.name: f.graph.operations for f in called_functions(main)}
    modules = [(name, op) for name, ops in bodies.items() for op in ops if op.type == _MODULE]
    own = set(graph.functions)
    with typed_by_callers(graph):
        for _, op in modules:
            with contextlib.suppress(Error):  # in a part that a feed has cut off
                make_call(op)
    for function in (f for name, f in graph.functions.items() if name not in own):
        used = ancestors([*function.roots(), *(tensor.op for tensor in function.inputs)])
        function.graph.remove(*(op for op in function.graph if op not in used))
    snapshot = take_snapshot(graph, outputs)
    for name, op in modules:
        nodes = snapshot[name].nodes
        nodes[op.name] = nodes[op.name]._replace(op=_MODULE)
    return snapshot
