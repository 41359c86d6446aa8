"""Checks the CUDA back end: `python -m tools.check_cuda [--simulate] [CONFORMANCE [CASES ...]]`.

On a GPU, it runs the conformance cases. Elsewhere it skips. With --as-if-large, small tensors
take the ways of large ones.
With --simulate it needs no GPU: the cases run on the tests' double of CuPy, with each kernel
compiled for the host; then NVRTC compiles those kernels, and each call is checked against CuPy.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from graphrt.backends import registry
from graphrt.errors import Error

_FOLDERS = ("ops", "graphs", "models")


def failed_cases(args: argparse.Namespace) -> int:
    roots = args.cases or [args.conformance / name for name in _FOLDERS]
    paths = [
        p for root in roots for p in (sorted(root.rglob("*.npz")) if root.is_dir() else [root])
    ]
    judge, failed = functools.partial(_judge, args), 0
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        faults = map(judge, paths) if args.simulate else pool.map(judge, paths[::-1])
        for fault in filter(None, faults):
            failed += 1
            print(f"FAIL {' '.join(fault.split())[:400]}", flush=True)
    print(f"{len(paths) - failed} of {len(paths)} conformance cases pass")
    return failed


def _judge(args: argparse.Namespace, path: Path) -> str | None:
    from tests.backends.cuda.forcing import as_if_large

    if str(args.conformance) not in sys.path:
        sys.path.insert(0, str(args.conformance))
    options = {"device": "gpu", "optimize": not args.no_optimize}
    with as_if_large() if args.as_if_large else contextlib.nullcontext():
        fault = importlib.import_module("check").judge(path, "graphrt", options)
    return fault and f"{path}: {fault}"


def simulate(args: argparse.Namespace) -> int:
    from tests.backends.cuda import compilers, cupy_double

    nvrtc = compilers.real_nvrtc()
    if nvrtc is None or compilers.COMPILER is None or args.conformance is None:
        print("skipped: --simulate needs the cases, a C++ compiler and graphrt[cuda-check]")
        return 0
    with cupy_double.installed(cupy_double.CuPyDouble()):
        failed = failed_cases(args)
    compilers.compile_with_nvrtc(nvrtc, cupy_double.KERNELS)
    print(f"{len(cupy_double.KERNELS)} kernels ran on the host, and compile with NVRTC")
    faults = cupy_double.unsupported_uses(importlib.import_module("cupy"), cupy_double.USES)
    print(*faults, f"CuPy lacks {len(faults)} of {len(cupy_double.USES)} forms of call", sep="\n")
    print("nothing ran on a GPU")
    return failed + len(faults)


def run_on_gpu(args: argparse.Namespace) -> int:
    try:
        registry.of_type("GPU")
    except Error as error:
        print(f"skipped: {error.cause}")
        return 0
    return failed_cases(args) if args.conformance else 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conformance", nargs="?", type=Path, help="the folder with check.py")
    parser.add_argument("cases", nargs="*", type=Path, help="only these cases, or folders of them")
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--no-optimize", action="store_true")
    parser.add_argument("--as-if-large", action="store_true")
    parser.add_argument("--jobs", type=int, default=1, help="processes that share the GPU")
    args = parser.parse_args(argv)
    return 1 if (simulate if args.simulate else run_on_gpu)(args) else 0


if __name__ == "__main__":
    sys.exit(main())
