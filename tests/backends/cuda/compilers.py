"""Compiles generated kernels without a GPU: for the host, to run them, and with NVRTC."""

import ctypes
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from graphrt.backends.cuda.source import COMPILE_OPTIONS, PRELUDE

COMPILER = shutil.which(os.environ.get("CXX", "c++"))
_HEADER = Path(__file__).with_name("host_cuda.h")
_LAUNCHER = """
static void** arguments;
static bool is_misaligned;
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) {{ is_misaligned = true; }}
extern "C" int launch(unsigned blocks, unsigned threads, void** given) {{
    blockDim.x = threads, arguments = given, is_misaligned = false;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        if (!{run}([] {{ {name}({arguments}); }})) return 1;
    return 2 * is_misaligned;
}}
"""
FAULTS = [None, "its threads do not wait together", "it makes a misaligned access"]
_KERNELS_IN_A_BATCH = 200


@functools.cache
def parameter_types(code, name):
    listed = re.search(rf"{name}\(([^)]*)\)", code)[1]
    return [re.match(r"(?:const )?(\S+)", parameter)[1] for parameter in listed.split(", ")]


@functools.cache
def host_launcher(code, name):
    """launch(blocks, threads, addresses of the arguments), which gives a place in FAULTS.

    It keeps the GIL, for `threadIdx`.
    """
    types, waits = (
        parameter_types(code, name),
        re.search("joined|__sync|__shfl", code[len(PRELUDE) :]),
    )
    arguments = ", ".join(f"*({kind}*)arguments[{i}]" for i, kind in enumerate(types))
    run = "run_together" if waits else "run_in_turn"
    text = code + _LAUNCHER.format(run=run, name=name, arguments=arguments)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, f"{name}.so")
        flags = ["-std=c++17", "-ffp-contract=off", "-shared", "-fPIC", "-nostdlib", "-pipe"]
        flags += ["-fsanitize=alignment"] * ("LANES = 1" not in code)
        flags += [
            "-fno-exceptions",
            "-fno-threadsafe-statics",
            "-fno-strict-aliasing",
            "-Wl,-Bsymbolic",
        ]
        command = [COMPILER, *flags, "-include", _HEADER, "-x", "c++", "-", "-o", library]
        done = subprocess.run(
            [*command, "-lm", "-lc", "-lgcc"], input=text, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return ctypes.PyDLL(str(library)).launch


def real_nvrtc():
    """CuPy's binding of NVRTC, or None if either is not installed."""
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except (ImportError, RuntimeError):
        return None
    return nvrtc


def compile_with_nvrtc(nvrtc, codes, architecture="sm_80"):
    """Compile each kernel down to machine code, with the options that CuPy would use."""
    kernels = sorted(code.removeprefix(PRELUDE) for code in codes)
    for start in range(0, len(kernels), _KERNELS_IN_A_BATCH):
        batch = kernels[start : start + _KERNELS_IN_A_BATCH]
        program = nvrtc.createProgram(PRELUDE + "".join(batch), "kernels.cu", [], [])
        try:
            nvrtc.compileProgram(program, [*COMPILE_OPTIONS, "-ftz=true", f"-arch={architecture}"])
            binary = nvrtc.getCUBIN(program)
        except nvrtc.NVRTCError:
            raise AssertionError(nvrtc.getProgramLog(program)) from None
        finally:
            nvrtc.destroyProgram(program)
        assert all(re.search(r"graphrt_\w+", text)[0].encode() in binary for text in batch)
