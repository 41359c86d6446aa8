"""Compiles terms into the steps of a program; see kernels/elementwise/elementwise_simd.h."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.scalars import Term
from graphrt.ir.walk import dependency_order
from graphrt.kernels.elementwise.programs import Program

_HALF = frozenset(dtypes.HALF)
_FUNCTIONS = ("exp", "log", "erf", "tanh", "sigmoid")

# For terms of the accumulator's dtype: the opcode to use when it holds each of the arguments.
Forms = tuple[str | None, ...]
_FORMS: dict[str, Forms] = {
    "add": ("add", "add"),
    "sub": ("sub", "sub_from"),
    "mul": ("mul", "mul"),
    "div": ("div", "div_into"),
    "max": ("max", "max_second"),
    "min": ("min", "min_second"),
    **{name: (name, None) for name in ("at_least", "at_most", "leaky_relu")},
    "add_product": ("add_product", "mul_add", "mul_add"),  # a + b * c
    "sub_product": ("sub_product", "mul_sub_from", "mul_sub_from"),  # a - b * c
    "mask_less": ("mask_less", "mask_greater"),
    "mask_less_equal": ("mask_less_equal", "mask_greater_equal"),
    **{name: (name, name) for name in ("mask_equal", "mask_not_equal", "mask_and", "mask_or")},
    "blend": ("blend", "keep_if", "keep_unless"),  # b where the mask a is set, else c
    **{name: (name,) for name in ("neg", "abs", "square", "sqrt", "relu", "relu6", *_FUNCTIONS)},
    **{f"round_{dtype}": (f"round_{dtype}",) for dtype in dtypes.HALF},
}
_FROM_MEMORY = {"add": "load_add", "sub": "load_sub", "mul": "load_mul"}
_PRODUCT_POSITIONS = {"add": (1, 0), "sub": (1,)}
_PARTS = ("real", "imag")
_FROM_MEMORY |= {name: f"load_{name}" for name in _PARTS}
_LOOP_DTYPES = {dtypes.bool_: "truth", **dict.fromkeys(dtypes.HALF, "uint16")}  # for copies
_DIRECT = {dtypes.float32, dtypes.int8}, {dtypes.float32, dtypes.uint8}  # casts of one loop
_COMPARISONS = ("less", "less_equal", "equal", "not_equal")
_MAY_FAIL = frozenset({"div", "mod", "floor_div", "floor_mod", "pow"})  # on integers
# Given numbers that a narrow float can hold, these give another.
_EXACT = frozenset({
    "neg", "abs", "sign", "relu", "relu6", "max", "min", "at_least", "at_most", "select", "blend",
    "floor", "ceil", "trunc", "round",
})  # fmt: skip

# Roughly the cycles for eight elements. Other primitives are functions such as exp.
_COSTS = {
    **{name: 1 for name in _FORMS if name not in _FUNCTIONS},
    **dict.fromkeys(("copy", "select", "sign", *_COMPARISONS), 2),
    **dict.fromkeys(("real", "imag", "complex"), 2),
    **dict.fromkeys(("and", "or", "xor", "left_shift", "right_shift"), 2),
    **dict.fromkeys(("floor", "ceil", "trunc", "round"), 2),
    **dict.fromkeys(("div", "sqrt", "hypot"), 5),
}
_FUNCTION_COST = {dtypes.float32: 12, dtypes.float64: 40}
_SCALAR_FUNCTION_COST = 150
_MEMORY_COST = 2


def compile_program(outputs: Sequence[Term]) -> Program:
    """A program that writes each of `outputs`."""
    return _Compiler(outputs).finish()


def _accumulator_for(terms: list[Term]) -> DType:
    """The dtype with most arithmetic. Only float32's accumulator converts narrow floats."""
    if not _HALF.isdisjoint([arg.dtype for term in terms for arg in (term, *term.args)]):
        return dtypes.float32
    steps = Counter(term.dtype for term in terms if term.name in _FORMS or term.name in _PARTS)
    return max(dtypes.float32, dtypes.float64, key=steps.__getitem__)


def _widens(term: Term) -> bool:
    return term.name == "to_float32" and term.args[0].dtype in _HALF


def _narrows(term: Term) -> bool:
    return term.dtype in _HALF and term.name.startswith("to_")


