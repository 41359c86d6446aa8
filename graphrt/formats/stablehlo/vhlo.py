"""VHLO's types and attributes as Python values, and the attributes that each op's version has."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphrt import limits
from graphrt.errors import UnimplementedError
from graphrt.formats.stablehlo.cursor import Cursor, damaged, item
from graphrt.ir import dtypes
from graphrt.ir.dtypes import DType
from graphrt.ir.values import Array


class TensorType(NamedTuple):
    dtype: DType
    dims: tuple[int | None, ...]


TOKEN = "token"  # the type of what only orders effects; that of a tuple is a list

_ELEMENTS = {
    0: dtypes.bool_, 2: dtypes.bfloat16, 3: dtypes.float16, 4: dtypes.float32, 5: dtypes.float64,
    6: dtypes.float8_e4m3fn, 7: dtypes.float8_e5m2, 9: dtypes.int64,
    11: dtypes.int8, 12: dtypes.int16, 13: dtypes.int32, 14: dtypes.int64,
    16: dtypes.uint8, 17: dtypes.uint16, 18: dtypes.uint32, 19: dtypes.uint64,
}  # fmt: skip
_OTHER_TYPES = {10: "int4", 15: "uint4", 24: "quantized", 25: "unranked", 30: "quantized"}
_ENUMS = {
    3: ("EQ", "NE", "GE", "GT", "LE", "LT"),
    4: ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"),
    7: ("FFT", "IFFT", "RFFT", "IRFFT"),
    12: ("DEFAULT", "THREE_FRY", "PHILOX"),
    13: ("", "UNIFORM", "NORMAL"),
    16: ("", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
}
_DEEPEST = 32

_CONVOLUTION = """batch_group_count feature_group_count input_batch_dimension
    input_feature_dimension input_spatial_dimensions kernel_input_feature_dimension
    kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation output_batch_dimension
    output_feature_dimension output_spatial_dimensions precision_config rhs_dilation
    window_reversal window_strides"""
_CUSTOM_CALL = """api_version backend_config call_target_name called_computations has_side_effect
    operand_layouts output_operand_aliases result_layouts"""
_DOT = """lhs_batching_dimensions lhs_contracting_dimensions precision_config
    rhs_batching_dimensions rhs_contracting_dimensions"""
_DOT_ALGORITHM = """accumulation_type allow_imprecise_accumulation lhs_component_count
    lhs_precision_type num_primitive_operations rhs_component_count rhs_precision_type"""
_GATHER = "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"
_GATHER_2 = f"{_GATHER} operand_batching_dims start_indices_batching_dims"
_SCATTER = """index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims
    unique_indices update_window_dims"""
_PLAIN = """abs add after_all and atan2 bitcast_convert case ceil clamp complex convert
    count_leading_zeros create_token divide dynamic_pad dynamic_reshape dynamic_update_slice floor
    if imag is_finite maximum minimum multiply negate not optimization_barrier or partition_id
    popcnt power real real_dynamic_slice remainder replica_id reshape return round_nearest_afz
    round_nearest_even select shift_left shift_right_arithmetic shift_right_logical sign subtract
    tuple while xor"""
_APPROXIMATE = """cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine
    sqrt tan tanh"""
_ATTRIBUTES = {
    **{f"{name}_v1": "" for name in f"{_PLAIN} {_APPROXIMATE}".split()},
    **{f"{name}_v2": "result_accuracy" for name in _APPROXIMATE.split()},
    **{f"batch_norm_{n}_v1": "epsilon feature_index" for n in ("grad", "inference", "training")},
    **{f"composite_v{n}": "composite_attributes decomposition name version" for n in (1, 2)},
    "broadcast_in_dim_v1": "broadcast_dimensions",
    "broadcast_v1": "broadcast_sizes",
    "call_v1": "callee",
    "cholesky_v1": "lower",
    "compare_v1": "compare_type comparison_direction",
    "concatenate_v1": "dimension",
    "constant_v1": "value",
    "convolution_v1": f"{_CONVOLUTION} padding",
    "custom_call_v1": _CUSTOM_CALL,
    "custom_call_v2": f"{_CUSTOM_CALL} result_tilings",
    "dot_general_v1": _DOT,
    "dot_general_v2": f"{_DOT} {_DOT_ALGORITHM}",
    "dot_v1": "precision_config",
    "dynamic_broadcast_in_dim_v1": """broadcast_dimensions known_expanding_dimensions
        known_nonexpanding_dimensions""",
    "dynamic_conv_v1": f"{_CONVOLUTION} padding",
    "dynamic_conv_v2": _CONVOLUTION,
    "dynamic_gather_v1": _GATHER,
    "dynamic_gather_v2": _GATHER_2,
    "dynamic_iota_v1": "iota_dimension",
    "dynamic_slice_v1": "slice_sizes",
    "einsum_v1": "einsum_config",
    "fft_v1": "fft_length fft_type",
    "func_v1": "arg_attrs function_type res_attrs sym_name sym_visibility",
    "gather_v1": f"{_GATHER} slice_sizes",
    "gather_v2": f"{_GATHER_2} slice_sizes",
    "get_dimension_size_v1": "dimension",
    "get_tuple_element_v1": "index",
    "iota_v1": "iota_dimension",
    "map_v1": "dimensions",
    "pad_v1": "edge_padding_high edge_padding_low interior_padding",
    "reduce_precision_v1": "exponent_bits mantissa_bits",
    "reduce_v1": "dimensions",
    "reduce_window_v1": "base_dilations padding window_dilations window_dimensions window_strides",
    "reverse_v1": "dimensions",
    "rng_bit_generator_v1": "rng_algorithm",
    "rng_v1": "rng_distribution",
    "scatter_v1": _SCATTER,
    "scatter_v2": f"{_SCATTER} input_batching_dims scatter_indices_batching_dims",
    "select_and_scatter_v1": "padding window_dimensions window_strides",
    "set_dimension_size_v1": "dimension",
    "slice_v1": "limit_indices start_indices strides",
    "sort_v1": "dimension is_stable",
    "transpose_v1": "permutation",
    "triangular_solve_v1": "left_side lower transpose_a unit_diagonal",
}
# In the order in which they are stored.
ATTRIBUTES = {f"vhlo.{name}": sorted(listed.split()) for name, listed in _ATTRIBUTES.items()}


class Entry(NamedTuple):
    dialect: str
    cursor: Cursor


class Tables:
    """A module's attributes and types, each decoded when it is first asked for."""

    def __init__(self, strings: list[bytes], attributes: list[Entry], types: list[Entry]) -> None:
        self._strings, self._attributes, self._types = strings, attributes, types
        self._decoded: dict[Entry, Any] = {}

    def attribute(self, index: int, depth: int = 0) -> Any:
        return self._decode(item(self._attributes, index, "attribute"), self._attribute, depth)

    def type(self, index: int, depth: int = 0) -> Any:
        return self._decode(item(self._types, index, "type"), self._type, depth)

    def _decode(self, entry: Entry, read: Callable[[str, Cursor, int], Any], depth: int) -> Any:
        if depth > _DEEPEST:
            raise damaged("a type or an attribute holds itself")
        if entry not in self._decoded:
            self._decoded[entry] = read(entry.dialect, entry.cursor.copy(), depth + 1)
        return self._decoded[entry]

    def _type(self, dialect: str, cursor: Cursor, depth: int) -> Any:
        def inner() -> Any:
            return self.type(cursor.number(), depth)

        code = cursor.number() if dialect == "vhlo" else None
        if code in _ELEMENTS:
            return _ELEMENTS[code]
        match code:
            case 1:
                return dtypes.complex128 if inner() is dtypes.float64 else dtypes.complex64
            case 20 | 21:
                cursor.number() if code == 21 else None  # the bounds of unknown sizes
                dims = tuple(None if size < 0 else size for size in cursor.listed(cursor.signed))
                if len(dims) > limits.MOST_AXES or not isinstance(dtype := inner(), DType):
                    raise damaged("a tensor's type is malformed")
                return TensorType(dtype, dims)
            case 22:
                return TOKEN
            case 23:
                return cursor.listed(inner)
        what = _OTHER_TYPES.get(code or -1, f"type {code} of {dialect!r}")
        raise UnimplementedError(f"{what} values")

    def _attribute(self, dialect: str, cursor: Cursor, depth: int) -> Any:
        """None for one that nothing here reads."""

        def inner() -> Any:
            return self.attribute(cursor.number(), depth)

        code = cursor.number() if dialect in ("vhlo", "builtin") else -1
        match code if dialect == "vhlo" else {1: 6, 2: 14}.get(code):
            case 1:
                return cursor.listed(inner)
            case 2:
                return bool(cursor.number())
            case 6:
                # The values stay encoded, since most are notes for other tools.
                pairs = cursor.listed(lambda: (inner(), cursor.number()))
                return Attributes({str(name): index for name, index in pairs}, self)
            case 8 | 9:
                return _scalar(self.type(cursor.number(), depth), cursor)
            case 14:
                text = item(self._strings, cursor.number(), "string")
                return text.decode("utf-8", "surrogateescape")
            case 15:
                return _tensor(self.type(cursor.number(), depth), cursor.take(cursor.number()))
            case int(known) if known in _ENUMS:
                return item(_ENUMS[known], cursor.number(), "choice")
        return None


