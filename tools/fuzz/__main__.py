"""Fuzz graphrt's readers, kernels and ops under AddressSanitizer and UBSan."""

from __future__ import annotations

import argparse
import itertools
import math
import os
import random
import sys
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

from tools.fuzz import TARGETS, sanitizers
from tools.fuzz.batches import Batch, Finding, run_batch

_LONGEST_BATCH = 60.0  # seconds
_ENDLESS = 10**9  # seeds for each level, where only the time is bounded
_MOST_FINDINGS = 20


class Campaign:
    """Gives each target at each SIMD level a range of seeds, and lets them take turns."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.cases = Counter(dict.fromkeys(options.targets, 0))
        self.findings: list[Finding] = []
        self._is_sanitized = options.sanitizers
        self._lock = threading.Lock()
        self._deadline = time.monotonic() + 60 * options.minutes
        levels = options.simd
        total = options.cases or _ENDLESS * len(levels)
        bounds = [options.seed + total * part // len(levels) for part in range(len(levels) + 1)]
        turns = len(options.targets) * len(levels)
        seconds = min(_LONGEST_BATCH, 60 * options.minutes * min(options.jobs / turns, 1))
        self._waiting = deque(
            Batch(target, level, range(first, stop), seconds)
            for level, (first, stop) in zip(levels, itertools.pairwise(bounds), strict=True)
            for target in options.targets
            if first < stop
        )

    def work(self) -> None:
        while batch := self._next_batch():
            tried, findings = run_batch(batch, self._is_sanitized)
            with self._lock:
                self.cases[batch.target] += tried
                for finding in findings[: max(_MOST_FINDINGS - len(self.findings), 0)]:
                    print(self._describe(finding), flush=True)
                self.findings += findings
                if 0 < tried < len(batch.seeds):
                    self._waiting.append(batch._replace(seeds=batch.seeds[tried:]))

    def stop(self) -> None:
        self._deadline = 0

    def _next_batch(self) -> Batch | None:
        with self._lock:
            left = self._deadline - time.monotonic()
            if left <= 0 or not self._waiting or len(self.findings) >= _MOST_FINDINGS:
                return None
            batch = self._waiting.popleft()
            return batch._replace(seconds=min(batch.seconds, left))

    def _describe(self, finding: Finding) -> str:
        (target, level, *_), seed = finding.batch, finding.seed
        if seed is None:
            return f"\n=== {target} could not start ===\n{finding.report}"
        replay = f"python -m tools.fuzz --targets {target} --seed {seed} --cases 1 --simd {level}"
        replay += "" if self._is_sanitized else " --no-sanitizers"
        return f"\n=== {target}, seed {seed} ===\n{finding.report}Replay: {replay}"


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    from graphrt.kernels.core.base import machine_levels

    levels = machine_levels()
    parser = argparse.ArgumentParser("python -m tools.fuzz", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, help="how long to run, after the build (20, without --cases)")
    add("--seed", type=int, default=random.randrange(10**12), help="the first seed (a random one)")
    add("--cases", type=_positive, help="stop after this many seeds of each target")
    add("--targets", nargs="+", choices=TARGETS, default=TARGETS, help="(all)")
    add("--simd", nargs="+", choices=levels, default=levels, help="instruction sets (all)")
    add("--jobs", type=_positive, default=len(os.sched_getaffinity(0)), help="(one for each core)")
    add("--no-sanitizers", dest="sanitizers", action="store_false", help="use the ordinary build")
    options = parser.parse_args(arguments)
    if options.minutes is None:
        options.minutes = math.inf if options.cases else 20
    if options.seed < 0 or not options.minutes > 0:
        parser.error("--seed may not be negative, and --minutes must be positive")
    return options


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    if options.sanitizers:
        print(f"Building in {sanitizers.FOLDER}; the first time takes minutes.", flush=True)
        sanitizers.build()
    print(f"Fuzzing from seed {options.seed}, at {', '.join(options.simd)}.", flush=True)
    start, campaign = time.monotonic(), Campaign(options)
    with ThreadPoolExecutor(options.jobs) as pool:
        try:
            for job in [pool.submit(campaign.work) for _ in range(options.jobs)]:
                job.result()
        finally:
            campaign.stop()
    found = Counter(finding.batch.target for finding in campaign.findings)
    print(f"\nAfter {(time.monotonic() - start) / 60:.1f} minutes:")
    for target, cases in campaign.cases.items():
        print(f"  {target:8} {cases:>10,} cases, {found[target]} findings")
    return 1 if found or 0 in campaign.cases.values() else 0


if __name__ == "__main__":
    sys.exit(main())
