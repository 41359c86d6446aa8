"""The expected values are those of TensorFlow's Session, where it keeps the numbers given."""

import array
import collections
import pickle
from decimal import Decimal
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import graphrt as rt
from graphrt import errors, ops
from tests.support import assert_same

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


class Frame:
    def __array__(self, dtype=None, copy=None):
        return np.array([1.5, 2.5], dtype)


class Unwilling:
    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("detach it first")


class Subclass(np.ndarray):
    pass


def ways_to_feed(dtype):
    with rt.Graph() as graph:
        x = rt.placeholder(dtype, name="x")
        y = ops.Identity(x)
    session = rt.Session(graph)
    call = session.make_callable(y, [x])
    return [lambda value: session.run(y, {x: value}), call, call]


LAYOUTS = {
    "strided": GRID[::2, ::-2],
    "fortran": np.asfortranarray(GRID),
    "unaligned": np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(4, 6),
    "read-only": np.frombuffer(GRID.tobytes(), np.float32).reshape(4, 6),
    "swapped": GRID.astype(">f4"),
    "swapped, strided and wider": GRID.astype(">f8").T[::2],
    "swapped scalar": np.array(3, ">i8"),
    "swapped complex": (GRID * 1j).astype(">c8"),
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "matrix": GRID.view(np.matrix),
    "masked": np.ma.masked_greater(GRID, 20),
    "subclass": GRID.view(Subclass),
}


@pytest.mark.parametrize("value", LAYOUTS.values(), ids=LAYOUTS)
def test_an_array_of_any_layout_is_read_as_its_plain_copy(value):
    plain = np.array(np.asarray(value).tolist(), value.dtype.newbyteorder("="))
    with rt.Graph() as graph:
        x = rt.placeholder(plain.dtype, value.shape)
        fetches = [x + x, rt.constant(value) * 2]
    session = rt.Session(graph)
    call = session.make_callable(fetches, [x])
    eager = [(rt.constant(value) * 2).numpy(), ops.AddV2(value, value).numpy()]
    traced = rt.function(lambda x: x + x)(value).numpy()
    for found in (*session.run(fetches, {x: value}), *call(plain), *call(value), *eager, traced):
        assert not isinstance(found, Subclass | np.matrix | np.ma.MaskedArray)
        assert_same(found, plain * 2)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (3, "float32", 3),
        (True, "int32", 1),
        (-2.7, "int32", -2),
        ([255.9, -0.5], "uint8", [255, 0]),
        ([0, 1, 2], "bool", [False, True, True]),
        (((1, 2.5), [True, np.int8(4)]), "float64", [[1, 2.5], [1, 4]]),
        ([[], []], "int64", [[], []]),
        (range(3), "uint8", [0, 1, 2]),
        (collections.deque([1, 2]), "float16", [1, 2]),
        (array.array("d", [1, 2]), "float32", [1, 2]),
        (1e300, "float32", np.inf),
        ([2**70], "float64", [2.0**70]),
        ([2**63 + 1, 1], "uint64", [2**63 + 1, 1]),
        ([2**53 + 1, 1.0], "int64", [2**53 + 1, 1]),
        (np.array([-(2**31), 2**31 - 1]), "int32", [-(2**31), 2**31 - 1]),
        (np.array([[1, 2.5], [True, Decimal("0.5")]], object), "float32", [[1, 2.5], [1, 0.5]]),
        (np.array([1.5], np.longdouble), "float32", [1.5]),
        (np.array([1.5], ml_dtypes.bfloat16), "int32", [1]),
        (np.array([1.5], ml_dtypes.float8_e4m3fn), "bfloat16", [1.5]),
        (2 + 0j, "float32", 2),
        (["1", "2.5"], "float32", [1, 2.5]),
        (Frame(), "float32", [1.5, 2.5]),
        ([Frame(), Frame()], "int32", [[1, 2], [1, 2]]),
        (rt.constant([1.5]), "float64", [1.5]),
        ("é", "string", b"\xc3\xa9"),
        (["a", b"\xff\0"], "string", [b"a", b"\xff\0"]),
        (np.array(["é", "bb"], ">U2"), "string", [b"\xc3\xa9", b"bb"]),
        (np.array([[b"a", b"b"], [b"c", b"d"]]).T, "string", [[b"a", b"c"], [b"b", b"d"]]),
        (np.array(["é"], np.dtypes.StringDType()), "string", [b"\xc3\xa9"]),
        ([np.array("a"), np.str_("b")], "string", [b"a", b"b"]),
    ],
)
def test_feeds_convert(value, dtype, expected):
    wanted = np.array(expected, getattr(rt, dtype).numpy)
    for feed in ways_to_feed(dtype):
        assert_same(feed(value), wanted)


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        (2**31, "int32", "does not fit in int32"),
        (-1, "uint64", "does not fit"),
        ([2**64], "uint64", "does not fit"),
        (10**400, "float64", "does not fit"),
        (np.array([1, 300]), "uint8", "astype"),
        (np.array([2.0**63]), "int64", "does not fit"),
        ([1.0, np.nan], "int32", "does not fit"),
        (1 + 2j, "float32", "cannot be converted"),
        (None, "float32", "None cannot be converted"),
        ([1, None], "float32", "cannot be converted"),
        (["a", None], "string", "cannot be converted"),
        ([1, 2], "string", "cannot be converted"),
        ("False", "bool", "cannot be converted"),
        ("2.5", "int32", "cannot be converted"),
        ({1: 2}, "float32", "cannot be converted"),
        (np.zeros(2, "f4,f4"), "float32", "cannot be converted"),
        (np.zeros(2, "M8[s]"), "int64", "cannot be converted"),
        ([[1], [2, 3]], "float32", "not rectangular"),
        ([["a"], ["b", "c"]], "string", "not rectangular"),
        ("\ud800", "string", "surrogate"),
        (Unwilling(), "float32", "detach it first"),
        (Unwilling(), "string", "detach it first"),
    ],
)
def test_a_feed_that_would_be_misread_is_refused(value, dtype, message):
    for feed in ways_to_feed(dtype):
        with pytest.raises(errors.InvalidArgumentError, match=f"(?s)^node 'x'.*{message}"):
            feed(value)


