"""Build, load, optimize and run dataflow graphs."""

import typing as _typing

# isort: split
from graphrt import _kernels as _kernels  # now, since threadpoolctl limits only what is loaded
from graphrt import deferring as _deferring
from graphrt import errors, limits
from graphrt import wiring as _wiring
from graphrt.ir import dtypes as _dtypes
from graphrt.ir.dtypes import (
    DType,
    bfloat16,
    complex64,
    complex128,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    qint8,
    qint16,
    qint32,
    quint8,
    quint16,
    resource,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)
from graphrt.version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from graphrt import distributed as distributed
    from graphrt import eager, fs, monitoring, ops, optimizers, train
    from graphrt.autodiff.custom import custom_gradient
    from graphrt.autodiff.graphs import gradients
    from graphrt.backends.interface import Accelerator, DeviceKernel
    from graphrt.backends.registry import load_pluggable_device_library, plugin_include_dir
    from graphrt.builder.attributes import (
        SetAttrBool,
        SetAttrBoolList,
        SetAttrFloat,
        SetAttrFloatList,
        SetAttrFuncName,
        SetAttrFuncNameList,
        SetAttrInt,
        SetAttrIntList,
        SetAttrShape,
        SetAttrShapeList,
        SetAttrString,
        SetAttrStringList,
        SetAttrTensor,
        SetAttrTensorList,
        SetAttrType,
        SetAttrTypeList,
    )
    from graphrt.builder.branches import cond
    from graphrt.builder.functions import GraphToFunction
    from graphrt.builder.loops import AbortWhile, FinishWhile, NewWhile, while_loop
    from graphrt.builder.operation import (
        AddControlInput,
        AddInput,
        AddInputList,
        FinishOperation,
        NewOperation,
        SetDevice,
    )
    from graphrt.builder.scopes import control_dependencies, device
    from graphrt.builder.sources import Variable, constant, placeholder
    from graphrt.eager.device_table import list_devices
    from graphrt.eager.dlpack_import import from_dlpack
    from graphrt.eager.functions import function
    from graphrt.eager.specs import TensorSpec
    from graphrt.eager.tape import GradientTape
    from graphrt.formats.checkpoint.opening import CheckpointReader
    from graphrt.formats.graphdef.importing import GraphImportGraphDef, GraphToGraphDef
    from graphrt.formats.graphdef.saving import save_graph
    from graphrt.formats.models import load_graph
    from graphrt.ir.graph import Function, Graph, Operation, Tensor
    from graphrt.ir.indexed_slices import IndexedSlices
    from graphrt.ir.registry import op_def
    from graphrt.ir.shape import Shape
    from graphrt.optimizers import optimize
    from graphrt.runtime.batching import Batcher
    from graphrt.runtime.compiled import load_compiled
    from graphrt.runtime.exporting import save_saved_model
    from graphrt.runtime.freezing import freeze
    from graphrt.runtime.saved_model import load_saved_model
    from graphrt.runtime.session import Session

_wiring.connect()

bool = _dtypes.bool_

