import contextlib
import itertools

import numpy as np
import pytest

import graphrt as rt
from graphrt import errors
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape, as_shape


def all_shapes(sizes):
    return [dims for rank in range(3) for dims in itertools.product(sizes, repeat=rank)]


CONCRETE = all_shapes([0, 1, 2, 3])
PARTIAL = [Shape(None), *map(Shape, all_shapes([None, 0, 1, 2]))]
PAIRS = list(itertools.product(PARTIAL, repeat=2))


def described(shape):
    """The concrete shapes that it stands for."""
    return {
        dims
        for dims in CONCRETE
        if shape.dims is None
        or (
            len(dims) == shape.rank
            and all(a in (None, b) for a, b in zip(shape, dims, strict=True))
        )
    }


def test_merging_gives_just_what_both_describe():
    for a, b in PAIRS:
        both = described(a) & described(b)
        assert a.is_compatible_with(b) == bool(both)
        if both:
            assert described(a.merge(b)) == both
        else:
            with pytest.raises(errors.InvalidArgumentError, match="must be equal"):
                a.merge(b)


def test_relaxing_gives_the_tightest_shape_that_describes_either():
    for a, b in PAIRS:
        either = described(a) | described(b)
        wide_enough = [each for each in map(described, PARTIAL) if each >= either]
        assert described(a.relax(b)) == min(wide_enough, key=len)


def test_broadcasting_describes_all_that_numpy_could_give():
    for a, b in PAIRS:
        possible = set()
        for x, y in itertools.product(described(a), described(b)):
            with contextlib.suppress(ValueError):
                possible.add(np.broadcast_shapes(x, y))
        if possible:
            assert described(a.broadcast(b)) >= possible
        else:
            with pytest.raises(errors.InvalidArgumentError, match="do not broadcast"):
                a.broadcast(b)


@pytest.mark.parametrize(
    ("dims", "size"), [(None, None), ([], 1), ([2, 3], 6), ([2, None], None), ([0, None], 0)]
)
def test_size(dims, size):
    assert Shape(dims).size == size


def test_an_unknown_rank_has_unknown_parts_and_no_length():
    shape = Shape(None)
    assert (shape[5], shape[1:].dims, ([2] + shape).dims) == (None, None, None)
    assert shape.with_rank(2) == [None, None]
    with pytest.raises(errors.InvalidArgumentError, match="the rank is unknown"):
        len(shape)


def test_minus_one_is_unknown_only_in_what_users_give():
    assert as_shape([-1, 2]) == [None, 2]
    with pytest.raises(errors.InvalidArgumentError, match="negative size"):
        Shape([-1, 2])
    with pytest.raises(errors.InvalidArgumentError, match="is not a shape"):
        as_shape([1.5])


def test_integers_may_be_known_in_part():
    known = Known.of_ints(rt.int32, [2, None])
    assert (known.value, known.ints(), known.as_shape()) == (None, [2, None], [2, None])
    assert known.without_value().ints() == [None, None]
    whole = Known.of_ints(rt.int32, [2, 3]).value
    assert (whole.dtype, whole.tolist()) == (np.int32, [2, 3])


def test_a_very_long_vector_keeps_only_its_shape():
    known = Known.of_ints(rt.int64, [1] * 10_000)
    assert (known.shape, known.value, known.ints()) == ([10_000], None, None)


def test_relaxed_handles_name_a_variable_only_if_both_name_it():
    def handle(key, length):
        return Known(rt.resource, Shape([]), item=Known(rt.float32, Shape([length])), resource=key)

    same, mixed = handle("v", 2).relax(handle("v", 2)), handle("v", 2).relax(handle("w", 3))
    assert (same.resource, same.item.shape) == ("v", [2])
    assert (mixed.resource, mixed.item.shape) == (None, [None])


def test_keys_tell_values_apart_bit_for_bit():
    zero, again, negative = (Known.of(np.array(x)).key() for x in (0.0, 0.0, -0.0))
    assert zero == again != negative
