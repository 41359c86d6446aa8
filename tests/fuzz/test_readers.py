import pytest

import graphrt as rt
from tools.fuzz.readers import run_case


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_damaged_files_are_read_or_refused(first):
    before = rt.limits.configure(tensor_bytes=1 << 24, nodes=20_000)
    try:
        for seed in range(first, first + 100):
            run_case(seed)
    finally:
        rt.limits.configure(**before._asdict())