def _forms(term: Term, accumulator: DType) -> Forms:
    """Empty unless the accumulator works `term` out."""
    if _widens(term):
        return (None,)
    if _narrows(term):
        return (f"store_{term.dtype}",)
    if term.name in _PARTS and term.dtype is accumulator:
        return (None,)
    if term.name == "complex" and term.args[0].dtype is accumulator:
        return None, "store_complex"
    return _FORMS.get(term.name, ()) if term.dtype is accumulator else ()


def _schedule(outputs: Sequence[Term], accumulator: DType) -> list[Term]:
    """Each term after its arguments, and where possible right after one in the accumulator."""

    def in_order(term: Term) -> Sequence[Term]:
        if len(term.args) < 2:
            return term.args
        held = [arg for arg in term.args if _forms(arg, accumulator)]
        return [arg for arg in term.args if not _forms(arg, accumulator)] + held

    return [term for term in dependency_order(outputs, in_order) if term.args]


def _count_uses(terms: list[Term], outputs: Sequence[Term]) -> dict[Term, int]:
    return dict(Counter([*outputs, *[arg for term in terms for arg in term.args]]))


def _widen(narrow: Term, fits: dict[Term, DType]) -> Term:
    """`narrow` as float32. One that was just computed is only rounded, and stays in registers.

    `fits` has the float32 terms whose values a narrow float can hold, and gains the result.
    """
    wide = Term("to_float32", dtypes.float32, narrow)
    if _narrows(narrow):
        (wide,) = narrow.args
        sources = wide.args[-2:] if wide.name in _EXACT else [wide]
        if not all(fits.get(source) is narrow.dtype for source in sources):
            wide = wide.apply(f"round_{narrow.dtype}")
    fits[wide] = narrow.dtype
    return wide


def _combine(terms: list[Term], outputs: Sequence[Term], accumulator: DType) -> list[Term]:
    """A copy with a step of its own for each output, in which sums take in their products.

    The accumulator chooses by masks where the condition has its dtype, which saves narrowing it.
    """
    uses = _count_uses(terms, outputs)
    copies: dict[Term, Term] = {}
    masks: dict[Term, Term] = {}
    fits: dict[Term, DType] = {}
    for term in terms:
        name, args = term.name, [copies.get(arg, arg) for arg in term.args]
        is_real = term.dtype is accumulator
        for position in _PRODUCT_POSITIONS.get(name, ()) if is_real else ():
            if args[position].name == "mul" and uses[term.args[position]] == 1:
                name, args = f"{name}_product", [args[1 - position], *args[position].args]
                break
        if name.startswith("to_") and args[0].name == "to_int32":
            args = list(args[0].args) if {term.dtype, args[0].args[0].dtype} in _DIRECT else args
        if name in _COMPARISONS and args[0].dtype is accumulator:
            masks[term] = Term(f"mask_{name}", accumulator, *args)
        elif name in ("and", "or") and all(arg in masks for arg in term.args):
            masks[term] = Term(f"mask_{name}", accumulator, *(masks[arg] for arg in term.args))
        elif name == "select" and is_real and term.args[0] in masks:
            name, args[0] = "blend", masks[term.args[0]]
        if _widens(term):
            copies[term] = _widen(args[0], fits)
        elif name != term.name or (*args,) != term.args:
            copies[term] = Term(name, term.dtype, *args)
    results: list[Term] = []
    for term in (copies.get(output, output) for output in outputs):
        results.append(term if term.args and term not in results else term.apply("copy"))
    return results


def _cost(term: Term) -> int:
    if term.name.startswith("to_"):
        return 2
    return _COSTS.get(term.name) or _FUNCTION_COST.get(term.dtype, _SCALAR_FUNCTION_COST)


