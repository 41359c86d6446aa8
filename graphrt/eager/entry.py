"""What lower packages ask of eager execution: `ir.dispatch.Eager`."""

from contextlib import AbstractContextManager

from graphrt.eager.execution import to_eager as to_eager
from graphrt.eager.recording import attach_gradient as attach_gradient


def variable_type() -> type:
    from graphrt.eager.variables import EagerVariable  # not before, to keep the first op quick

    return EagerVariable


def model_type() -> type:
    from graphrt.eager.models import EagerModel

    return EagerModel


def saving() -> AbstractContextManager[None]:
    from graphrt.eager.checkpoints import after_earlier_ops

    return after_earlier_ops("save")
