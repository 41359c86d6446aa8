"""Runs one worker process over a range of seeds, and gathers what it found."""

from __future__ import annotations

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from typing import NamedTuple

from tools.fuzz import ROOT, sanitizers

PACKAGE = "tools.fuzz"  # of the targets
HANG_SECONDS = 60
MOST_MEGABYTES = 2048


class Batch(NamedTuple):
    target: str
    level: str  # for GRAPHRT_SIMD
    seeds: range
    seconds: float  # after which it starts no further case


class Finding(NamedTuple):
    batch: Batch
    seed: int | None  # None if the worker failed before its first case
    report: str


def run_batch(batch: Batch, is_sanitized: bool) -> tuple[int, list[Finding]]:
    """How many of the seeds were tried, and the findings. A crash ends the batch."""
    settings = {"PYTHONPATH": str(ROOT), "GRAPHRT_SIMD": batch.level, "PYTHONHASHSEED": "0"}
    settings["OPENBLAS_NUM_THREADS"] = "1"
    if is_sanitized:
        settings |= sanitizers.environment(MOST_MEGABYTES)
    else:
        settings["PYTHONFAULTHANDLER"] = "1"
    module, seeds = f"{PACKAGE}.{batch.target}", batch.seeds
    arguments = json.dumps([module, seeds.start, seeds.stop, batch.seconds, HANG_SECONDS])
    tried, seed, findings = 0, None, []
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            [sys.executable, "-m", "tools.fuzz.worker", arguments],
            cwd=sanitizers.FOLDER if is_sanitized else ROOT,
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as worker:
            if not is_sanitized:  # AddressSanitizer reserves terabytes, and has a bound of its own
                resource.prlimit(worker.pid, resource.RLIMIT_AS, (MOST_MEGABYTES << 20,) * 2)
            for report in map(json.loads, worker.stdout or ()):
                if "seed" in report:
                    tried, seed = tried + 1, report["seed"]
                else:
                    findings.append(Finding(batch, seed, report["fault"]))
        if worker.returncode:
            log.seek(0)
            output = log.read().decode(errors="replace").partition("Shadow bytes around")[0]
            findings.append(Finding(batch, seed, output[-8000:] + _ending(worker.returncode)))
    return tried, findings


def _ending(status: int) -> str:
    if status == -signal.SIGALRM:
        return f"the case hung: it had not ended after {HANG_SECONDS} s\n"
    if status < 0:
        return f"the worker was killed by {signal.Signals(-status).name}\n"
    return f"the worker ended with status {status}\n"
