"""One private graph for several signatures, as a compiled model and a SavedModel hold it."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Mapping
from typing import Any, NamedTuple

from graphrt.formats.saved_model.meta_graphs import SignatureDef, TensorInfo
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph, Tensor
from graphrt.ir.specialize import specialize_functions
from graphrt.ir.subgraph import all_operations, extract
from graphrt.ir.traits import VARIABLE
from graphrt.optimizers import default_pipeline, optimize
from graphrt.runtime.freezing import verifying_on
from graphrt.runtime.plan.folding import Assumptions, assume_shapes, fold_reads, values_to_fold
from graphrt.runtime.signatures import has_own_value

Signatures = Mapping[str, SignatureDef]


class SignatureGraph(NamedTuple):
    graph: Graph
    signatures: dict[str, SignatureDef]


def moved(signatures: Signatures, move: Callable[[Tensor], Tensor]) -> dict[str, SignatureDef]:
    def ports(infos: Mapping[str, TensorInfo]) -> dict[str, TensorInfo]:
        return {key: TensorInfo(move(tensor), shape) for key, (tensor, shape) in infos.items()}

    return {
        name: signature._replace(inputs=ports(signature.inputs), outputs=ports(signature.outputs))
        for name, signature in signatures.items()
    }


def _inputs(signatures: Signatures) -> list[Tensor]:
    return list(dict.fromkeys(t for s in signatures.values() for t, _ in s.inputs.values()))


def _outputs(signatures: Signatures) -> list[Tensor]:
    return list(dict.fromkeys(t for s in signatures.values() for t, _ in s.outputs.values()))


def cut_out(graph: Graph, signatures: Signatures) -> SignatureGraph:
    """What they need. Each input is a placeholder, which has a default unless all must feed it."""
    inputs = [{info.tensor for info in s.inputs.values()} for s in signatures.values()]
    fed = [
        tensor
        for tensor in _inputs(signatures)
        if tensor.op.traits.is_placeholder
        or (not has_own_value(tensor) and all(tensor in tensors for tensors in inputs))
    ]
    optional = [tensor for tensor in _inputs(signatures) if tensor not in fed]
    kept = list(dict.fromkeys([*_outputs(signatures), *optional]))
    copy, kept_names, fed_names = extract(graph, kept, fed)
    names = dict(zip([*kept, *fed], [*kept_names, *fed_names], strict=True))
    for tensor in optional:
        names[tensor] = _with_default(copy.tensor(names[tensor])).name
    copy.extra.pop("saver", None)
    return SignatureGraph(copy, moved(signatures, lambda tensor: copy.tensor(names[tensor])))


def _with_default(tensor: Tensor) -> Tensor:
    """What takes its place, and can be fed, so that no pass looks through it."""
    if tensor.op.traits.is_feedable:
        return tensor
    graph, attrs = tensor.graph, {"dtype": tensor.dtype, "shape": tensor.shape}
    name = graph.unique_name(f"{tensor.op.name}/fed")
    node = graph.add("PlaceholderWithDefault", [tensor], attrs, name=name, check=False)
    tensor.replace_uses(node.outputs[0])
    return node.outputs[0]


def optimized(
    cut: SignatureGraph,
    context: Context,
    options: Mapping[str, Any],
    unfolded: Container[Hashable] = (),
) -> SignatureGraph:
    """The variables that no signature changes become constants, but for the keys in `unfolded`.

    `options` are those of `optimize`.
    """
    graph, signatures = cut
    specialize_functions(graph)
    assume_shapes(graph, context, Assumptions())
    values = values_to_fold(graph, context, lambda _: True, Assumptions())
    values = {key: value for key, value in values.items() if key not in unfolded}
    fold_reads(graph, all_operations(graph), values)
    made = (op.outputs[0] for op in all_operations(graph) if op.traits.creates == VARIABLE)
    if any(tensor.is_ref and tensor.known.resource not in values for tensor in made):
        # The usual passes may only follow `read_after_updates`, which a plan does.
        usual = default_pipeline().names()
        options = {
            **options,
            "passes": [p for p in options.get("passes") or () if p.name not in usual],
        }
    # An optional input is fetched, which keeps both its default and its name.
    optional = [t for t in _inputs(signatures) if not t.op.traits.is_placeholder]
    fed = [op for op in graph if op.traits.is_placeholder]
    kept = [tensor.name for tensor in (*_outputs(signatures), *optional)]  # folding replaces nodes
    result = optimize(graph, kept, fed, **verifying_on(context, options))
    return SignatureGraph(result, moved(signatures, lambda tensor: result.tensor(tensor.name)))
