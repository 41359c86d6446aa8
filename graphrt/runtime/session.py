"""Runs graphs."""

from __future__ import annotations

import math
import numbers
import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from graphrt import _kernels, forking
from graphrt.errors import InvalidArgumentError, UnimplementedError
from graphrt.ir import nest
from graphrt.ir.context import Context
from graphrt.ir.graph import Graph, Operation, Tensor
from graphrt.ir.indexed_slices import IndexedSlices
from graphrt.ir.operators import TensorOperators
from graphrt.ir.subgraph import find
from graphrt.ir.watching import Watch
from graphrt.runtime import refusals
from graphrt.runtime.plan.planners import Planner, Planning
from graphrt.runtime.threads import thread_count

if TYPE_CHECKING:
    from graphrt.backends.interface import Accelerator
    from graphrt.optimizers import Pipeline
    from graphrt.runtime.plan.plans import Plan, Profile
    from graphrt.runtime.remote import Cluster, RemoteSession

_MOST_PLANS_KEPT = 64


class Session:
    """Holds a graph's variables and tables, and a plan for each set of fetches and feeds.

    Any number of threads may run it at once, and the graph may grow after it is made.
    """

    def __init__(
        self,
        graph: Graph,
        optimize: bool | Pipeline = True,
        threads: int | None = None,
        device: str | None = None,
        *,
        allow_paths: Iterable[str | os.PathLike[str]] = (),
        keep_on_device: bool = False,
        cluster: Cluster | None = None,
    ) -> None:
        """`optimize` may be a Pipeline, which replaces the portable passes.

        The graph's ops may read its model's folder, and read and write those in `allow_paths`.
        `device` is for nodes that name none, but "cpu" is for all. With `keep_on_device`, results
        are that device's arrays. With a `cluster`, each node runs on the task that it names.
        """
        if not isinstance(graph, Graph):
            raise InvalidArgumentError(
                f"a Session needs a Graph, but is given {graph!r}.",
                "read a file with graphrt.load_graph first.",
            )
        self.graph = graph
        self.threads = thread_count(threads)
        accelerator = _find_device(device if cluster is None else None)
        pipeline = _as_pipeline(optimize)
        self.planning = Planning(
            graph,
            has_default_threads=not threads,
            optimize=pipeline,
            threads=self.threads,
            device=accelerator,
            follows_nodes=accelerator is not None or device in (None, "auto"),
            keep_on_device=keep_on_device,
        )
        paths = [allow_paths] if isinstance(allow_paths, str | os.PathLike) else list(allow_paths)
        self.context = Context([graph.folder] if graph.folder else [], paths)
        self._planners: OrderedDict[Hashable, Planner] = OrderedDict()
        self._callables: dict[Hashable, Callable[..., Any]] = {}
        self._lock = forking.lock()
        # The names by which `_callables` are found may come to mean other nodes.
        self._named = Watch(self._callables.clear)
        self._remote: RemoteSession | None = None
        if cluster is not None:
            options = {"optimize": pipeline, "threads": threads, "device": device}
            self._remote = _open_on(cluster, graph, {**options, "allow_paths": paths})

    @property
    def is_remote(self) -> bool:
        """Whether its state lies on a cluster."""
        return self._remote is not None

    def run(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, timeout: float | None = None
    ) -> Any:
        """The values of `fetches`: tensors, nodes or names, nested in lists, tuples and dicts.

        A node gives None. `timeout` is in seconds.
        """
        feeds = _checked_feeds(feed_dict)
        is_single = isinstance(fetches, str | Tensor | Operation)
        flat = (fetches,) if is_single else tuple(nest.flatten(fetches))
        try:
            call = self._callables[flat, tuple(feeds)]
        except (KeyError, TypeError):
            call = None
        if call is None:  # outside the handler, whose error would head every traceback
            if any(isinstance(key, tuple) for key in feeds):
                return self.run(fetches, _flat_feeds(feeds.items()), timeout)
            call = self._remember(flat, tuple(feeds))
        results = call(*feeds.values(), timeout=timeout)
        return results[0] if is_single else nest.pack(fetches, results)

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None
    ) -> Callable[..., Any]:
        """A function from the values of `feed_list`, in order, to those of `fetches`.

        It is the quickest way to run a graph repeatedly, and takes `timeout=` as `run` does.
        """
        flat = nest.flatten(fetches)
        structure = nest.pack(fetches, [None] * len(flat))
        pack = None if structure is None else lambda results: nest.pack(structure, results)
        wanted, fed = self._resolve(flat, _as_list(feed_list))
        if self._remote is None:
            self._planner(wanted, fed).current_plan()
        return self._callable(wanted, fed, pack)

    def plan(self, fetches: Any, feed_list: Sequence[Any] | None = None) -> Plan:
        """The plan that runs `fetches` from `feed_list`, to look at."""
        return self._planner(nest.flatten(fetches), _as_list(feed_list)).current_plan()

    def profile(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, runs: int = 5
    ) -> Profile:
        """The time of each instruction. The graph runs `runs + 1` times, effects included."""
        feeds = _checked_feeds(feed_dict)
        return self.plan(fetches, list(feeds))._profile(list(feeds.values()), runs)

    def restore(
        self,
        prefix: str | os.PathLike[str],
        *,
        allow_partial: bool = False,
        timeout: float | None = 60.0,
    ) -> list[str]:
        """Set the graph's variables and tables from a checkpoint: all at once, or on error none.

        With `allow_partial`, those that it lacks, or holds in a form that cannot be read, stay as
        they are; their names are returned. It waits for the runs that are using them, for up to
        `timeout` seconds.
        """
        from graphrt.runtime import checkpoints

        self.planning.check_open()
        timeout = math.inf if timeout is None else refusals.checked_timeout(timeout)
        if self._remote is not None:
            return self._remote.restore(prefix, allow_partial, timeout)
        lacking = checkpoints.restore(self.graph, self.context, prefix, allow_partial, timeout)
        self.planning.refolds.clear()
        return [state.name for state in lacking]

    def save(self, prefix: str | os.PathLike[str]) -> Any:
        """Write the graph's variables and tables as a checkpoint, in place of an earlier one."""
        from graphrt.runtime import checkpoints

        self.planning.check_open()
        if self._remote is not None:
            return self._remote.save(prefix)
        return checkpoints.save(self.graph, self.context, prefix)

    def close(self) -> None:
        """Free the plans and the variables."""
        with self._lock:
            self.planning.is_closed = True
            self._planners.clear()
            self._callables.clear()
            self.planning.refolds.clear()
            self.context.resources.clear()
            self.context.epoch.advance()
            if self._remote is not None:
                self._remote.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise refusals.not_picklable()

    def _remember(self, fetches: tuple[Any, ...], feeds: tuple[Any, ...]) -> Callable[..., Any]:
        """The call plans when it is first made, and so within its timeout."""
        wanted, fed = self._resolve(fetches, feeds)
        call = self._callable(wanted, fed, list)
        with self._lock:
            self._named.add([*wanted, *fed])
            if len(self._callables) >= _MOST_PLANS_KEPT:
                self._callables.pop(next(iter(self._callables), None), None)
            self._callables[fetches, feeds] = call
        return call

    def _callable(
        self,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        pack: Callable[..., Any] | None,
    ) -> Callable[..., Any]:
        if self._remote is not None:
            self.planning.check_open()
            return self._remote.make_callable(fetches, feeds, pack)
        return _kernels.Callable(self._planner(fetches, feeds), self.context.epoch, pack)

    def _resolve(
        self, fetches: Sequence[Any], feeds: Sequence[Any]
    ) -> tuple[tuple[Tensor | Operation, ...], tuple[Tensor, ...]]:
        wanted = tuple(self._find(item) for item in fetches)
        fed = tuple(t if isinstance(t, Tensor) else t.output(0) for t in map(self._find, feeds))
        if len(set(fed)) != len(fed):
            twice = next(tensor for tensor, count in Counter(fed).items() if count > 1)
            raise InvalidArgumentError(f"{twice.name!r} is fed twice.", "feed it once.")
        return wanted, fed

    def _planner(self, fetches: Sequence[Any], feeds: Sequence[Any]) -> Planner:
        if self._remote is not None:
            raise UnimplementedError(
                "the plans of a Session on a cluster are on its tasks.",
                "look at or profile the graph in a Session without one.",
            )
        wanted, fed = self._resolve(fetches, feeds)
        with self._lock:
            self.planning.check_open()
            planner = self._planners.pop((wanted, fed), None)
            planner = planner or Planner(self.planning, self.context, wanted, fed)
            self._planners[wanted, fed] = planner
            if len(self._planners) > _MOST_PLANS_KEPT:
                self._planners.popitem(last=False)
        return planner

    def _find(self, item: Any) -> Tensor | Operation:
        if isinstance(item, IndexedSlices):
            from graphrt.builder.scopes import control_dependencies

            if item.fetched is None:
                with self._lock, item.values.graph, control_dependencies(None):
                    item.fetched = item.to_dense()
            item = item.fetched
        return find(self.graph, item)


