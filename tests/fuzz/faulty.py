"""A target with one fault of each kind, for the tests of the fuzzing command."""

import ctypes
import time


def run_case(seed):
    if seed == 1:
        raise ValueError("a wrong answer")
    if seed == 3:
        ctypes.string_at(0)
    if seed == 5:
        time.sleep(600)
    if seed == 7:
        bytes(3 << 30)
