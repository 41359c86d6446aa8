"""The front end of speech models: WAV files, spectrograms and mel-frequency cepstra.

Spectra are computed in float64, as TensorFlow's are: a later logarithm would magnify the rounding
noise that float32 leaves in quiet bins.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError
from graphrt.ir.declare import ArrayModule, op
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, Dim, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import blank, check_at_least
from graphrt.ops.media.wav import read_wav, write_wav

_FULL_SCALE = 2**15
_LEAST_ENERGY = 1e-12  # keeps the logarithm of a silent band finite


def _require_at_least(least: int, **values: float | None) -> None:
    for name, value in values.items():
        check_at_least(least, value, name)


@op("DecodeWav", "contents: string", "audio: float32, sample_rate: int32")
class DecodeWav:
    """The [samples, channels] of a 16-bit WAV file, from -1 to 1, and its sample rate.

    Missing samples are zeros, and missing channels repeat the last one.
    """

    desired_channels: int = -1
    desired_samples: int = -1

    def shape(self, contents: Known) -> tuple[Shape, Shape]:
        contents.shape.with_rank(0, "contents")
        sizes = {"desired_samples": self.desired_samples, "desired_channels": self.desired_channels}
        _require_at_least(-1, **sizes)
        return Shape(None if size == -1 else size for size in sizes.values()), SCALAR

    def evaluate(self, xp: ArrayModule, contents: Array) -> tuple[Array, Array]:
        samples, rate = read_wav(contents.item())
        frames = len(samples) if self.desired_samples == -1 else self.desired_samples
        stored = samples.shape[1]
        channels = stored if self.desired_channels == -1 else self.desired_channels
        audio = blank(np, (frames, channels), np.dtype(np.float32))
        if channels != stored:
            limits.check_tensor([channels], 8)
            samples = samples[:frames, np.minimum(np.arange(channels), stored - 1)]
        np.multiply(samples[:frames], np.float32(1 / _FULL_SCALE), out=audio[: len(samples)])
        return xp.asarray(audio), xp.asarray(rate)


@op("EncodeWav", "audio: float32, sample_rate: int32", "contents: string")
class EncodeWav:
    """A 16-bit WAV file of [samples, channels] from -1 to 1."""

    def shape(self, audio: Known, rate: Known) -> Shape:
        channels = audio.shape.with_rank(2, "audio")[1]
        _require_at_least(1, channels=channels, sample_rate=rate.as_int("sample_rate"))
        return SCALAR

    def evaluate(self, xp: ArrayModule, audio: Array, rate: Array) -> Array:
        scaled = audio.astype(np.float64) * _FULL_SCALE
        samples = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
        return np.array(write_wav(samples, int(rate)), object)


@functools.lru_cache(maxsize=8)
def _hann_window(size: int) -> Array:
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)


@op("AudioSpectrogram", "input: float32", "spectrogram: float32")
class AudioSpectrogram:
    """The [channels, frames, bins] magnitudes of [samples, channels], under a Hann window."""

    window_size: int
    stride: int
    magnitude_squared: bool = False

    @property
    def _fft_size(self) -> int:
        return 1 << (self.window_size - 1).bit_length()

    def _frames(self, samples: Dim) -> Dim:
        return samples and max((samples - self.window_size) // self.stride + 1, 0)

    def shape(self, audio: Known) -> Shape:
        _require_at_least(2, window_size=self.window_size)
        _require_at_least(1, stride=self.stride)
        samples, channels = audio.shape.with_rank(2, "the audio")
        return Shape([channels, self._frames(samples), self._fft_size // 2 + 1])

    def evaluate(self, xp: ArrayModule, audio: Array) -> Array:
        (samples, channels), size = audio.shape, self.window_size
        if samples < size or not channels:
            return xp.zeros((channels, self._frames(samples), self._fft_size // 2 + 1))
        wide = xp.ascontiguousarray(audio.T, xp.float64)
        frames = xp.lib.stride_tricks.sliding_window_view(wide, size, 1)[:, :: self.stride]
        padded = xp.zeros((*frames.shape[:2], self._fft_size))
        xp.multiply(frames, xp.asarray(_hann_window(size)), out=padded[..., :size])
        parts = xp.fft.rfft(padded).view(xp.float64)
        parts *= parts
        power = (parts[..., 0::2] + parts[..., 1::2]).astype(xp.float32)
        return power if self.magnitude_squared else xp.sqrt(power)


class _Filterbank(NamedTuple):
    """Triangular bands, as runs of (bin, weight) that begin at `starts`.

    Sparse, so that applying it needs no BLAS, whose threads would compete with a Session's.
    """

    bins: Array
    weights: Array
    starts: Array


def _mel(hertz: Array | float) -> Array:
    return 1127 * np.log1p(np.divide(hertz, 700))


@functools.lru_cache(maxsize=8)
def _filterbank(
    length: int, rate: int, bands: int, lower: float, upper: float
) -> _Filterbank | None:
    """For spectra of `length` bins; None if they end below `upper`."""
    bin_width = 0.5 * rate / (length - 1)
    if upper / bin_width >= length:
        return None
    used = np.arange(int(1.5 + lower / bin_width), int(upper / bin_width) + 1)
    spacing = (_mel(upper) - _mel(lower)) / (bands + 1)
    positions = (_mel(used * bin_width) - _mel(lower)) / spacing
    dense = np.zeros((bands, length))
    dense[:, used] = np.maximum(1 - abs(positions - np.arange(1, bands + 1)[:, None]), 0)
    listed = dense > 0
    listed[~listed.any(1), 0] = True  # `reduceat` cannot sum an empty run
    owners, bins = listed.nonzero()
    return _Filterbank(bins, dense[listed], owners.searchsorted(np.arange(bands)))


@functools.lru_cache(maxsize=8)
def _cosines(coefficients: int, bands: int) -> Array:
    angles = np.outer(np.arange(coefficients), np.arange(bands) + 0.5) * (np.pi / bands)
    return np.sqrt(2 / bands) * np.cos(angles)


@op("Mfcc", "spectrogram: float32, sample_rate: int32", "output: float32")
class Mfcc:
    """The mel-frequency cepstral coefficients of a spectrogram of squared magnitudes.

    As in TensorFlow, they are all 0 if the spectrogram ends below `upper_frequency_limit`.
    """

    upper_frequency_limit: float = 4000.0
    lower_frequency_limit: float = 20.0
    filterbank_channel_count: int = 40
    dct_coefficient_count: int = 13

    def shape(self, spectrogram: Known, rate: Known) -> Shape:
        channels, frames, bins = spectrogram.shape.with_rank(3, "the spectrogram")
        count, lower = self.dct_coefficient_count, self.lower_frequency_limit
        _require_at_least(0, lower_frequency_limit=lower)
        _require_at_least(1, sample_rate=rate.as_int("sample_rate"), dct_coefficient_count=count)
        _require_at_least(2, **{"the number of bins": bins})
        _require_at_least(count, filterbank_channel_count=self.filterbank_channel_count)
        if not self.upper_frequency_limit > lower:
            raise InvalidArgumentError(
                f"upper_frequency_limit is {self.upper_frequency_limit}.", f"use more than {lower}."
            )
        return Shape([channels, frames, count])

    def evaluate(self, xp: ArrayModule, spectrogram: Array, rate: Array) -> Array:
        count, bands = self.dct_coefficient_count, self.filterbank_channel_count
        channels, frames, bins = spectrogram.shape
        limits.check_tensor([bands, max(bins, count, channels * frames)], 8)
        ends = self.lower_frequency_limit, self.upper_frequency_limit
        bank = _filterbank(bins, int(rate), bands, *ends)
        if bank is None:
            return xp.zeros((channels, frames, count))
        magnitudes = xp.sqrt(spectrogram.take(xp.asarray(bank.bins), 2))
        weights = xp.asarray(bank.weights)
        weighted = xp.where(weights > 0, magnitudes * weights, 0)  # an empty band reads no NaN
        energies = xp.add.reduceat(weighted, xp.asarray(bank.starts), 2)
        logs = xp.log(xp.maximum(energies, _LEAST_ENERGY))
        return xp.einsum("cfb,kb->cfk", logs, xp.asarray(_cosines(count, bands)))