class Attributes:
    """Those of an op, or of a dictionary, by name."""

    def __init__(self, indexes: dict[str, int], tables: Tables) -> None:
        self.indexes, self._tables = indexes, tables

    def __getitem__(self, name: str) -> Any:
        if name not in self.indexes:
            raise damaged(f"an op lacks the attribute {name!r}")
        return self._tables.attribute(self.indexes[name])

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.indexes else default

    def ints(self, name: str) -> list[Any]:
        """A small integer tensor as a list; empty if it is absent."""
        value = np.asarray(self.get(name, ()))
        if value.size > 2 * limits.MOST_AXES or (value.size and value.dtype.kind not in "iub"):
            raise damaged(f"attribute {name!r} is no list of axes or sizes")
        return value.tolist() if value.ndim else [value.item()]


def _scalar(dtype: Any, cursor: Cursor) -> Any:
    if not isinstance(dtype, DType) or dtype.is_complex:
        raise damaged("a number's type is malformed")
    bits = cursor.byte() if dtype.itemsize == 1 else cursor.signed()
    stored = (bits % (1 << 8 * dtype.itemsize)).to_bytes(dtype.itemsize, "little")
    return np.frombuffer(stored, dtype.numpy)[0].item()


def _tensor(stated: Any, data: bytes) -> Array:
    """One element may stand for all. Bools may be packed, eight to a byte."""
    if not isinstance(stated, TensorType) or None in stated.dims:
        raise damaged("a constant's type is malformed")
    dtype, dims = stated.dtype, tuple(size or 0 for size in stated.dims)
    limits.check_tensor([size or 1 for size in dims], dtype.itemsize)
    count = math.prod(dims)
    values = np.frombuffer(data[: len(data) // dtype.itemsize * dtype.itemsize], dtype.numpy)
    if dtype is dtypes.bool_:
        raw = values.view(np.uint8)
        is_packed = len(data) == (count + 7) // 8 != count and data not in (b"\0", b"\xff")
        values = (np.unpackbits(raw, count=count, bitorder="little") if is_packed else raw) != 0
    if values.size == count:
        return values.reshape(dims)
    if values.size != 1:
        raise damaged(f"a constant of {dtype}{list(dims)} has {len(data)} bytes")
    return np.broadcast_to(values.reshape(()), dims)
