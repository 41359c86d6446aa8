"""Holds graphrt to JAX on seeded programs, or stores some as fixtures. It needs JAX."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Exported(NamedTuple):
    """A program's module, its inputs, and JAX's results."""

    name: str
    module: bytes
    inputs: list[np.ndarray]
    expected: list[np.ndarray]


def platforms_of(name: str) -> list[str]:
    return ["tpu", "cpu", "cuda"] if name == "platforms" else ["cpu"]


def stored(path: Path) -> dict[str, Exported]:
    """What `--store` wrote."""
    with np.load(path) as arrays:

        def listed(start: str) -> list[np.ndarray]:
            return [arrays[key] for key in arrays if key.startswith(start)]

        names = [key.removesuffix(".module") for key in arrays if key.endswith(".module")]
        return {
            n: Exported(n, arrays[f"{n}.module"].tobytes(), listed(f"{n}.in"), listed(f"{n}.res"))
            for n in names
        }


def build(program: Exported, version: int = 9) -> tuple[Any, list[Any], list[Any]]:
    """A graph, its inputs and outputs. Their sizes are open, so the module's own must serve."""
    import graphrt as rt

    with rt.Graph() as graph:
        fed = [rt.placeholder(x.dtype, [None] * x.ndim) for x in program.inputs]
        outputs = rt.ops.XlaCallModule(
            fed,
            version=version,
            module=program.module,
            Sout=[[None] * x.ndim for x in program.expected],
            Tout=[x.dtype for x in program.expected],
            platforms=[name.upper() for name in platforms_of(program.name)],
            name="call",
        )
    return graph, fed, outputs


def differences(program: Exported, optimize: bool = True) -> list[str]:
    import graphrt as rt

    graph, fed, outputs = build(program)
    results = rt.Session(graph, optimize).run(outputs, dict(zip(fed, program.inputs, strict=True)))
    found = []
    for number, (result, wanted) in enumerate(zip(results, program.expected, strict=True)):
        is_inexact = wanted.dtype.kind in "fc"
        tolerance = 200 * float(np.finfo(wanted.dtype).eps) if is_inexact else 0
        if result.shape != wanted.shape or not (
            np.allclose(result, wanted, tolerance, tolerance, equal_nan=True)
            if is_inexact
            else np.array_equal(result, wanted)
        ):
            found.append(f"result {number} is {result!r:.300}, but should be {wanted!r:.300}")
    return found


def main() -> int:
    from tools.jax_programs import PROGRAMS, export

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=10, help="of seeds for each program")
    parser.add_argument("--store", type=Path, help="write the first seed of each to this .npz file")
    args = parser.parse_args()
    if args.store:
        arrays = {}
        for name in args.names:
            _, module, inputs, expected = export(name, args.seed)
            arrays[f"{name}.module"] = np.frombuffer(module, np.uint8)
            for kind, listed in (("input", inputs), ("result", expected)):
                arrays |= {f"{name}.{kind}.{i}": x for i, x in enumerate(listed)}
        np.savez_compressed(args.store, **arrays)
        return 0

    from graphrt.errors import Error

    failures = 0
    for name in args.names:
        for seed in range(args.seed, args.seed + args.count):
            try:
                found = differences(export(name, seed), optimize=seed % 3 < 2)
            except Error as error:
                found = [str(error)]
            failures += bool(found)
            for line in found:
                print(f"{name}, seed {seed}: {line}", flush=True)
    print(f"{failures} of {len(args.names) * args.count} programs failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
