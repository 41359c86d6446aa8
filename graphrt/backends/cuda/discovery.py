"""Finds the GPUs that the installed CuPy, CUDA and driver can use."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from graphrt.backends.cuda.kernels import Gpu
from graphrt.errors import Error, FailedPreconditionError, NotFoundError

_OR_AUTO = 'Or use device="auto".'
_INSTALL = (
    """add the extra graphrt[cuda]: run `pip install ".[cuda]"` in graphrt's source folder. """
    + _OR_AUTO
)


def find_gpus() -> list[Gpu | Error]:
    """For each index, the GPU or why it cannot be used. Raises what holds for all."""
    try:
        import cupy
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        state = "is not installed" if is_absent else f"fails to load ({error})"
        raise FailedPreconditionError(f"a GPU needs CuPy, which {state}.", _INSTALL) from None
    count = _count_gpus(cupy.cuda.runtime)
    try:
        targets = cupy.cuda.nvrtc.getSupportedArchs()
    except (RuntimeError, OSError, ImportError) as error:  # CuPy loads NVRTC when it is first used
        cause = f"a GPU needs CUDA's compiler, NVRTC, which fails to load ({error})."
        raise FailedPreconditionError(cause, _INSTALL) from None
    return [_refusal(cupy, index, targets) or Gpu(cupy, index) for index in range(count)]


def _count_gpus(runtime: Any) -> int:
    try:
        if count := runtime.getDeviceCount():
            return count
        reason = "CUDA counts none"
    except runtime.CUDARuntimeError as error:
        reason = str(error)
    # CUDA says the same where there is no driver, whose version is then 0.
    if "InsufficientDriver" in reason and (version := runtime.driverGetVersion()):
        raise FailedPreconditionError(
            f"NVIDIA's driver serves CUDA {version // 1000}.{version % 1000 // 10} at most, "
            f"but CuPy is built for CUDA {runtime.runtimeGetVersion() // 1000}.",
            f"update the driver, or install the CuPy that is built for its CUDA. {_OR_AUTO}",
        )
    raise NotFoundError(
        f"CuPy is installed, but there is no GPU that it can use ({reason}).",
        "install NVIDIA's driver so that `nvidia-smi` lists one, and check "
        'CUDA_VISIBLE_DEVICES; or use device="auto".',
    )


def _refusal(cupy: Any, index: int, targets: Sequence[int]) -> Error | None:
    """Capabilities are written as 75 for 7.5. A binary runs only within its major version."""
    try:
        capability = int(cupy.cuda.Device(index).compute_capability)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        cause = f"GPU:{index} does not answer ({error})."
        return FailedPreconditionError(cause, f"check it with `nvidia-smi`. {_OR_AUTO}")
    if capability < min(targets):
        fix = "install a CuPy for an older CUDA, such as cupy-cuda12x[ctk], in place of this one."
    elif capability // 10 > max(targets) // 10 and os.environ.get("CUPY_COMPILE_WITH_PTX") != "1":
        fix = "update CuPy and its CUDA libraries."
    else:
        return None
    return FailedPreconditionError(
        f"GPU:{index} has compute capability {capability / 10}, but the installed CUDA compiles "
        f"only for {min(targets) / 10} to {max(targets) / 10}.",
        f"{fix} {_OR_AUTO}",
    )
