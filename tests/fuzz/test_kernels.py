"""A seeded slice of the kernel fuzzer, which must reach every native kernel."""

import importlib
import pkgutil

import pytest

import graphrt.kernels
from graphrt.kernels.core.actions import Action
from graphrt.kernels.core.base import Kernel
from graphrt.kernels.movement.shapes import Rank
from graphrt.kernels.reducing import normalization
from graphrt.kernels.reducing.normalization import Softmax
from graphrt.kernels.stateful.storage import Outdated
from tools.fuzz import kernels
from tools.fuzz.kernels import statistics

# These only hold what their subclasses share.
BASES = {"Action", "ElementAction", "ListAction", "VariableAction", "Kernel", "FilterKernel"}
BASES |= {"ConvolutionGradient", "Mover", "Picker", "Rearrangement", "Resampler", "Sampler"}
BASES |= {"EachString", "Joining", "Matcher", "RaggedKernel", "Splitter", "Utf8Kernel"}
BASES |= {"ByRows", "Sorter", "Sweeping", "_Packing"}
BASES |= {"FilterGradient"}  # WinogradGradient runs it on the shapes that it leaves
BASES |= {"Stage", "Stem", "Pointwise"}  # these run only inside a Separable


def kernel_classes():
    found = pkgutil.walk_packages(graphrt.kernels.__path__, "graphrt.kernels.")
    modules = [importlib.import_module(module.name) for module in found]
    classes = {x for module in modules for x in vars(module).values() if isinstance(x, type)}
    return {x for x in classes if issubclass(x, Kernel | Action) and x.__name__ not in BASES}


@pytest.mark.long
def test_a_slice_reaches_every_kernel_and_finds_nothing():
    # Outdated has no operands to draw; tests/runtime/test_loops_and_variables.py runs it.
    wanted, served = (kernel_classes() - {Outdated}) | {"scalar"}, set()
    assert len(wanted) > 80
    for seed in range(5000):
        kernels.run_case(seed, served)
        if seed >= 800 and wanted <= served:
            break
    assert wanted - served == set()


@pytest.mark.parametrize("wrong", [lambda t, is_log: Softmax(t, not is_log), lambda *_: Rank()])
def test_a_wrong_kernel_is_found(monkeypatch, wrong):
    monkeypatch.setattr(normalization, "Softmax", wrong)
    first = kernels.DRAWS.index(statistics.softmax)
    with pytest.raises(AssertionError):
        for turn in range(20):
            kernels.run_case(first + turn * len(kernels.DRAWS))
