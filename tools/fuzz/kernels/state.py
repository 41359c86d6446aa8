"""Cases for variables and their updates, lists, TensorArrays and stacks."""

import numpy as np

import graphrt as rt
from graphrt.ir.dtypes import as_dtype
from graphrt.ir.shape import UNKNOWN
from tools.fuzz.kernels.draws import (
    DTYPES,
    NUMBERS,
    chance,
    data,
    ints,
    number,
    pick,
    positive,
    shape,
    small,
)
from tools.fuzz.kernels.nodes import Case, Node

_RULES = ["GradientDescent", "Momentum", "KerasMomentum", "Adam", "RMSProp", "Adagrad", "AdagradV2"]
_FORMS = ["Resource", "", "ResourceSparse", "Sparse"]
_STEPS = [f"{f}Apply{r}" for f in _FORMS for r in _RULES if hasattr(rt.ops, f"{f}Apply{r}")]


class _Variable:
    def __init__(self, value, is_resource):
        self._dtype, self._is_resource = as_dtype(value.dtype), is_resource
        kind = "VarHandleOp" if is_resource else "VariableV2"
        self.handle = Node(kind, dtype=self._dtype, shape=UNKNOWN)
        assign = "AssignVariableOp" if is_resource else "Assign"
        self.start = Node(assign, self.handle, value, validate_shape=False)

    def read(self):
        if self._is_resource:
            return Node("ReadVariableOp", self.handle, dtype=self._dtype)
        return Node("RefIdentity", self.handle)


def optimizer_step(rng):
    op_type, dims = pick(rng, *_STEPS), shape(rng, 1, 2, 1)
    definition, rows = rt.op_def(op_type), ints(rng, rng.integers(dims[0], size=number(rng, 0, 5)))
    variables, inputs = [], []
    for argument in definition.inputs:
        if argument.is_ref or argument.type is rt.resource:
            variables.append(_Variable(positive(rng, dims), op_type.startswith("Resource")))
            inputs.append(variables[-1].handle)
        elif argument.name in ("grad", "delta"):
            inputs.append(small(rng, [len(rows), *dims[1:]] if "Sparse" in op_type else dims))
        else:
            inputs.append(rows if argument.name == "indices" else np.float32(pick(rng, 0.25, 0.5)))
    options = {n: chance(rng) for n in ("use_nesterov", "update_slots") if n in definition.attrs}
    step = Node(op_type, *inputs, **options)
    starts, reads = [v.start for v in variables], [v.read() for v in variables]
    return Case(*reads, effects=[*starts, step], tolerance=1e-4)


def variable_updates(rng):
    dims, dtype, is_resource = shape(rng, 1, 3, 1), pick(rng, *NUMBERS), chance(rng, 0.7)
    variable = _Variable(small(rng, dims, dtype), is_resource)
    handle, effects, results = variable.handle, [variable.start], []
    for _ in range(number(rng, 1, 3)):
        rows = ints(rng, rng.integers(dims[0], size=pick(rng, [], [0], [4], [2, 2])))
        if chance(rng, 0.3):
            name = "Assign" + pick(rng, "Add", "Sub") + "VariableOp" * is_resource
            effects.append(Node(name, handle, small(rng, dims, dtype)))
        else:
            name = "Resource" * is_resource + "Scatter" + pick(rng, "Update", "Add", "Sub")
            given = small(rng, pick(rng, [], *[[*rows.shape, *dims[1:]]] * 3), dtype)
            effects.append(Node(name, handle, rows, given))
        if is_resource and chance(rng):
            gathered = Node("ResourceGather", handle, rows, dtype=as_dtype(dtype))
            results.append(pick(rng, gathered, variable.read(), Node("VariableShape", handle)))
    return Case(*results, variable.read(), effects=effects, tolerance=1e-6)


_LIST_STEPS = ["push", "set", "get", "gather", "scatter", "zeros", "pop", "resize", "stack"]


def _element(rng):
    return pick(rng, [], [0], [2], [3, 5], [40, 130]), pick(rng, *DTYPES)


def tensor_list(rng):
    (dims, dtype), length = _element(rng), number(rng, 1, 4)
    typed = {"element_dtype": as_dtype(dtype)}
    spelled = ints(rng, pick(rng, -1, [pick(rng, size, -1) for size in dims], dims, dims))
    held = pick(
        rng,
        Node("TensorListReserve", spelled, np.int32(length), **typed),
        Node("TensorListFromTensor", data(rng, [length, *dims], dtype), spelled),
        Node("EmptyTensorList", spelled, np.int32(pick(rng, -1, 9)), **typed),
    )
    length, results, exact = 0 if held.op == "EmptyTensorList" else length, [], np.int32(dims)
    for _ in range(number(rng, 1, 6)):
        kind = pick(rng, *_LIST_STEPS) if length else "push"
        several = np.int32(rng.integers(max(length, 1), size=number(rng, 1, 3)))
        item, index = data(rng, dims, dtype), np.int32(number(rng, 0, max(length - 1, 0)))
        if kind == "push":
            held, length = Node("TensorListPushBack", held, item), length + 1
        elif kind == "set":
            held = Node(
                "TensorListSetItem", held, index, item, resize_if_index_out_of_bounds=chance(rng)
            )
        elif kind == "get":
            results.append(Node("TensorListGetItem", held, index, exact, **typed))
        elif kind == "gather":
            results.append(Node("TensorListGather", held, several, exact, **typed))
        elif kind == "scatter":
            rows = data(rng, [len(several), *dims], dtype)
            held = Node("TensorListScatterIntoExistingList", held, rows, several)
        elif kind == "zeros":
            held = Node("ZerosLike", held)
        elif kind == "pop":
            popped = Node("TensorListPopBack", held, exact, **typed)
            held, length = popped.output(0), length - 1
            results.append(popped.output(1))
        elif kind == "resize":
            length = number(rng, 0, 5)
            held = Node("TensorListResize", held, np.int32(length))
        else:
            results.append(Node("TensorListStack", held, exact, num_elements=length, **typed))
    results.append(Node("TensorListElementShape", held, shape_type=pick(rng, rt.int32, rt.int64)))
    return Case(
        *results, Node("TensorListLength", held), Node("TensorListStack", held, exact, **typed)
    )


def tensor_array(rng):
    (dims, dtype), length = _element(rng), number(rng, 1, 4)
    flags = ("dynamic_size", "clear_after_read", "identical_element_shapes")
    array = Node(
        "TensorArrayV3", np.int32(length), dtype=as_dtype(dtype), **{f: chance(rng) for f in flags}
    )
    handle, flow, written = array.output(0), array.output(1), np.int32(rng.permutation(length))
    for index in written:
        flow = Node("TensorArrayWriteV3", handle, index, data(rng, dims, dtype), flow)
    read = written[: number(rng, 1, length)]
    return Case(*(Node("TensorArrayReadV3", handle, i, flow, dtype=as_dtype(dtype)) for i in read))


def stack(rng):
    (dims, dtype), count = _element(rng), number(rng, 1, 4)
    handle = Node("StackV2", np.int32(pick(rng, -1, count)), elem_type=as_dtype(dtype))
    pushes = [Node("StackPushV2", handle, data(rng, dims, dtype)) for _ in range(count)]
    pops = [Node("StackPopV2", handle, elem_type=as_dtype(dtype)) for _ in range(count)]
    return Case(*pops[: number(rng, 1, count)], effects=pushes)


DRAWS = [*[optimizer_step, variable_updates, tensor_list] * 3, tensor_array, stack]
