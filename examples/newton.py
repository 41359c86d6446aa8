"""Square roots by Newton's method: build a loop, see what the optimizer does, run it, time it."""

import time
from collections import Counter

import numpy as np

import graphrt as rt
from graphrt import ops


def build() -> rt.Graph:
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None], name="x")
        half = rt.constant(1.0) / 2.0  # folded into one constant

        def is_far(root: rt.Tensor) -> rt.Tensor:
            return ops.Max(abs(root * root / x - 1.0), 0) > 1e-6

        def improve(root: rt.Tensor) -> list[rt.Tensor]:
            return [root * half + (x * half) / root * 1.0]  # x * half leaves the loop; * 1 goes

        (root,) = rt.while_loop(is_far, improve, [x])
        ops.Identity(root, name="root")
        ops.Exp(x, name="unused")  # pruned
    return graph


def count_ops(graph: rt.Graph) -> str:
    bodies = [graph, *(function.graph for function in graph.functions.values())]
    counts = Counter(op.type for body in bodies for op in body.operations)
    return f"{counts.total()} nodes: " + ", ".join(f"{n} {t}" for t, n in sorted(counts.items()))


def main() -> None:
    graph = build()
    print("built     ", count_ops(graph))
    print("optimized ", count_ops(rt.optimize(graph, ["root:0"], feeds=["x:0"])))

    session = rt.Session(graph)
    print("plan")
    for step in session.plan("root:0", ["x:0"]).steps:
        if step.nodes:
            print(f"  {step.kind:8}{step.label}")

    square_root = session.make_callable("root:0", ["x:0"])
    x = np.linspace(1, 100, 1000, dtype=np.float32)
    np.testing.assert_allclose(square_root(x), np.sqrt(x), rtol=1e-5)
    runs, start = 1000, time.perf_counter()
    for _ in range(runs):
        square_root(x)
    each = (time.perf_counter() - start) / runs
    print(
        f"{len(x)} square roots in {each * 1e6:.1f} us a run; sqrt(100) = {square_root(x)[-1]:.4f}"
    )


if __name__ == "__main__":
    main()
