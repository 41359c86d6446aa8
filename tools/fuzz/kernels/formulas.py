"""The op types that have a formula, with the dtypes in which the CPU runs each."""

import contextlib

import graphrt as rt
from graphrt import ops
from graphrt.backends.cpu.target import CPU
from graphrt.ir import dtypes, registry
from graphrt.lowering.lower import lower

_OF_COMPLEX = {"Complex", "Conj", "Real", "Imag", "Angle", "ComplexAbs"}  # see signals.py


def _runs_natively(definition, dtype):
    attrs = {"DstT": rt.float32} if "DstT" in definition.attrs else {}
    attrs |= {"is_training": False} if "is_training" in definition.attrs else {}
    with rt.Graph(), contextlib.suppress(rt.errors.InvalidArgumentError):
        inputs = []
        for arg in definition.inputs:
            x = rt.placeholder(arg.type or (rt.float32 if arg.type_attr == "U" else dtype), None)
            inputs.append([x] if arg.is_list else x)
        made = getattr(ops, definition.name)(*inputs, **attrs)
        node = (made[0] if isinstance(made, tuple | list) else made).op
        is_of_dtype = node.attrs.get("T", node.inputs[0].dtype) is dtype
        return is_of_dtype and lower(node, CPU) is not None
    return False


FORMULAS = {
    definition.name: [d for d in (*dtypes.REAL, rt.bool) if _runs_natively(definition, d)]
    for definition in map(registry.op_def, registry.op_types())
    if definition.is_built_in and definition.traits.formula and definition.name not in _OF_COMPLEX
}
