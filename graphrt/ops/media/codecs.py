"""Decoding and encoding image files. A decoder tells the format from the bytes."""

from __future__ import annotations

import re
from typing import ClassVar

import numpy as np

from graphrt import limits
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.formats.images import bmp, gif, jpeg, png, webp
from graphrt.ir import dtypes
from graphrt.ir.declare import ArrayModule, one_of, op
from graphrt.ir.dtypes import DType
from graphrt.ir.known import Known
from graphrt.ir.shape import SCALAR, UNKNOWN, Shape
from graphrt.ir.values import Array
from graphrt.ops.common import INDEX_TYPE_32
from graphrt.ops.linalg.pieces import check_interruptions

_FORMAT = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<GIF>GIF8)|(?P<BMP>BM)"
    rb"|(?P<WebP>RIFF....WEBP)|(?P<JXL>\xff\x0a|\0\0\0\x0cJXL )",
    re.DOTALL,
)
_BYTES = "contents: string", "image: uint8"
_TYPED = "contents: string", "image: dtype"


def _check_among(name: str, value: object, *allowed: object) -> None:
    if value is not None and value not in allowed:
        raise InvalidArgumentError(f"{name} is {value!r}.", f"use one of {list(allowed)}.")


class _Decoder:
    formats: ClassVar[tuple[str, ...]] = "JPEG", "PNG", "GIF", "WebP"
    rank: ClassVar[int] = 3

    def jpeg_options(self) -> jpeg.Options:
        return jpeg.Options()

    def shape(self, contents: Known, /) -> Shape:
        contents.shape.with_rank(0, "contents")
        channels = vars(self).get("channels", 3)
        _check_among("channels", channels, 0, 1, 3, 4)
        self.jpeg_options()
        return Shape([*[None] * (self.rank - 1), channels or None])

    def decode(self, data: bytes, is_animated: bool = True) -> Array:
        """An image, or frames for the formats that have them."""
        kind = found.lastgroup if (found := _FORMAT.match(data)) else None
        if kind == "JXL":
            raise UnimplementedError("JPEG XL cannot be decoded.", "convert the image to PNG.")
        if kind not in self.formats:
            raise InvalidArgumentError(
                f"the contents are {f'a {kind}' if kind else 'no known kind of'} image.",
                f"give the bytes of a file in one of these formats: {', '.join(self.formats)}.",
            )
        channels, dtype = vars(self).get("channels", 3), vars(self).get("dtype", dtypes.uint8)
        if kind == "JPEG":
            image = jpeg.decode(data, channels, self.jpeg_options())
        elif kind == "PNG":
            image = png.decode(data, channels, dtype is not dtypes.uint8)
        elif kind == "BMP":
            image = bmp.decode(data, channels)
        elif kind == "GIF":
            image = gif.decode(data, channels, is_animated, check_interruptions)
        else:
            _check_among("for WebP, dtype", dtype, dtypes.uint8)
            image = webp.decode(data, channels, is_animated, check_interruptions)
        if image.dtype == dtype.numpy:
            return image
        limits.check_tensor(image.shape, dtype.itemsize)
        is_float = dtype is dtypes.float32
        return image * (np.float32(1 / np.iinfo(image.dtype).max) if is_float else np.uint16(256))

    def evaluate(self, xp: ArrayModule, contents: Array, /) -> Array:
        image = self.decode(contents.item())
        if image.ndim > self.rank and len(image) > 1:
            raise InvalidArgumentError(
                f"the image has {len(image)} frames.", "decode an animation with DecodeImage."
            )
        return image if image.ndim == self.rank else image[None] if self.rank == 4 else image[0]


@op("DecodeJpeg", *_BYTES)
class DecodeJpeg(_Decoder):
    """The [height, width, channels] of a JPEG, PNG or still GIF; a JPEG is shrunk by `ratio`."""

    channels: int = 0
    ratio: int = 1
    fancy_upscaling: bool = True
    try_recover_truncated: bool = False
    acceptable_fraction: float = 1.0
    dct_method: str = ""

    def jpeg_options(self) -> jpeg.Options:
        _check_among("ratio", self.ratio, 1, 2, 4, 8)
        _check_among("dct_method", self.dct_method, "", "INTEGER_FAST", "INTEGER_ACCURATE")
        is_fast = self.dct_method != "INTEGER_ACCURATE"
        return jpeg.Options(
            self.ratio,
            is_fast,
            self.fancy_upscaling,
            self.try_recover_truncated,
            self.acceptable_fraction,
        )


@op("DecodeAndCropJpeg", "contents: string, crop_window: int32", "image: uint8")
class DecodeAndCropJpeg(DecodeJpeg):
    """The window [top, left, height, width] of a JPEG."""

    formats = ("JPEG",)

    def shape(self, contents: Known, window: Known) -> Shape:  # type: ignore[override]
        window.shape.merge(Shape([4]), "shapes of crop_window and of [top, left, height, width]")
        place = window.ints() or [None] * 4
        if any(n is not None and n < least for n, least in zip(place, (0, 0, 1, 1), strict=True)):
            raise InvalidArgumentError(f"crop_window is {place}.", "make it hold a pixel.")
        return Shape([*place[2:], super().shape(contents)[2]])

    def evaluate(self, xp: ArrayModule, contents: Array, window: Array) -> Array:  # type: ignore[override]
        image, (top, left, height, width) = self.decode(contents.item()), window.tolist()
        if top + height > image.shape[0] or left + width > image.shape[1]:
            raise InvalidArgumentError(
                f"crop_window {window.tolist()} leaves an image of shape {list(image.shape)}.",
                "keep the window inside it.",
            )
        return image[top : top + height, left : left + width].copy()


