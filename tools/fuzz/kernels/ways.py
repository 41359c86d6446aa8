"""The ways of running a case. A run gives a list of arrays, or the error that refused it."""

import os
from unittest import mock

import numpy as np

import graphrt as rt
from graphrt import ops
from graphrt.errors import Error, InternalError


def _attempt(run):
    try:
        return [np.asarray(value, object if type(value) is bytes else None) for value in run()]
    except InternalError:
        raise
    except Error as error:
        return error


def _stated_shape(dims, told):
    return {
        "shape": dims,
        "batch": [None, *dims[1:]][: len(dims)],
        "channels": [*[None] * (len(dims) - 1), *dims[-1:]],
        "rank": [None] * len(dims),
        "nothing": None,
    }[told]


def _unaligned(array):
    """A copy that starts one element into its memory, and so on no vector's boundary."""
    return np.append(array.reshape(-1)[:1], array)[1:].reshape(array.shape) if array.size else array


class InSession:
    """`told` says for each leaf what the graph states: its "value", or a part of its shape.

    Float leaves at the positions in `computed` lie in the arena, where kernels may overwrite them.
    """

    def __init__(self, case, told, computed=(), is_unaligned=False, **options):
        self._case, self._told, self._options = case, told, options
        self._computed = [case.leaves[position] for position in computed]
        self._is_unaligned, self._session = is_unaligned, None
        self.may_drop_nodes = options["optimize"] is True

    def accepts(self, values):
        """Whether the graph leaves room for these values in place of the case's own."""
        return all(
            self._tensors[leaf].shape.is_compatible_with(values[leaf].shape) for leaf in self.fed
        )

    @property
    def fed(self):
        return [leaf for leaf, told in self._told.items() if told != "value"]

    @property
    def is_built(self):
        return self._session is not None

    def run(self, values):
        return _attempt(lambda: self._run(values))

    def served(self, values):
        """The classes of the kernels that ran and did not decline; for other steps, their kind."""
        fetches, feeds = self._fetches, self._feeds(values)
        plan = self._session.plan(fetches, list(feeds))
        kernels = dict(zip(plan.steps, plan._program.kernels(), strict=True))
        times = self._session.profile(fetches, feeds, runs=1).steps
        steps = [time.step for time in times if time.is_native]
        return {type(kernels[s]) if s.kind == "native" else s.kind for s in steps}

    def _run(self, values):
        if self._session is None:
            with rt.Graph() as graph:
                self._tensors = {leaf: self._source(leaf) for leaf in self._told}
                floats = [leaf for leaf in self._computed if leaf.value.dtype.kind == "f"]
                computed = {leaf: ops.Neg(ops.Neg(self._tensors[leaf])) for leaf in floats}
                self._fetches = self._case.apply(self._tensors | computed)
            self._session = rt.Session(graph, **self._options)
        return self._session.run(self._fetches, self._feeds(values))[0]

    def _source(self, leaf):
        if self._told[leaf] == "value":
            return rt.constant(leaf.value)
        return rt.placeholder(leaf.value.dtype, _stated_shape(leaf.value.shape, self._told[leaf]))

    def _feeds(self, values):
        place = _unaligned if self._is_unaligned else np.asarray
        return {self._tensors[leaf]: place(values[leaf]) for leaf in self.fed}


class ByReference(InSession):
    def __init__(self, case):
        super().__init__(case, dict.fromkeys(case.leaves, "nothing"), optimize=False, threads=1)

    def run(self, values):
        with mock.patch.dict(os.environ, GRAPHRT_REFERENCE="1"):
            return super().run(values)


class Eagerly:
    """An op's first call prepares it, and later ones take the fast path."""

    is_built, may_drop_nodes = True, False

    def __init__(self, case):
        self._case, self.fed = case, case.leaves

    def accepts(self, values):
        return True

    def run(self, values):
        def run():
            results, _ = self._case.apply({leaf: rt.constant(x) for leaf, x in values.items()})
            return [tensor.numpy() for tensor in results]

        return _attempt(run)
