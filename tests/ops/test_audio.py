import functools
import io
import wave

import numpy as np
import pytest
from numpy.testing import assert_allclose

from graphrt.errors import InvalidArgumentError
from tests.ops.direct import inferred, normal, run

run = functools.partial(run, exact=False)  # the data decides the shapes

SAMPLES = np.int16([[-32768, 1], [16384, 32767], [0, -2]])


def wav_file(width=2):
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((2, width, 8000, 0, "NONE", ""))
        file.writeframes(SAMPLES.tobytes())
    return buffer.getvalue()


def test_wav_files_round_trip():
    audio, rate = run("DecodeWav", wav_file())
    assert (audio * 32768).tolist() == SAMPLES.tolist()
    assert run("EncodeWav", audio, rate).item() == wav_file()


def test_missing_samples_are_zero_and_missing_channels_repeat_the_last():
    audio = run("DecodeWav", wav_file(), desired_channels=3, desired_samples=4)[0]
    assert (audio * 32768).tolist() == [*SAMPLES[:, [0, 1, 1]].tolist(), [0, 0, 0]]


@pytest.mark.parametrize("chunk", [b"LIST\2\0\0\0ab", b"LIST\1\0\0\0a\0", b"LIST\1\0\0\0a"])
def test_other_chunks_are_skipped(chunk):
    assert run("DecodeWav", wav_file()[:36] + chunk + wav_file()[36:])[0].shape == (3, 2)


def test_bad_files():
    whole = wav_file()
    for contents in [
        wav_file(width=1),
        b"OggS" + whole[4:],
        *(whole[:n] for n in range(len(whole))),
    ]:
        with pytest.raises(InvalidArgumentError, match="WAV data"):
            run("DecodeWav", contents)


def test_spectrogram_follows_its_definition():
    audio, times = normal(20, 2, dtype="float32"), np.arange(6)
    basis = np.exp(-2j * np.pi * np.outer(times, np.arange(5)) / 8)
    frames = np.stack([audio[start : start + 6].T for start in (0, 7, 14)], 1)
    expected = abs(frames * np.sin(np.pi * times / 6) ** 2 @ basis)
    assert_allclose(run("AudioSpectrogram", audio, window_size=6, stride=7), expected, rtol=1e-5)
    assert run("AudioSpectrogram", audio[:5], window_size=6, stride=7).shape == (2, 0, 5)
    assert inferred("AudioSpectrogram", [None, 1], window_size=640, stride=1) == [1, None, 513]


def test_mfcc_follows_its_definition():
    power = normal(1, 3, 33, dtype="float32") ** 2
    mels = np.log1p(np.arange(33) * 125 / 700)
    edges = np.linspace(0, mels[-1], 42)  # so many that some bands hold no bin
    bands = np.stack([np.interp(mels, edges[at : at + 3], [0, 1, 0]) for at in range(40)], 1)
    logs = np.log(np.maximum(np.sqrt(power) @ bands, 1e-12))
    cosines = np.cos(np.outer(np.arange(40) + 0.5, np.arange(13)) * np.pi / 40) / np.sqrt(20)
    assert_allclose(run("Mfcc", power, 8000, lower_frequency_limit=0.0), logs @ cosines, atol=1e-4)


def test_mfcc_needs_a_band_for_each_coefficient():
    with pytest.raises(InvalidArgumentError, match="13 or more"):
        run("Mfcc", normal(1, 1, 9, dtype="float32"), 8000, filterbank_channel_count=5)
