"""Checks the CUDA back end: `python -m tools.check_cuda [--simulate] [CONFORMANCE [CASES ...]]`.

On a GPU, it runs the conformance cases, and a benchmark beside plain CuPy. Elsewhere it skips.
With --simulate it needs no GPU: the cases run on the tests' double of CuPy, with each kernel
compiled for the host; then NVRTC compiles those kernels, and each call is checked against CuPy.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from graphrt.backends import registry
from graphrt.errors import Error

_FOLDERS = ("ops", "graphs", "models")


def failed_cases(folder: Path, chosen: Sequence[Path], optimize: bool) -> int:
    sys.path.insert(0, str(folder))
    judge = importlib.import_module("check").judge
    roots = chosen or [folder / name for name in _FOLDERS]
    paths = [
        p for root in roots for p in (sorted(root.rglob("*.npz")) if root.is_dir() else [root])
    ]
    failed = 0
    for path in paths:
        if fault := judge(path, "graphrt", {"device": "gpu", "optimize": optimize}):
            failed += 1
            print(f"FAIL {path}: {' '.join(fault.split())[:300]}", flush=True)
    print(f"{len(paths) - failed} of {len(paths)} conformance cases pass")
    return failed


def simulate(args: argparse.Namespace) -> int:
    from tests.backends.cuda import compilers, cupy_double

    nvrtc = compilers.real_nvrtc()
    if nvrtc is None or compilers.COMPILER is None or args.conformance is None:
        print("skipped: --simulate needs the cases, a C++ compiler and graphrt[cuda-check]")
        return 0
    with cupy_double.installed(cupy_double.CuPyDouble()):
        failed = failed_cases(args.conformance, args.cases, not args.no_optimize)
    compilers.compile_with_nvrtc(nvrtc, cupy_double.KERNELS)
    print(f"{len(cupy_double.KERNELS)} kernels ran on the host, and compile with NVRTC")
    faults = cupy_double.unsupported_uses(importlib.import_module("cupy"), cupy_double.USES)
    print(*faults, f"CuPy lacks {len(faults)} of {len(cupy_double.USES)} forms of call", sep="\n")
    print("nothing ran on a GPU")
    return failed + len(faults)


def run_on_gpu(args: argparse.Namespace) -> int:
    from benchmarks import gpu

    try:
        registry.of_type("GPU")
    except Error as error:
        print(f"skipped: {error.cause}")
        return 0
    failed = 0
    if args.conformance is not None:
        failed = failed_cases(args.conformance, args.cases, not args.no_optimize)
    gpu.main()
    return failed


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conformance", nargs="?", type=Path, help="the folder with check.py")
    parser.add_argument("cases", nargs="*", type=Path, help="only these cases, or folders of them")
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--no-optimize", action="store_true")
    args = parser.parse_args(argv)
    return 1 if (simulate if args.simulate else run_on_gpu)(args) else 0


if __name__ == "__main__":
    sys.exit(main())
