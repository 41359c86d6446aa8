"""Builds the Cython modules, and their C micro-kernels once for each instruction set.

A line `# simd: a.c, b.c` in a module links those files, named from its folder, into it. They
compute in float32, or once in each dtype of a list such as `a.c (float32 float64)`.
A Python module is compiled too if a .pxd file lies beside it.
docs/building.md describes the GRAPHRT_BUILD_* switches.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError


def switch(name: str) -> bool | None:
    """GRAPHRT_BUILD_<name>, or None if it is not set."""
    value = os.environ.get(f"GRAPHRT_BUILD_{name}", "")
    if value not in ("", "0", "1"):
        sys.exit(f"GRAPHRT_BUILD_{name} is {value!r}. Set it to 0 or 1, or unset it.")
    return value == "1" if value else None


OPENMP, SANITIZE, WIDE = switch("OPENMP"), switch("SANITIZE"), switch("WIDE")
KERNELS = Path("graphrt/kernels")
FLAGS = ["-O3", "-g0", "-std=gnu11", "-ffp-contract=off", "-fno-math-errno", "-fwrapv"]
FLAGS += ["-fno-trapping-math"]  # changes no result, and lets loops with comparisons vectorize
if SANITIZE:
    FLAGS += ["-O0", "-Dalways_inline=unused"]  # unrolled, instrumented tiles compile for minutes
    FLAGS += ["-g1", "-fno-wrapv", "-fstrict-overflow", "-fno-omit-frame-pointer"]
    FLAGS += ["-DGRT_SANITIZE", "-fsanitize=address,undefined,float-cast-overflow"]
FLAGS += os.environ.get("GRAPHRT_BUILD_FLAGS", "").split()
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
X86_LEVELS = {
    "avx2": [*AVX2, "-DGRT_WIDE"] if WIDE else AVX2,
    "avx512": [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}
DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": False,
    "boundscheck": bool(SANITIZE),
    "cdivision": True,
    "initializedcheck": False,
    "wraparound": False,
}
# Python modules keep Python's checks. Every process loads them, so they are built for size.
PYTHON_DIRECTIVES = {"language_level": 3, "auto_pickle": False, "nonecheck": True}
PYTHON_FLAGS = ["-Os", "-g0", "-DCYTHON_COMPRESS_STRINGS=0"]


def simd_sources(module: Path) -> list[tuple[Path, str]]:
    """Each micro-kernel source of a module, with each dtype that it computes in."""
    found = re.search(r"^# simd: (.+)$", module.read_text("utf-8"), re.MULTILINE)
    return [
        (Path(os.path.normpath(module.parent / name)), dtype)
        for name, dtypes in re.findall(r"(\S+\.c)(?: \((.+?)\))?", found[1] if found else "")
        for dtype in dtypes.split() or ["float32"]
    ]


def headers_of(source: Path) -> list[str]:
    """The project's headers that a C or Cython file reaches, directly or not."""
    found, waiting = set(), [source, source.with_suffix(".pxd")]
    while waiting:
        file = Path(os.path.normpath(waiting.pop()))
        if file in found or not file.is_file():
            continue
        found.add(file)
        text = file.read_text("utf-8")
        for name in re.findall(r'(?:include|extern from) "(.+?)"', text):
            waiting += [file.parent / name, KERNELS / name]
        for name in re.findall(r"from (graphrt\S+) cimport", text):
            waiting.append(Path(*name.split(".")).with_suffix(".pxd"))
    return sorted(str(file) for file in found if file.suffix == ".h")


def stamp(path: Path, settings: object) -> str:
    """A file that is only touched when `settings` change, for what they affect to depend on."""
    if not path.is_file() or path.read_text("utf-8") != repr(settings):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(repr(settings), "utf-8")
    return str(path)


def is_outdated(target: str, sources: list[str]) -> bool:
    newest = max(map(os.path.getmtime, sources))
    return not os.path.exists(target) or os.path.getmtime(target) < newest


