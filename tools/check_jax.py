"""Holds graphrt to JAX on seeded programs, or stores some as fixtures. It needs JAX."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np


def call_module(module: bytes, inputs: Sequence[object], like: Sequence[np.ndarray], **options):
    """Adds an XlaCallModule whose results are `like` those."""
    from graphrt import ops

    stated = {"Sout": [[None] * x.ndim for x in like], "Tout": [x.dtype for x in like]}
    return ops.XlaCallModule(list(inputs), module=module, **{"version": 9, **stated, **options})


def differences(
    module: bytes,
    inputs: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    optimize: bool = True,
) -> list[str]:
    """The inputs' sizes are left open, so that the module's own must serve."""
    import graphrt as rt

    with rt.Graph() as graph:
        fed = [rt.placeholder(x.dtype, [None] * x.ndim) for x in inputs]
        outputs = call_module(module, fed, expected)
    results = rt.Session(graph, optimize).run(outputs, dict(zip(fed, inputs, strict=True)))
    found = []
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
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
            module, inputs, expected = export(name, args.seed)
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
                found = differences(*export(name, seed), optimize=seed % 3 < 2)
            except Error as error:
                found = [str(error)]
            failures += bool(found)
            for line in found:
                print(f"{name}, seed {seed}: {line}", flush=True)
    print(f"{failures} of {len(args.names) * args.count} programs failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
