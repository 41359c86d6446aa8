import graphrt as rt
from tools.fuzz.readers import run_case


def test_damaged_files_are_read_or_refused():
    before = rt.limits.configure(tensor_bytes=1 << 24, nodes=20_000)
    try:
        for seed in range(250):
            run_case(seed)
    finally:
        rt.limits.configure(**before._asdict())
