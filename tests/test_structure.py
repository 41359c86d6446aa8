import ast
import graphlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import graphrt
from graphrt.kernels.core import base
from tools.generate_op_tables import generated_files

ROOT = Path(__file__).parent.parent
PACKAGE = Path(graphrt.__file__).parent

# Top to bottom. A package imports only from those below it, not from those beside it.
PACKAGES = [
    ["cli"],
    ["wiring"],
    ["distributed", "train"],
    ["eager"],
    ["runtime"],
    ["backends"],
    ["lowering"],
    ["optimizers"],
    ["autodiff"],
    ["ops"],
    ["formats"],
    ["builder"],
    ["ir", "monitoring"],
    ["_kernels"],
    ["kernels"],
    ["fs"],
    ["limits", "forking"],
    ["errors", "version", "deferring", "records"],
]
DEPTH = {package: depth for depth, packages in enumerate(PACKAGES) for package in packages}


def imported_packages(path):
    if path.suffix == ".py":
        names = []
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                names += [f"{node.module}.{alias.name}" for alias in node.names]
    else:
        text = path.read_text()
        names = re.findall(r"^ *(?:from|c?import) (graphrt\.\S+)", text, re.MULTILINE)
        for listed in re.findall(r"^ *from graphrt c?import (.+)", text, re.MULTILINE):
            names += [f"graphrt.{name}" for name in listed.split(", ")]
    return {(name.split(".") + [""])[1] for name in names if name.split(".")[0] == "graphrt"}


def package_of(path):
    return path.relative_to(PACKAGE).parts[0].split(".")[0]


def test_imports_point_down():
    upward = []
    sources = [p for p in PACKAGE.rglob("*") if p.suffix in (".py", ".pyx", ".pxd", ".pxi")]
    for path in sources:
        package = package_of(path)
        for other in imported_packages(path) - {package} if package != "__init__" else ():
            if DEPTH.get(other, -1) <= DEPTH[package]:
                upward.append(f"{path.relative_to(PACKAGE)} imports graphrt.{other}")
    assert len(sources) > 100
    assert upward == []


def is_underscored(name):
    return name.startswith("_") and not name.startswith("__")


def members_defined(tree):
    for statement in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for node in statement.body:
            for target in getattr(node, "targets", [getattr(node, "target", node)]):
                yield getattr(target, "name", None) or getattr(target, "id", None)
    for node in ast.walk(tree):
        is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_assigned and ast.unparse(node.value) == "self":
            yield node.attr


def test_no_package_uses_an_underscored_name_of_another():
    """A subclass may use those of its bases, through `self` or `super()`."""
    # Of named tuples, sys, locks, imports and fsspec
    not_ours = {
        "_asdict",
        "_fields",
        "_field_defaults",
        "_replace",
        "_tuplegetter",
        "_current_frames",
        "_at_fork_reinit",
        "_fix_co_filename",
        "_strip_protocol",
    }
    trees = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
    stubs = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.pyi")}
    own = {package: set(not_ours) for package in [*DEPTH, "__init__"]}
    for path, tree in (trees | stubs).items():
        own[package_of(path)].update(members_defined(tree))
    foreign = []
    for path, tree in trees.items():
        package = package_of(path)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and is_underscored(node.attr):
                if node.attr not in own[package] and ast.unparse(node.value) not in (
                    "self",
                    "super()",
                ):
                    foreign.append(f"{path}:{node.lineno} uses {node.attr}")
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    top, other, *inner = f"{node.module}.{alias.name}".split(".")
                    if top == "graphrt" and other != package and any(map(is_underscored, inner)):
                        foreign.append(f"{path}:{node.lineno} imports {node.module}.{alias.name}")
    assert foreign == []


def modules_imported(node, modules):
    """At the top of the module, in a function, or for type checking."""
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            inner = f"{node.module}.{alias.name}"
            yield inner if inner in modules else node.module
    else:
        for child in ast.iter_child_nodes(node):
            yield from modules_imported(child, modules)


def test_no_modules_import_each_other():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py*")
        if path.suffix in (".py", ".pyx")
    }
    imports = {
        name: set(modules_imported(ast.parse(path.read_text()), paths))
        for name, path in paths.items()
        if path.suffix == ".py" and name != "graphrt"
    }
    graphlib.TopologicalSorter(imports).prepare()  # which raises on a cycle, and shows it


def test_generated_files_are_current():
    outdated = [path.name for path, text in generated_files().items() if path.read_text() != text]
    assert outdated == [], "run python tools/generate_op_tables.py"


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )


def test_import_is_silent_and_loads_no_other_library():
    heavy = "{'google', 'networkx', 'rich', 'scipy', 'ml_dtypes', 'fsspec', 'prometheus_client'}"
    done = python("-c", f"import sys, graphrt; assert not {heavy} & set(sys.modules)")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_import_loads_no_graph_format_or_session():
    later = "graphrt.(ir.graph|builder|formats|fs|ops|runtime)"
    listed = f"print([name for name in sys.modules if re.match({later!r}, name)])"
    assert python("-c", f"import re, sys, graphrt; {listed}").stdout == "[]\n"


def test_every_exported_name_is_there_without_the_extras():
    absent = "sys.modules.update(dict.fromkeys(['cupy', 'dask', 'distributed', 's3fs', 'scipy']))"
    uses = "from graphrt import *; import graphrt; inspect.getmembers(graphrt)"
    done = python("-c", f"import inspect, sys; {absent}; {uses}")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.long
@pytest.mark.parametrize("level", base.machine_levels())
def test_kernels_at_each_simd_level(level):
    asked = python(
        "-c",
        "from graphrt.kernels.core import base; print(base.active_level())",
        GRAPHRT_SIMD=level,
    )
    assert asked.stdout.strip() == level
    if level != base.active_level():  # at which this process runs them
        done = python("-m", "pytest", "-q", "-x", "tests/kernels", GRAPHRT_SIMD=level)
        assert done.returncode == 0, done.stdout[-4000:]


def test_unknown_simd_level_is_refused():
    assert (
        "use one of baseline, avx2, avx512"
        in python("-c", "import graphrt", GRAPHRT_SIMD="mmx").stderr
    )


def test_example():
    done = python("examples/newton.py")
    assert "sqrt(100) = 10.0000" in done.stdout, done.stderr
