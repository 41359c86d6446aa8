"""A custom device that prints each op, and has another device run it."""

from collections.abc import Callable
from typing import Any

import graphrt as rt
from graphrt import ops
from graphrt.eager import EagerTensor


class LoggingDevice(rt.eager.Device):
    """The payload of each of its tensors is a tensor on the device `underlying`."""

    def __init__(self, underlying: str = "/cpu:0", log: Callable[[str], None] = print) -> None:
        self.underlying, self.log = underlying, log

    def copy_to(self, tensor: EagerTensor) -> EagerTensor:
        self.log(f"copy in {describe([tensor])}")
        return self.wrap(tensor.copy_to_device(self.underlying))

    def copy_from(self, tensor: EagerTensor) -> EagerTensor:
        self.log(f"copy out {describe([tensor])}")
        return tensor.payload

    def execute(self, op: Any, inputs: list[EagerTensor]) -> list[EagerTensor]:
        plain = [tensor.payload if tensor.device == self.name else tensor for tensor in inputs]
        outputs = rt.eager.execute_on(self.underlying, op, plain)
        self.log(f"{op.name}({describe(inputs)}) -> ({describe(outputs)})")
        return [self.wrap(tensor) for tensor in outputs]

    def delete(self) -> None:
        self.log("deleted")

    def wrap(self, tensor: EagerTensor) -> EagerTensor:
        return self.new_tensor(tensor, tensor.dtype, tensor.shape)


def describe(tensors: list[EagerTensor]) -> str:
    return ", ".join(f"{tensor.dtype}{tensor.shape}" for tensor in tensors)


@rt.function
def mean_square(y: rt.Tensor) -> rt.Tensor:
    return ops.Mean(y * y, [0, 1])


def main() -> None:
    rt.eager.register_custom_device("/device:LOGGER:0", LoggingDevice())
    with rt.device("/device:LOGGER:0"):
        weights = rt.Variable([[1.0], [2.0]])
        with rt.GradientTape() as tape:
            loss = mean_square(ops.MatMul(rt.constant([[3.0, 4.0]]), weights))
        gradient = tape.gradient(loss, weights)
    print("gradient", gradient.numpy().ravel())


if __name__ == "__main__":
    main()
