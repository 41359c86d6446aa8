"""Makes a graph one that TensorFlow takes, with the same answers; or names the node that is not."""

from __future__ import annotations

import functools
import itertools
import re

from graphrt.errors import Error, InvalidArgumentError, UnimplementedError
from graphrt.formats.graphdef.shared_names import FIRST_NAME, rename_colocations
from graphrt.formats.saved_model import rewrites, tensorflow_ops
from graphrt.formats.saved_model.contents import Contents
from graphrt.formats.saved_model.editing import every_node, turn_into
from graphrt.formats.saved_model.savers import ASSET, STORED_AS, STORED_PART
from graphrt.ir import dtypes
from graphrt.ir.blame import name_node
from graphrt.ir.decomposing import make_call
from graphrt.ir.devices import parse_device
from graphrt.ir.dtypes import DType
from graphrt.ir.expansion import extent_of
from graphrt.ir.graph import Graph, Operation
from graphrt.ir.subgraph import called_functions
from graphrt.ir.traits import BROADCAST
from graphrt.ir.walk import ancestors

_OUR_NOTES = (ASSET, FIRST_NAME, STORED_AS, STORED_PART, "_confined_to", "_unrecorded_by")
_OUR_GRADIENT_NOTES = ("_gradient_function", "_result_count")
_RETIRED = frozenset(tensorflow_ops.RETIRED.split())
_MOST_AXES_BROADCAST, _MOST_AXES_PADDED = 5, 6
_NAME = r"[A-Za-z0-9.][A-Za-z0-9_.\-/]*"


@functools.cache
def _kernels() -> dict[str, list[dict[str, int]]]:
    """For each op that has fewer, the dtypes that each kernel's attributes may have, as bits."""
    found: dict[str, list[dict[str, int]]] = {}
    for listed, op_types in tensorflow_ops.KERNELS.items():
        masks = (re.findall(r"(\w+)=(\w+)", kernel) for kernel in listed.split(", ") if kernel)
        kernels = [{name: int(bits, 16) for name, bits in pairs} for pairs in masks]
        found |= dict.fromkeys(op_types.split(), kernels)
    return found


def valid_name(text: str) -> str:
    if re.fullmatch(rf"{_NAME}(>{_NAME})*", text):
        return text
    return re.sub(r"[^A-Za-z0-9_.\-/]", "_", text).lstrip("_-/") or "unnamed"


def give_valid_names(graph: Graph) -> None:
    renamed: dict[str, str] = {}
    for op in every_node(graph):
        if (name := valid_name(op.name)) != op.name:
            name = op.graph.unique_name(name)
            renamed |= {op.name: name} if op.graph is graph else {}
            op.graph.rename(op, name)
    if renamed:
        rename_colocations(graph, renamed)


def make_portable(contents: Contents) -> None:
    graph, done = contents.graph, set()
    marked = [f for f in graph.functions.values() if f.attrs.get("_XlaMustCompile") is True]
    inner = called_functions([op for function in marked for op in function.graph])
    compiled = {function.graph for function in (*marked, *inner)}  # which need no kernels
    while waiting := [op for op in every_node(graph) if op not in done]:
        done.update(waiting)
        for op in waiting:
            _tidy(op)
            if op.type not in graph.functions and not (op.graph in compiled and _is_theirs(op)):
                _adapt(op, contents)
    for function in graph.functions.values():
        if any(op.traits.dataflow for op in function.graph):
            # TensorFlow would join all of its control outputs, across loop frames and branches.
            if not contents.meta:
                needed = ancestors(tensor.op for tensor in function.outputs)
                function.control_outputs = [op for op in function.roots() if op not in needed]
            function.drops_loose_effects = True
        function.changed()
    for function in graph.functions.values():
        if extent_of(function).recursing is not None:
            raise UnimplementedError(
                f"function {function.name!r} is recursive, which TensorFlow's loader refuses.",
                "write the recursion as a loop.",
            )


def _is_theirs(op: Operation) -> bool:
    return not op.type.startswith("_") and (op.definition is None or op.definition.is_built_in)


def _tidy(op: Operation) -> None:
    count = op.attrs.get("_result_count") if op.type == "IdentityN" else None
    if type(count) is int and not any(tensor.uses for tensor in op.outputs[count:]):
        # Differentiating has widened it, and the file's gradient is for the node as it was.
        op.outputs = op.outputs[:count]
        turn_into(op, op.type, op.inputs[:count], **op.attrs | {"T": op.attrs["T"][:count]})
    lacking = tensorflow_ops.LACKING_ATTRS.get(op.type, "").split()  # which are only hints
    for name in (*_OUR_NOTES, *_OUR_GRADIENT_NOTES, *lacking):
        if name in op.attrs:
            op.set_attr(name, None)  # which drops what was worked out from it
            del op.attrs[name]
    if op.device:  # a loader fails on any that its machine lacks
        try:
            is_cpu = parse_device(op.device).device_type == "CPU"
        except InvalidArgumentError:
            is_cpu = False
        op.device = "/device:CPU:0" * is_cpu


