"""What a server sees: many callers beside TensorFlow, batching, the import, and new input shapes.

`load` and `batching` need TensorFlow the first time, to export their models to the cache.
"""

from __future__ import annotations

import argparse
import asyncio
import multiprocessing
import pickle
import re
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

import graphrt as rt
from graphrt import ops

CALLERS = (1, 8, 64)
# Of requests' rows: most are small.
SIZES = {
    "tabular": (1, 1, 1, 2, 4, 8, 32, 256),
    "example": (1, 1, 1, 2, 4, 8, 32, 256),
    "encoder": (1, 1, 1, 2, 4, 8),
}
TIMED_IMPORT = (
    "import time, numpy; start = time.perf_counter(); import graphrt; "
    "print(time.perf_counter() - start)"
)


def import_seconds() -> float:
    command = [sys.executable, "-c", TIMED_IMPORT]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(9))


def resident_mb() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def timed(call, *values) -> float:
    start = time.perf_counter()
    call(*values)
    return time.perf_counter() - start


def new_shapes() -> None:
    rng = np.random.default_rng(0)
    with rt.Graph() as graph:
        x = y = rt.placeholder(rt.float32, [1, None, None, 8])
        while graph.node_count < 500:
            weights = 0.1 * rng.standard_normal((3, 3, 8, 8), np.float32)
            y = y + ops.Tanh(ops.Conv2D(y, weights, [1, 1, 1, 1], "SAME") + weights[0, 0, 0])
    call = rt.Session(graph).make_callable(y, [x])
    sizes = rng.permutation([(h, w) for h in range(8, 48) for w in range(8, 58)])
    extra, memory = [], []
    for height, width in sizes:
        image = np.ones((1, height, width, 8), np.float32)
        extra.append(timed(call, image) - timed(call, image))
        memory.append(resident_mb())
    median, slow = np.percentile(extra[1:], [50, 99]) * 1e3
    print(
        f"a new shape, {graph.node_count} nodes: {median:.2f} ms more; 99th percentile {slow:.2f}"
    )
    print(f"memory after 100 shapes: {memory[99]:.1f} MB; after {len(sizes)}: {memory[-1]:.1f} MB")


def exported(name: str, cache: Path) -> Path:
    if not (cache / f"{name}.feeds").exists():
        script = Path(__file__).with_name("serving_models.py")
        subprocess.run([sys.executable, script, name, cache], check=True)
    return cache / name


def requests_for(folder: Path, sizes: tuple[int, ...]) -> list[dict]:
    """Runs of rows of the model's largest feed. Sequences are cut to all lengths too."""
    rng = np.random.default_rng(0)
    feed = pickle.loads(folder.with_suffix(".feeds").read_bytes())[-1]
    requests = []
    for rows in rng.choice(sizes, 200):
        first = rng.integers(len(next(iter(feed.values()))) - rows + 1)
        request = {key: value[first : first + rows] for key, value in feed.items()}
        if "ids" in request:
            request["ids"] = request["ids"][:, : rng.integers(8, feed["ids"].shape[1] + 1)].copy()
        requests.append(request)
    return requests


