"""Builds a copy of the package with the sanitizers, and says how to start a process on it."""

from __future__ import annotations

import compileall
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.fuzz import ROOT

FOLDER = ROOT / "build" / "fuzz"
_BUILD_FILES = ("setup.py", "pyproject.toml", "README.md", "LICENSE", "NOTICE")
_COMPILER = "gcc"


def build() -> None:
    """Bring the copy up to date. Only what has changed is compiled again."""
    if shutil.which(_COMPILER) is None:
        sys.exit("the sanitizers need GCC: install it, or pass --no-sanitizers")
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _copy_sources()
        settings = {k: v for k, v in os.environ.items() if k != "GRAPHRT_BUILD_ONLY"}
        done = subprocess.run(
            [sys.executable, "setup.py", "-q", "build_ext", "--inplace"],
            cwd=FOLDER,
            env=settings | {"GRAPHRT_BUILD_SANITIZE": "1", "CC": _COMPILER},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        compileall.compile_dir(FOLDER / "graphrt", quiet=1)  # which is slow under the sanitizers
    if done.returncode:
        sys.exit(f"{done.stdout[-8000:]}\nthe sanitized build failed")


def environment(most_megabytes: int) -> dict[str, str]:
    """For a Python that imports the copy, and is ended if it holds more memory than that."""
    # Python itself is not sanitized, so the runtimes must be loaded ahead of it. The C++ one is
    # for libraries that throw.
    libraries = [_library(name) for name in ("libasan.so", "libubsan.so", "libstdc++.so")]
    return {
        "LD_PRELOAD": " ".join(libraries),
        "PYTHONPATH": f"{FOLDER}{os.pathsep}{ROOT}",
        "PYTHONMALLOC": "malloc",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=4"
        f":quarantine_size_mb=64:hard_rss_limit_mb={most_megabytes}"
        f":max_allocation_size_mb={most_megabytes}:max_malloc_fill_size=65536",
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"
        f":suppressions='{Path(__file__).with_name('wrapping.supp')}'",
    }


def _library(name: str) -> str:
    return subprocess.check_output([_COMPILER, f"-print-file-name={name}"], text=True).strip()


def _sources(root: Path) -> set[Path]:
    files = [*(root / "graphrt").rglob("*"), *(root / name for name in _BUILD_FILES)]
    return {f.relative_to(root) for f in files if f.is_file() and f.suffix not in (".so", ".pyc")}


def _copy_sources() -> None:
    sources = _sources(ROOT)
    for name in _sources(FOLDER) - sources:
        (FOLDER / name).unlink()
    for name in sources:
        content, copy = (ROOT / name).read_bytes(), FOLDER / name
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
