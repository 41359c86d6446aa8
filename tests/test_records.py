from __future__ import annotations

import pickle

import pytest

from graphrt.records import NamedTuple


class Point(NamedTuple):
    x: int
    y: int = 2
    z: int = 3


def test_a_record_is_a_named_tuple_before_and_after_its_constructor_is_compiled():
    for _ in range(2):
        point = Point(1, 5)
        assert point == (point.x, point.y, point.z) == (1, 5, 3)
        assert repr(point._replace(z=0)) == "Point(x=1, y=5, z=0)"
        assert type(pickle.loads(pickle.dumps(point))) is Point
        assert Point(z=0, x=1)._asdict() == {"x": 1, "y": 2, "z": 0}
    for wrong in ((), (1, 2, 3, 4)):
        with pytest.raises(TypeError):
            Point(*wrong)
    with pytest.raises(ValueError, match="no fields"):
        point._replace(w=1)
