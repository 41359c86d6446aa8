"""Quantized dtypes and their ops. The literal results are TensorFlow's."""

import pickle

import numpy as np
import pytest

import graphrt as rt
from graphrt import ops
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import nest
from graphrt.ir.conversion import to_array
from tests.ops.direct import evaluate, refuses
from tests.support import check_kernel

BYTES = to_array([0, 1, 77, 128, 255], rt.quint8)
FLOATS = [-2.0, -0.5, 0.0, 0.3, 1.7]


def codes(*shape, dtype=rt.quint8):
    bounds = np.iinfo(dtype.numpy)
    return to_array(np.random.default_rng(shape).integers(bounds.min, bounds.max + 1, shape), dtype)


@pytest.mark.parametrize("dtype", [rt.qint8, rt.quint16, rt.qint32])
def test_codes_are_fed_moved_stored_and_fetched(dtype, tmp_path):
    plain = np.dtype(dtype.name[1:])
    with rt.Graph() as graph:
        x, held = rt.placeholder(dtype, [None], "x"), rt.Variable(rt.constant(9, dtype))
        parts = [x, rt.constant([4, 5], dtype), rt.constant([6], dtype), ops.Reshape(held, [1])]
        ops.Cast(ops.ConcatV2(parts, 0, name="y"), DstT=rt.float32, name="z")
    rt.save_graph(graph, tmp_path / "g.pb")
    first = rt.Session(graph)
    first.run(held.initializer)
    first.save(tmp_path / "state")
    for twin in (rt.load_graph(tmp_path / "g.pb"), pickle.loads(pickle.dumps(graph))):
        session = rt.Session(twin)
        session.restore(tmp_path / "state")
        for fed in ([1], np.ones(1, plain), np.ones(1, [(dtype.name, plain)])):
            y, z = session.run(["y:0", "z:0"], {"x:0": fed})
            assert y.dtype == plain and y.tolist() == z.tolist() == [1, 4, 5, 6, 9]
    with pytest.raises(InvalidArgumentError, match="does not fit"):
        session.run("y:0", {"x:0": [2**31]})


def test_eager_code_tells_codes_from_plain_bytes():
    for _ in range(2):
        assert ops.Identity(BYTES).dtype is rt.quint8
        assert ops.Identity(np.zeros(5, np.uint8)).dtype is rt.uint8
    assert ops.Dequantize(BYTES, 0.0, 255.0).numpy().tolist() == BYTES.tolist()


def test_a_frozen_variable_keeps_its_dtype():
    with rt.Graph() as graph:
        held = [rt.Variable(value) for value in (BYTES, rt.constant(2, rt.quint8))]
        y = ops.Mul(*(ops.Dequantize(each, 0.0, 255.0) for each in held), name="y")
    session = rt.Session(graph)
    session.run([each.initializer for each in held])
    assert rt.Session(rt.freeze(session, [y])).run("y:0").tolist() == [0, 2, 154, 256, 510]


WIDE = to_array([-(2**30), -12345678, 0, 987654321], rt.qint32)
IMAGE = to_array([[[[0], [9], [200]], [[31], [255], [100]]]], rt.quint8)
SIGNED = to_array([[-128, 5], [77, 127]], rt.qint8)
POOL = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "SAME"}
NORM = {"out_type": "qint32", "variance_epsilon": 0.1, "scale_after_normalization": True}


def grids(*prefixes, axis=-1, **others):
    limits = {"axis": axis, "min_val": -128, "max_val": 127}
    return {f"{p}quantization_{k}": v for p in prefixes for k, v in limits.items()} | others


