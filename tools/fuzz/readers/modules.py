"""Damages a StableHLO module, and runs it if it still opens."""

from __future__ import annotations

import functools
import random

import graphrt as rt
from tools.check_jax import Exported, build, stored
from tools.fuzz import ROOT
from tools.fuzz.readers.damage import damage_bytes
from tools.fuzz.readers.uses import may_refuse

_TIMEOUT = 0.5  # seconds


@functools.cache
def _programs() -> list[Exported]:
    paths = sorted((ROOT / "tests" / "data" / "jax").glob("*.npz"))
    return [program for path in paths for program in stored(path).values()]


@may_refuse()
def try_damaged(rng: random.Random) -> None:
    program = rng.choice(_programs())
    graph, fed, outputs = build(program._replace(module=damage_bytes(program.module, rng)))
    session = rt.Session(graph, optimize=rng.random() < 0.3, threads=1)
    session.run(outputs, dict(zip(fed, program.inputs, strict=True)), timeout=_TIMEOUT)
