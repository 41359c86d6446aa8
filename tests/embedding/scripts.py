"""Runs scripts in new processes."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from graphrt import _kernels
from graphrt.runtime.cgroups import cpu_quota

ROOT = Path(__file__).parents[2]
PRELUDE = """
import os, sys, threading, time
import numpy as np
import graphrt as rt
from graphrt import ops
from tests.embedding.helpers import *
"""

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
needs_teams = pytest.mark.skipif(
    sys.platform != "linux" or 1 in (_kernels.MOST_THREADS, _kernels.core_count(), cpu_quota()),
    reason="needs Linux, OpenMP and two cores",
)
needs_gnu_openmp = pytest.mark.skipif(
    sys.platform != "linux" or "/libomp" in Path("/proc/self/maps").read_text(),
    reason="LLVM's OpenMP may abort on a setting that it cannot parse",
)


def run_script(code, *, prelude=PRELUDE, timeout=120, **environment):
    """What `code` prints in a new process, which must end well. It has no BLAS threads."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    with subprocess.Popen(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env=kept | {"OPENBLAS_NUM_THREADS": "1"} | environment,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, complaints = process.communicate(timeout=timeout)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0 and "Traceback" not in complaints, complaints[-3000:]
    return output.strip()