def _open_on(cluster: Cluster, graph: Graph, options: Mapping[str, Any]) -> RemoteSession:
    if not hasattr(cluster, "open_session"):
        raise InvalidArgumentError(
            f"cluster is a {type(cluster).__name__}.",
            "give what graphrt.distributed.local_cluster or connect returns.",
        )
    return cluster.open_session(graph, options)


def _checked_feeds(feed_dict: Any) -> Mapping[Any, Any]:
    if feed_dict is None:
        return {}
    if type(feed_dict) is not dict and not isinstance(feed_dict, Mapping):
        raise InvalidArgumentError(
            f"the feeds are a {type(feed_dict).__name__}.", 'give a dict, as in {"x:0": value}.'
        )
    return feed_dict


def _flat_feeds(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """As in TensorFlow, a key may be a tuple of tensors, with as many values."""
    flat = {}
    for key, value in pairs:
        if not isinstance(key, tuple):
            flat[key] = value
        elif isinstance(value, list | tuple) and len(value) == len(key):
            flat |= _flat_feeds(zip(key, value, strict=True))
        else:
            raise InvalidArgumentError(
                f"the feed {key!r} names {len(key)} tensors.", "give it a tuple of as many values."
            )
    return flat


def _as_list(feed_list: Any) -> list[Any]:
    if feed_list is None:
        return []
    is_one = isinstance(feed_list, str | TensorOperators | Operation)
    return [feed_list] if is_one else list(feed_list)


def _as_pipeline(optimize: Any) -> bool | Pipeline:
    if optimize is None or isinstance(optimize, numbers.Integral):
        return bool(optimize)
    from graphrt.optimizers import Pipeline

    return optimize if isinstance(optimize, Pipeline) else Pipeline(optimize)


def _find_device(name: str | None) -> Accelerator | None:
    if name is None or name == "cpu":
        return None
    from graphrt.backends.registry import session_device

    return session_device(name)
