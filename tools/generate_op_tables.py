"""Writes the files that are derived from the op registry. Run it after adding or changing an op."""

from __future__ import annotations

import textwrap
from pathlib import Path

from graphrt.backends.cpu.selection import by_family, native_op_types
from graphrt.ir import registry
from graphrt.ir.opdef import AttrDef, OpDef
from graphrt.ops.wrappers import parameter_name, settable_attrs

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "Written by tools/generate_op_tables.py; do not edit."
ANNOTATIONS = {"int": "int", "float": "float", "bool": "bool", "string": "str | bytes"}

STUB_HEADER = f"""\
# {NOTICE}
# ruff: noqa: E501
# fmt: off
import typing as _t
from collections.abc import Sequence as _List

from graphrt.ir.graph import Operation, Tensor

_Value: _t.TypeAlias = _t.Any  # a tensor, a variable, an array or Python data
_Result: _t.TypeAlias = Tensor | _t.Any

def __getattr__(op_type: str) -> _t.Callable[..., _t.Any]: ...  # ops that users declare
"""

DOC_HEADER = f"""\
<!-- {NOTICE} -->
# Ops

Each op is `graphrt.ops.<Type>`, with the arguments of `tf.raw_ops`; `graphrt.op_def(type)` gives
its signature.

| Runs as | Meaning |
| --- | --- |
| native | A kernel without the GIL. Dtypes and layouts that it lacks use the reference. |
| plan | Part of the plan itself: a jump, a slot or no instruction at all. |
| reference | NumPy, holding the GIL for that op alone. |

`graph-run MODEL --profile` shows which one each node of a model gets.

| Differs from TensorFlow | Here |
| --- | --- |
| `TopK` and `TopKV2` with NaN | \
NaN comes last, as in TensorFlow where `k` is 1. Elsewhere it has no fixed order there. |
| `MaxPool3D` with NaN | \
NaN is skipped. What TensorFlow does with it depends on its place, the channels and oneDNN. |
| `Cast` of a float that the integer type cannot hold | \
Undefined, but the same wherever it lies in the tensor. In TensorFlow the place matters. |
| 3-D convolutions and pools, `SAME`, with strides above the window | \
Windows start at 0, as in 2-D and as in TensorFlow with oneDNN. \
Without it, TensorFlow centres them. |
| JPEG | \
The same pixels, and the same bytes from encoding. With unusual chroma subsampling, \
or without simplejpeg (Python 3.15), the inverse DCT may be the other one: \
values then differ by 1 of 255 on average, and by about 5 at most. |
| `DecodeAndCropJpeg` | \
A crop of the whole image. TensorFlow's colours can differ in the window's outer columns. |
| The missing part of a truncated JPEG | \
With `try_recover_truncated`, it is grey. TensorFlow's is garbled. |
| A WebP given to `DecodeJpeg` or `DecodePng`; JPEG XL | \
The first has three axes, not four. The second is refused. |
| `FusedPadConv2D` and `FusedResizeAndPadConv2D` of a batch | \
Each image is convolved. TensorFlow can misread those after the first. |
| `Igamma`, `Igammac` and `Betainc` of large parameters | \
They stay accurate, and so do their gradients. |
| `PlaceholderWithDefault` or `LoopCond` given a value of the wrong shape | \
It is refused. TensorFlow passes the value on. |
| `BatchFunction`, `Batch` and `RemoteCall` | \
Each call runs at once, unpadded, where its node does. |
| Datasets | Elements are computed one by one, in order, when they are asked for. |
| Boosted trees | \
TensorFlow no longer has their kernels, so ours follow its source and were not compared. |
| Truncated normals with parameters | TensorFlow's values on one thread, but in half types. \
The gradients by mean and deviation are the true ones, which TensorFlow's are not. |
| `Eig` | \
A real matrix's eigenvalues may come in another order, and any eigenvector with another phase. |
| A list or a variable given to `Pack`, `Select` and the like | It is refused. |
| A 16-bit PNG with a gamma, decoded as grey | Values differ by up to 3. |
| `UnicodeScript` | The newest code points are of an unknown script. |
| Crosses of sparse rows that are out of order | They are refused. |
| `DecodeJSONExample` | The same message, but not always the same bytes. |
| `DecodeProtoV2` of a packed int32 as int64 | It keeps its sign. |
| Exact ties in `CTCBeamSearchDecoder` | The earlier prefix wins. |
| `ApproxTopK` without `aggregate_to_topk` | It gives as many as XLA does, not `k`. |

| Left out | Why |
| --- | --- |
| Input pipelines: named iterators, and datasets that shuffle, cache, interleave or read files; \
queues, staging areas and readers | They feed a model, and are not part of it. Feed their outputs. |
| Summaries and their writers, accumulators, candidate samplers, the growing of trees, SDCA, \
k-means' seeding, three rare optimizer steps, and the gradients of CSR, ragged-variant and \
batching ops | Only training uses them. |
| `PyFunc` and its kin, and session handles | \
They name objects of another process. |
| `CudnnRNN*`, `Nccl*`, TPU ops, `*FFTND`, `GenerateBoundingBoxProposals`, \
`MaxPoolGradGradWithArgmax` | TensorFlow cannot run them on a CPU either. \
Keras saves a plain twin of each cuDNN layer, which runs. |
| Fused `Quantized*With*`, `Quantized*And*` and `*PerChannel` ops | \
They are internal to oneDNN's rewrites. |
| `Save`, `Restore` and their slices | The loader reads single-file checkpoints itself. |
| `DecodeJxl`, `SparseMatrixSparseCholesky`, `SparseMatrixOrderingAMD`, and collectives \
other than those below | They have not been written. |
| Ops that TensorFlow has retired | It refuses them too, in all but the oldest graphs. |
"""


