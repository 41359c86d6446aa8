"""Runs the fuzzer's cases unspoiled."""

import numpy as np

import graphrt as rt
from tests.support import assert_native, assert_same, reference


def check_drawn(draw, seeds):
    """Each case runs natively, and gives the reference's answer within its tolerance."""
    for seed in seeds:
        case = draw(np.random.default_rng(seed))
        with rt.Graph() as graph:
            fed = {
                x: rt.placeholder(x.value.dtype, x.value.shape) for x in case.leaves if not x.told
            }
            outputs, _ = case.apply({x: rt.constant(x.value) for x in case.leaves if x.told} | fed)
        feeds = {tensor: leaf.value for leaf, tensor in fed.items()}
        session = rt.Session(graph, threads=1 + seed % 3)
        try:
            assert_same(
                *map(widened, (session.run(outputs, feeds), reference(outputs, feeds))),
                case.tolerance,
            )
            assert_native(session, outputs, feeds)
        except AssertionError as error:
            error.add_note(f"seed {seed}\n{case}")
            raise


def widened(arrays):
    """NumPy's comparisons do not know bfloat16's NaN."""
    return [x.astype(np.float32) if x.dtype.name == "bfloat16" else x for x in arrays]
