import pytest

from tests.ops.direct import counting, gives, refuses

MATRIX = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]


def test_main_diagonals():
    gives("Diag", [[1, 2]], [[1, 0], [0, 2]])
    gives("DiagPart", [counting(2, 2, 2, 2)], [[0, 5], [10, 15]])
    gives("MatrixDiag", [[[1, 2]]], [[[1, 0], [0, 2]]])
    gives("MatrixDiagPart", [counting(2, 3)], [0, 4])
    gives("MatrixSetDiag", [counting(2, 3), [7, 8]], [[7, 1, 2], [3, 8, 5]])
    refuses("DiagPart", [counting(2, 2, 2)], "halves")
    refuses("MatrixSetDiag", [counting(2, 3), [7]], "must be equal")


def test_band_part():
    gives("MatrixBandPart", [MATRIX, 1, 0], [[1, 0, 0], [4, 5, 0], [0, 8, 9]])
    gives("MatrixBandPart", [MATRIX, 0, -1], [[1, 2, 3], [0, 5, 6], [0, 0, 9]])


@pytest.mark.parametrize(
    ("version", "attrs", "above", "below"),
    [
        ("V2", {}, [2, 6, -1], [4, 8, -1]),
        ("V3", {}, [-1, 2, 6], [4, 8, -1]),
        ("V3", {"align": "LEFT_RIGHT"}, [2, 6, -1], [-1, 4, 8]),
        ("V3", {"align": "RIGHT_RIGHT"}, [-1, 2, 6], [-1, 4, 8]),
    ],
)
def test_a_band_packs_and_unpacks(version, attrs, above, below):
    packed, band = [above, [1, 5, 9], below], [[1, 2, 0], [4, 5, 6], [0, 8, 9]]
    gives(f"MatrixDiagPart{version}", [MATRIX, [-1, 1], -1], packed, **attrs)
    gives(f"MatrixDiag{version}", [packed, [-1, 1], -1, -1, 0], band, **attrs)
    gives(f"MatrixSetDiag{version}", [counting(3, 3) * 0, packed, [-1, 1]], band, **attrs)


def test_matrix_sizes():
    gives("MatrixDiagV3", [[1, 2], 1, 2, -1, 9], [[9, 1, 9], [9, 9, 2]])
    refuses("MatrixDiagV3", [[1, 2], 0, 3, 3, 0], "do not span")
    refuses("MatrixDiagPartV3", [MATRIX, 3, 0], "no diagonal 3")
    refuses("MatrixDiagPartV3", [MATRIX, [1, 0], 0], "lowest, highest")
