import importlib
import os
import sys
from importlib.machinery import PathFinder

import pytest

import graphrt
from graphrt import starting


@pytest.mark.parametrize("name", ["graphrt.limits", "graphrt.ops", "graphrt._kernels"])
def test_a_module_is_found_where_python_finds_it(name):
    ours, usual = (f.find_spec(name, graphrt.__path__) for f in (starting._Finder, PathFinder))
    for field in ("origin", "cached", "submodule_search_locations", "parent"):
        assert getattr(ours, field) == getattr(usual, field)
    assert starting._Finder.find_spec("graphrt.absent", graphrt.__path__) is None


def test_bytecode_is_used_only_while_its_source_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    source = tmp_path / "sample.py"

    def value(text, time):
        source.write_text(text)
        os.utime(source, (time, time))
        spec = starting._Finder.find_spec("graphrt.sample", [str(tmp_path)])
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.x

    edits = ("x = 1", 100), ("x = 2", 100), ("x = 3", 200), ("x = 44", 200)
    assert [value(*edit) for edit in edits] == [1, 1, 3, 44]
