"""What an op is. Passes, planners and back ends ask `op.traits`, and keep no lists of op types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

# Ops that hold functions.
WHILE = "while"
IF = "if"
CASE = "case"
CALL = "call"

# TF1 control flow. A node past one of these may be dead, or belong to another loop frame.
SWITCH = "switch"
MERGE = "merge"
ENTER = "enter"
EXIT = "exit"
NEXT_ITERATION = "next_iteration"
LOOP_COND = "loop_cond"
TRIGGER = "trigger"

# Kinds of resource.
VARIABLE = "variable"
TABLE = "table"
ANONYMOUS_TABLE = "anonymous_table"  # a new one on each run, which lasts as long as its handle
TENSOR_ARRAY = "tensor_array"  # or a stack or an iterator; each ends with its run

# What can make an op fail, once its signature is right.
ANYTHING = "anything"
SHAPES = "shapes"  # only what its shape rule finds, given whole shapes and the `host_inputs`
UNEQUAL_SIZES = "unequal_sizes"  # the same, and it asks no more of sizes than that some be equal
NOTHING = "nothing"

# How the shapes of an elementwise op's inputs relate.
BROADCAST = "broadcast"
SAME = "same"
BOUNDS = "bounds"  # the others are scalars, or have the shape of the first
CONDITION = "condition"  # the first is a scalar, has the others' shape, or is one for each row
CHANNELS = "channels"  # the others are vectors along the op's `axis` of the first

# How an op says which rows belong to a segment, and the order of its inputs.
SORTED = "sorted"  # rows and rising ids; or rows, indices into them, ids, and perhaps a count
UNSORTED = "unsorted"  # rows, ids, and a count; a negative id leaves its row out
SCATTER = "scatter"  # coordinates, rows, and the result's shape
UPDATE = "update"  # a tensor to start from, coordinates, and rows
MATRIX = "matrix"  # a sparse matrix's coordinates, values and shape, and the rows that it weighs


class Traits:
    """A declaration overrides those that hold of it. The defaults promise nothing."""

    # The type of which it is a version, as AddV2 is of Add. A built-in op's own, if it names none.
    family: ClassVar[str] = ""

    is_placeholder: ClassVar[bool] = False  # it has no value but the one that is fed
    is_feedable: ClassVar[bool] = False  # a placeholder, with or without a default
    control_flow: ClassVar[str | None] = None  # WHILE, IF, CASE or CALL
    dataflow: ClassVar[str | None] = None  # SWITCH, MERGE ...
    is_collective: ClassVar[bool] = False  # the members of a group run it together

    # The kind of resource that it makes, only reads, or changes. See ir/resources.py.
    creates: ClassVar[str | None] = None
    reads: ClassVar[str | None] = None
    writes: ClassVar[str | None] = None
    overwrites: ClassVar[bool] = False  # the write replaces all; any other works in place
    is_mutable: ClassVar[bool] = False  # the table that it makes can change once it is filled

    # Each element of the result follows from one element of each input; this relates their shapes.
    elementwise: ClassVar[str | None] = None
    # `formula(xp, *inputs)` gives that element, for every back end: see ir/formulas.py.
    formula: ClassVar[Callable[..., Any] | None] = None

    # `decompose(*inputs)` builds its outputs from other ops: see ir/decomposing.py.
    decompose: ClassVar[Callable[..., Any] | None] = None
    fails_early: ClassVar[bool] = False  # an error from that stops planning, and not just its run

    # Its outputs are its inputs, as they are.
    passes_on: ClassVar[bool] = False
    # "reshape", "slice", "pad" or "roll": its outputs can be read in place from `viewed_input`.
    view_operation: ClassVar[str | None] = None
    viewed_input: ClassVar[int] = 0

    # It copies elements, of any dtype, and computes nothing on them.
    moves_data: ClassVar[bool] = False
    gathers: ClassVar[bool] = False  # along the axis in a third input, or else the first
    reads_only_shapes: ClassVar[bool] = False
    # The arguments that steer it, such as axes and sizes, which a device needs on the host.
    host_inputs: ClassVar[tuple[str, ...]] = ()
    # The arguments whose values can make the result as large as they like.
    sized_by: ClassVar[tuple[str, ...]] = ()

    # It sums products of its inputs, as its `subscripts(rank of the right one)` spell for Einsum.
    is_contraction: ClassVar[bool] = False
    broadcasts_batch: ClassVar[bool] = True
    # Over a sliding window: "convolution", "depthwise", "transposed", "max" or "average".
    window_operation: ClassVar[str | None] = None
    # Over the axes in its second input: "sum", "mean", "prod", "max", "min", "argmax" or "argmin".
    reduction_operation: ClassVar[str | None] = None
    # Over its last `rank` axes: "forward" or "inverse". With a second input, of a real signal.
    fourier_transform: ClassVar[str | None] = None
    # It reads images between their pixels, by its `interpolation`: "resize", "scale" through a
    # filter, "crop" by boxes, or the "gradient" of a resize.
    resampling: ClassVar[str | None] = None
    # Of a segment's rows: "sum", "subtract", "mean", "sqrtn", "prod", "max", "min" or "assign".
    segment_operation: ClassVar[str | None] = None
    grouping: ClassVar[str] = ""  # SORTED, UNSORTED ...
    # "softmax" or "log_softmax" along the last axis, or "batch" for each channel.
    normalization: ClassVar[str | None] = None
    # Its first input and output are images in its `data_format`, on which no other input depends.
    is_layout_sensitive: ClassVar[bool] = False

    fails_on: ClassVar[str] = ANYTHING
    fails_on_integers: ClassVar[bool] = False  # on some, such as a zero divisor, whatever the above
    # "check" or "print": it is there for the programmer, and passes on its first input if any.
    debugging: ClassVar[str | None] = None

    is_arithmetic: ClassVar[bool] = False  # one correctly rounded +, -, * or /
    is_approximate: ClassVar[bool] = False  # two good implementations may differ in the last bits
    accumulates: ClassVar[bool] = False  # its result depends on the order of its terms
    # A library routine may hand on a subnormal that an instruction reads as zero.
    may_keep_subnormals: ClassVar[bool] = False

    is_increasing: ClassVar[bool] = False  # over all reals, and NaN only of NaN
    is_involution: ClassVar[bool] = False  # f(f(x)) is x
    is_idempotent: ClassVar[bool] = False  # f(f(x)) is f(x)
    # The y for which f(x, y) is x: among floats, and among integers.
    right_identity: ClassVar[tuple[float | None, int] | None] = None
    opposite: ClassVar[str | None] = None  # the comparison that holds where it fails, NaN aside


def traits_of(name: str, declaration: type[Traits], is_built_in: bool) -> type[Traits]:
    """A user's op may declare a formula. Its other members mean what the user meant by them."""
    if is_built_in:
        declaration.family = declaration.family or name
        return declaration
    if not callable(declaration.formula):
        return Traits
    return type("Traits", (Traits,), {"elementwise": BROADCAST, "formula": declaration.formula})