def by_module() -> dict[str, list[OpDef]]:
    """The built-in ops, under names such as "nn.pooling"."""
    found: dict[str, list[OpDef]] = {}
    for definition in map(registry.op_def, registry.op_types()):
        if (module := definition.declaration.__module__).startswith("graphrt.ops."):
            found.setdefault(module.removeprefix("graphrt.ops."), []).append(definition)
    return dict(sorted(found.items()))


def public(definitions: list[OpDef]) -> list[OpDef]:
    return [definition for definition in definitions if not definition.name.startswith("_")]


def index(what: str, variable: str, names: dict[str, list[str]]) -> str:
    lines = [f'"""The {what}. {NOTICE}"""', "", "# fmt: off", f"{variable} = {{"]
    for module, listed in names.items():
        rows = textwrap.wrap(" ".join(listed), 86)
        lines += [f'    "{module}":', "\n".join(f'        "{row} "' for row in rows) + ","]
    return "\n".join([*lines, "}", ""])


def attr_parameter(definition: OpDef, attr: AttrDef) -> str:
    is_list = attr.type.startswith("list(")
    annotation = ANNOTATIONS.get(attr.type[5:-1] if is_list else attr.type, "_t.Any")
    parameter = parameter_name(definition, attr.name)
    parameter += f": _List[{annotation}]" if is_list else f": {annotation}"
    if attr.default is None:
        return parameter
    is_literal = attr.type in ("int", "bool", "string")
    return f"{parameter} = {attr.default!r}" if is_literal else f"{parameter} = ..."


def stub_function(definition: OpDef) -> str:
    parameters = [
        f"{parameter_name(definition, arg.name)}: {'_List[_Value]' if arg.is_list else '_Value'}"
        for arg in definition.inputs
    ]
    parameters += [attr_parameter(definition, attr) for attr in settable_attrs(definition)]
    outputs = definition.outputs
    result = "Operation | _t.Any" if not outputs else "_t.Any"
    if len(outputs) == 1:
        result = "list[_Result]" if outputs[0].is_list else "_Result"
    listed = ", ".join([*parameters, "name: str | None = None"])
    return f"def {definition.name}({listed}) -> {result}:\n    {definition.summary!r}\n"


def stub() -> str:
    definitions = [d for listed in by_module().values() for d in public(listed)]
    return STUB_HEADER + "".join(map(stub_function, sorted(definitions, key=lambda d: d.name)))


def documentation() -> str:
    native = native_op_types()

    def is_native(d: OpDef) -> bool:
        traits = d.traits
        if traits.window_operation:
            return len(d.attrs["data_format"].default) == 4
        is_primitive = traits.formula or traits.is_contraction or traits.reduction_operation
        is_primitive = is_primitive or traits.segment_operation
        is_primitive = is_primitive or traits.normalization or traits.view_operation
        is_primitive = is_primitive or traits.resampling or traits.fourier_transform
        return bool(is_primitive) or d.name in native

    def is_planned(d: OpDef) -> bool:
        traits = d.traits
        is_flow = traits.passes_on or traits.control_flow or traits.dataflow
        return bool(is_flow) or traits.is_feedable or d.name in ("Const", "NoOp")

    lines = [DOC_HEADER]
    for module, definitions in by_module().items():
        rows = []
        for d in public(definitions):
            runs = "plan" if is_planned(d) else "native" if is_native(d) else "reference"
            summary = d.summary.replace("|", "\\|")
            rows.append(
                f"| `{d.name}` | {runs} | {'yes' if d.declaration.gradient else ''} | {summary} |"
            )
        if rows:
            title = module.rpartition(".")[2].replace("_", " ").capitalize()
            lines += [
                f"## {title}\n",
                "| Op | Runs as | Gradient | Result |",
                "| --- | --- | --- | --- |",
            ]
            lines += [*rows, ""]
    return "\n".join(lines)


def generated_files() -> dict[Path, str]:
    op_types = {module: [d.name for d in listed] for module, listed in by_module().items()}
    return {
        ROOT / "graphrt/ops/index.py": index("op types of each module", "MODULES", op_types),
        ROOT / "graphrt/backends/cpu/index.py": index(
            "kernels of each family", "FAMILIES", by_family()
        ),
        ROOT / "graphrt/ops/__init__.pyi": stub(),
        ROOT / "docs/ops.md": documentation(),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