THREE = grids("lhs_", "rhs_", "output_")
CASES = [
    ("QuantizeV2", [FLOATS, -1.0, 1.5], {"T": "qint8", "mode": "MIN_COMBINED"},
     [[-128, -77, -26, 5, 127], [-1.0], [1.5]]),
    ("QuantizeV2", [FLOATS, -1.0, 1.5], {"T": "qint8", "mode": "MIN_FIRST"},
     [[-128, -77, -26, 5, 127], [-1.0], [1.5]]),
    ("QuantizeV2", [FLOATS, -1.0, 1.5], {"T": "qint8", "mode": "SCALED"},
     [[-128, -42, 0, 25, 127], [-1.511811], [1.5]]),
    ("Dequantize", [BYTES, -1.0, 1.5], {"mode": "MIN_COMBINED"},
     [[-1.0, -0.99019605, -0.245098, 0.254902, 1.5]]),
    ("Dequantize", [BYTES, -1.0, 1.5], {"mode": "MIN_FIRST"},
     [[-1.0, -0.99019605, -0.245098, 0.254902, 1.5]]),
    ("Dequantize", [SIGNED, [-1.0, -8.0], [2.0, 4.0]], {"mode": "SCALED", "axis": 0},
     [[-2.015748, 0.07874016, 4.8125, 7.9375]]),
    ("QuantizeAndDequantizeV2", [FLOATS, -4.0, 3.0], {"num_bits": 3, "range_given": True,
      "round_mode": "HALF_UP"},
     [[-2.0, 0.0, 0.0, 0.0, 2.0]]),
    ("QuantizeAndDequantizeV4", [FLOATS, 0.0, 0.0], {"num_bits": 4},
     [[-2.0, -0.5, 0.0, 0.25, 1.75]]),
    ("Requantize", [WIDE, -8.0, 8.0, -1.0, 5.0], {"out_type": "quint8"},
     [[0, 41, 43, 199], [-1.0], [5.0]]),
    ("QuantizeDownAndShrinkRange", [WIDE, -8.0, 8.0], {"out_type": "quint8"},
     [[0, 131, 133, 255], [-4.0], [3.679299]]),
    ("QuantizedBiasAdd", [BYTES[None], BYTES, -1.0, 2.0, 0.0, 1.0], {"out_type": "qint32"},
     [[-8192, -8064, 1703, 8256, 24576], [-262144.0], [262144.0]]),
    ("QuantizedAdd", [BYTES, BYTES[2:3], -1.0, 2.0, 0.0, 1.0], {},
     [[-45747, -44976, 13620, 52941, 150858], [-32768.0], [32768.0]]),
    ("QuantizedMul", [BYTES, BYTES, -1.0, 2.0, 0.0, 1.0], {},
     [[0, -84, -616, 5504, 43350], [-99076.53], [99076.53]]),
    ("QuantizedRelu6", [BYTES, -2.0, 9.0], {},
     [[46, 46, 77, 128, 185], [-2.0], [9.0]]),
    ("QuantizedAvgPool", [IMAGE, 0.0, 1.0], POOL,
     [[73, 141, 150, 143, 177, 100], [0.0], [1.0]]),
    ("QuantizedMaxPool", [IMAGE, 0.0, 1.0], POOL,
     [[255, 255, 200, 255, 255, 100], [0.0], [1.0]]),
    ("QuantizedConcat", [0, [BYTES, BYTES], [0.0, -1.0], [1.0, 2.0]], {},
     [[85, 85, 111, 128, 170, 0, 1, 77, 128, 255], [-1.0], [2.0]]),
    ("QuantizedResizeBilinear", [IMAGE, [3, 2], 0.0, 1.0], {},
     [[0, 105, 21, 153, 31, 178], [0.0], [1.0]]),
    ("QuantizedInstanceNorm", [IMAGE, 0.0, 1.0], {"output_range_given": True, "given_y_min": -2.0,
      "given_y_max": 2.0},
     [[63, 69, 194, 83, 230, 129], [-2.0], [2.0]]),
    ("QuantizedBatchNormWithGlobalNormalization", [IMAGE.reshape(1, 1, 3, 2), -1.0, 1.0,
      *[BYTES[2:4], 0.0, 2.0] * 4], NORM,
     [[-1121, -1719, 1191, -1382, 1826, -323], [-1.048576e+06], [1.048576e+06]]),
    ("UniformQuantize", [FLOATS, 0.01, 3], grids("", Tout="qint8"),
     [[-128, -47, 3, 33, 127]]),
    ("UniformDequantize", [SIGNED, [0.5, 2.0], [1, -1]], grids("", axis=0, Tout="float32"),
     [[-64.5, 2.0, 156.0, 256.0]]),
    ("UniformRequantize", [SIGNED, 0.3, 1, 0.7, -2], grids("input_", "output_", Tout="qint8"),
     [[-57, 0, 31, 52]]),
    ("UniformQuantizedAdd", [WIDE, WIDE, 1e-7, 0, 2e-7, 0, 3.0, 1], THREE,
     [[-107, 0, 1, 100]]),
    ("UniformQuantizedDot", [SIGNED, SIGNED, 0.3, 1, 0.1, 2, 7.0, -2], THREE | {"Tout": "qint32"},
     [[71, -2, -4, 66]]),
    ("UniformQuantizedDotHybrid", [[[-1.0, 254.0]], SIGNED, 0.5, 2], grids("rhs_", Tout="float32"),
     [[9590.0, 15873.5]]),
    ("UniformQuantizedConvolution", [SIGNED[None], SIGNED[None], 0.3, 1, 0.1, 2, 7.0, -2], THREE |
      {"Tout": "qint32", "padding": "SAME"},
     [[127, 36]]),
]  # fmt: skip


