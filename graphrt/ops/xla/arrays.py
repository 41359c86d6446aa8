"""The ops of `tf2xla`, which exports hold beside ordinary ones."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

from graphrt import ops
from graphrt.errors import InvalidArgumentError, NotFoundError
from graphrt.formats.protobuf.schema import Message, Schema, parse
from graphrt.ir import dtypes
from graphrt.ir.attrs import FuncRef
from graphrt.ir.declare import at_least, named, one_of, op
from graphrt.ir.decomposing import Decomposed, apply, rank_of, value_of
from graphrt.ir.dtypes import INDEX, DType
from graphrt.ir.graph import Function, Tensor
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, normalize_axis
from graphrt.ops.control.basic import Identity, IdentityN
from graphrt.ops.control.control_flow import If, While
from graphrt.ops.xla import _indexing as indexing
from graphrt.ops.xla import _products as products
from graphrt.ops.xla import _reductions as reductions
from graphrt.ops.xla import _scalars as scalars
from graphrt.ops.xla import _shapes as shapes
from graphrt.ops.xla._computations import Computation
from graphrt.ops.xla._sorting import sort

_NUMBERS = Schema("""
Dot { 1 left: int64*; 2 right: int64*; 3 left_batch: int64*; 4 right_batch: int64* }
Indexing {
    1 window: int64*; 2 collapsed: int64*; 3 indexed: int64*; 4 vector_axis: int64
    5 batching: int64*; 6 index_batching: int64*
}
Convolution {
    7 input_batch: int64; 8 input_features: int64; 11 input_spatial: int64*
    3 filter_inputs: int64; 4 filter_outputs: int64; 6 filter_spatial: int64*
    9 output_batch: int64; 10 output_features: int64; 12 output_spatial: int64*
}
""")


def _numbers(message: str, text: str) -> Message:
    return parse(getattr(_NUMBERS, message), text.encode("utf-8", "surrogateescape"))


def _indexing(text: str) -> indexing.Indexing:
    found = _numbers("Indexing", text)
    axes = (found.indexed, found.collapsed, found.batching, found.index_batching)
    return indexing.Indexing(list(found.window), found.vector_axis, *map(list, axes))


class _TakesFunctions(Decomposed):
    differentiable = False

    def computation(self, ref: FuncRef) -> Computation:
        if ref.name not in self.library:
            raise NotFoundError(f"the graph has no function {ref.name!r}.", "export it again.")
        return functools.partial(apply, cast(Function, self.library[ref.name]))


@op("XlaDynamicSlice", "input: T, start_indices: Tindices, size_indices: Tindices", "output: T")
class XlaDynamicSlice(Decomposed):
    """A block of the given sizes, moved inside the input if it starts too far out."""

    host_inputs = ("size_indices",)
    T: DType
    Tindices: DType = one_of(INDEX)

    def shape(self, x: Known, starts: Known, sizes: Known) -> Shape:
        block = sizes.as_shape("the sizes")
        _check_block(x.shape, block, starts)
        return (
            block
            if block.rank is not None or x.shape.rank is None
            else Shape([None] * len(x.shape))
        )

    def decompose(self, x: Tensor, starts: Tensor, sizes: Tensor) -> Tensor:
        return indexing.dynamic_slice(x, starts, shapes.cast(sizes, dtypes.int32))


@op("XlaDynamicUpdateSlice", "input: T, update: T, indices: Tindices", "output: T")
class XlaDynamicUpdateSlice(Decomposed):
    """The input with a block replaced, which is moved inside it if it starts too far out."""

    T: DType
    Tindices: DType = one_of(INDEX)

    def shape(self, x: Known, update: Known, starts: Known) -> Shape:
        _check_block(x.shape, update.shape, starts)
        return x.shape

    def decompose(self, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
        return indexing.dynamic_update_slice(x, update, starts)


def _check_block(shape: Shape, block: Shape, starts: Known) -> None:
    ranks = {shape.rank, block.rank, starts.shape.with_rank(1, "the indices")[0]} - {None}
    pairs = zip(shape.dims or (), block.dims or (), strict=False)
    if len(ranks) > 1 or any(size is not None and (part or 0) > size for size, part in pairs):
        raise InvalidArgumentError(
            f"a block of {block} at {starts} does not fit in {shape}.",
            "give an index and a size for each axis, and no size above the input's.",
        )


@op(
    "XlaPad",
    "input: T, padding_value: T, padding_low: Tindices, padding_high: Tindices, "
    "padding_interior: Tindices",
    "output: T",
)
class XlaPad(Decomposed):
    """Pads at both ends and between elements; negative amounts cut."""

    host_inputs = sized_by = ("padding_low", "padding_high", "padding_interior")
    T: DType
    Tindices: DType = one_of(INDEX)

    def decompose(self, x: Tensor, fill: Tensor, *amounts: Tensor) -> Tensor:
        return indexing.pad(x, fill, *map(shapes.elements, amounts))


@op("XlaGather", "operand: T, start_indices: Tindices, slice_sizes: Tindices", "output: T")
class XlaGather(Decomposed):
    """Slices that start at the indices."""

    host_inputs = ("slice_sizes",)
    dimension_numbers: str
    indices_are_sorted: bool
    T: DType
    Tindices: DType = one_of(INDEX)

    def decompose(self, x: Tensor, indices: Tensor, sizes: Tensor) -> Tensor:
        return indexing.gather(
            x, indices, shapes.elements(sizes), _indexing(self.dimension_numbers)
        )


@op("XlaScatter", "operand: T, scatter_indices: Tindices, updates: T", "output: T")
class XlaScatter(_TakesFunctions):
    """Combines slices into the operand at the indices, but for those that are out of range."""

    update_computation: FuncRef
    dimension_numbers: str
    indices_are_sorted: bool
    T: DType
    Tindices: DType = one_of(INDEX)

    def decompose(self, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        how, combine = _indexing(self.dimension_numbers), self.computation(self.update_computation)
        return indexing.scatter([x], indices, [updates], how, combine)[0]


class _Product(Decomposed):
    dimension_numbers: str
    precision_config: str

    def result_dtype(self, x: Tensor) -> DType:
        return getattr(self, "preferred_element_type", x.dtype)


class _Dot(_Product):
    def decompose(self, a: Tensor, b: Tensor) -> Tensor:
        axes = _numbers("Dot", self.dimension_numbers)
        batch = list(zip(axes.left_batch, axes.right_batch, strict=True))
        contracted = list(zip(axes.left, axes.right, strict=True))
        return products.dot(a, b, batch, contracted, self.result_dtype(a))


@op("XlaDot", "lhs: T, rhs: T", "output: T")
class XlaDot(_Dot):
    """A product over any axes, with any batch axes."""

    T: DType = one_of(dtypes.NUMERIC)


@op("XlaDotV2", "lhs: LhsT, rhs: RhsT", "output: preferred_element_type")
class XlaDotV2(_Dot):
    """The same, with a dtype for the result."""

    LhsT: DType = one_of(dtypes.NUMERIC)
    RhsT: DType = one_of(dtypes.NUMERIC)
    preferred_element_type: DType = one_of(dtypes.NUMERIC)


@op("XlaEinsum", "a: T, b: T", "product: T")
class XlaEinsum(Decomposed):
    """Einsum of two operands."""

    equation: str
    T: DType = one_of(dtypes.INEXACT)

    def decompose(self, a: Tensor, b: Tensor) -> Tensor:
        return ops.Einsum([a, b], equation=self.equation)


_STEERING = ("window_strides", "padding", "lhs_dilation", "rhs_dilation", "feature_group_count")
_CONVOLVING = ", ".join(f"{name}: Tindices" for name in _STEERING)


class _Convolution(_Product):
    host_inputs = sized_by = _STEERING
    Tindices: DType = one_of(INDEX)

    def decompose(self, x: Tensor, weights: Tensor, *settings: Tensor) -> Tensor:
        axes = _numbers("Convolution", self.dimension_numbers)
        how = products.Convolution(
            [axes.input_batch, *axes.input_spatial, axes.input_features],
            [*axes.filter_spatial, axes.filter_inputs, axes.filter_outputs],
            [axes.output_batch, *axes.output_spatial, axes.output_features],
            *map(value_of, settings),
        )
        how = how._replace(batch_groups=getattr(self, "batch_group_count", 1))
        return products.convolve(x, weights, how, self.result_dtype(x))


@op("XlaConv", f"lhs: T, rhs: T, {_CONVOLVING}", "output: T")
class XlaConv(_Convolution):
    """A convolution in any layout, with groups, and with either operand dilated."""

    T: DType = one_of(dtypes.NUMERIC)


@op("XlaConvV2", f"lhs: LhsT, rhs: RhsT, {_CONVOLVING}", "output: preferred_element_type")
class XlaConvV2(_Convolution):
    """The same, with a dtype for the result."""

    LhsT: DType = one_of(dtypes.NUMERIC)
    RhsT: DType = one_of(dtypes.NUMERIC)
    preferred_element_type: DType = one_of(dtypes.NUMERIC)
    batch_group_count: int = 1


class _Reduction(_TakesFunctions):
    dimensions_to_reduce: list[int]
    reducer: FuncRef

    def decompose(self, xs: Any, starts: Any) -> list[Tensor]:
        xs, starts = ([x] if isinstance(x, Tensor) else x for x in (xs, starts))
        return reductions.reduce(
            xs, starts, self.dimensions_to_reduce, self.computation(self.reducer)
        )


@op("XlaReduce", "input: T, init_value: T", "output: T")
class XlaReduce(_Reduction):
    """Reduces axes by a function."""

    T: DType


@op("XlaVariadicReduce", "input: N * T, init_value: N * T", "output: N * T")
class XlaVariadicReduce(_Reduction):
    """Reduces several tensors together."""

    N: int = at_least(1)
    T: DType


@op("XlaVariadicReduceV2", "inputs: T, init_values: T", "outputs: T")
class XlaVariadicReduceV2(_Reduction):
    """The same, each of its own dtype."""

    T: list[DType] = at_least(1)


_WINDOW = ("window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding")


@op(
    "XlaReduceWindow",
    f"input: T, init_value: T, {': Tindices, '.join(_WINDOW)}: Tindices",
    "output: T",
)
class XlaReduceWindow(_TakesFunctions):
    """Reduces each window by a function."""

    host_inputs = sized_by = _WINDOW
    T: DType
    Tindices: DType = one_of(INDEX)
    reducer: FuncRef = named("computation")

    def decompose(self, x: Tensor, start: Tensor, *settings: Tensor) -> Tensor:
        sizes, strides, base_dilation, dilation, padding = map(value_of, settings)
        window = reductions.Window(sizes, strides, padding, base_dilation, dilation)
        return reductions.reduce_window([x], [start], window, self.computation(self.reducer))[0]


@op(
    "XlaSelectAndScatter",
    "operand: T, window_dimensions: Tindices, window_strides: Tindices, padding: Tindices, "
    "source: T, init_value: T",
    "output: T",
)
class XlaSelectAndScatter(_TakesFunctions):
    """Sends each source element to the place that `select` picks in its window."""

    host_inputs = sized_by = ("window_dimensions", "window_strides", "padding")
    T: DType
    Tindices: DType = one_of(INDEX)
    select: FuncRef
    scatter: FuncRef

    def decompose(self, x: Tensor, *others: Tensor) -> Tensor:
        sizes, strides, padding = map(value_of, others[:3])
        window = reductions.Window(sizes, strides, padding, [1] * len(sizes), [1] * len(sizes))
        functions = map(self.computation, (self.select, self.scatter))
        return reductions.select_and_scatter(x, others[3], others[4], window, *functions)


def _ascending(pairs: Sequence[Tensor]) -> list[Tensor]:
    return [scalars.compare(pairs[0], pairs[1], "LT", is_total=True)]


@op("XlaSort", "input: T", "output: T")
class XlaSort(Decomposed):
    """Sorts along the last axis."""

    T: DType = one_of(dtypes.REAL)

    def decompose(self, x: Tensor) -> list[Tensor]:
        return sort([x], -1, _ascending)


@op("XlaKeyValueSort", "keys: K, values: V", "sorted_keys: K, sorted_values: V")
class XlaKeyValueSort(Decomposed):
    """Sorts both along the last axis, by the keys."""

    K: DType = one_of(dtypes.REAL)
    V: DType

    def decompose(self, keys: Tensor, values: Tensor) -> list[Tensor]:
        return sort([keys, values], -1, _ascending)


@op("XlaVariadicSort", "inputs: T, dimension: int32", "outputs: T")
class XlaVariadicSort(_TakesFunctions):
    """Sorts several tensors together, by a comparison."""

    host_inputs = ("dimension",)
    T: list[DType] = at_least(1)
    comparator: FuncRef
    is_stable: bool

    def decompose(self, xs: list[Tensor], axis: Tensor) -> list[Tensor]:
        return sort(xs, value_of(axis), self.computation(self.comparator))


@op(
    "XlaBroadcastHelper", "lhs: T, rhs: T, broadcast_dims: Tindices", "lhs_output: T, rhs_output: T"
)
class XlaBroadcastHelper(Decomposed):
    """Gives the operand of lower rank axes of size 1, where `broadcast_dims` leaves any."""

    host_inputs = ("broadcast_dims",)
    T: DType = one_of(dtypes.NUMERIC)
    Tindices: DType = one_of(INDEX)

    def decompose(self, a: Tensor, b: Tensor, axes: Tensor) -> list[Tensor]:
        rank, kept = max(rank_of(a), rank_of(b)), value_of(axes)
        added = [axis for axis in range(rank) if kept and axis not in kept]
        return [x if rank_of(x) == rank else shapes.with_units(x, added) for x in (a, b)]


@op("XlaReducePrecision", "operand: T", "output: T")
class XlaReducePrecision(Decomposed):
    """Rounds to a float of fewer bits."""

    differentiable = False
    T: DType = one_of(dtypes.FLOAT)
    exponent_bits: int = at_least(1)
    mantissa_bits: int = at_least(0)

    def decompose(self, x: Tensor) -> Tensor:
        return scalars.reduce_precision(x, self.exponent_bits, self.mantissa_bits)


@op("XlaSetDynamicDimensionSize", "input: T, dim_index: int32, size: int32", "output: T")
class XlaSetDynamicDimensionSize(Decomposed):
    """The first `size` along one axis."""

    host_inputs = ("dim_index",)
    T: DType

    def decompose(self, x: Tensor, axis: Tensor, size: Tensor) -> Tensor:
        before = normalize_axis(value_of(axis), rank_of(x), "dim_index")
        return x[(slice(None),) * before + (slice(size),)]


@op("XlaSetBound", "input: int32, bound: int32", "output: int32")
class XlaSetBound(Decomposed):
    """Its input; the bound is for XLA's allocations."""

    def decompose(self, x: Tensor, bound: Tensor) -> Tensor:
        return x


@op("XlaSharding", "input: T", "output: T")
class XlaSharding(Identity):
    """Its input; the layout across devices means nothing here."""

    sharding: str = ""
    unspecified_dims: list[int] = []


@op("XlaOptimizationBarrier", "input: T", "output: T")
class XlaOptimizationBarrier(IdentityN):
    """Its inputs."""


@op("XlaWhile", "input: T", "output: T", stateful=True)
class XlaWhile(While):
    """While, under XLA's name."""


@op("XlaIf", "cond: Tcond, inputs: Tin", "output: Tout", stateful=True)
class XlaIf(If):
    """If, under XLA's name."""
