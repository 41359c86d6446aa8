"""StableHLO's ops, from their attributes and operands to ordinary ops. Control flow is apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from graphrt import ops
from graphrt.formats.protobuf.tensors import is_one_value
from graphrt.formats.stablehlo.vhlo import Attributes
from graphrt.ir import dtypes
from graphrt.ir.decomposing import rank_of
from graphrt.ir.dtypes import DType
from graphrt.ir.graph import Tensor
from graphrt.ops.xla import _indexing as indexing
from graphrt.ops.xla import _products as products
from graphrt.ops.xla import _reductions as reductions
from graphrt.ops.xla import _scalars as scalars
from graphrt.ops.xla import _shapes as shapes
from graphrt.ops.xla import bits
from graphrt.ops.xla._computations import Computation
from graphrt.ops.xla._erfc import erfc_argument
from graphrt.ops.xla._shapes import Size, elements, sizes_of, vector
from graphrt.ops.xla._sorting import sort
from graphrt.ops.xla._values import Stretched, Value, mapped, stretched, whole


class Use(NamedTuple):
    """One use of an op: its attributes, its results' types, and its regions as functions."""

    attrs: Attributes
    types: list[Any]
    regions: Sequence[Computation]

    @property
    def dtype(self) -> DType:
        return self.types[0].dtype

    def sizes(self, shape: Value = None, result: int = 0) -> list[Size]:
        """Those of a result: as stated, or else as the vector `shape` has them."""
        stated = self.types[result].dims
        given = elements(whole(shape)) if None in stated else stated
        return [other if size is None else size for size, other in zip(stated, given, strict=True)]


INSTRUCTIONS: dict[str, Callable[..., Any]] = {}
LAZY: set[str] = set()  # those that take a Stretched as it is


def _instruction(*names: str, lazy: bool = False) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        INSTRUCTIONS.update(dict.fromkeys(names, function))
        LAZY.update(names if lazy else ())
        return function

    return register


def _elementwise(name: str, function: Callable[..., Tensor]) -> None:
    """`function` takes the use first."""
    _instruction(name, lazy=True)(lambda use, *xs: mapped(lambda *ts: function(use, *ts), xs))


for _name, _function in scalars.ELEMENTWISE.items():
    _elementwise(_name, lambda _, *xs, function=_function: function(*xs))
_elementwise("convert", lambda use, x: scalars.convert(x, use.dtype))
_elementwise(
    "compare",
    lambda use, x, y: scalars.compare(
        x, y, use.attrs["comparison_direction"], use.attrs["compare_type"] == "TOTALORDER"
    ),
)
_elementwise(
    "reduce_precision",
    lambda use, x: scalars.reduce_precision(
        x, use.attrs["exponent_bits"], use.attrs["mantissa_bits"]
    ),
)


def _select(_: Use, *xs: Tensor) -> Tensor:
    result = ops.SelectV2(*xs)  # type: ignore[arg-type]
    x = erfc_argument(result)
    return result if x is None else ops.Erfc(x)


_elementwise("select", _select)

INSTRUCTIONS |= {
    "after_all": lambda *_: None,
    "bitcast_convert": lambda use, x: scalars.bitcast(x, use.dtype),
    "cholesky": lambda use, a: products.cholesky(a, use.attrs["lower"]),
    "concatenate": lambda use, *xs: (
        ops.ConcatV2(list(xs), use.attrs["dimension"]) if len(xs) > 1 else xs[0]
    ),
    "create_token": lambda _: None,
    "dot": lambda use, a, b: products.dot(a, b, [], [(rank_of(a) - 1, 0)], use.dtype),
    "dynamic_pad": lambda _, x, fill, *amounts: indexing.pad(x, fill, *map(elements, amounts)),
    "einsum": lambda use, *xs: ops.Einsum(list(xs), equation=use.attrs["einsum_config"]),
    "fft": lambda use, x: products.fourier(
        x, use.attrs["fft_type"], use.attrs.ints("fft_length"), use.dtype
    ),
    "get_tuple_element": lambda use, items: [items[use.attrs["index"]]],
    "map": lambda use, *xs: shapes.broadcast(use.regions[0](list(xs))[0], sizes_of(xs[0])),
    "optimization_barrier": lambda _, *xs: list(xs),
    "partition_id": lambda use: shapes.constant(0, use.dtype),
    "real_dynamic_slice": lambda _, x, *bounds: indexing.sliced(x, *map(elements, bounds)),
    "replica_id": lambda use: shapes.constant(0, use.dtype),
    "reverse": lambda use, x: ops.ReverseV2(x, vector(use.attrs.ints("dimensions"))),
    "sort": lambda use, *xs: sort(xs, use.attrs["dimension"], use.regions[0]),
    "tuple": lambda _, *items: [list(items)],
}


@_instruction("constant")
def _constant(use: Use) -> Value:
    value = use.attrs["value"]
    if value.size > 1 and is_one_value(value):
        return stretched(shapes.constant(value.flat[0], use.dtype), value.shape, [])
    return ops.Const(value=value, dtype=use.dtype)


