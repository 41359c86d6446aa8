"""The few things that back ends compute, as plain data that says all that a kernel needs.

A primitive names its inputs by position, and holds the constants that a kernel takes in beforehand.
Its `dtype` is the one stored; it computes in `computed_dtype` of that. lower.py gives a node's
primitive, and printing.py its text.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from graphrt.ir.dtypes import DType
from graphrt.ir.scalars import Term
from graphrt.ir.shape import Dim, Shape
from graphrt.ir.values import Array, LazyArray
from graphrt.records import NamedTuple

if TYPE_CHECKING:
    from graphrt.ir.equations import Equation
    from graphrt.ir.window_axes import Axis

MAX_RANK = 8  # of a tensor that kernels can read
MOST_THIN_CHANNELS = 4  # of an image whose convolution costs less than storing its result
POOLS = ("max", "average")  # of the operations of a Window
Constant = Array | LazyArray
Broadcast = frozenset[int]  # the shape that the operands of these numbers broadcast to


class ViewAxis(NamedTuple):
    """Runs along axis `source` by `step`. Positions below `low`, or from `high` on, are padding."""

    source: int  # -1 for an axis that was added
    size: Dim  # None for all of an axis of unknown size, as is `high`
    step: int
    low: int
    high: Dim


class View(NamedTuple):
    """A way to read a tensor of the shape `source_dims`. Its first element is at `origin`."""

    source_dims: tuple[Dim, ...]
    origin: tuple[int, ...]
    axes: tuple[ViewAxis, ...]
    fill: bytes | None = None  # the element that padding holds
    wraps: bool = False  # whether padding is read from the other end of its axis instead


class Operand(NamedTuple):
    """An input's position or a constant array, seen through `view` if there is one."""

    source: int | Array
    dtype: DType
    view: View | None = None


class Check(NamedTuple):
    """`shape` must relate to `other` by `rule`, which is named as in ir/traits.py.

    Under CHANNELS and CONDITION, `shape` is a single operand. If that is a vector it is then
    turned to lie along `axis` of `other`, whose rank must be in `ranks`.
    """

    rule: str
    shape: Broadcast
    other: Broadcast
    axis: int = 0
    ranks: tuple[int, int] = (1, MAX_RANK)


class Map(NamedTuple):
    """Formulas over operands that are broadcast against each other, each with its own shape."""

    operands: tuple[Operand, ...]
    results: tuple[Term, ...]
    shapes: tuple[Broadcast, ...]
    checks: tuple[Check, ...]
    has_one_shape: bool  # whether the results are sure to
    held: frozenset[DType]  # all that it has values of
    computed: frozenset[DType]  # those on which it does more than cast


class Reduce(NamedTuple):
    """Reduces input 0, or the one result of `source`. ir/traits.py has the operations.

    The input at `axes_input` lists the axes.
    """

    operation: str
    dtype: DType
    axes_dtype: DType
    result_dtype: DType
    keeps_dims: bool = False
    source: Map | None = None
    axes_input: int = 1


class Normalize(NamedTuple):
    """ "softmax" or "log_softmax" along the last axis; or "layer_norm" or "rms_norm".

    Those are over as many last axes as `scale` has. Further inputs have one value for each row.
    """

    operation: str
    dtype: DType
    scale: Array | None = None
    offset: Array | None = None
    epsilon: float = 0.0


class Epilogue(NamedTuple):
    """What is done to a product's sums before they are stored. Each step is optional.

    In order: add `bias` and the input `before`; clamp from `low` to `high`; multiply negative
    values by `slopes`, or apply `activation`; add the input `after`. `bias` and `slopes` have a
    value for each column. The result loses the axes `squeezed`, or takes the sizes in the input
    `sizes`; the inputs that are added have that final shape.
    """

    bias: Array | None = None
    before: int | None = None
    low: float = -math.inf
    high: float = math.inf
    slopes: Array | None = None
    activation: str | None = None  # "sigmoid", "tanh", "swish", "gelu" or "gelu_tanh"
    after: int | None = None
    sizes: int | None = None
    squeezed: tuple[int, ...] = ()


class Contract(NamedTuple):
    """The product that `equation` spells, of input 0 with `weights` or else with input 1.

    If those are of narrower dtypes than the result, `operand_dtypes` lists them.
    """

    equation: Equation
    dtype: DType
    broadcasts: bool = True  # whether the axes under an ellipsis may
    weights: Constant | None = None
    epilogue: Epilogue = Epilogue()
    operand_dtypes: tuple[DType, ...] = ()


class Window(NamedTuple):
    """A convolution or a pool of input 0. ir/traits.py has the operations.

    A filter is `weights`, or else input 1. A transposed convolution reads its result's sizes next.
    `shapes` is what is known of those three, and `result` of the sums.
    """

    operation: str
    dtype: DType
    axes: tuple[Axis, ...]
    channels_first: bool
    shapes: tuple[Shape, ...]
    result: Shape
    weights: Constant | None = None
    epilogue: Epilogue = Epilogue()


