"""Native kernels for Fourier transforms and the front end of speech models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphrt.backends.cpu.selection import native, native_primitive
from graphrt.kernels.core.base import Kernel
from graphrt.lowering.primitives import Fourier

if TYPE_CHECKING:
    from graphrt.ir.graph import Operation


@native_primitive(Fourier)
def _fourier(fourier: Fourier) -> Kernel:
    from graphrt.kernels.signal.fourier import FourierTransform

    return FourierTransform(fourier)


@native("DecodeWav")
def _decode_wav(op: Operation) -> Kernel:
    from graphrt.kernels.signal.wav import DecodeWav

    return DecodeWav(op.attrs["desired_samples"], op.attrs["desired_channels"])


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
