"""Other nodes with just the same results, for those that TensorFlow has no kernel for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.formats.saved_model.editing import add_node, turn_into
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Operation, Tensor

Attrs = Mapping[str, Any]

_OF_ELEMENTS = ("T", "Ta", "Tb", "Tout", "dtype")  # the others are of indices, sizes and seeds


def widenings(op: Operation) -> Iterator[Attrs]:
    """Attributes with wider dtypes, for which its results, cast back, are just the same."""
    if op.has_effects:
        return
    assert op.definition is not None
    types = {n: v for n, v in op.attrs.items() if n in op.definition.attrs and type(v) is DType}
    for wide in (dtypes.float32, dtypes.int32, dtypes.int64):
        names = [name for name, dtype in types.items() if _is_exact(op, name, dtype, wide)]
        for chosen in (*([name] for name in names), names):
            yield op.attrs | dict.fromkeys(chosen, wide)


def _is_exact(op: Operation, name: str, dtype: DType, wide: DType) -> bool:
    traits = op.traits
    if wide.is_floating:
        is_of_input = op.definition is not None and name in op.definition.inferred_attrs()
        is_widened = op.declared.widen_half and (is_of_input or traits.is_contraction)
        return dtype in dtypes.HALF and (is_widened or traits.moves_data)
    if not (dtype.is_integer or (dtype is dtypes.bool_ and traits.moves_data)):
        return False
    # Sums and products have the same low bits at any width, and so does a seed.
    wraps = traits.is_contraction or traits.is_arithmetic or name == "Tseed"
    if wraps and (dtype.itemsize < wide.itemsize or dtype.itemsize == wide.itemsize == 8):
        return True
    keeps_values = name not in _OF_ELEMENTS or traits.moves_data or traits.elementwise
    return dtype.itemsize < wide.itemsize and bool(keeps_values)


def widen(op: Operation, attrs: Attrs) -> None:
    assert op.definition is not None

    wanted = (dtype for _, dtype in op.definition.flat_inputs(attrs))
    inputs = list(map(_cast, op.inputs, wanted))
    wide = add_node(op.graph, op.type, inputs, f"{op.name}/wide", op.control_inputs, **attrs)
    become(op, wide.outputs)


def _cast(tensor: Tensor, dtype: DType) -> Tensor:
    if tensor.dtype is dtype:
        return tensor
    kinds = {"SrcT": tensor.dtype, "DstT": dtype}
    return add_node(tensor.graph, "Cast", [tensor], f"{tensor.op.name}/Cast", **kinds).outputs[0]


def become(op: Operation, results: Sequence[Tensor]) -> None:
    """Have the node give `results`, in the dtypes that it had."""
    kinds = [tensor.dtype for tensor in op.outputs]
    turn_into(op, "IdentityN", list(map(_cast, results, kinds)), T=kinds)


def _top_k(op: Operation) -> list[Tensor]:
    inputs = [*op.inputs, _constant(op, op.attrs["k"], dtypes.int32)]
    attrs = {name: op.attrs[name] for name in ("T", "sorted")}
    return add_node(op.graph, "TopKV2", inputs, op.name, **attrs).outputs


def _normalized(op: Operation) -> list[Tensor]:
    dtype = dtypes.float32 if op.attrs["T"] in dtypes.HALF else op.attrs["T"]
    x, mean, variance, beta, gamma = (_cast(tensor, dtype) for tensor in op.inputs)

    def apply(op_type: str, *inputs: Tensor) -> Tensor:
        return add_node(op.graph, op_type, inputs, f"{op.name}/{op_type}", T=dtype).outputs[0]

    spread = apply(
        "Sqrt", apply("AddV2", variance, _constant(op, op.attrs["variance_epsilon"], dtype))
    )
    scale = gamma if op.attrs["scale_after_normalization"] else _constant(op, 1, dtype)
    return [
        apply("AddV2", apply("Mul", apply("Sub", x, mean), apply("RealDiv", scale, spread)), beta)
    ]


def split_groups(op: Operation) -> None:
    """If it is a convolution of volumes in groups, have it run one for each."""
    image, weights = (tensor.shape for tensor in op.inputs)
    if len(op.attrs["strides"]) != 5 or op.attrs["data_format"] != "NDHWC":
        return
    if not (image[-1] and weights[-2]) or (count := image[-1] // weights[-2]) < 2:
        return
    graph, kind, axis = op.graph, op.attrs["T"], _constant(op, 4, dtypes.int32)
    parts = (
        add_node(
            graph, "Split", [axis, tensor], f"{op.name}/Split", T=kind, num_split=count
        ).outputs
        for tensor in op.inputs
    )
    attrs = {name: value for name, value in op.attrs.items() if not name.startswith("_")}
    groups = [
        add_node(graph, op.type, pair, op.name, **attrs).outputs[0]
        for pair in zip(*parts, strict=True)
    ]
    become(op, add_node(graph, "ConcatV2", [*groups, axis], op.name, T=kind, N=count).outputs)


def _constant(op: Operation, value: float, dtype: DType) -> Tensor:
    constant = op.graph.add_constant(np.array(value, dtype.numpy), f"{op.name}/Const")
    constant.op.add_control_input(op.inputs[0].op)  # which keeps it in the node's loop frame
    return constant


# For the retired ops that old frozen models still have.
SUCCESSORS = {"TopK": _top_k, "BatchNormWithGlobalNormalization": _normalized}
