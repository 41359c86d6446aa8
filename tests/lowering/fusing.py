"""What the tests of fused products share."""

import numpy as np

import graphrt as rt
from tests.support import assert_native, assert_same, placeholders_for, reference

TOLERANCE = 1e-5


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def weights(*shape):
    return rt.constant(normal(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5))


def per_channel(x):
    return rt.constant(normal(x.shape[-1]))


def check_lowered(build, *arrays, steps=None, threads=2):
    """The optimized graph agrees with the reference, in so many native kernels."""
    with rt.Graph() as graph:
        inputs = placeholders_for(arrays)
        outputs = build(*inputs)
    feeds = dict(zip(inputs, arrays, strict=True))
    session = rt.Session(graph, threads=threads)
    assert_same(session.run(outputs, feeds), reference(outputs, feeds), TOLERANCE)
    if steps is not None:
        assert_native(session, outputs, feeds)
        assert [step.kind for step in session.plan(outputs, inputs).steps].count("native") == steps
