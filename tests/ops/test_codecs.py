"""Literal values are TensorFlow's."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from graphrt import limits
from graphrt.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from graphrt.formats.images import jpeg
from tests.ops.direct import evaluate, refuses, run

PHOTO = np.uint8(128 + 100 * np.sin(np.indices((21, 30, 3)).T @ [0.2, 0.3, 2]).T)


def decoded(op_type, data, *inputs, **attrs):
    return evaluate(op_type, np.array(data, object), *inputs, **attrs)[0]


def saved(kind, *frames, **settings):
    first, *rest = map(Image.fromarray, frames or [PHOTO])
    first.save(file := io.BytesIO(), kind, append_images=rest, save_all=bool(rest), **settings)
    return file.getvalue()


def png(width, height, depth, color_type, rows, **chunks):
    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    chunks = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    named = (name.encode() + data for name, data in chunks.items())
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in named
    )


FILES = {kind: saved(kind) for kind in ("JPEG", "PNG", "GIF", "BMP", "WEBP")}


@pytest.mark.parametrize("has_simplejpeg", [True, False])
def test_jpeg(has_simplejpeg, monkeypatch):
    if not has_simplejpeg:
        monkeypatch.setattr(jpeg, "_simplejpeg", lambda: None)
    data = run("EncodeJpeg", PHOTO, chroma_downsampling=False).item()
    assert decoded("ExtractJpegShape", data).tolist() == [21, 30, 3]
    image = decoded("DecodeJpeg", data)
    assert abs(image - PHOTO.astype(int)).max() < 12
    exact = decoded("DecodeJpeg", data, dct_method="INTEGER_ACCURATE")
    np.testing.assert_array_equal(exact, Image.open(io.BytesIO(data)))
    assert (image != exact).any() == (jpeg._simplejpeg() is not None)
    assert decoded("DecodeJpeg", data, ratio=4, channels=1).shape == (6, 8, 1)
    crop = decoded("DecodeAndCropJpeg", data, [2, 3, 4, 5])
    np.testing.assert_array_equal(crop, image[2:6, 3:8])
    refuses("DecodeAndCropJpeg", [data, [2, 3, 20, 5]], "leaves an image")
    refuses("DecodeJpeg", [data], "4 channels", channels=4)


def test_a_truncated_jpeg_is_taken_only_if_asked():
    data = saved("JPEG", np.tile(PHOTO, (4, 1, 1)))
    whole, cut = decoded("DecodeJpeg", data), data[:-150]
    refuses("DecodeJpeg", [cut], "ends too soon")
    refuses("DecodeJpeg", [cut], "ends too soon", acceptable_fraction=0.99)
    for attrs, last in ({"try_recover_truncated": True}, 128), ({"acceptable_fraction": 0.3}, 0):
        image = decoded("DecodeJpeg", cut, **attrs)
        np.testing.assert_array_equal(image[:24], whole[:24])
        assert (image[-1, -1] == last).all()


def test_jpeg_settings_reach_the_file():
    attrs = {"density_unit": "cm", "x_density": 7, "xmp_metadata": "abc", "progressive": True}
    info = Image.open(io.BytesIO(run("EncodeJpeg", PHOTO, **attrs).item())).info
    assert (info["jfif_unit"], info["jfif_density"], info["xmp"]) == (2, (7, 300), b"abc")
    assert info["progressive"]
    assert run("EncodeJpegVariableQuality", PHOTO, 30) == run("EncodeJpeg", PHOTO, quality=30)
    refuses("EncodeJpeg", [PHOTO], "channels", format="grayscale")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(9, 7, 1), (1, 5, 2), (21, 30, 3), (6, 1, 4)])
def test_png_keeps_every_bit(shape, dtype):
    images = np.random.default_rng(0).integers(0, 9000, (2, *shape)).cumsum(2).astype(dtype)
    for data, image in zip(run("EncodePng", images), images, strict=True):
        np.testing.assert_array_equal(decoded("DecodePng", data, dtype=dtype), image, strict=True)


def test_png_conversions():
    indexed = png(2, 1, 1, 3, b"\0\x40", PLTE=b"\xff\0\0\0\x80\xff", tRNS=b"\7")
    assert decoded("DecodePng", indexed).tolist() == [[[255, 0, 0, 7], [0, 128, 255, 255]]]
    assert decoded("DecodePng", indexed, channels=1).tolist() == [[[76], [104]]]
    grey = png(2, 1, 2, 0, b"\0\x60", tRNS=b"\0\1")
    assert decoded("DecodePng", grey, channels=4).tolist() == [[[85] * 3 + [0], [170] * 3 + [255]]]
    assert decoded("DecodePng", grey, dtype=np.uint16).tolist() == [[[85 * 257], [170 * 257]]]
    assert decoded("DecodePng", png(1, 1, 16, 0, b"\0\x12\xff")).item() == 0x12
    assert (
        decoded("DecodePng", png(1, 1, 8, 2, b"\0\xff\0\0", sRGB=b"\0"), channels=1).item() == 147
    )
    refuses("DecodePng", [png(1, 3, 8, 0, b"\0\1\0\2")], "cannot be decoded")


def test_animations():
    frames = np.zeros((3, 4, 5, 3), np.uint8)
    frames[1:, 1, 2], frames[2, 3, 3] = (255, 0, 0), (0, 0, 255)
    data = saved("GIF", *frames)
    np.testing.assert_array_equal(decoded("DecodeGif", data), frames)
    np.testing.assert_array_equal(decoded("DecodeGif", data[:-4]), frames[:2])
    assert decoded("DecodeImage", data, expand_animations=False).shape == (4, 5, 3)
    refuses("DecodePng", [data], "3 frames")
    found = decoded("DecodeWebP", saved("WEBP", *frames, lossless=True))
    np.testing.assert_array_equal(found, np.insert(frames, 3, 255, 3))


def test_decoders_tell_the_format_from_the_bytes():
    np.testing.assert_array_equal(decoded("DecodeJpeg", FILES["PNG"]), PHOTO)
    np.testing.assert_array_equal(decoded("DecodeGif", FILES["PNG"]), [PHOTO])
    np.testing.assert_array_equal(decoded("DecodeBmp", FILES["BMP"], channels=4)[..., :3], PHOTO)
    assert [decoded("DecodeImage", data).ndim for data in FILES.values()] == [3, 3, 4, 3, 4]
    scaled = decoded("DecodeImage", FILES["BMP"], dtype=np.float32)
    np.testing.assert_allclose(scaled, PHOTO / 255, 1e-6)
    refuses("DecodeJpeg", [FILES["BMP"]], "a BMP image")
    refuses("DecodeImage", [saved("TIFF")], "no known kind")
    with pytest.raises(UnimplementedError, match="JPEG XL"):
        decoded("DecodeImage", b"\xff\x0a")


@pytest.mark.parametrize("kind", FILES)
def test_the_limit_on_pixels(kind):
    before = limits.configure_images(pixels=21 * 30 - 1)
    try:
        with pytest.raises(ResourceExhaustedError, match="pixels limit"):
            decoded("DecodeImage", FILES[kind])
    finally:
        limits.configure_images(**before._asdict())


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.filterwarnings("error")
def test_damaged_files_are_refused_or_decoded(kind):
    rng, data = np.random.default_rng(0), FILES[kind]
    for size in rng.integers(0, len(data) - 2, 10):
        refuses("DecodeImage", [data[:size]], "image")
    before = limits.configure_images(pixels=1 << 20)
    try:
        for at in range(0, 200, 3):
            damaged = data[:at] + rng.bytes(1) + data[at + 1 :]
            try:
                assert decoded("DecodeImage", damaged).dtype == np.uint8
            except (InvalidArgumentError, ResourceExhaustedError) as error:
                assert "image" in error.message
    finally:
        limits.configure_images(**before._asdict())


def test_the_example_classifies():
    example = Path(__file__).parents[2] / "examples" / "classify_jpeg.py"
    done = subprocess.run(
        [sys.executable, example, "--steps", "80"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1].rstrip("%")) > 80
