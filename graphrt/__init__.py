"""Build, load, optimize and run dataflow graphs."""

import importlib as _importlib
import typing as _typing

from graphrt import errors, fs, limits, ops
from graphrt import wiring as _wiring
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
from graphrt.formats import load_graph, save_graph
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
    resource,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)
from graphrt.ir.function import Function
from graphrt.ir.graph import Graph
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.nodes import Operation, Tensor
from graphrt.ir.registry import op_def
from graphrt.ir.shape import Shape
from graphrt.runtime.session import Session
from graphrt.version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from graphrt import distributed as distributed
    from graphrt import eager, monitoring, optimizers
    from graphrt.autodiff.custom import custom_gradient
    from graphrt.autodiff.graphs import gradients
    from graphrt.backends.interface import Accelerator, DeviceKernel
    from graphrt.backends.registry import load_pluggable_device_library, plugin_include_dir
    from graphrt.eager.device_table import list_devices
    from graphrt.eager.dlpack_import import from_dlpack
    from graphrt.eager.functions import function
    from graphrt.eager.specs import TensorSpec
    from graphrt.eager.tape import GradientTape
    from graphrt.formats import CheckpointReader
    from graphrt.formats.graphdef.importing import GraphImportGraphDef, GraphToGraphDef
    from graphrt.optimizers import optimize
    from graphrt.runtime.freezing import freeze
    from graphrt.runtime.saved_model import load_saved_model

_wiring.connect()

bool = _dtypes.bool_

# Also public: `bool`, which would hide the built-in, and `distributed`, which needs Dask.
__all__ = [
    "AbortWhile",
    "Accelerator",
    "AddControlInput",
    "AddInput",
    "AddInputList",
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
    "resource",
    "save_graph",
    "string",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "variant",
    "while_loop",
]

# Imported on first use, to keep `import graphrt` quick.
_HOMES = {
    "Accelerator": "graphrt.backends.interface",
    "CheckpointReader": "graphrt.formats",
    "DeviceKernel": "graphrt.backends.interface",
    "GradientTape": "graphrt.eager.tape",
    "GraphImportGraphDef": "graphrt.formats.graphdef.importing",
    "GraphToGraphDef": "graphrt.formats.graphdef.importing",
    "TensorSpec": "graphrt.eager.specs",
    "custom_gradient": "graphrt.autodiff.custom",
    "freeze": "graphrt.runtime.freezing",
    "from_dlpack": "graphrt.eager.dlpack_import",
    "function": "graphrt.eager.functions",
    "gradients": "graphrt.autodiff.graphs",
    "list_devices": "graphrt.eager.device_table",
    "load_pluggable_device_library": "graphrt.backends.registry",
    "load_saved_model": "graphrt.runtime.saved_model",
    "optimize": "graphrt.optimizers",
    "plugin_include_dir": "graphrt.backends.registry",
}


def __getattr__(name: str) -> _typing.Any:
    if name in ("distributed", "eager", "monitoring", "optimizers"):
        return _importlib.import_module(f"graphrt.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'graphrt' has no attribute {name!r}")
    found = globals()[name] = getattr(_wiring.load(_HOMES[name]), name)
    return found


def __dir__() -> list[str]:
    return [*__all__, "bool"]
