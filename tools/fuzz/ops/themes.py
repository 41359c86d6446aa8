"""Plausible values for inputs and attributes, from their dtypes and names alone."""

from __future__ import annotations

import math
import random
import struct
from typing import Any

import numpy as np

from graphrt.formats.images import jpeg, png
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.opdef import AttrDef
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array

Dims = tuple[int, ...]

ANY_DTYPE = (*dtypes.NUMERIC, dtypes.bool_, dtypes.string)
_USUAL_DTYPES = (dtypes.float32, dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64)

_WORDS = [b"", b"a", b"b", b"a b,c", b"12", b"-3", b"1.5", b"YWJj", "été".encode(), b"(a|b)+"]
_WAV = struct.pack(
    "<4sI4s4sIHHIIHH4sI4h",
    *(b"RIFF", 44, b"WAVE", b"fmt ", 16, 1, 2, 8000, 32000, 4, 16, b"data", 8, 1, -2, 300, 4),
)
_EXAMPLE = (
    b"\n\x1b\n\x0d\n\x01a\x12\x08\x12\x06\n\x04\0\0\x80?\n\n\n\x01b\x12\x05\x1a\x03\n\x01\x07"
)
_SUMMARY = b"\n\x08\n\x01a\x15\0\0\x80?"
_PIXELS = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
_STRING_INPUTS = {
    "contents": [_WAV, _WAV, jpeg.encode(_PIXELS, 50), png.encode(_PIXELS, 1)],
    "serialized": [_EXAMPLE, b""],
    "inputs": [_SUMMARY, b"", b"", b"a"],
    "bytes": [b"0123456789abcdef"],
    "shape_and_slices": [b"", b"", b"", b"4 0,2"],
    "prefix": [b"a", b"a", b"new"],
    "checkpoint_prefixes": [b"a"],
    "filename": [b"b"],
    "method": [b"farmhash64"],
    "records": [b"1,2", b"3", b'"4",'],
    "tensor_names": [b"a", b"b"],
    "string_tensor": [b"12", b"0", b" 7", b"12", b"1e3"],
}
_STRING_ATTRS = {
    "equation": ["ij,jk->ik", "i->", "...i->...", "ii->i", "i->ii", "...i,...i->...", "i,j->ji"],
    "input_encoding": ["UTF-8", "UTF-8", "UTF-16", "UTF-32-BE", "latin-1"],
    "encoding": ["", "utf-8"],
    "fill": ["", "0", " ", "+"],
    "template": ["", "%s", "%s and %s", "%s%s%s"],
    "bad_indices_policy": ["", "IGNORE", "ERROR"],
    "kernel_type": ["lanczos3", "box", "gaussian", "triangle", "keyscubic"],
    "interpolation": ["NEAREST", "BILINEAR"],
    "fill_mode": ["CONSTANT", "NEAREST", "REFLECT", "WRAP"],
    "rewrite": ["", "x", "\\0\\0", "\\1"],
    "set_operation": ["a-b", "b-a", "union", "intersection"],
    "input_order": ["D", "R", "RD", "DSR", ""],
    "message_type": ["tensorflow.Example"],
    "pattern": ["a", "", "(a|b)+", "."],
}
_PARTITION_TYPES = [["ROW_SPLITS"], ["ROW_SPLITS"] * 2, ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]]
_WINDOW_ATTRS = ("ksize", "ksizes", "strides", "rates", "dilations")