class _Compiler:
    def __init__(self, outputs: Sequence[Term]) -> None:
        terms = [term for term in dependency_order(outputs, lambda term: term.args) if term.args]
        self._dtype = _accumulator_for(terms)
        self._outputs = _combine(terms, outputs, self._dtype)
        self._terms = _schedule(self._outputs, self._dtype)
        self._uses_left = _count_uses(self._terms, self._outputs)
        self._steps: list[tuple[str, int, list[float]]] = []  # slots are ints
        self._slots: dict[Term, int] = {}
        self._free: list[int] = []
        self._place_leaves()
        self._first_temporary = self._slot_count

    def _place_leaves(self) -> None:
        operands = [term for term in self._uses_left if term.name == "operand"]
        self._operands = [term.payload for term in operands]
        self._slots = {term: slot for slot, term in enumerate([*operands, *self._outputs])}
        first_constant = len(self._slots)
        self._constants: dict[bytes, int] = {}
        calls = [term for term in self._terms if not _forms(term, self._dtype)]
        for term in (arg for call in calls for arg in call.args):
            if term.name == "constant":
                slot = first_constant + len(self._constants)
                self._slots[term] = self._constants.setdefault(term.payload.tobytes(), slot)
        self._slot_count = first_constant + len(self._constants)

    def finish(self) -> Program:
        term: Term
        held = None
        for term, following in zip(self._terms, [*self._terms[1:], None], strict=True):
            if _narrows(term):
                if held is not term.args[0]:
                    self._emit("load", term.args)
                self._steps.append((f"store_{term.dtype}", self._slot_of(term), []))
                held = term.args[0]
            elif term.name == "complex" and _forms(term, self._dtype):
                real, imag = term.args
                if held is not imag:
                    self._emit("load", [imag])
                self._emit("store_complex", [real], self._slot_of(term))
                held = imag
            elif _forms(term, self._dtype):
                self._compute(term, held)
                is_passed_on = following is not None and self._position(following, term) is not None
                if self._uses_left[term] > is_passed_on:
                    self._steps.append(("store_real", self._slot_of(term), []))
                held = term
            else:
                self._call(term)
                held = None
            self._release(term.args)
        cost = sum(map(_cost, self._terms))
        cost += _MEMORY_COST * (len(self._operands) + len(self._outputs))
        temporaries = self._slot_count - self._first_temporary
        layout = self._operands, self._reusable(), list(self._constants), temporaries
        return Program(self._dtype.number, self._steps, *layout, cost)

    def _position(self, term: Term, held: Term | None) -> int | None:
        """Which argument of `term` can come from an accumulator that holds `held`."""
        for position, form in enumerate(_forms(term, self._dtype)):
            if form and term.args[position] is held:
                return position
        return None

    def _compute(self, term: Term, held: Term | None) -> None:
        position = self._position(term, held)
        if position is None:
            opcode = f"load_{term.args[0].dtype}" if _widens(term) else _FROM_MEMORY.get(term.name)
            if opcode:
                self._emit(opcode, term.args)
                return
            position = 0
            self._emit("load", term.args[:1])
        others = [*term.args[position + 1 :], *reversed(term.args[:position])]
        self._emit(str(_forms(term, self._dtype)[position]), others)

    def _call(self, term: Term) -> None:
        dtype = term.args[-1].dtype
        name = f"{term.name}_{_LOOP_DTYPES.get(dtype, dtype)}"
        self._steps.append((name, self._slot_of(term), [self._slots[arg] for arg in term.args]))

    def _emit(self, opcode: str, terms: Sequence[Term], out: int = -1) -> None:
        args = [float(t.payload) if t.name == "constant" else self._slots[t] for t in terms]
        if opcode == "add" and self._steps[-1][0] == "add":
            opcode, args = "add_add", [*self._steps.pop()[2], *args]
        self._steps.append((opcode, out, args))

    def _slot_of(self, term: Term) -> int:
        if term not in self._slots:
            if not self._free:
                self._free.append(self._slot_count)
                self._slot_count += 1
            self._slots[term] = self._free.pop()
        return self._slots[term]

    def _release(self, args: Sequence[Term]) -> None:
        for arg in args:
            self._uses_left[arg] -= 1
            if not self._uses_left[arg] and self._slots.get(arg, -1) >= self._first_temporary:
                self._free.append(self._slots[arg])

    def _reusable(self) -> list[list[int]]:
        """For each output, the operand slots that nothing reads after it is written."""
        if any(term.name in _MAY_FAIL and term.dtype.is_integer for term in self._terms):
            return [[] for _ in self._outputs]  # the reference must find the inputs intact
        reads = ((arg, at) for at, (_, _, args) in enumerate(self._steps) for arg in args)
        last_read = {slot: at for slot, at in reads if isinstance(slot, int)}
        written = {out: at for at, (_, out, _) in enumerate(self._steps)}
        operands = range(len(self._operands))
        return [
            [slot for slot in operands if last_read[slot] <= written[self._slots[output]]]
            for output in self._outputs
        ]
