"""Builds a StableHLO module's `main` from ordinary ops, with its functions in line."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from graphrt import limits, ops
from graphrt.builder.apply import current_graph
from graphrt.builder.branches import cond
from graphrt.builder.loops import while_loop
from graphrt.builder.scopes import control_dependencies
from graphrt.errors import Error, InvalidArgumentError, UnimplementedError, printable
from graphrt.formats.stablehlo.bytecode import Instruction, Module, Region, read_module
from graphrt.formats.stablehlo.cursor import damaged
from graphrt.formats.stablehlo.vhlo import ATTRIBUTES, TOKEN, TensorType
from graphrt.ir import deadline, decomposing
from graphrt.ir.graph import Operation, Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ops.xla._custom_calls import CUSTOM_CALLS
from graphrt.ops.xla._instructions import INSTRUCTIONS, LAZY, Use
from graphrt.ops.xla._shapes import constant, only_value
from graphrt.ops.xla._values import Stretched, Value, whole

_OLDEST_VERSION, _NEWEST_VERSION = 5, 10  # of the calling convention
_PASSING_ON = ("sdy.sharding_constraint", "sdy.reshard", "builtin.unrealized_conversion_cast")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, StopIteration)

Scope = dict[int, Value]


def translate(call: Any, args: list[Tensor]) -> list[Tensor]:
    """`call` is the declaration of an XlaCallModule."""
    module = read_module(call.module.encode("utf-8", "surrogateescape"))
    translator = _Translator(module, [call.library.get(ref.name) for ref in call.function_list])
    if not _OLDEST_VERSION <= call.version <= _NEWEST_VERSION:
        translator.lacking[f"version {call.version} of XlaCallModule"] = None
    platforms, results = [name.upper() for name in call.platforms], []
    try:
        results = translator.main(
            args, platforms.index("CPU") if "CPU" in platforms else 0, len(platforms) > 1
        )
    except UnimplementedError as error:
        translator.lacking[error.cause] = None
    except Error:
        if not translator.lacking:
            raise
    except _MALFORMED as fault:  # the reader checks the bytes, but not that each op makes sense
        raise damaged(f"an op in it is malformed ({fault!r:.100})") from None
    if translator.lacking:
        names = ", ".join(map(printable, translator.lacking))
        raise UnimplementedError(
            f"its StableHLO module needs what graphrt lacks: {names}.",
            "export it for the CPU without those; docs/jax.md lists what runs.",
        )
    if [result.dtype for result in results] != call.Tout:
        raise damaged("its results are not those that the node states")
    return results


class _Translator:
    def __init__(self, module: Module, tf_functions: list[Any]) -> None:
        self._module, self._tf_functions = module, tf_functions
        self.lacking: dict[str, None] = {}
        self._assertions: list[Operation] = []
        self._depth = self._count = 0
        self._on_arrays = 0  # how many of the open regions are of scalars, but are given arrays
        self._most = min(limits.current().nodes, limits.planning().added_nodes)

    def main(self, args: list[Tensor], platform: int, takes_platform: bool) -> list[Tensor]:
        body = self._function("main")
        types = list(map(self._module.tables.type, body.types))
        given = [constant(platform, types[0].dtype)] if takes_platform else []
        given += args
        wanted = [stated for stated in types if stated != TOKEN]
        if [stated.dtype for stated in wanted] != [tensor.dtype for tensor in given]:
            raise InvalidArgumentError(
                f"its module takes {[t.dtype for t in wanted]}, "
                f"but is given {[t.dtype for t in given]}.",
                "export the model again.",
            )
        rest = iter(given)
        values = [None if stated == TOKEN else _as_stated(next(rest), stated) for stated in types]
        return [whole(result) for result in self._run(body, values, {}) if result is not None]

    def _function(self, name: str) -> Region:
        if name not in self._module.functions:
            raise damaged(f"it lacks the function {name!r}")
        return self._module.functions[name]

    def _run(self, region: Region, arguments: Sequence[Value], outer: Scope) -> list[Value]:
        """Each value has a number of its own in the module, so regions can share `outer`."""
        if self._depth > limits.current().nesting:
            raise limits.exceeded("nesting", "its StableHLO module nests calls too deeply")
        outer.update(zip(region.arguments, arguments, strict=True))
        *body, last = region.instructions
        self._count += len(region.instructions)
        if self._count > self._most:
            raise limits.exceeded("added_nodes", "its StableHLO module has too many ops in line")
        self._depth += 1
        try:
            for instruction in deadline.checking(body):
                results = self._apply(instruction, [outer[n] for n in instruction.operands], outer)
                outer.update(zip(instruction.results, results, strict=True))
        finally:
            self._depth -= 1
        return [outer[number] for number in last.operands]

    def _apply(self, instruction: Instruction, values: list[Value], scope: Scope) -> list[Value]:
        if instruction.name in _PASSING_ON:
            return values
        name = instruction.name.removeprefix("vhlo.").rpartition("_v")[0]
        types = list(map(self._module.tables.type, instruction.types))
        regions = [functools.partial(self._run_whole, r, scope) for r in instruction.regions]
        use = Use(instruction.attrs, types, regions)
        try:
            if instruction.name not in ATTRIBUTES:
                raise UnimplementedError(instruction.name)
            if control := getattr(self, f"_on_{name}", None):
                found = control(use, *values)
            else:
                found = INSTRUCTIONS[name](use, *(values if name in LAZY else map(whole, values)))
        except UnimplementedError as error:  # stand-ins let the search for others go on
            self.lacking[error.cause] = None
            return list(map(_stand_in, types))
        results = found if type(found) is list else [found]
        return results if self._on_arrays else list(map(_as_stated, results, types))

    def _run_whole(self, region: Region, scope: Scope, arguments: list[Any]) -> list[Any]:
        """A function of scalars may be given arrays, whose shapes are then not those stated."""
        types = map(self._module.tables.type, region.types)
        is_scalar = any(
            isinstance(stated, TensorType) and not stated.dims and argument.shape.rank != 0
            for argument, stated in zip(arguments, types, strict=True)
        )
        self._on_arrays += is_scalar
        try:
            return list(map(whole, self._run(region, arguments, scope)))
        finally:
            self._on_arrays -= is_scalar

    def _on_call(self, use: Use, *values: Value) -> list[Value]:
        return self._run(self._function(use.attrs["callee"]), self._once_checked(values), {})

    def _once_checked(self, values: Sequence[Value]) -> list[Value]:
        """JAX's assertions on shapes come first, so that they fail before anything else does."""
        assertions, self._assertions = self._assertions, []
        with control_dependencies(assertions):
            is_open = [
                assertions and isinstance(v, Tensor) and not v.shape.is_fully_defined()
                for v in values
            ]
            return [
                ops.Identity(v) if waits else v for v, waits in zip(values, is_open, strict=True)
            ]

    def _on_composite(self, use: Use, *values: Value) -> Any:
        if known := CUSTOM_CALLS.get(use.attrs["name"]):
            return known(use._replace(attrs=use.attrs["composite_attributes"]), *map(whole, values))
        return self._run(self._function(use.attrs["decomposition"]), values, {})

    def _on_custom_call(self, use: Use, *values: Value) -> Any:
        target, tensors = use.attrs["call_target_name"], list(map(whole, values))
        if target == "shape_assertion":
            self._assert(tensors[0], use.attrs["error_message"], tensors[1:])
            return []
        if target == "tf.call_tf_function":
            function = self._tf_functions[use.attrs["tf.backend_config"]["called_index"]]
            results = iter(decomposing.apply(function, [t for t in tensors if t is not None]))
            return [None if stated == TOKEN else next(results) for stated in use.types]
        if target not in CUSTOM_CALLS:
            raise UnimplementedError(f"the custom call {target!r}")
        called = map(self._function, use.attrs["called_computations"])
        regions = [functools.partial(self._run_whole, region, {}) for region in called]
        return CUSTOM_CALLS[target](use._replace(regions=regions), *tensors)

    def _assert(self, holds: Tensor, message: str, sizes: list[Tensor]) -> None:
        def fail() -> Operation:
            first, *pieces = message.split("{")
            parts: list[Any] = [first.encode()]
            for number, closed, text in (piece.partition("}") for piece in pieces):
                is_size = number.isdecimal() and int(number) < len(sizes)
                parts += (
                    [ops.AsString(sizes[int(number)]), text.encode()]
                    if is_size
                    else [f"{{{number}{closed}{text}".encode()]
                )
            return ops.Assert(False, [ops.StringJoin(parts)])

        if not only_value(holds) and self._depth == 1:
            self._assertions.append(cond(holds, lambda: True, fail).op)
        elif not only_value(holds):
            cond(holds, lambda: True, fail)

    def _on_while(self, use: Use, *values: Value) -> list[Value]:
        structure = list(map(whole, values))
        test, step = use.regions

        def given(tensors: Sequence[Tensor]) -> list[Value]:
            return list(map(_as_stated, _with_tokens(structure, tensors), use.types))

        results = while_loop(
            lambda *tensors: test(given(tensors))[0],
            lambda *tensors: _without_tokens(step(given(tensors))),
            _without_tokens(structure),
        )
        return _with_tokens(structure, results)

    def _on_if(self, use: Use, holds: Value) -> list[Value]:
        return self._choose(use, holds, *(functools.partial(r, []) for r in use.regions))

    def _on_case(self, use: Use, index: Value) -> list[Value]:
        """An index that is out of range takes the last branch."""

        def from_branch(number: int) -> list[Value]:
            if number == len(use.regions) - 1:
                return use.regions[number]([])
            known = only_value(index)
            holds = ops.Equal(index, number) if known is None else bool(known == number)
            taken = functools.partial(use.regions[number], [])
            return self._choose(use, holds, taken, lambda: from_branch(number + 1))

        return from_branch(0)

    def _choose(self, use: Use, holds: Any, *branches: Callable[[], list[Value]]) -> list[Value]:
        """Where the choice is known, as that of the platform is, the others are not even read."""
        known = holds if isinstance(holds, bool) else only_value(holds)
        if known is not None:
            return branches[not known]()
        then, otherwise = (lambda b=b: _without_tokens(b()) for b in branches)
        found = cond(holds, then, otherwise)
        return _with_tokens(use.types, found if isinstance(found, list) else [])


