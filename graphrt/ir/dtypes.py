"""Element types, numbered as in TensorFlow's files, and the groups that ops accept."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from graphrt.errors import InvalidArgumentError

_BY_NUMBER: dict[int, DType] = {}
_BY_NAME: dict[str, DType] = {}
NOT_IN_NUMPY = ("bfloat16", "float8_e5m2", "float8_e4m3fn")  # ml_dtypes has them
_QUANTIZED_AS = "quantized_as"


@cython.no_gc  # so that the collector need not visit the attributes of constants
@cython.cclass
class DType:
    """An element type. There is one object for each, so `is` compares them."""

    def __init__(self, name: str, number: int, kind: str, itemsize: int = 0) -> None:
        self.name = name
        self.number = number
        # NumPy's letter; "S" string, "O" handle, "q" quantized, "?" carried but not computed on
        self.kind = kind
        self.itemsize = itemsize  # 0 unless elements are plain bytes
        self._numpy: np.dtype[Any] | None = None
        _BY_NUMBER[number] = _BY_NAME[name] = self

    @property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of this type's arrays: `object` for strings and handles."""
        if self._numpy is None:
            if self.name in NOT_IN_NUMPY:
                import ml_dtypes

                self._numpy = np.dtype(getattr(ml_dtypes, self.name))
            elif (
                self.kind == "q"
            ):  # it equals the plain dtype, and only `as_dtype` tells them apart
                self._numpy = np.dtype(self.name[1:], metadata={_QUANTIZED_AS: self.name})
            else:
                self._numpy = np.dtype(self.name if self.itemsize else object)
        return self._numpy

    @property
    def as_numpy_dtype(self) -> type[Any]:
        return self.numpy.type

    @property
    def is_floating(self) -> bool:
        return self.kind == "f"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("i", "u")

    @property
    def is_complex(self) -> bool:
        return self.kind == "c"

    @property
    def is_handle(self) -> bool:
        """Whether values are Python objects (variables, tables, lists) rather than arrays."""
        return self.kind == "O"

    def __eq__(self, other: object) -> bool:
        """As in TensorFlow, a dtype also equals its name and NumPy's spellings of it."""
        if type(other) is DType or not isinstance(other, (str, type, np.dtype)):
            return self is other
        try:
            return as_dtype(other) is self
        except InvalidArgumentError:
            return False

    def __hash__(self) -> int:
        return hash(self.number)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return from_number, (self.number,)


float32 = DType("float32", 1, "f", 4)
float64 = DType("float64", 2, "f", 8)
int32 = DType("int32", 3, "i", 4)
uint8 = DType("uint8", 4, "u", 1)
int16 = DType("int16", 5, "i", 2)
int8 = DType("int8", 6, "i", 1)
string = DType("string", 7, "S")
complex64 = DType("complex64", 8, "c", 8)
int64 = DType("int64", 9, "i", 8)
bool_ = DType("bool", 10, "b", 1)
qint8 = DType("qint8", 11, "q", 1)
quint8 = DType("quint8", 12, "q", 1)
qint32 = DType("qint32", 13, "q", 4)
bfloat16 = DType("bfloat16", 14, "f", 2)
qint16 = DType("qint16", 15, "q", 2)
quint16 = DType("quint16", 16, "q", 2)
uint16 = DType("uint16", 17, "u", 2)
complex128 = DType("complex128", 18, "c", 16)
float16 = DType("float16", 19, "f", 2)
resource = DType("resource", 20, "O")
variant = DType("variant", 21, "O")
uint32 = DType("uint32", 22, "u", 4)
uint64 = DType("uint64", 23, "u", 8)
float8_e5m2 = DType("float8_e5m2", 24, "f", 1)
float8_e4m3fn = DType("float8_e4m3fn", 25, "f", 1)
unknown = DType("unknown", 0, "?")  # of the outputs of an op that is not declared

FLOAT8 = (float8_e5m2, float8_e4m3fn)  # as in TensorFlow, these are only moved and cast
HALF = (float16, bfloat16)
FLOAT = (*HALF, float32, float64)
COMPLEX = (complex64, complex128)
PART_OF = {complex64: float32, complex128: float64}
INDEX = (int32, int64)
SIGNED = (int8, int16, *INDEX)
UNSIGNED = (uint8, uint16, uint32, uint64)
INTEGER = (*SIGNED, *UNSIGNED)
REAL = (*FLOAT, *INTEGER)
INEXACT = (*FLOAT, *COMPLEX)
NUMERIC = (*REAL, *COMPLEX)
STORED_AS = {qint8: int8, quint8: uint8, qint32: int32, qint16: int16, quint16: uint16}
QUANTIZED = tuple(STORED_AS)

_BY_NUMPY = {dtype.numpy: dtype for dtype in (*NUMERIC, bool_, string) if dtype is not bfloat16}
_BY_PYTHON_TYPE = {float: float32, int: int32, bool: bool_, bytes: string, str: string}


def from_number(number: int) -> DType:
    """The type with TensorFlow's enum value `number`, even if it is one we cannot compute on."""
    return _BY_NUMBER.get(number) or DType(f"dtype_{number}", number, "?")


def as_dtype(value: Any) -> DType:
    """The DType for a DType, a name, a NumPy dtype or a Python type."""
    if isinstance(value, DType):
        return value
    if isinstance(value, np.dtype) and value.metadata is None and (found := _BY_NUMPY.get(value)):
        return found
    if isinstance(value, str) and value in _BY_NAME:
        return _BY_NAME[value]
    if isinstance(value, type) and value in _BY_PYTHON_TYPE:
        return _BY_PYTHON_TYPE[value]
    try:
        given = np.dtype(value) if value is not None else None
    except (TypeError, ValueError):
        given = None
    if given is not None and given.kind in "SUOT":
        return string
    if given is not None and (quantized := _quantized(given)):
        return quantized
    if given is not None and given.name in _BY_NAME:
        return _BY_NAME[given.name]
    raise InvalidArgumentError(
        f"{value!r} is not a dtype that graphrt has.", "use one such as graphrt.float32."
    )


def _quantized(given: np.dtype[Any]) -> DType | None:
    """From our mark, or from TensorFlow's record with one field."""
    marks: dict[str, Any] = dict(given.metadata or ())
    name = given.names[0] if given.names else marks.get(_QUANTIZED_AS)
    found = _BY_NAME.get(str(name))
    is_so = found in STORED_AS and given in (found.numpy, np.dtype([(found.name, found.numpy)]))
    return found if is_so else None


def number_range(dtype: np.dtype[Any]) -> Any:
    """`numpy.iinfo` or `numpy.finfo`, for the dtypes that NumPy lacks too."""
    if dtype.name not in NOT_IN_NUMPY:
        return np.iinfo(dtype) if dtype.kind in "iu" else np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def lowest(dtype: np.dtype[Any]) -> float:
    """The least finite value, from which TensorFlow starts the maximum of a window."""
    least = number_range(dtype).min
    return least if dtype.kind in "iu" else float(least)