@_instruction("iota", "dynamic_iota")
def _iota(use: Use, shape: Tensor | None = None) -> Value:
    sizes, axis = use.sizes(shape), use.attrs["iota_dimension"]
    return stretched(
        shapes.iota(sizes[axis], axis, len(sizes), use.dtype), sizes, range(len(sizes))
    )


@_instruction("broadcast_in_dim", "dynamic_broadcast_in_dim", lazy=True)
def _broadcast_in_dim(use: Use, x: Value, shape: Value = None) -> Value:
    return stretched(x, use.sizes(shape), use.attrs.ints("broadcast_dimensions"))


@_instruction("broadcast")
def _broadcast(use: Use, x: Tensor) -> Value:
    added = use.attrs.ints("broadcast_sizes")
    return stretched(x, [*added, *sizes_of(x)], range(len(added), len(added) + rank_of(x)))


@_instruction("reshape", "dynamic_reshape", lazy=True)
def _reshape(use: Use, x: Value, shape: Value = None) -> Value:
    sizes = use.sizes(shape)
    if isinstance(x, Stretched) and x.tensor.shape.rank == 0:
        return stretched(x.tensor, sizes, [])
    return shapes.reshaped(whole(x), sizes)


@_instruction("transpose", lazy=True)
def _transpose(use: Use, x: Value) -> Value:
    order = use.attrs.ints("permutation")
    if isinstance(x, Stretched):
        places = [order.index(axis) for axis in range(len(order))]
        return stretched(x, [x.sizes[axis] for axis in order], places)
    return shapes.transposed(x, order)


@_instruction("get_dimension_size")
def _dimension_size(use: Use, x: Tensor) -> Tensor:
    size = sizes_of(x)[use.attrs["dimension"]]
    return shapes.constant(size, dtypes.int32) if shapes.is_int(size) else size


@_instruction("set_dimension_size")
def _resized(use: Use, x: Tensor, size: Tensor) -> Tensor:
    stops = sizes_of(x)
    (stops[use.attrs["dimension"]],) = elements(size)
    return indexing.sliced(x, [0] * len(stops), stops, [1] * len(stops))


@_instruction("slice")
def _slice(use: Use, x: Tensor) -> Tensor:
    return indexing.sliced(x, *map(use.attrs.ints, ("start_indices", "limit_indices", "strides")))


@_instruction("pad")
def _pad(use: Use, x: Tensor, fill: Tensor) -> Tensor:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    return indexing.pad(x, fill, *map(use.attrs.ints, names))


@_instruction("dynamic_slice")
def _dynamic_slice(use: Use, x: Tensor, *starts: Tensor) -> Tensor:
    sizes = vector(use.attrs.ints("slice_sizes"))
    return indexing.dynamic_slice(x, ops.Pack(list(starts)), sizes) if starts else x