@op("DecodePng", *_TYPED)
class DecodePng(_Decoder):
    """The [height, width, channels] of a PNG, JPEG or still GIF."""

    channels: int = 0
    dtype: DType = one_of(dtypes.uint8, dtypes.uint16, default=dtypes.uint8)


@op("DecodeGif", *_BYTES)
class DecodeGif(_Decoder):
    """The [frames, height, width, 3] of a GIF, JPEG or PNG."""

    rank = 4


@op("DecodeBmp", *_BYTES)
class DecodeBmp(_Decoder):
    """The [height, width, channels] of an uncompressed BMP."""

    formats = ("BMP",)
    channels: int = 0


@op("DecodeWebP", *_TYPED)
class DecodeWebP(_Decoder):
    """The [frames, height, width, channels] of a WebP."""

    rank = 4
    channels: int = 0
    dtype: DType = one_of(dtypes.uint8, default=dtypes.uint8)


@op("DecodeImage", *_TYPED)
class DecodeImage(_Decoder):
    """A JPEG, PNG, BMP, GIF or WebP. With `expand_animations`, the last two come as frames."""

    formats = (*_Decoder.formats, "BMP")
    channels: int = 0
    dtype: DType = one_of(dtypes.uint8, dtypes.uint16, dtypes.float32, default=dtypes.uint8)
    expand_animations: bool = True

    def shape(self, contents: Known) -> Shape:
        still = super().shape(contents)
        return UNKNOWN if self.expand_animations else still

    def evaluate(self, xp: ArrayModule, contents: Array) -> Array:
        image = self.decode(contents.item(), self.expand_animations)
        return image if self.expand_animations or image.ndim == 3 else image[0]


@op("ExtractJpegShape", "contents: string", "image_shape: output_type")
class ExtractJpegShape:
    """The height, width and components in a JPEG's header."""

    output_type: DType = INDEX_TYPE_32

    def shape(self, contents: Known) -> Shape:
        contents.shape.with_rank(0, "contents")
        return Shape([3])

    def evaluate(self, xp: ArrayModule, contents: Array) -> Array:
        return np.array(jpeg.read_header(contents.item())[:3])


def _check_jpeg(image: Known, quality: int | None, *channels: int) -> Shape:
    _check_among("the number of channels", image.shape.with_rank(3, "the image")[2], *channels)
    if quality is not None and not 0 <= quality <= 100:
        raise InvalidArgumentError(f"quality is {quality}.", "use a value from 0 to 100.")
    return SCALAR


@op("EncodeJpeg", "image: uint8", "contents: string")
class EncodeJpeg:
    """A JPEG file of a grey or RGB image."""

    format: str = one_of("", "grayscale", "rgb", default="")
    quality: int = 95
    progressive: bool = False
    optimize_size: bool = False
    chroma_downsampling: bool = True
    density_unit: str = one_of("in", "cm", default="in")
    x_density: int = 300
    y_density: int = 300
    xmp_metadata: str = ""

    def shape(self, image: Known) -> Shape:
        channels = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}[self.format]
        return _check_jpeg(image, self.quality, *channels)

    def evaluate(self, xp: ArrayModule, image: Array) -> Array:
        data = jpeg.encode(
            image,
            self.quality,
            progressive=self.progressive,
            optimize=self.optimize_size,
            downsamples=self.chroma_downsampling,
            density=(1 if self.density_unit == "in" else 2, self.x_density, self.y_density),
            xmp=self.xmp_metadata.encode("utf-8", "surrogateescape"),
        )
        return np.array(data, object)


@op("EncodeJpegVariableQuality", "images: uint8, quality: int32", "contents: string")
class EncodeJpegVariableQuality:
    """EncodeJpeg whose quality is an input."""

    def shape(self, image: Known, quality: Known) -> Shape:
        return _check_jpeg(image, quality.as_int("quality"), 1, 3)

    def evaluate(self, xp: ArrayModule, image: Array, quality: Array) -> Array:
        return np.array(jpeg.encode(image, int(quality)), object)


@op("EncodePng", "image: T", "contents: string")
class EncodePng:
    """A PNG file of each [height, width, channels] in the last three axes."""

    compression: int = -1
    T: DType = one_of(dtypes.uint8, dtypes.uint16, default=dtypes.uint8)

    def shape(self, image: Known) -> Shape:
        shape = image.shape.with_rank_at_least(3, "the image")
        _check_among("compression", self.compression, *range(-1, 10))
        _check_among("the number of channels", shape[-1], 1, 2, 3, 4)
        if shape.size == 0:
            raise InvalidArgumentError(
                f"the image, of shape {shape}, is empty.", "give it a pixel."
            )
        return shape[:-3]

    def evaluate(self, xp: ArrayModule, image: Array) -> Array:
        files = np.empty(image.shape[:-3], object)
        for index in np.ndindex(files.shape):
            check_interruptions()
            files[index] = png.encode(image[index], self.compression)
        return files