def _adapt(op: Operation, contents: Contents) -> None:
    definition, is_foreign = op.definition, op.type in contents.foreign_ops
    if definition is None or not definition.is_built_in:
        if not is_foreign:
            raise _refusal(
                op,
                "TensorFlow is not known to have this op.",
                "replace it, as by a pass, with built-in ops.",
            )
        return
    if not is_foreign:
        op.check_signature()
    is_too_old = op.type in _RETIRED
    if not is_too_old and _has_kernel(op.type, op.attrs):
        if not contents.meta:
            _check_axes(op)
            if op.traits.window_operation == "convolution":
                rewrites.split_groups(op)
        return
    for attrs in () if is_too_old else rewrites.widenings(op):
        if _has_kernel(op.type, attrs):
            return rewrites.widen(op, attrs)
    if is_foreign and (contents.meta or _kernels().get(op.type) == []):
        return  # the TensorFlow that wrote it, or its GPU, has what ours lacks
    if op.type in rewrites.SUCCESSORS:
        return rewrites.become(op, rewrites.SUCCESSORS[op.type](op))
    if op.traits.decompose:
        make_call(op)
        if op.type in op.graph.functions:
            return
    if is_too_old:
        raise _refusal(op, "TensorFlow has retired this op.", "use the one that replaced it.")
    if op.type.startswith("_"):
        raise _refusal(op, "only graphrt has this op.", "save the model without optimizing it.")
    if not (kernels := _kernels()[op.type]):
        raise _refusal(op, "TensorFlow has no CPU kernel for this op.", "use other ops.")
    names = sorted({name for kernel in kernels for name in kernel})
    given = ", ".join(f"{name}={op.attrs[name]}" for name in names)
    choices = (
        " and ".join(f"{name} in {_dtypes_of(bits)}" for name, bits in kernel.items())
        for kernel in kernels
    )
    raise _refusal(
        op,
        f"TensorFlow has no CPU kernel for it with {given}.",
        f"cast, so as to have {'; or '.join(choices)}.",
    )


def _dtypes_of(bits: int) -> list[DType]:
    return [dtypes.from_number(n) for n in range(bits.bit_length()) if bits >> n & 1]


def _has_kernel(op_type: str, attrs: rewrites.Attrs) -> bool:
    """It is taken to have one for a dtype that we only carry."""

    def fits(value: DType | list[DType], bits: int) -> bool:
        listed = value if isinstance(value, list) else [value]
        return all(dtype.kind == "?" or bits >> dtype.number & 1 for dtype in listed)

    kernels = _kernels().get(op_type, [{}])
    return any(all(fits(attrs[name], bits) for name, bits in k.items()) for k in kernels)


def _check_axes(op: Operation) -> None:
    """Its kernels are built for a few ranks. They join neighbouring axes that broadcast alike."""
    if op.traits.elementwise == BROADCAST and len(op.inputs) == 2:
        axes = itertools.zip_longest(*((t.shape.dims or ())[::-1] for t in op.inputs), fillvalue=1)
        kinds = ((a == 1, b == 1) for a, b in axes if (a, b) != (1, 1))
        if len(list(itertools.groupby(kinds))) > _MOST_AXES_BROADCAST:
            cause = f"TensorFlow broadcasts over at most {_MOST_AXES_BROADCAST} runs of axes."
            raise _refusal(op, cause, "reshape or tile its inputs first.")
    if op.traits.view_operation == "pad" and (op.inputs[0].shape.rank or 0) > _MOST_AXES_PADDED:
        cause = f"TensorFlow pads tensors of at most {_MOST_AXES_PADDED} axes."
        raise _refusal(op, cause, "merge some of the axes first.")


def _refusal(op: Operation, cause: str, fix: str) -> Error:
    error = UnimplementedError(f"it cannot be saved: {cause}", fix)
    owners = (f for f in op.graph.functions.values() if f.graph is op.graph)
    error.details += [f"in function {function.name!r}" for function in owners]
    return name_node(error, op.name, op.type)


def drop_default_attrs(graph: Graph) -> None:
    """So that an older server loads it. Afterwards the graph can only be encoded."""
    for op in every_node(graph):
        if op.definition is None or not op.definition.is_built_in:
            continue
        arguments = *op.definition.inputs, *op.definition.outputs
        kept = {"shared_name", *(arg.number_attr for arg in arguments)}
        for name, attr in op.definition.attrs.items():
            is_plain = attr.type in ("bool", "int", "string", "list(int)", "list(string)")
            if is_plain and name not in kept and op.attrs.get(name, ()) == attr.default:
                del op.attrs[name]
