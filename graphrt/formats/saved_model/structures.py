"""The nested arguments and results of saved functions, with a spec in place of each tensor."""

from __future__ import annotations

import collections
import dataclasses
import inspect
from typing import Any

from graphrt.errors import UnimplementedError
from graphrt.formats.protobuf import tensors
from graphrt.formats.protobuf.schema import Message
from graphrt.formats.saved_model.messages import OBJECTS
from graphrt.fs.failures import corrupt
from graphrt.ir.dtypes import DType, int64
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape

PLAIN, RAGGED, SPARSE = "plain", "ragged", "sparse"


@dataclasses.dataclass(frozen=True)
class Spec:
    """`parts` are the tensors that a function takes or gives for it."""

    kind: str
    name: str
    dtype: DType
    shape: Shape
    parts: tuple[Known, ...]

    def __repr__(self) -> str:
        return f"{self.kind} {self.dtype}{self.shape}".removeprefix(f"{PLAIN} ")


def decode(message: Message) -> Any:
    kind = message.WhichOneof("kind")
    value: Any = getattr(message, kind) if kind else None
    match kind:
        case None | "none_value":
            return None
        case "list_value":
            return [decode(item) for item in value.values]
        case "tuple_value":
            return tuple(decode(item) for item in value.values)
        case "dict_value":
            return {key: decode(item) for key, item in sorted(value.fields.items())}
        case "named_tuple_value":
            fields = {pair.key: decode(pair.value) for pair in value.values}
            return collections.namedtuple("Fields", fields, rename=True)(*fields.values())  # type: ignore[misc, call-arg]
        case "tensor_shape_value":
            return tensors.decode_shape(value)
        case "tensor_dtype_value":
            return tensors.decode_dtype(value)
        case "tensor_value" | "numpy_value":
            return tensors.decode_tensor(value)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            dtype, shape = tensors.decode_dtype(value.dtype), tensors.decode_shape(value.shape)
            return Spec(PLAIN, value.name, dtype, shape, (Known(dtype, shape),))
        case "type_spec_value":
            return _composite(value.type_spec_class_name, decode(value.type_state))
    return value


def encode(value: Any) -> Message:
    """Of what we write: lists, tuples and dicts of specs, each given as its message."""
    message = OBJECTS.Structure()
    match value:
        case None:
            message.none_value.SetInParent()
        case Shape():
            message.tensor_shape_value.SetInParent()
            tensors.encode_shape(value, message.tensor_shape_value)
        case DType():
            message.tensor_dtype_value = value.number
        case dict():
            message.dict_value.SetInParent()
            for key, item in value.items():
                message.dict_value.fields[key].CopyFrom(encode(item))
        case list() | tuple():
            items = message.list_value if isinstance(value, list) else message.tuple_value
            items.SetInParent()
            items.values.extend(map(encode, value))
        case _:
            return value
    return message


def _composite(class_name: str, state: Any) -> Spec:
    match class_name, state:
        case "SparseTensorSpec", (Shape() as shape, DType() as dtype):
            indices, sizes = Known(int64, Shape([None, shape.rank])), Shape([shape.rank])
            parts = indices, Known(dtype, Shape([None])), Known(int64, sizes)
            return Spec(SPARSE, "", dtype, shape, parts)
        case "RaggedTensorSpec", (Shape() as shape, DType() as dtype, int(rank), DType() as index):
            if not 0 <= rank < 256:
                raise corrupt(f"a ragged tensor in it has {rank} ragged axes")
            values = Known(dtype, Shape([None]) + shape[rank + 1 :])
            return Spec(RAGGED, "", dtype, shape, (values, *[Known(index, Shape([None]))] * rank))
    raise UnimplementedError(
        f"the function takes or gives a {class_name!r}.",
        "export it with plain, ragged or sparse tensors.",
    )


def parameters_of(spec: Message) -> inspect.Signature:
    """Those of the Python function that was traced."""
    found, kinds = decode(spec.fullargspec), inspect.Parameter
    if found is None:
        anything = kinds("args", kinds.VAR_POSITIONAL), kinds("kwargs", kinds.VAR_KEYWORD)
        return inspect.Signature(anything)
    try:
        defaults = dict(zip(found.args[::-1], (found.defaults or ())[::-1], strict=False))
        defaults |= found.kwonlydefaults or {}
        listed = [
            *((name, kinds.POSITIONAL_OR_KEYWORD) for name in found.args[spec.is_method :]),
            (found.varargs, kinds.VAR_POSITIONAL),
            *((name, kinds.KEYWORD_ONLY) for name in found.kwonlyargs),
            (found.varkw, kinds.VAR_KEYWORD),
        ]
        return inspect.Signature(
            [kinds(n, kind, default=defaults.get(n, kinds.empty)) for n, kind in listed if n]
        )
    except (AttributeError, TypeError, ValueError):
        raise corrupt("a function's parameters in it are malformed") from None
