"""What tests of several areas share."""

import numpy as np

import graphrt as rt
from graphrt.ir import nest
from graphrt.ir.evaluate import evaluate_op


def placeholders_for(arrays, *, static=True):
    """A placeholder for each array: of its shape, or with `static=False` of unknown rank."""
    return [rt.placeholder(np.asarray(a).dtype, np.shape(a) if static else None) for a in arrays]


def run(build, *arrays, static=True, **session_options):
    """The values of what `build(*placeholders)` returns, when fed `arrays`."""
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays, static=static)
        outputs = build(*inputs)
    return rt.Session(graph, **session_options).run(outputs, dict(zip(inputs, arrays, strict=True)))


def reference(outputs, feeds):
    """The values of `outputs`, from each node's reference evaluation alone."""
    flat = nest.flatten(outputs)
    values = {tensor: np.asarray(value) for tensor, value in feeds.items()}
    for op in flat[0].graph:
        if op.type != "Placeholder":
            results = evaluate_op(op, [values[tensor] for tensor in op.inputs])
            values.update(zip(op.outputs, results, strict=True))
    return nest.pack(outputs, [values[tensor] for tensor in flat])


def assert_native(session, outputs, feeds):
    """No step of the run enters Python."""
    steps = session.profile(outputs, feeds, runs=1).steps
    assert [time.step for time in steps if not time.is_native] == []


def assert_same(actual, expected, tolerance=0.0):
    """Equal dtypes and shapes, and values within `tolerance` of each element plus their RMS."""
    for got, wanted in zip(nest.flatten(actual), nest.flatten(expected), strict=True):
        got, wanted = (np.asarray(x, object if type(x) is bytes else None) for x in (got, wanted))
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if tolerance and wanted.dtype.kind in "fc":
            finite = np.abs(wanted[np.isfinite(wanted)]).astype(np.float64)
            scale = np.sqrt(np.mean(finite**2)) if finite.size else 0.0
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, wanted)


def check_kernel(build, *arrays, tolerance=0.0, static=False, **session_options):
    """What `build(*placeholders)` returns runs natively, and agrees with the reference."""
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays, static=static)
        outputs = build(*inputs)
    feeds = dict(zip(inputs, arrays, strict=True))
    session = rt.Session(graph, **session_options)
    assert_same(session.run(outputs, feeds), reference(outputs, feeds), tolerance)
    assert_native(session, outputs, feeds)
