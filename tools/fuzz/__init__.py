"""Fuzzes graphrt under AddressSanitizer and UBSan: see docs/fuzzing.md.

A target is a module here with `run_case(seed)`, which returns if graphrt answered or refused
properly, and raises if not. The seed alone decides the case.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ("readers", "kernels", "ops")