@pytest.mark.parametrize(
    ("item", "dtype"), [(np.float32(1), "float32"), (1, "int32"), ("a", "string")]
)
def test_a_broadcast_of_a_terabyte_is_not_expanded(item, dtype):
    value = np.broadcast_to(item, (2**20, 2**20))
    with pytest.raises(errors.ResourceExhaustedError, match="tensor_bytes"):
        ways_to_feed(dtype)[0](value)
    with rt.Graph(), pytest.raises(errors.ResourceExhaustedError, match="tensor_bytes"):
        rt.constant(value)


def test_a_signature_converts_as_a_session_does():
    model = rt.load_saved_model(Path(__file__).parents[1] / "data" / "tensorflow" / "module")
    for x in ([[1, 2], [3, 4]], np.array([[1, 3], [2, 4]], ">f8").T):
        assert model.signatures["score"](x=x, bias=np.int8(1))["y"].tolist() == [[2, 5], [4, 9]]
    assert model.signatures["look_up"](np.array(["ant", "bee"])[::-1])["ids"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([0.1, 2], rt.float32),
        ([1, 2], rt.int32),
        ([1, 2**31], rt.int64),
        ([np.float64(0.1)], rt.float64),
        ([np.ones(2), np.ones(2)], rt.float64),
        (np.ones(2, ">i2"), rt.int16),
        ([np.array("a")], rt.string),
    ],
)
def test_the_dtype_of_a_constant(value, dtype):
    assert rt.constant(value).dtype is dtype


@pytest.mark.parametrize("value", [1.5, "1", np.array([1.5], object)])
def test_a_constant_is_stricter_than_a_feed(value):
    with pytest.raises(errors.InvalidArgumentError, match="cannot be converted to int32"):
        rt.constant(value, rt.int32)


@pytest.mark.parametrize("value", [GRID, GRID.astype(ml_dtypes.bfloat16), np.array([b"a"], object)])
def test_an_unpickled_array_is_taken_as_it_is(value, monkeypatch):
    with rt.Graph() as graph:
        x = rt.placeholder(rt.constant(value).dtype)
        y = ops.ConcatV2([x, x], 0)
    monkeypatch.setattr("graphrt.runtime.feeds.to_array", None)
    call = rt.Session(graph).make_callable(y, [x])
    assert_same(call(pickle.loads(pickle.dumps(value))), np.concatenate([value, value]))
