"""The op in which JAX exports a whole program."""

from __future__ import annotations

from typing import Any

from graphrt.errors import InvalidArgumentError
from graphrt.ir.attrs import FuncRef
from graphrt.ir.declare import op
from graphrt.ir.decomposing import Decomposed
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape


@op("XlaCallModule", inputs="args: Tin", outputs="output: Tout", stateful=True)
class XlaCallModule(Decomposed):
    """Calls the function `main` of a StableHLO module; see [JAX](jax.md)."""

    fails_early = True

    version: int
    module: str
    Sout: list[Shape]
    Tout: list[DType]
    Tin: list[DType]
    dim_args_spec: list[str] = []
    platforms: list[str] = []
    function_list: list[FuncRef] = []
    has_token_input_output: bool = False
    disabled_checks: list[str] = []
    use_shardy_partitioner: bool = False

    def shape(self, args: list[Known]) -> list[Shape]:
        if len(self.Sout) != len(self.Tout):
            raise InvalidArgumentError(
                f"it states {len(self.Sout)} shapes for {len(self.Tout)} results.",
                "export the model again.",
            )
        return self.Sout

    def decompose(self, args: list[Tensor]) -> Any:
        from graphrt.ops.xla._translation import translate

        return translate(self, args)