class Chain(NamedTuple):
    """Windows that each take the result of the one before, which need never be stored whole.

    Only the last reads further inputs, which follow the first one's image.
    """

    dtype: DType
    stages: tuple[Window, ...]


class Resample(NamedTuple):
    """Interpolates input 0's images in float32; a plain resize by "nearest" keeps their dtype.

    ir/traits.py has the operations. Further inputs are those of the node. The images are read
    through `view`, which has no padding, and `before`, and the results are stored through `after`.
    Each of those Maps reads the pixels as operand 0, and constants that have a value a channel.
    """

    operation: str
    method: str  # "nearest", "bilinear", "bicubic", "area", or a filter of ScaleAndTranslate
    dtype: DType
    aligns_corners: bool = False
    is_centered: bool = False
    antialias: bool = False
    outside_value: float = 0.0
    view: View | None = None
    before: Map | None = None
    after: Map | None = None
    channels_first: bool = False  # of the result, which then has four channels at most
    drops_batch: bool = False  # the result is one image


# What an axis of attention's tensors runs over. Those from BATCH on tell the heads apart.
QUERY, KEY, DEPTH, WIDTH, BATCH = range(5)
MOST_SCORE_STEPS = 8


class ScoreStep(NamedTuple):
    """ "add", "subtract" or "multiply" by a mask, or else by `value`; rounded to `dtype`.

    "keep" and "drop" put `value` in place of the scores where a boolean mask is false, or true.
    """

    operation: str
    dtype: DType
    value: float = 0.0
    mask: tuple[int, ...] | None = None  # the roles of its axes, which may broadcast


class Attention(NamedTuple):
    """softmax(steps(queries keys * scale)) values, of inputs in that order, then the steps' masks.

    Each of those fields has the role of each of that tensor's axes. Keys and values may lack some
    that tell heads apart, or along one of them serve several heads in a row: `repeats` has that
    role and the number. `zeroed_fill` is set if the weights that the last step masks are set to 0
    afterwards. It is the graph's value for that step, which has -infinity here.
    """

    dtype: DType
    queries: tuple[int, ...]
    keys: tuple[int, ...]
    values: tuple[int, ...]
    result: tuple[int, ...]
    scale: float
    steps: tuple[ScoreStep, ...] = ()
    repeats: tuple[int, int] | None = None
    zeroed_fill: float | None = None


MOST_BINS = 4097  # under a filterbank, whose signals must each take a lane


class Frames(NamedTuple):
    """Signals that are each `parts` successive rows of one of the matrices in input 0.

    The first column of the input `starts` has the row at which each begins. The input `sizes`
    gives the shape that they have together.
    """

    starts: int
    parts: int
    sizes: int


class Fourier(NamedTuple):
    """A Fourier transform over the last `rank` axes of input 0. `dtype` is that of a real part.

    With the input `lengths` it is of a real signal, half of whose spectrum is held.
    Before it, in order: cut `frames`; multiply by `window`; append `padding` zeros on each axis.
    After it: take what `result` names; reshape to the input `sizes`; multiply by the matrix `bank`.
    """

    dtype: DType
    rank: int
    is_inverse: bool = False
    lengths: int | None = None
    source: str = "complex"  # or "real"
    frames: Frames | None = None
    window: Array | None = None
    padding: tuple[int, ...] = ()
    result: str = "complex"  # or "real", "magnitude", or its square: "power"
    sizes: int | None = None
    bank: Array | None = None


BAGS = "bags"  # a grouping beside those of ir/traits.py


class Segments(NamedTuple):
    """Combines the rows of input 0 into the segments that input 1 names, by a `segment_operation`.

    `extent` is the input with the number of segments, the result's shape or the tensor to update,
    as the `grouping` has it. Each id takes the row that the input `picks` says, or else the next,
    times its own of the input `weights`: a number, or a row.

    With BAGS there are no ids: the last `bag_axes` axes of the picks are reduced. With MATRIX,
    input 1 has pairs of an id and a pick, in the other order if `is_transposed`.
    """

    operation: str
    dtype: DType
    grouping: str
    extent: int | None = None
    picks: int | None = None
    weights: int | None = None
    skips_outside: bool = False  # coordinates, which are otherwise an error
    bag_axes: int = 0
    keeps_dims: bool = False
    is_transposed: bool = False


class Sort(NamedTuple):
    """The greatest of input 0 along its last axis, or the least, in order. Input 1 is how many."""

    dtype: DType
    is_rising: bool = False


Primitive = (
    Map
    | Reduce
    | Normalize
    | Contract
    | Window
    | Chain
    | Resample
    | Attention
    | Fourier
    | Segments
    | Sort
)

# What a fused node is called, in plans and to a plugin's `fuses`.
KINDS: dict[type[Primitive], str] = {
    Map: "elementwise",
    Reduce: "reduction",
    Normalize: "layer_norm",
    Contract: "product",
    Window: "product",
    Chain: "separable",
    Resample: "resample",
    Attention: "attention",
    Fourier: "fourier",
    Segments: "segments",
    Sort: "sort",
}
