"""`python -m tools.fuzz` reports each kind of fault with its seed, and carries on after it."""

import re
import sys

import pytest

from tools.fuzz import __main__ as command
from tools.fuzz import batches

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the command needs Linux")
QUICKLY = ["--no-sanitizers", "--jobs", "1", "--simd", "baseline"]


@pytest.fixture
def faulty(monkeypatch):
    monkeypatch.setattr(command, "TARGETS", ("faulty", "missing"))
    monkeypatch.setattr(batches, "PACKAGE", "tests.fuzz")


def test_faults_are_reported_with_their_replay(faulty, monkeypatch, capsys):
    monkeypatch.setattr(batches, "HANG_SECONDS", 2)
    assert command.main([*QUICKLY, "--targets", "faulty", "--seed", "0", "--cases", "9"]) == 1
    printed = capsys.readouterr().out
    found = dict(re.findall(r"=== faulty, seed (\d) ===\n(.*?Replay: .*?\n)", printed, re.DOTALL))
    causes = {"1": "a wrong answer", "3": "SIGSEGV", "5": "hung", "7": "MemoryError"}
    assert found.keys() == causes.keys()
    for seed, cause in causes.items():
        assert cause in found[seed]
        assert f"--targets faulty --seed {seed} --cases 1 --simd baseline" in found[seed]
    assert "9 cases, 4 findings" in printed


def test_a_target_that_cannot_start_is_a_finding(faulty, capsys):
    assert command.main([*QUICKLY, "--targets", "missing", "--cases", "9"]) == 1
    assert "missing could not start" in capsys.readouterr().out


def test_a_clean_run_succeeds(capsys):
    assert command.main([*QUICKLY, "--targets", "kernels", "--seed", "0", "--cases", "9"]) == 0
    assert "9 cases, 0 findings" in capsys.readouterr().out