def under_load(call, requests: list[dict], callers: int, seconds: float) -> tuple[float, float]:
    """Calls a second, and the 99th percentile of their seconds. Callers wait for answers."""
    times: list[list[float]] = [[] for _ in range(callers)]
    began = []
    gate = threading.Barrier(callers, lambda: began.append(time.perf_counter()))

    def keep_calling(caller: int) -> None:
        gate.wait()
        # From the last answer, so that a wait for the GIL between two calls counts too.
        last, at = began[0], 7 * caller
        while last < began[0] + seconds:
            call(**requests[(at := at + 1) % len(requests)])
            times[caller].append((now := time.perf_counter()) - last)
            last = now

    threads = [threading.Thread(target=keep_calling, args=[caller]) for caller in range(callers)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    elapsed, every = time.perf_counter() - began[0], np.concatenate(times)
    return len(every) / elapsed, np.percentile(every, 99)


def open_graphrt(folder: Path):
    return rt.load_saved_model(folder).signatures["serving_default"]


def open_tensorflow(folder: Path):
    import tensorflow as tf

    model = tf.saved_model.load(str(folder))
    signature = model.signatures["serving_default"]

    def call(model=model, **inputs):
        outputs = signature(**{key: tf.constant(value) for key, value in inputs.items()})
        return {key: value.numpy() for key, value in outputs.items()}

    return call


_opened = {}


def take_turn(opener, folder: Path, callers: int, seconds: float):
    """In an engine's own process. With no callers, it gives its answers."""
    if callers:
        return under_load(*_opened[folder], callers, seconds)
    call, requests = _opened[folder] = opener(folder), requests_for(folder, SIZES[folder.name])
    return [call(**request) for request in requests]


def load(args: argparse.Namespace) -> None:
    spawn = multiprocessing.get_context("spawn")
    print("| Model | Callers | Calls a second | TensorFlow's | Lead | p99, ms | TensorFlow's |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    with spawn.Pool(1) as ours, spawn.Pool(1) as theirs:

        def turns(folder: Path, callers: int) -> list:
            return [
                process.apply(take_turn, (opener, folder, callers, args.seconds))
                for process, opener in [(ours, open_graphrt), (theirs, open_tensorflow)]
            ]

        for name in SIZES:
            folder = exported(name, args.cache)
            for got, expected in zip(*turns(folder, 0), strict=True):
                for key, value in expected.items():
                    np.testing.assert_allclose(got[key], value, rtol=1e-4, atol=1e-4)
            for callers in CALLERS:
                figures = np.median([turns(folder, callers) for _ in range(args.turns)], axis=0)
                (rate, slow), (their_rate, their_slow) = figures
                print(
                    f"| `{name}` | {callers} | {rate:,.0f} | {their_rate:,.0f} "
                    f"| {rate / their_rate:.1f} | {slow * 1e3:.2f} | {their_slow * 1e3:.2f} |",
                    flush=True,
                )


async def awaited_under_load(call, requests: list[dict], callers: int, seconds: float):
    times, began = [], time.perf_counter()

    async def keep_calling() -> None:
        while (start := time.perf_counter()) < began + seconds:
            await call(**requests[len(times) % len(requests)])
            times.append(time.perf_counter() - start)

    await asyncio.gather(*(keep_calling() for _ in range(callers)))
    return len(times) / (time.perf_counter() - began), np.percentile(times, 99)


def batching(args: argparse.Namespace) -> None:
    folder = exported("mlp", args.cache)
    signature, requests = open_graphrt(folder), requests_for(folder, (1,))
    signature(**requests[0])

    def in_loop(*arguments):
        return asyncio.run(awaited_under_load(*arguments))

    def in_thread(**inputs):
        return asyncio.to_thread(signature, **inputs)

    print("| MLP, one row | Callers | Calls a second | Unbatched | Gain | p99, ms | Unbatched |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    with rt.Batcher(signature) as batcher:
        for name, measure, calls in [
            ("threads", under_load, (batcher, signature)),
            ("asyncio", in_loop, (batcher.call_async, in_thread)),
        ]:
            for callers in CALLERS:
                figures = [
                    [measure(call, requests, callers, args.seconds) for call in calls]
                    for _ in range(args.turns)
                ]
                (rate, slow), (plain_rate, plain_slow) = np.median(figures, axis=0)
                print(
                    f"| {name} | {callers} | {rate:,.0f} | {plain_rate:,.0f} "
                    f"| {rate / plain_rate:.1f} | {slow * 1e3:.2f} | {plain_slow * 1e3:.2f} |"
                )


def startup(_: argparse.Namespace) -> None:
    print(f"import graphrt: {import_seconds() * 1e3:.0f} ms beyond NumPy")
    new_shapes()


def main() -> None:
    parts = {part.__name__: part for part in (load, batching, startup)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; the default is all")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "graphrt-serving")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each turn")
    args = parser.parse_args()
    for name in args.parts or parts:
        parts[name](args)


if __name__ == "__main__":
    main()
