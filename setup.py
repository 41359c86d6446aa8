"""Builds the Cython modules, and their C micro-kernels once for each instruction set.

A line `# simd: a, b` in a module links `graphrt/kernels/simd/{a,b}.c` into it.

GRAPHRT_BUILD_ONLY=a,b    build only the modules of those names
GRAPHRT_BUILD_WIDE=1      build the AVX2 level with AVX-512's vector length and tile sizes, to test
                          those on a machine without AVX-512
GRAPHRT_BUILD_SANITIZE=1  build with AddressSanitizer and UBSan, as `python -m tools.fuzz` does
"""

from __future__ import annotations

import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("graphrt/kernels")
SIMD = KERNELS / "simd"
FLAGS = ["-O3", "-g0", "-std=gnu11", "-ffp-contract=off", "-fno-math-errno", "-fwrapv"]
FLAGS += ["-fno-trapping-math"]  # changes no result, and lets loops with comparisons vectorize
SANITIZE = bool(os.environ.get("GRAPHRT_BUILD_SANITIZE"))
if SANITIZE:
    FLAGS += ["-O1", "-g1", "-fno-wrapv", "-fstrict-overflow", "-fno-omit-frame-pointer"]
    FLAGS += ["-DGRT_SANITIZE", "-fsanitize=address,undefined,float-cast-overflow,bounds-strict"]
AVX2 = ["-mavx2", "-mfma"]
LEVELS: dict[str, list[str]] = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    LEVELS["avx2"] = [*AVX2, *(["-DGRT_WIDE"] if os.environ.get("GRAPHRT_BUILD_WIDE") else [])]
    LEVELS["avx512"] = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]


def simd_sources(module: Path) -> list[Path]:
    found = re.search(r"^# simd: (.+)$", module.read_text(), re.MULTILINE)
    return [SIMD / f"{name.strip()}.c" for name in found[1].split(",")] if found else []


def with_headers(source: Path) -> set[Path]:
    """`source` and the project's headers that it includes, directly or not."""
    found, waiting = {source}, [source]
    while waiting:
        file = waiting.pop()
        for name in re.findall(r'(?:include|extern from) "(.+?)"', file.read_text()):
            for header in (file.parent / name, KERNELS / name):
                if header.is_file() and (header := Path(os.path.normpath(header))) not in found:
                    found.add(header)
                    waiting.append(header)
    return found


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or min(os.cpu_count() or 1, 8)

    def build_extension(self, extension: Extension) -> None:
        module = Path(*extension.name.split(".")).with_suffix(".pyx")
        extension.extra_objects = [
            self.compile_level(source, level, module.stem)
            for source in simd_sources(module)
            for level in LEVELS
        ]
        extension.depends += extension.extra_objects
        if module.stem == "_kernels":
            openmp = self.openmp_flags()
            extension.extra_compile_args = [*FLAGS, *openmp]
            extension.extra_link_args = openmp
        super().build_extension(extension)

    def compile_level(self, source: Path, level: str, module: str) -> str:
        folder = Path(self.build_temp, module, level + "-wide" * ("-DGRT_WIDE" in LEVELS[level]))
        (built,) = self.compiler.object_filenames([str(source)], output_dir=str(folder))
        newest = max(file.stat().st_mtime for file in with_headers(source))
        if self.force or not os.path.exists(built) or os.path.getmtime(built) < newest:
            self.compiler.compile(
                [str(source)],
                output_dir=str(folder),
                macros=[("GRT_LEVEL", level)],
                include_dirs=[str(KERNELS)],
                extra_postargs=[*FLAGS, "-fvisibility=hidden", "-Wno-psabi", *LEVELS[level]],
            )
        return built

    def openmp_flags(self) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads(); }\n")
            flags = ["-fopenmp"]
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except (CompileError, LinkError):
                print("warning: no OpenMP, so graphrt will use one thread", file=sys.stderr)
                return []
        return flags


def extensions() -> list[Extension]:
    only = os.environ.get("GRAPHRT_BUILD_ONLY")
    shared = {header for pxd in KERNELS.glob("*.pxd") for header in with_headers(pxd)}
    shared = {header for header in shared if header.suffix == ".h" and header.parent == KERNELS}
    return [
        Extension(
            ".".join(module.with_suffix("").parts),
            [str(module)],
            include_dirs=[str(KERNELS), numpy.get_include()],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
            depends=sorted(map(str, shared | with_headers(module))),
            extra_compile_args=FLAGS,
            libraries=["m"],
        )
        for module in sorted(Path("graphrt").rglob("*.pyx"))
        if not only or module.stem in only.split(",")
    ]


setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=cythonize(
        extensions(),
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "binding": False,
            "boundscheck": SANITIZE,
            "cdivision": True,
            "initializedcheck": False,
            "wraparound": False,
        },
    ),
)
