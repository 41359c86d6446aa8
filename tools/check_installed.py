"""Tries an installed graphrt as a new user would. It needs nothing but graphrt's dependencies.

python tools/check_installed.py                    # a build with OpenMP
python tools/check_installed.py --without-openmp   # one that must warn, and use one thread
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import warnings
from importlib import metadata
from pathlib import Path

import numpy as np

import graphrt as rt

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = Path(rt.__file__).resolve().parent
_ONLY_FOR_BUILDING = (".c", ".h", ".pxd", ".pxi", ".pyx", ".pyc", ".so")


def check_files() -> None:
    assert not PACKAGE.is_relative_to(ROOT), "this is the source, and not an installed graphrt"
    source = ROOT / "graphrt"
    wanted = [f for f in source.rglob("*.*") if f.suffix not in _ONLY_FOR_BUILDING]
    wanted += source.rglob("include/*.h")
    wanted += [module.with_suffix(".pyi") for module in source.rglob("*.pyx")]
    missing = [f for f in wanted if not (PACKAGE / f.relative_to(source)).exists()]
    assert source / "py.typed" in wanted and not missing, f"the wheel lacks {missing}"
    assert "Apache License" in (
        metadata.distribution("graphrt").read_text("licenses/LICENSE") or ""
    )


def check_readme() -> None:
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    exec(blocks[0], {})


def check_commands() -> None:
    model = ROOT / "tests/data/tensorflow/two_graphs"
    with rt.Graph() as graph:
        rt.ops.Square(rt.placeholder(rt.float32, [3], name="x"), name="squares")
    rt.save_graph(graph, "graph.pb")
    for wanted, command, *arguments in (
        ("Square", "graph-dump", "graph.pb"),
        ("serve", "graph-dump", str(model), "--tags", "serve"),
        ("squares", "graph-run", "graph.pb", "--random"),
    ):
        output = subprocess.check_output([Path(sys.executable).with_name(command), *arguments])
        assert wanted in output.decode(), output


def check_threads(has_openmp: bool) -> None:
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 512, 512)).astype(np.float32)
    expected = a @ b  # whole numbers, so it is exact
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, a.shape)
        product = rt.ops.MatMul(x, b)
    before = len(os.listdir("/proc/self/task"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert (rt.Session(graph, threads=2).run(product, {x: a}) == expected).all()
    started = len(os.listdir("/proc/self/task")) - before
    warned = sum("OpenMP" in str(warning.message) for warning in caught)
    assert (started, warned) == ((1, 0) if has_openmp else (0, 1)), f"{started=}, {warned=}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-openmp", action="store_true")
    has_openmp = not parser.parse_args().without_openmp
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        check_files()
        check_threads(has_openmp)  # first, since the warning comes once
        check_readme()
        check_commands()
    print(
        f"graphrt {rt.__version__} works on Python {sys.version.split()[0]}, NumPy {np.__version__}"
    )


if __name__ == "__main__":
    main()
