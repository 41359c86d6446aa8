"""`ops.<Type>` for every declared op, with the inputs and attributes of `tf.raw_ops`.

Each subpackage is a family. A module is imported when one of its ops is first looked up.
"""

import typing as _typing  # a bare `Any` here would hide the op of that name

from graphrt.ir import registry as _registry


def __getattr__(op_type: str) -> _typing.Any:
    if op_type == "__all__":  # on demand, since listing the ops imports every family
        return __dir__()
    if not op_type[:1].isupper():
        raise AttributeError(f"graphrt.ops has no op {op_type!r}")
    from graphrt.ops import wrappers

    if _registry.find(op_type) is None:
        raise AttributeError(wrappers.no_such_op(op_type))
    function = globals()[op_type] = wrappers.op_function(_registry.op_def(op_type))
    return function


def __dir__() -> list[str]:
    return [op_type for op_type in _registry.op_types() if not op_type.startswith("_")]
