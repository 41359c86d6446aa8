import numpy as np
import pytest

from graphrt.errors import InvalidArgumentError
from tests.ops.direct import run

X = np.float32([-2, -0.6, 0, 0.5, 1.4, 9])


def test_the_range_moves_so_that_zero_is_a_step():
    expected = [-1, -1, 0, 1, 1, 2]
    assert run("FakeQuantWithMinMaxArgs", X, min=-0.75, max=2.25, num_bits=2).tolist() == expected
    assert run("FakeQuantWithMinMaxVars", X, -0.75, 2.25, num_bits=2).tolist() == expected


def test_a_channel_whose_range_is_unset_gives_zero_and_passes_gradients():
    inputs, attrs = (
        (np.stack([X, X], 1), [-1.0, 0.0], [1.0, 0.0]),
        {"num_bits": 2, "narrow_range": True},
    )
    y = run("FakeQuantWithMinMaxVarsPerChannel", *inputs, **attrs)
    assert y.T.tolist() == [[-1, -1, 0, 1, 1, 1], [0] * 6]
    grad = np.ones_like(y)
    by_x, by_min, by_max = run("FakeQuantWithMinMaxVarsPerChannelGradient", grad, *inputs, **attrs)
    assert by_x.T.tolist() == [[0, 1, 1, 1, 0, 0], [1] * 6]
    assert (by_min.tolist(), by_max.tolist()) == ([1, 0], [2, 0])


@pytest.mark.parametrize(("attrs", "message"), [({"num_bits": 1}, "bits"), ({"min": 6.0}, "empty")])
def test_bad_grids(attrs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        run("FakeQuantWithMinMaxArgs", X, **attrs)
