"""Lists what graphrt promises, and extends tests/public_api.txt: `python -m tools.public_api`.

A line is a name, then its signature or value if it has one. The tool only adds: it refuses to run
while something that the file lists is gone, or has changed in a way that could break a caller.
It adds a member once the user docs show it: as `Class.member`, or in the first column of a table
that the class heads.
"""

from __future__ import annotations

import ast
import copy
import functools
import importlib
import inspect
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import graphrt as rt
from graphrt.cli import dump, run
from graphrt.ops.wrappers import settable_attrs
from graphrt.optimizers.passes.defaults import default_passes, optional_passes
from tools.generate_op_tables import by_module

PACKAGE = Path(rt.__file__).parent
LISTING = Path(__file__).resolve().parents[1] / "tests" / "public_api.txt"
DOCS = LISTING.parents[1] / "docs"
FOR_CONTRIBUTORS = {"adding-a-fusion", "adding-ops", "architecture", "building", "fuzzing"}
HEADER = "# Promised for good: see docs/api.md. Extend it with `python -m tools.public_api`.\n"
PROMISE = "public names are promised for good (docs/api.md), but these are gone or have changed"

UNSTARRED = ("__version__", "bool", "distributed")  # public, but not in graphrt.__all__
# Public, but only graphrt makes them, so their constructors are not promised.
MADE_BY_GRAPHRT = {
    "Call", "Cluster", "Coordinator", "DType", "EagerTensor", "Function", "Known", "Limits",
    "Operation", "Tensor",
}  # fmt: skip
# Classes that users are handed but cannot import, by module.
HANDED_OUT = {
    "_kernels": "Callable",
    "builder.loops": "WhileParams",
    "eager.functions": "ConcreteFunction TracedFunction",
    "eager.prepared": "PreparedOp",
    "eager.tensors": "DebugInfo",
    "eager.variables": "EagerVariable",
    "fs.places": "Stat",
    "fs.handles": "RandomAccessFile WritableFile",
    "ir.attrs": "FuncRef",
    "ir.opdef": "ArgDef AttrDef OpDef",
    "monitoring": "CounterCell Distribution GaugeCell SamplerCell",
    "optimizers.patterns": "Apply Node",
    "optimizers.report": "PassRecord",
    "optimizers.rules": "Miss Rule",
    "runtime.compiled": "CompiledModel CompiledSignature",
    "runtime.plan.listing": "Step",
    "runtime.plan.plans": "Plan Profile StepTime",
    "runtime.saved_model": "SavedModel",
    "runtime.signatures": "Signature",
    "train": "Optimizer",
}
# Tokens, which users only hand back.
OPAQUE = {"Declined", "OperationDescription", "Pattern"}

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor"
_SPECIAL = {
    *(f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r")),
    *re.findall(r"\S+", """
        __abs__ __array__ __call__ __complex__ __contains__ __dlpack__ __dlpack_device__ __enter__
        __exit__ __float__ __ge__ __getitem__ __gt__ __index__ __int__ __invert__ __iter__ __le__
        __len__ __lt__ __neg__ __pos__
    """),
}  # fmt: skip
Entries = Iterator[tuple[str, str]]


def public_modules() -> dict[str, types.ModuleType]:
    inner = {f"rt.{name}": getattr(rt, name) for name in [*rt.__all__, *UNSTARRED]}
    modules = {path: value for path, value in inner.items() if inspect.ismodule(value)}
    del modules["rt.ops"]
    return {"rt": rt, **modules, "rt.optimizers.pat": rt.optimizers.pat}


def public_classes() -> dict[type, str]:
    found: dict[type, str] = {}
    for path, module in public_modules().items():
        for name in module.__all__:
            if _is_ours(value := getattr(module, name)):
                found.setdefault(value, f"{path}.{name}")
    for home, names in HANDED_OUT.items():
        module = importlib.import_module(f"graphrt.{home}")
        found |= {getattr(module, name): name for name in names.split()}
    return found


def members(cls: type) -> dict[str, Any]:
    """Those that are promised. One that only instances have is None."""
    found: dict[str, Any] = {}
    for base in filter(_is_ours, reversed(cls.__mro__)):
        own = dict(vars(base))
        if _source_of(base).suffix == ".py":
            own = dict.fromkeys(_fields(base)) | own
        elif base is not cls:  # Cython's number and comparison slots bring their whole families
            own = {name: value for name, value in own.items() if name not in _SPECIAL}
        found |= own
    promised = _promised_members()
    return {
        name: found[name]
        for name in sorted(found)
        if any((base.__name__, name) in promised for base in cls.__mro__)
    }


@functools.cache
def _promised_members() -> set[tuple[str, ...]]:
    pages = [page for page in DOCS.rglob("*.md") if page.stem not in FOR_CONTRIBUTORS]
    text = "\n".join(page.read_text() for page in [DOCS.with_name("README.md"), *pages])
    return {tuple(name.split(".")[-2:]) for name in listed()} | shown_members(text)


def shown_members(text: str) -> set[tuple[str, ...]]:
    """Each as the name of its class, and its own."""
    found = set(re.findall(r"\b([A-Z]\w*)\.((?:__)?[a-z]\w*)", text))
    for owner, rows in re.findall(r"^\| `(?:\w+\.)*([A-Z]\w*)` \|.*\n((?:\|.*\n)+)", text, re.M):
        for cell in re.findall(r"^\|(.*?)\|", rows, re.M):
            found |= {(owner, name) for name in re.findall(r"`([a-z]\w*)", cell)}
    return found


def current() -> dict[str, str]:
    return dict([*_names(), *_classes(), *_commands(), *_settings(), *_metrics(), *_ops()])


def listed() -> dict[str, str]:
    lines = [line for line in LISTING.read_text().splitlines() if not line.startswith("#")]
    return dict(re.match(r"(.*?)((?:\(| = |$).*)", line).groups() for line in lines)


def broken(promised: dict[str, str], found: dict[str, str]) -> list[str]:
    """The promises that `found` does not keep."""
    return [
        f"{name}{old} is " + (f"now {name}{found[name]}" if name in found else "gone")
        for name, old in promised.items()
        if name not in found or not _is_kept(old, found[name])
    ]


def _is_kept(old: str, new: str) -> bool:
    """A signature may gain defaults, and parameters with defaults that shift no other."""
    if old == new or not (old.startswith("(") and new.startswith("(")):
        return old == new
    (old, _, old_results), (new, _, new_results) = old.partition(" -> "), new.partition(" -> ")
    before, after = _parameters(old), _parameters(new)
    for name, (place, default) in before.items():
        if name not in after or after[name][0] != place or default not in (None, after[name][1]):
            return False
    added = [(name, default) for name, (_, default) in after.items() if name not in before]
    return old_results == new_results and all(default or name[0] == "*" for name, default in added)


def _parameters(signature: str) -> dict[str, tuple[Any, str | None]]:
    """For each, how it is passed, and its default."""
    given = ast.parse(f"def f{signature}: ...").body[0].args
    ordered = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(ordered) - len(given.defaults)) + given.defaults + given.kw_defaults
    places = [(i, arg in given.posonlyargs) for i, arg in enumerate(ordered)]
    places += ["by name"] * len(given.kwonlyargs)
    rows = zip([*ordered, *given.kwonlyargs], places, defaults, strict=True)
    found = {arg.arg: (place, default and ast.unparse(default)) for arg, place, default in rows}
    if given.vararg:
        found["*"] = len(ordered), None
    if given.kwarg:
        found["**"] = "by name", None
    return found