# Also public: `bool`, which would hide the built-in, and `distributed`, which needs Dask.
__all__ = [
    "AbortWhile",
    "Accelerator",
    "AddControlInput",
    "AddInput",
    "AddInputList",
    "Batcher",
    "CheckpointReader",
    "DType",
    "DeviceKernel",
    "FinishOperation",
    "FinishWhile",
    "Function",
    "GradientTape",
    "Graph",
    "GraphImportGraphDef",
    "GraphToFunction",
    "GraphToGraphDef",
    "IndexedSlices",
    "NewOperation",
    "NewWhile",
    "Operation",
    "Session",
    "SetAttrBool",
    "SetAttrBoolList",
    "SetAttrFloat",
    "SetAttrFloatList",
    "SetAttrFuncName",
    "SetAttrFuncNameList",
    "SetAttrInt",
    "SetAttrIntList",
    "SetAttrShape",
    "SetAttrShapeList",
    "SetAttrString",
    "SetAttrStringList",
    "SetAttrTensor",
    "SetAttrTensorList",
    "SetAttrType",
    "SetAttrTypeList",
    "SetDevice",
    "Shape",
    "Tensor",
    "TensorSpec",
    "Variable",
    "bfloat16",
    "complex64",
    "complex128",
    "cond",
    "constant",
    "control_dependencies",
    "custom_gradient",
    "device",
    "eager",
    "errors",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "freeze",
    "from_dlpack",
    "fs",
    "function",
    "gradients",
    "int8",
    "int16",
    "int32",
    "int64",
    "limits",
    "list_devices",
    "load_compiled",
    "load_graph",
    "load_pluggable_device_library",
    "load_saved_model",
    "monitoring",
    "op_def",
    "ops",
    "optimize",
    "optimizers",
    "placeholder",
    "plugin_include_dir",
    "qint8",
    "qint16",
    "qint32",
    "quint8",
    "quint16",
    "resource",
    "save_graph",
    "save_saved_model",
    "string",
    "train",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "variant",
    "while_loop",
]

if not _typing.TYPE_CHECKING:
    __getattr__, _ = _deferring.attributes(
        globals(),
        {
            "graphrt.autodiff.custom": "custom_gradient",
            "graphrt.autodiff.graphs": "gradients",
            "graphrt.backends.interface": "Accelerator DeviceKernel",
            "graphrt.backends.registry": "load_pluggable_device_library plugin_include_dir",
            "graphrt.builder.attributes": (
                "SetAttrBool SetAttrBoolList SetAttrFloat SetAttrFloatList SetAttrFuncName "
                "SetAttrFuncNameList SetAttrInt SetAttrIntList SetAttrShape SetAttrShapeList "
                "SetAttrString SetAttrStringList SetAttrTensor SetAttrTensorList SetAttrType "
                "SetAttrTypeList "
            ),
            "graphrt.builder.branches": "cond",
            "graphrt.builder.functions": "GraphToFunction",
            "graphrt.builder.loops": "AbortWhile FinishWhile NewWhile while_loop",
            "graphrt.builder.operation": (
                "AddControlInput AddInput AddInputList FinishOperation NewOperation SetDevice "
            ),
            "graphrt.builder.scopes": "control_dependencies device",
            "graphrt.builder.sources": "Variable constant placeholder",
            "graphrt.distributed": "",
            "graphrt.eager": "",
            "graphrt.eager.device_table": "list_devices",
            "graphrt.eager.dlpack_import": "from_dlpack",
            "graphrt.eager.functions": "function",
            "graphrt.eager.specs": "TensorSpec",
            "graphrt.eager.tape": "GradientTape",
            "graphrt.formats.checkpoint.opening": "CheckpointReader",
            "graphrt.formats.graphdef.importing": "GraphImportGraphDef GraphToGraphDef",
            "graphrt.formats.graphdef.saving": "save_graph",
            "graphrt.formats.models": "load_graph",
            "graphrt.fs": "",
            "graphrt.ir.graph": "Function Graph Operation Tensor",
            "graphrt.ir.indexed_slices": "IndexedSlices",
            "graphrt.ir.registry": "op_def",
            "graphrt.ir.shape": "Shape",
            "graphrt.monitoring": "",
            "graphrt.ops": "",
            "graphrt.optimizers": "",
            "graphrt.optimizers.driver": "optimize",
            "graphrt.runtime.batching": "Batcher",
            "graphrt.runtime.compiled": "load_compiled",
            "graphrt.runtime.exporting": "save_saved_model",
            "graphrt.runtime.freezing": "freeze",
            "graphrt.runtime.saved_model": "load_saved_model",
            "graphrt.runtime.session": "Session",
            "graphrt.train": "",
        },
    )


def __dir__() -> list[str]:
    return [*__all__, "bool"]
