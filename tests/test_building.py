"""setup.py, on a miniature of the package; tools/check_wheel.sh tries the real one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("Cython")
pytest.importorskip("setuptools", minversion="77")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="this needs a C compiler")

ROOT = Path(__file__).parents[1]
MINIATURE = {
    "graphrt/__init__.py": "",
    "graphrt/_kernels.pyx": "from graphrt.kernels.tiny cimport FIRST, SECOND\nprint(FIRST, SECOND)",
    "graphrt/kernels/__init__.py": "",
    "graphrt/kernels/tiny.pxd": 'cdef extern from "simd/outer.h":\n    int FIRST, SECOND',
    "graphrt/kernels/simd/outer.h": '#include "inner.h"\n#ifndef SECOND\n#define SECOND 0\n#endif',
    "graphrt/kernels/simd/inner.h": "#define FIRST 1",
    "without_openmp": '#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1 ;; esac\nexec cc "$@"',
}


@pytest.fixture
def folder(tmp_path):
    for name, text in MINIATURE.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    (tmp_path / "without_openmp").chmod(0o755)
    return tmp_path


def build(folder, **switches):
    settings = {k: v for k, v in os.environ.items() if not k.startswith("GRAPHRT_BUILD_")}
    settings |= {"CC": str(folder / "without_openmp"), "GRAPHRT_BUILD_FLAGS": "-O0"}
    settings |= {f"GRAPHRT_BUILD_{name}": value for name, value in switches.items()}
    command = [sys.executable, ROOT / "setup.py", "--quiet", "build_ext", "--build-lib", "."]
    return subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)


def printed(folder):
    command = [sys.executable, "-S", "-c", "import graphrt._kernels"]
    return subprocess.check_output(command, cwd=folder, text=True).split()


def test_it_warns_without_openmp_and_rebuilds_just_when_something_has_changed(folder):
    done = build(folder)
    assert done.returncode == 0 and "without OpenMP" in done.stderr, done.stderr
    assert printed(folder) == ["1", "0"]
    (module,) = folder.glob("graphrt/*.so")
    built_at = module.stat().st_mtime_ns
    assert build(folder).returncode == 0
    assert module.stat().st_mtime_ns == built_at

    (folder / "graphrt/kernels/simd/inner.h").write_text("#define FIRST 2\n")
    build(folder)
    assert printed(folder) == ["2", "0"]
    build(folder, FLAGS="-O0 -DSECOND=3")
    assert printed(folder) == ["2", "3"]


@pytest.mark.parametrize(("value", "message"), [("1", "install libomp"), ("no", "0 or 1")])
def test_an_openmp_switch_that_cannot_be_followed_stops_the_build(folder, value, message):
    done = build(folder, OPENMP=value)
    assert done.returncode != 0 and message in done.stderr