def _names() -> Entries:
    for path, module in public_modules().items():
        for name in [*module.__all__, *(UNSTARRED if module is rt else ())]:
            value = getattr(module, name)
            if isinstance(value, rt.DType):
                yield f"{path}.{name}", f" = {value.number}"
            elif _is_ours(value) and name not in MADE_BY_GRAPHRT:
                yield f"{path}.{name}", _constructor(value)
            else:
                yield f"{path}.{name}", _signature(value) if _is_function(value) else ""


def _classes() -> Entries:
    classes = public_classes()
    for cls, path in classes.items():
        bases = [base for base in cls.__mro__[1:] if base in classes]
        inherited = dict(_described(bases[0])) if bases else {}
        yield from ((f"{path} is a {classes[base]}", "") for base in bases[:1])
        if issubclass(cls, tuple):
            yield f"{path} unpacks", f" = {', '.join(cls._fields)}"
        for name, text in _described(cls):
            if inherited.get(name) != text:
                yield f"{path}.{name}", text


def _described(cls: type) -> Entries:
    for name, value in members(cls).items():
        function = getattr(value, "__func__", value)
        if name in _SPECIAL - {"__call__"}:
            yield name, ""
        elif _is_function(function):
            yield name, _signature(function, is_method=not isinstance(value, staticmethod))
        elif inspect.ismethoddescriptor(value) and callable(value):
            yield name, _signature_in_source(value.__objclass__, name)
        else:
            yield name, f" = {value!r}" if isinstance(value, int) else ""


def _commands() -> Entries:
    for parser in (dump._parser(), run._parser()):
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                takes = 1 if action.nargs is None else action.nargs
                yield f"{parser.prog} {flag}", f" = takes {takes}"
                yield from ((f"{parser.prog} {flag} {each}", "") for each in action.choices or ())


