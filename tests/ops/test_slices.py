import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ops.arrays.strided import resolve_slice
from tests.ops.direct import counting, gives, refuses


def encode(index):
    """The bounds and masks that spell a NumPy index."""
    index = index if isinstance(index, tuple) else (index,)
    rows = [
        (item.start or 0, item.stop or 0, item.step or 1)
        if isinstance(item, slice)
        else (item if isinstance(item, int) else 0, 0, 1)
        for item in index
    ]
    tests = {
        "begin_mask": lambda item: isinstance(item, slice) and item.start is None,
        "end_mask": lambda item: isinstance(item, slice) and item.stop is None,
        "ellipsis_mask": lambda item: item is ...,
        "new_axis_mask": lambda item: item is None,
        "shrink_axis_mask": lambda item: isinstance(item, int),
    }
    masks = {k: sum(test(item) << at for at, item in enumerate(index)) for k, test in tests.items()}
    return list(np.array(rows, np.int32).reshape(-1, 3).T), masks


@settings(max_examples=100)
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5))
def test_strided_ops_index_as_numpy_does(data, shape):
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    bounds, masks = encode(index)
    x = counting(*shape)
    gives("StridedSlice", [x, *bounds], x[index], **masks)
    spread, updated = np.zeros_like(x), x.copy()
    spread[index], updated[index] = x[index], -1
    gives("StridedSliceGrad", [np.int32(shape), *bounds, x[index]], spread, **masks)
    gives("TensorStridedSliceUpdate", [x, *bounds, -1], updated, **masks)


@pytest.mark.parametrize(
    ("index", "message"),
    [(3, "out of range"), (-4, "out of range"), ((0, 0), "2 axes"), ((..., ...), "ellipsis")],
)
def test_strided_slice_refuses(index, message):
    bounds, masks = encode(index)
    refuses("StridedSlice", [counting(3), *bounds], message, **masks)


def test_bad_strides_and_values():
    refuses("StridedSlice", [counting(3), [0], [3], [0]], "is 0")
    refuses("TensorStridedSliceUpdate", [counting(3), [0], [3], [1], [1, 2]], "cannot fill")


def test_whole_axes_are_recognized_at_any_size():
    bounds, masks = encode(np.s_[:, 0:9, ::-1])
    slicing = resolve_slice(Shape([None, 4, 4]), *map(Known.of, bounds), masks)
    assert [axis.is_whole for axis in slicing.ranges] == [True, True, False]


def test_slice():
    gives("Slice", [counting(2, 3), [1, 1], [1, -1]], [[4, 5]])
    gives("Slice", [counting(3), [3], [0]], [])
    refuses("Slice", [counting(3), [-1], [1]], "do not fit")
    refuses("Slice", [counting(3), [2], [2]], "do not fit")
