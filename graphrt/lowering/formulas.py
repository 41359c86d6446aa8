"""A node's formula as terms: for a Map to hold, and for fusions to tell what the node computes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from graphrt.ir import dtypes, scalars, traits
from graphrt.ir.dtypes import DType
from graphrt.ir.formulas import RECORDING, NoFormula, Scalar
from graphrt.ir.graph import Operation
from graphrt.ir.scalars import Term, by_parts, cast, computed_dtype
from graphrt.ir.walk import dependency_order
from graphrt.records import NamedTuple

T = TypeVar("T")


class Formula(NamedTuple):
    """In computed dtypes. Its operands are numbered as the node's inputs."""

    terms: list[Term]  # each after its arguments; the last is the result
    operations: frozenset[str]
    held: frozenset[DType]  # all that it has values of, the stored ones too
    computed: frozenset[DType]  # those on which it does more than cast
    is_arithmetic: bool  # it reads all its inputs, and all are of the result's dtype, or bool

    def interpret(self, inputs: Sequence[T], apply: Callable[..., T | None]) -> T | None:
        """The result, where `apply(term, *arguments)` gives each value, or None to give up."""
        values: dict[Term, T] = {}
        for term in self.terms:
            if term.name == "operand":
                values[term] = inputs[term.payload]
            elif (value := apply(term, *(values[arg] for arg in term.args))) is not None:
                values[term] = value
            else:
                return None
        return values[self.terms[-1]]


_MOST_KEPT = 4096
_NEVER_SIMPLIFIED = ("add", "sub", "mul")
_formulas: dict[Hashable, Formula | None] = {}


def formula_of(op: Operation) -> Formula | None:
    """That of the node's first output, if its dtypes and attributes have one."""
    definition = op.definition
    if op.traits.formula is None or definition is None:
        return None
    if (key := definition.key_of(op.attr_values)) is None:
        return _record_formula(op)
    try:
        return _formulas[key]
    except KeyError:
        if len(_formulas) >= _MOST_KEPT:
            _formulas.clear()
        return _formulas.setdefault(key, _record_formula(op))


def arithmetic_of(op: Operation) -> Formula | None:
    formula = formula_of(op)
    return formula if formula and formula.is_arithmetic else None


def operation_of(op: Operation) -> str | None:
    """The one scalar operation that the node applies to its inputs, as they are broadcast."""
    formula = arithmetic_of(op) if op.traits.elementwise == traits.BROADCAST else None
    if formula is None or len(formula.terms) != len(op.inputs) + 1:
        return None
    result = formula.terms[-1]
    return result.name if [a.payload for a in result.args] == [*range(len(op.inputs))] else None


def applied(op: Operation, formula: Formula, inputs: list[Term]) -> Term:
    """`record`. A single operation is not recorded anew, unless a constant may simplify it."""
    result: Term = formula.terms[-1]
    is_single = len(formula.terms) == len(inputs) + 1 and len(result.args) == len(inputs)
    is_plain = result.name in _NEVER_SIMPLIFIED or all(t.name != "constant" for t in inputs)
    if is_single and is_plain and formula.is_arithmetic and not result.name.startswith("to_"):
        return Term(result.name, result.dtype, *[inputs[arg.payload] for arg in result.args])
    return record(op, inputs)


def record(op: Operation, inputs: Sequence[Term]) -> Term:
    """The node's first output, from terms of its inputs' computed dtypes, in its own."""
    assert op.definition is not None
    elements = op.definition.group_inputs(
        op.attr_values, [Scalar(by_parts(term)) for term in inputs]
    )
    result: Any = op.declared.formula(RECORDING, *elements)  # type: ignore[misc]
    if not isinstance(result, Scalar):
        raise NoFormula
    return by_parts(cast(result.term, computed_dtype(op.outputs[0].dtype)))


def _record_formula(op: Operation) -> Formula | None:
    stored = {tensor.dtype for tensor in (*op.inputs, *op.outputs)}
    is_single = len(op.outputs) == 1 or op.traits.normalization
    if not (op.inputs and is_single) or any(d.kind not in scalars.KINDS for d in stored):
        return None
    inputs = [Term("operand", computed_dtype(t.dtype), payload=i) for i, t in enumerate(op.inputs)]
    try:
        result = record(op, inputs)
    except Exception as fault:  # a user's may call on all of NumPy, and then runs as its reference
        if isinstance(fault, NoFormula) or not (op.definition and op.definition.is_built_in):
            return None
        raise
    terms = list(dependency_order([result], lambda term: term.args))
    calculations = [term for term in terms if term.args and not term.name.startswith("to_")]
    return Formula(
        terms,
        frozenset(term.name for term in terms if term.args),
        frozenset(stored.union(term.dtype for term in terms)),
        frozenset(term.args[-1].dtype for term in calculations),
        len(stored - {dtypes.bool_}) <= 1
        and stored.isdisjoint(dtypes.COMPLEX)
        and sum(t.name == "operand" for t in terms) == len(inputs),
    )