def _leaves(types: Any) -> list[Any]:
    return [leaf for item in types for leaf in _leaves(item)] if type(types) is list else [types]


def _without_tokens(values: list[Value]) -> list[Tensor]:
    return [leaf for leaf in _leaves(values) if leaf is not None]


def _with_tokens(structure: Any, tensors: Any) -> Any:
    rest = iter(tensors)

    def fill(item: Any) -> Any:
        if type(item) is list:
            return list(map(fill, item))
        return None if item is None or item is TOKEN else next(rest)

    return fill(structure)


def _as_stated(value: Value, stated: Any) -> Value:
    """With the sizes that the module states, where inference has not found them."""
    if not isinstance(value, Tensor | Stretched) or not isinstance(stated, TensorType):
        return value
    tensor = value.tensor if isinstance(value, Stretched) else value
    if tensor.dtype is not stated.dtype:
        raise damaged(f"an op in it gives {tensor.dtype}, where it states {stated.dtype}")
    shape = Shape(stated.dims)
    is_known = isinstance(value, Stretched) or shape.relax(tensor.shape) == shape
    return value if is_known else ops.EnsureShape(tensor, shape=shape)


def _stand_in(stated: Any) -> Value:
    if not isinstance(stated, TensorType):
        return list(map(_stand_in, stated)) if type(stated) is list else None
    return current_graph().add_placeholder(Known(stated.dtype, Shape(stated.dims)), "lacking")
