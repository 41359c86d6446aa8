import numpy as np
import pytest

from tests.ops.direct import counting, gives, refuses


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [
        ("Sum", [-3, 0, 4]),
        ("Prod", [-10, 1, 4]),
        ("Max", [2, 0, 4]),
        ("Min", [-5, 0, 4]),
        ("Mean", [-1, 0, 4]),
    ],
)
def test_sorted_segments(reduction, expected):
    gives(f"Segment{reduction}", [[2, -5, 4], [0, 0, 2]], expected)
    gives(f"Segment{reduction}", [counting(0, 2), counting(0)], counting(0, 2))


def test_bad_ids():
    refuses("SegmentSum", [[1, 2], [1, 0]], "increasing")
    refuses("SegmentSum", [[1, 2], [-1, 0]], "is -1")
    refuses("UnsortedSegmentSum", [[1, 2], [0, 2], 2], "is 2")
    refuses("UnsortedSegmentSum", [[1, 2], [0], 2], "must start with")


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [("Sum", [0, 5]), ("Prod", [1, 6]), ("Max", [-65504, 3]), ("Min", [65504, 2])],
)
def test_unsorted_segments_drop_negative_ids(reduction, expected):
    gives(f"UnsortedSegment{reduction}", [np.float16([[2, 9, 3]]), [[1, -1, 1]], 2], expected)


@pytest.mark.parametrize(("reduction", "scale"), [("Sum", 1), ("Mean", 1 / 4), ("SqrtN", 1 / 2)])
def test_segments_of_picked_rows(reduction, scale):
    name, picks = f"SparseSegment{reduction}", ([0, 2, 2, 2], [1, 1, 1, 1])
    gives(name, [[1.0, 9.0, 2.0], *picks], [0, 7 * scale])
    gives(f"{name}WithNumSegments", [[1.0, 9.0, 2.0], *picks, 3], [0, 7 * scale, 0])
    gives(f"{name}Grad", [[9.0, 1.0], *picks, 3], [scale, 0, 3 * scale])
    gives(f"{name}GradV2", [[9.0, 1.0], *picks, 3], [scale, 3 * scale], [0, 2])
    refuses(name, [[1.0, 9.0], *picks], "is 2")