class BuildKernels(build_ext):
    """Builds in parallel, and only what a changed file, compiler or switch has outdated."""

    def finalize_options(self) -> None:
        super().finalize_options()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.parallel = self.parallel or min(cores or 1, 8)

    def build_extensions(self) -> None:
        self.translate()
        self.levels = {"baseline": [], **(X86_LEVELS if self.plat_name.endswith("x86_64") else {})}
        settings = self.compiler.compiler_so, self.compiler.linker_so, FLAGS, PYTHON_FLAGS
        self.settings = stamp(Path(self.build_temp, "settings"), settings)
        super().build_extensions()

    def translate(self) -> None:
        """Put Cython's C in the place of each module's source."""
        folder = Path("build/cython")
        directives = stamp(folder / "directives", (DIRECTIVES, PYTHON_DIRECTIVES))
        for generated in folder.rglob("*.c"):
            if is_outdated(str(generated), [directives]):  # Cython does not look at these
                generated.unlink()
        translated = []
        for suffix, chosen in ((".pyx", DIRECTIVES), (".py", PYTHON_DIRECTIVES)):
            translated += cythonize(
                [each for each in self.extensions if each.sources[0].endswith(suffix)],
                build_dir=str(folder),
                compiler_directives=chosen,
                force=self.force,
                nthreads=self.parallel,
            )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]

    def build_extension(self, extension: Extension) -> None:
        module = Path(*extension.name.split(".")).with_suffix(".pyx")
        extension.extra_objects = [
            self.compile_level(source, level, dtype, module.stem)
            for source, dtype in (simd_sources(module) if module.is_file() else ())
            for level in self.levels
        ]
        extension.depends += [self.settings, *extension.extra_objects]
        if module.stem == "_kernels":
            openmp = self.openmp_flags()
            extension.depends.append(stamp(Path(self.build_temp, "openmp"), openmp))
            extension.extra_compile_args = [*FLAGS, *openmp]
            extension.extra_link_args = openmp
        super().build_extension(extension)

    def compile_level(self, source: Path, level: str, dtype: str, module: str) -> str:
        folder = Path(self.build_temp, module, level, dtype)
        (built,) = self.compiler.object_filenames([str(source)], output_dir=str(folder))
        flags = stamp(folder / "flags", self.levels[level])
        if self.force or is_outdated(
            built, [str(source), *headers_of(source), self.settings, flags]
        ):
            self.compiler.compile(
                [str(source)],
                output_dir=str(folder),
                macros=[
                    ("GRT_LEVEL", level),
                    ("GRT_COMPUTED", dtype),
                    (f"GRT_COMPUTED_{dtype}", "1"),
                ],
                include_dirs=[str(KERNELS)],
                extra_postargs=[*FLAGS, "-fvisibility=hidden", "-Wno-psabi", *self.levels[level]],
            )
        return built

    def openmp_flags(self) -> list[str]:
        if OPENMP is not False and self.has_openmp():
            return ["-fopenmp"]
        if OPENMP:
            raise PlatformError(
                "GRAPHRT_BUILD_OPENMP is 1, but the compiler cannot build with -fopenmp. "
                "Use GCC, or install libomp for Clang."
            )
        print("warning: building without OpenMP, so graphrt will use one thread", file=sys.stderr)
        return []

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads(); }\n")
            flags = ["-fopenmp"]
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except (CompileError, LinkError):
                return False
        return True


def extensions() -> list[Extension]:
    """The sanitizers have nothing to find in Python modules, which then stay interpreted."""
    only = os.environ.get("GRAPHRT_BUILD_ONLY")
    declared = (path.with_suffix(".py") for path in Path("graphrt").rglob("*.pxd") if not SANITIZE)
    modules = [*sorted(Path("graphrt").rglob("*.pyx")), *sorted(filter(Path.is_file, declared))]
    return [
        Extension(
            ".".join(module.with_suffix("").parts),
            [str(module)],
            include_dirs=[str(KERNELS), numpy.get_include()],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
            depends=headers_of(module),
            extra_compile_args=FLAGS if module.suffix == ".pyx" else PYTHON_FLAGS,
            libraries=["m"],
        )
        for module in modules
        if not only or module.stem in only.split(",")
    ]


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(cmdclass={"build_ext": BuildKernels}, ext_modules=extensions())