@pytest.mark.parametrize(("op_type", "inputs", "attrs", "wanted"), CASES)
def test_as_in_tensorflow(op_type, inputs, attrs, wanted):
    with rt.Graph() as graph:
        results = getattr(ops, op_type)(*inputs, **attrs)
    found = rt.Session(graph, optimize=False).run(nest.flatten(results))
    for result, values in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(np.ravel(result), np.array(values, result.dtype))


def test_bad_ranges_are_refused_when_planned_and_when_run():
    refuses("QuantizeV2", [FLOATS, 1.0, 0.0], "above its maximum", T=rt.quint8)
    refuses("Dequantize", [BYTES, [0.0] * 4, [1.0] * 4], "min_range", axis=0)
    refuses("QuantizedMul", [BYTES, BYTES, 1.0, 1.0, 0.0, 1.0], "is empty")
    with pytest.raises(UnimplementedError, match="qint8"):
        evaluate("QuantizedMul", BYTES, codes(5, dtype=rt.qint8), 0.0, 1.0, 0.0, 1.0)
    with rt.Graph() as graph:
        low = rt.placeholder(rt.float32, [])
        y = ops.QuantizeV2(FLOATS, low, 0.0, rt.quint8)
    with pytest.raises(InvalidArgumentError, match="above its maximum"):
        rt.Session(graph).run(y, {low: 1.0})


@pytest.mark.parametrize(("low", "zero"), [(-100.0, 100), (20.0, -20), (-300.0, 300)])
@pytest.mark.parametrize(("taps", "stride", "padding"), [(3, 2, "SAME"), (2, 1, "VALID")])
def test_a_convolution_is_exact_wherever_zero_lies(low, zero, taps, stride, padding):
    x, weights, how = (
        codes(2, 6, 5, 40),
        codes(taps, taps, 40, 3),
        ([1, stride, stride, 1], padding),
    )
    with rt.Graph() as graph:
        image, start = rt.placeholder(rt.quint8, [None] * 4), rt.placeholder(rt.float32, [])
        found = ops.QuantizedConv2D(image, weights, start, start + 255, -7.0, 248.0, *how)[0]
        wanted = ops.Conv2D(np.float64(x) - zero, np.float64(weights) - 7, *how)
    found, wanted = rt.Session(graph).run([found, wanted], {image: x, start: low})
    np.testing.assert_array_equal(found, wanted.round())


def test_a_layer_runs_natively():
    def layer(x):
        y, *bounds = ops.QuantizeV2(x, -3.0, 3.0, rt.quint8, "MIN_FIRST")
        y = ops.QuantizedMatMul(y, codes(9, 20), *bounds, -1.0, 1.0)
        y, *bounds = ops.Requantize(*y, *ops.RequantizationRange(*y), rt.quint8)
        return ops.Dequantize(*ops.QuantizedRelu6(y, *bounds), "MIN_FIRST")

    check_kernel(layer, np.random.default_rng(0).normal(size=(7, 9)).astype("f"), static=True)


def test_dequantized_weights_are_folded():
    weights, rows = codes(700, 600), np.ones((2, 700), "f")
    with rt.Graph() as graph:
        x = rt.placeholder(rt.float32, [None, 700])
        y = x @ ops.Dequantize(weights, -128.0, 127.0, "MIN_FIRST")
    session = rt.Session(graph)
    np.testing.assert_array_equal(session.run(y, {x: rows}), rows @ (weights - np.float32(128)))
    assert len(session.profile(y, {x: rows}, runs=1).steps) == 1


def test_gradients_pass_straight_through():
    with rt.Graph() as graph:
        x = rt.constant(FLOATS)
        ys = [
            ops.QuantizeAndDequantize(x),
            ops.QuantizeAndDequantizeV2(x, -1.0, 1.0, range_given=True),
            ops.QuantizeAndDequantizeV3(x, -1.0, 1.0, 4),
            ops.QuantizeAndDequantizeV4(x, -1.0, 1.0, range_given=True),
        ]
        grads = [rt.gradients(y, x)[0] for y in ys]
    assert np.array(rt.Session(graph).run(grads)).tolist() == [[1] * 5] * 3 + [[0, 1, 1, 1, 0]]
