"""Measures this machine's FMA peak and memory bandwidth, and how near graphrt comes to them.

Needs a C compiler. Run it with GRAPHRT_SIMD=avx2 to measure that level on an AVX-512 machine.
"""

from __future__ import annotations

import argparse
import ctypes
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt.kernels.core.base import active_level

LEVELS = {"baseline": (4, []), "avx2": (8, ["-mavx2", "-mfma"]), "avx512": (16, ["-mavx512f"])}
CHAINS, ITERATIONS = 12, 20_000_000
PROBES = """
typedef float vec __attribute__((vector_size(4 * LANES)));
float multiply_add(long iterations, float x) {
    vec sums[CHAINS], factor = x - (vec){0};
    for (int i = 0; i < CHAINS; i++) sums[i] = factor * (float)i;
    while (iterations--)
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    return sums[0][0];
}
void scale(float *out, const float *in, long count) {
    for (long i = 0; i < count; i++) out[i] = 2 * in[i];
}
"""


def best_time(call: Callable[[], object], runs: int = 9) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compiled_probes(lanes: int, flags: list[str]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "probes.so"))
        options = ["-O3", "-ffp-contract=fast", f"-DLANES={lanes}", f"-DCHAINS={CHAINS}", *flags]
        command = ["cc", *options, "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=PROBES, text=True, check=True)
        probes = ctypes.CDLL(library)
    probes.multiply_add.argtypes = [ctypes.c_long, ctypes.c_float]
    probes.scale.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long]
    return probes


def product_rate(size: int, threads: int) -> float:
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, a.shape)
        y = x @ b
    call = rt.Session(graph, threads=threads).make_callable(y, [x])
    return 2 * size**3 / best_time(lambda: call(a))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=rt.Session(rt.Graph()).threads)
    threads = parser.parse_args().threads
    lanes, flags = LEVELS[active_level()]
    probes = compiled_probes(lanes, flags)
    buffers = np.ones((threads, 2, 1 << 25), np.float32)
    with ThreadPoolExecutor(threads) as pool:

        def on_each(work: Callable[[np.ndarray], object]) -> float:
            return best_time(lambda: list(pool.map(work, buffers)))

        seconds = on_each(lambda _: probes.multiply_add(ITERATIONS, 0.5))
        peak = threads * 2 * lanes * CHAINS * ITERATIONS / seconds
        seconds = on_each(lambda b: probes.scale(b[0].ctypes.data, b[1].ctypes.data, b.shape[1]))
    rate = product_rate(1536, threads)
    print(f"{active_level()}, {threads} threads")
    print(f"FMA peak             {peak / 1e9:6.0f} GFLOP/s")
    print(f"memory, read + write {buffers.nbytes / seconds / 1e9:6.1f} GB/s")
    print(f"1536-square MatMul   {rate / 1e9:6.0f} GFLOP/s, {rate / peak:.0%} of the peak")


if __name__ == "__main__":
    main()