@_instruction("dynamic_update_slice")
def _dynamic_update_slice(use: Use, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    return indexing.dynamic_update_slice(x, update, ops.Pack(list(starts))) if starts else update


def _indexing(attrs: Attributes, *names: str) -> indexing.Indexing:
    window, *others = map(attrs.ints, names)
    return indexing.Indexing(window, attrs["index_vector_dim"], *others)


@_instruction("gather", "dynamic_gather")
def _gather(use: Use, x: Tensor, indices: Tensor, sizes: Tensor | None = None) -> Tensor:
    axes = "offset_dims", "start_index_map", "collapsed_slice_dims"
    how = _indexing(use.attrs, *axes, "operand_batching_dims", "start_indices_batching_dims")
    lengths = use.attrs.ints("slice_sizes") if sizes is None else elements(sizes)
    return indexing.gather(x, indices, lengths, how)


@_instruction("scatter")
def _scatter(use: Use, *operands: Tensor) -> list[Tensor]:
    axes = "update_window_dims", "scatter_dims_to_operand_dims", "inserted_window_dims"
    how = _indexing(use.attrs, *axes, "input_batching_dims", "scatter_indices_batching_dims")
    count = len(use.types)
    xs, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    return indexing.scatter(xs, indices, updates, how, use.regions[0])


@_instruction("dot_general")
def _dot_general(use: Use, a: Tensor, b: Tensor) -> Tensor:
    def pairs(kind: str) -> list[tuple[int, int]]:
        sides = (use.attrs.ints(f"{side}_{kind}_dimensions") for side in ("lhs", "rhs"))
        return list(zip(*sides, strict=True))

    return products.dot(a, b, pairs("batching"), pairs("contracting"), use.dtype)


def as_pairs(amounts: Tensor) -> list[list[Size]]:
    flat = elements(amounts)
    return [flat[start : start + 2] for start in range(0, len(flat), 2)]


@_instruction("convolution", "dynamic_conv")
def _convolution(use: Use, x: Tensor, weights: Tensor, padding: Tensor | None = None) -> Tensor:
    attrs, count = use.attrs, rank_of(x) - 2

    def axes(side: str) -> list[int]:
        spatial = attrs.ints(f"{side}_spatial_dimensions")
        return [attrs[f"{side}_batch_dimension"], *spatial, attrs[f"{side}_feature_dimension"]]

    features = (attrs[f"kernel_{side}_feature_dimension"] for side in ("input", "output"))
    how = products.Convolution(
        axes("input"),
        [*attrs.ints("kernel_spatial_dimensions"), *features],
        axes("output"),
        attrs.ints("window_strides") or [1] * count,
        (attrs.ints("padding") or [(0, 0)] * count) if padding is None else as_pairs(padding),
        attrs.ints("lhs_dilation") or [1] * count,
        attrs.ints("rhs_dilation") or [1] * count,
        attrs["feature_group_count"],
        attrs["batch_group_count"],
        attrs.ints("window_reversal"),
    )
    return products.convolve(x, weights, how, use.dtype)


@_instruction("triangular_solve")
def _triangular_solve(use: Use, a: Tensor, b: Tensor) -> Tensor:
    names = ("left_side", "lower", "unit_diagonal", "transpose_a")
    return products.triangular_solve(a, b, *map(use.attrs.__getitem__, names))


@_instruction("reduce")
def _reduce(use: Use, *operands: Tensor) -> list[Tensor]:
    count, axes = len(use.types), use.attrs.ints("dimensions")
    return reductions.reduce(operands[:count], operands[count:], axes, use.regions[0])


def _window(attrs: Attributes) -> reductions.Window:
    sizes = attrs.ints("window_dimensions")
    names = ("window_strides", "base_dilations", "window_dilations")
    strides, *dilations = (attrs.ints(name) or [1] * len(sizes) for name in names)
    return reductions.Window(
        sizes, strides, attrs.ints("padding") or [(0, 0)] * len(sizes), *dilations
    )


@_instruction("reduce_window")
def _reduce_window(use: Use, *operands: Tensor) -> list[Tensor]:
    count, window = len(use.types), _window(use.attrs)
    return reductions.reduce_window(operands[:count], operands[count:], window, use.regions[0])


@_instruction("select_and_scatter")
def _select_and_scatter(use: Use, x: Tensor, source: Tensor, start: Tensor) -> Tensor:
    return reductions.select_and_scatter(x, source, start, _window(use.attrs), *use.regions)


@_instruction("rng_bit_generator")
def random_bits(use: Use, state: Tensor, shape: Tensor | None = None) -> list[Tensor]:
    algorithm = bits.THREE_FRY if use.attrs["rng_algorithm"] == "THREE_FRY" else bits.PHILOX
    sizes = vector(use.sizes(shape, 1))
    return list(ops.XlaRngBitGenerator(algorithm, state, sizes, dtype=use.types[1].dtype))


@_instruction("rng")
def _random(use: Use, a: Tensor, b: Tensor, shape: Tensor) -> Tensor:
    if use.attrs["rng_distribution"] == "NORMAL":
        return a + b * ops.RandomStandardNormal(shape, dtype=use.dtype)
    if use.dtype.is_integer:
        return ops.RandomUniformInt(shape, a, b)
    return a + (b - a) * ops.RandomUniform(shape, dtype=use.dtype)


def _other_axes(use: Use, x: Tensor) -> list[int]:
    return [axis for axis in range(rank_of(x)) if axis != use.attrs["feature_index"]]


@_instruction("batch_norm_inference")
def _batch_norm(use: Use, x: Tensor, *vectors: Tensor) -> Tensor:
    scale, offset, mean, variance = (shapes.with_units(v, _other_axes(use, x)) for v in vectors)
    return (x - mean) * (scale * ops.Rsqrt(variance + use.attrs["epsilon"])) + offset


@_instruction("batch_norm_training")
def _batch_norm_training(use: Use, x: Tensor, scale: Tensor, offset: Tensor) -> list[Tensor]:
    axes = _other_axes(use, x)
    mean = ops.Mean(x, vector(axes))
    variance = ops.Mean(ops.Square(x - shapes.with_units(mean, axes)), vector(axes))
    return [_batch_norm(use, x, scale, offset, mean, variance), mean, variance]


@_instruction("batch_norm_grad")
def _batch_norm_grad(use: Use, x: Tensor, *others: Tensor) -> list[Tensor]:
    axes, grad = _other_axes(use, x), others[3]
    scale, mean, variance = (shapes.with_units(v, axes) for v in others[:3])
    factor = ops.Rsqrt(variance + use.attrs["epsilon"])
    normal = (x - mean) * factor
    means = [ops.Mean(term, vector(axes), keep_dims=True) for term in (grad, grad * normal)]
    by_input = scale * factor * (grad - means[0] - normal * means[1])
    return [by_input, ops.Sum(grad * normal, vector(axes)), ops.Sum(grad, vector(axes))]
