"""The scalar operations of ir/scalars.py as CUDA expressions, and terms as statements.

The operands are a, b and c. T is the type of the last, and U that in which T's sums wrap around.
An expression may set `failed`; see prelude.cuh.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt.backends.cuda.source import by_value, stored_type, typedefs
from graphrt.ir import dtypes
from graphrt.ir.scalars import Term
from graphrt.ir.walk import dependency_order

EXPRESSIONS = {
    "equal": "a == b",
    "not_equal": "a != b",
    "less": "a < b",
    "less_equal": "a <= b",
    "select": "a ? b : c",
    "neg": "-U(a)",
    "sign": "a > 0 ? T(1) : a < 0 ? T(-1) : a == 0 ? T(0) : a",
    "square": "U(a) * U(a)",
    "relu": "a <= 0 ? T(0) : a",
    "relu6": "a <= 0 ? T(0) : a > 6 ? T(6) : a",
    "add": "U(a) + U(b)",
    "sub": "U(a) - U(b)",
    "mul": "U(a) * U(b)",
    "max": "b > a || b != b ? b : a",
    "min": "b < a || b != b ? b : a",
    "at_least": "b > a ? b : a",
    "at_most": "b < a ? b : a",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
}
# Any other operation on floats is the function of its name.
_ON_FLOATS = EXPRESSIONS | {
    "abs": "fabs(a)",
    "round": "rint(a)",
    "div": "a / b",
    "mod": "fmod(a, b)",
    "floor_mod": "with_sign_of(fmod(a, b), b)",
    "softplus": "(a > 0 ? a : T(0)) + log1p(exp(-fabs(a)))",
    "leaky_relu": "a > 0 ? a : a * b",
    "to_int32": "whole32(a)",
    "to_int64": "whole64(a)",
    "to_uint64": "a < 0 ? u64(whole64(a)) : u64(a)",
}
_ON_INTEGERS = EXPRESSIONS | {
    "abs": "a < 0 ? -U(a) : U(a)",
    "div": "quotient(a, b, failed)",
    "mod": "rest(a, b, failed)",
    "floor_div": "U(quotient(a, b, failed)) - U(rounded_up(rest(a, b, failed), b))",
    "floor_mod": "with_sign_of(rest(a, b, failed), b)",
    "pow": "power(a, b, failed)",
    "left_shift": "U(a) << shift_count(b)",
    "right_shift": "a >> shift_count(b)",
}


class Statements(NamedTuple):
    """`text` goes from a lane of x0, x1 ... (the `operands`) and `constants` to `results`."""

    text: str
    results: list[str]
    operands: list[int]
    constants: dict[str, np.generic]
    can_fail: bool  # then it sets `*out_failure`


def statements_of(results: Sequence[Term]) -> Statements:
    names: dict[Term, str] = {}
    operands: list[int] = []
    constants: dict[str, np.generic] = {}
    lines = []
    for term in dependency_order(results, lambda term: term.args):
        kind, scope = stored_type(term.dtype.numpy), []
        if term.name == "operand":
            value = f"x{len(operands)}[lane]"
            operands.append(term.payload)
        elif term.name == "constant":
            value = f"c{len(constants)}"
            constants[value] = by_value(term.payload)
        else:
            value, scope = _expression(term), [typedefs(term.args[-1].dtype.numpy)]
            scope += [
                f"const auto {n} = {names[x]};" for n, x in zip("abc", term.args, strict=False)
            ]
        names[term] = name = f"v{len(names)}"
        lines.append(f"{kind} {name}; {{ {' '.join(scope)} {name} = {kind}({value}); }}")
    can_fail = any("failed" in line for line in lines)
    if can_fail:
        lines = ["bool failed = false;", *lines, "if (failed) *out_failure = true;"]
    return Statements("\n".join(lines), [names[r] for r in results], operands, constants, can_fail)


def _expression(term: Term) -> str:
    table = _ON_FLOATS if term.args[-1].dtype in dtypes.FLOAT else _ON_INTEGERS
    call = f"{term.name}({', '.join('abc'[: len(term.args)])})"
    return table.get(term.name, "a" if term.name.startswith("to_") else call)