def _settings() -> Entries:
    paths = [path for path in PACKAGE.rglob("*.py*") if path.suffix in (".py", ".pyx")]
    source = "\n".join(path.read_text() for path in paths)
    variables = set(re.findall(r'"(GRAPHRT_[A-Z_]*[A-Z]|OMP_NUM_THREADS|NO_COLOR)"', source))
    variables |= {f"GRAPHRT_MAX_{field.upper()}" for field in rt.limits.current()._fields}
    groups = re.findall(r'ENTRY_POINT_GROUP = "(.+)"', source)
    passes = [step.name for step in (*default_passes(), *optional_passes())]
    for kind, names in [("variable", variables), ("entry points", groups), ("pass", passes)]:
        yield from ((f"{kind} {name}", "") for name in sorted(names))
    header = Path(rt.plugin_include_dir(), "graphrt_device.h").read_text()
    name, version = re.search(r"#define (\w+_ABI_VERSION) (\d+)", header).groups()
    yield f"graphrt_device.h {name}", f" = {version}"


def _metrics() -> Entries:
    """Each series of the runtime's, as a dashboard selects it. A histogram's limits may change."""
    for family in rt.monitoring.RuntimeCollector().collect():
        for sample in family.samples:
            labels = ",".join(f'{k}="{v}"' for k, v in sample.labels.items() if k != "le")
            yield f"metric {sample.name}{labels and f'{{{labels}}}'}", f" = {family.type}"


def _ops() -> Entries:
    """After the outputs come the attributes that follow from the inputs."""
    for definition in sorted((d for ds in by_module().values() for d in ds), key=lambda d: d.name):
        if not definition.name.startswith("_"):
            *ordered, name = inspect.signature(getattr(rt.ops, definition.name)).parameters.values()
            signature = _spelt([*ordered, name.replace(kind=name.KEYWORD_ONLY)])
            settable = {attr.name for attr in settable_attrs(definition)}
            inferred = [a for a in definition.attrs.values() if a.name not in settable]
            attrs = [a.name if a.default is None else f"{a.name}={a.default}" for a in inferred]
            outputs = ", ".join(arg.name for arg in definition.outputs) or "None"
            yield f"ops.{definition.name}", f"{signature} -> {'; '.join([outputs, *attrs])}"


def _is_ours(value: Any) -> bool:
    module = value.__module__ if isinstance(value, type) else ""
    return module.startswith("graphrt") and module != "graphrt.records"


def _source_of(cls: type) -> Path:
    """Its Python file, or the stub of its Cython module."""
    path = PACKAGE.parent.joinpath(*cls.__module__.split("."))
    choices = (path.with_suffix(".py"), path / "__init__.py", path.with_suffix(".pyi"))
    return next(filter(Path.is_file, choices))


def _is_function(value: Any) -> bool:
    """Interpreted or compiled."""
    return hasattr(value, "__code__")


@functools.cache
def _class_statements(file: str | Path) -> dict[str, ast.ClassDef]:
    statements = ast.parse(Path(file).read_text()).body
    return {node.name: node for node in statements if isinstance(node, ast.ClassDef)}


def _fields(cls: type) -> list[str]:
    """What the class annotates, or assigns to `self`."""
    statement = _class_statements(_source_of(cls))[cls.__name__]
    annotated = [node.target.id for node in statement.body if isinstance(node, ast.AnnAssign)]
    return annotated + [
        node.attr
        for node in ast.walk(statement)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if isinstance(node.value, ast.Name) and node.value.id == "self"
    ]


def _constructor(cls: type) -> str:
    if isinstance(cls.__init__, types.WrapperDescriptorType) and "__init__" in vars(cls):
        return _signature_in_source(cls, "__init__")
    function = next(filter(_is_function, [cls.__init__, cls.__new__]), None)
    return _signature(function, is_method=True) if function else "()"


def _signature(function: Any, *, is_method: bool = False) -> str:
    return _spelt(list(inspect.signature(function).parameters.values())[is_method:])


def _signature_in_source(cls: type, name: str) -> str:
    methods = _class_statements(_source_of(cls))[cls.__name__].body
    node = copy.deepcopy(next(each for each in methods if getattr(each, "name", None) == name))
    del node.args.args[0]
    for inner in ast.walk(node.args):
        if isinstance(inner, ast.arg):
            inner.annotation = None
    return f"({ast.unparse(node.args)})"


def _spelt(parameters: list[inspect.Parameter]) -> str:
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return re.sub(r"<class '(\w+)'>", r"\1", str(inspect.Signature(plain)))


def main() -> None:
    found = current()
    if faults := broken(listed(), found):
        sys.exit("\n  ".join([f"{PROMISE}:", *faults]))
    LISTING.write_text(HEADER + "".join(f"{name}{text}\n" for name, text in found.items()))


if __name__ == "__main__":
    main()