class Theme:
    """One shape, on which a case's inputs are modelled so that they tend to fit each other."""

    def __init__(self, rng: random.Random, rank: int) -> None:
        self.rng = rng
        self.side = rng.choice([1, 2, 2, 3, 3, 4])
        is_cube = rng.random() < 0.6
        if rng.random() < 0.03:  # more axes than native kernels take, or than parts of NumPy do
            rank, self.side, is_cube = rng.choice([9, 20, 32, 40]), 1, True
        self.dims = tuple(self.side if is_cube else rng.randint(1, 4) for _ in range(rank))
        if rank and rng.random() < 0.1:
            self.dims = self._with_one_size(self.dims, [0])
        self.count = rng.choice([1, 1, 2, 2, 3])  # of the tensors in a list

    def _with_one_size(self, dims: Dims, sizes: list[int]) -> Dims:
        axis = self.rng.choice([len(dims) - 1, self.rng.randrange(len(dims))])
        return (*dims[:axis], self.rng.choice(sizes), *dims[axis + 1 :])

    def dtype(self, allowed: tuple[DType, ...]) -> DType:
        if self.rng.random() < 0.06 and (not allowed or dtypes.variant in allowed):
            return self.rng.choice([dtypes.variant, allowed[0] if allowed else dtypes.resource])
        usual = [dtype for dtype in _USUAL_DTYPES if not allowed or dtype in allowed]
        return self.rng.choice(usual if usual and self.rng.random() < 0.6 else allowed or ANY_DTYPE)

    def shapes(self, name: str, earlier: list[Dims]) -> list[Dims]:
        """Shapes to try for an input, likeliest first."""
        rng, dims, rank = self.rng, self.dims, len(self.dims)
        like = rng.choice([dims, *earlier])
        common = [like, (), like[:1], like[-1:], (rank,), like[1:], like[:-1], (1,), (2,)]
        rare = [(3,), (4,), (0,), (rank, 2), (2, 2), (self.side, rank), (self.side, 1), like[:2]]
        rare += [(*like[:1], 4), (*like[:1], *like[:1], 1, 4), (*like[:-1], 3), like + like[-1:]]
        rare += [(1, *like[1:]), (self.side,) * rng.randint(1, 5), (self.count,), (self.side + 1,)]
        rng.shuffle(common)
        rng.shuffle(rare)
        first = [dims] if rng.random() < (0.4 if earlier else 0.9) else []
        if "splits" in name or "partition_" in name:
            first = [(dims[0] + 1,)] if dims else []
        elif name == "transforms":
            first = [(1, 8)]
        elif name == "element_shape":
            first = [rng.choice([(), (max(rank - 1, 0),)])]
        elif "shape" in name or "sizes" in name:
            first = [(rank,)]
        return [*first, *common, *rare] if rng.random() < 0.9 else [*rare, *common]

    def array(self, name: str, dtype: DType, dims: Dims) -> Array:
        """Floats are multiples of a quarter, so that ties come up and sums are exact."""
        if dtype in dtypes.QUANTIZED:
            return self.array(name, dtypes.STORED_AS[dtype], dims).view(dtype.numpy)
        rng, size = self.rng, math.prod(dims)
        items: list[Any]
        if dtype is dtypes.string:
            items = rng.choices(_STRING_INPUTS.get(name, _WORDS), k=size)
        elif dtype is dtypes.bool_:
            items = rng.choices([False, True], k=size)
        elif dtype.is_integer:
            items = self._integers(name, dims)
            return np.array(items, np.int64).astype(dtype.numpy).reshape(dims)
        else:
            steps = rng.choice([range(-8, 9), range(1, 9), range(1, 4)])
            items = [step / 4 for step in rng.choices(steps, k=size)]
            if name == "lr_power":
                items = [-abs(item) for item in items]
            if dtype.is_complex:
                items = [complex(item, rng.choice(steps) / 4) for item in items]
        return np.fromiter(items, dtype.numpy, size).reshape(dims)

    def _integers(self, name: str, dims: Dims) -> list[int]:
        rng, size = self.rng, math.prod(dims)
        rows = self.dims[0] if self.dims else 1
        below = rng.choices(range(max(min(self.dims, default=2), 1)), k=size)
        if len(dims) == 1 and rng.random() < 0.8:
            if ("splits" in name or "partition_" in name) and size > 1:
                return [0, *sorted(below[2:]), rows]
            if name in ("lengths", "size_splits") and size:
                return [*[0] * (size - 1), rows]
            if name == "element_shape":
                return [rng.choice([-1, dim]) for dim in (*self.dims[1:], *below)[:size]]
            if "shape" in name or "sizes" in name or name == "dims":
                return list((*self.dims, *[self.side] * size)[:size])
            if name in _WINDOW_ATTRS:
                return self._window(size)
            if name == "segment_ids":
                return sorted(below)
        if ("indices" in name or name.endswith("ids")) and rng.random() < 0.6:
            return below
        if name == "element_shape" or (name.startswith("max_") and rng.random() < 0.3):
            return [-1] * size
        return rng.choice(
            [
                below,
                below,
                rng.sample(range(size), size),
                [1] * size,
                [0] * size,
                [self.side] * size,
                rng.choices(range(-2, 6), k=size),
            ]
        )

    def _window(self, length: int) -> list[int]:
        most = self.rng.choice([1, 2, 3])
        return [self.rng.randint(1, most) if 0 < i < length - 1 else 1 for i in range(length)]

    def attr(self, attr: AttrDef) -> Any:
        rng, kind = self.rng, attr.type
        if attr.default is not None and kind != "type" and rng.random() < 0.5:
            return attr.default
        if attr.name in _WINDOW_ATTRS:
            return self._window(attr.minimum or len(attr.default or ()) or 4)
        if attr.name == "explicit_paddings":
            return [0, 0, *rng.choices(range(2), k=4), 0, 0]
        if attr.name == "output_types" and rng.random() < 0.5:
            return [dtypes.int64]  # what an optional holds
        if attr.name == "pooling_ratio":
            return [1.0, rng.choice([1.0, 1.5]), rng.choice([1.0, 2.0]), 1.0]
        if attr.name == "row_partition_types":
            return rng.choice(_PARTITION_TYPES)
        if not kind.startswith("list("):
            return self._item(attr, kind)
        count = self.count if rng.random() < 0.9 else rng.randint(0, 2)
        items = [self._item(attr, kind[5:-1]) for _ in range(count)]
        return sorted(items) if kind == "list(float)" else items

    def _item(self, attr: AttrDef, kind: str) -> Any:
        rng = self.rng
        if kind == "type":
            return self.dtype(attr.allowed_values)
        if attr.allowed_values:
            return rng.choice(attr.allowed_values)
        if kind == "int":
            choices = [-1, 0, 0, 1, 2, 4, self.side, self.count, self.count]
            return max(
                rng.choice(choices),
                attr.minimum if attr.type == "int" and attr.minimum is not None else -1,
            )
        if kind == "float":
            return rng.choice([0.25, 0.5, 1.0, 2.0])
        if kind == "bool":
            return rng.random() < 0.5
        if kind == "shape":
            dims = rng.choice([self.dims, self.dims[1:], (), (1,), (None, *self.dims[1:]), None])
            return Shape(dims)
        if kind == "string":
            return rng.choice(_STRING_ATTRS.get(attr.name, ["", "a", "b"]))
        if kind == "tensor":
            return self.array(attr.name, self.dtype(ANY_DTYPE), self.dims)
        return None  # a function, which is made to fit when the node is built
