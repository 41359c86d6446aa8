"""Native kernels for uniform noise, Fourier transforms and the front end of speech models."""

from __future__ import annotations

from typing import Any

from graphrt.backends.cpu.selection import native, native_primitive, native_with_state
from graphrt.ir import dtypes
from graphrt.ir.context import Context
from graphrt.ir.nodes import Operation
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.stateful import sampling
from graphrt.lowering.primitives import Fourier


@native_with_state("RandomUniform", "StatelessRandomUniformV2")
def _uniform(op: Operation, context: Context) -> Kernel | None:
    from graphrt.ops.stateful.sampling import BLOCKS_KEPT_PER_SAMPLE

    if op.attrs["dtype"] is not dtypes.float32:
        return None
    if op.type != "RandomUniform":
        return sampling.Uniform()
    declared: Any = op.declared
    return sampling.Uniform(declared.position(context), BLOCKS_KEPT_PER_SAMPLE)


@native_primitive(Fourier)
def _fourier(fourier: Fourier) -> Kernel:
    from graphrt.kernels.signal.fourier import FourierTransform

    return FourierTransform(fourier)


@native("AudioSpectrogram")
def _spectrogram(op: Operation) -> Kernel:
    from graphrt.kernels.signal import audio

    attrs = op.attrs
    return audio.Spectrogram(attrs["window_size"], attrs["stride"], attrs["magnitude_squared"])


@native("Mfcc")
def _mfcc(op: Operation) -> Kernel:
    from graphrt.kernels.signal import audio

    return audio.Mfcc(
        op.attrs["lower_frequency_limit"],
        op.attrs["upper_frequency_limit"],
        op.attrs["filterbank_channel_count"],
        op.attrs["dct_coefficient_count"],
    )
