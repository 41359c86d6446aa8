"""Graphs, eager ops and batch inference on the workers of a Dask cluster."""

import importlib.util as _util

from graphrt.errors import UnimplementedError as _UnimplementedError

if _util.find_spec("distributed") is None:
    raise _UnimplementedError(
        "graphrt.distributed needs Dask, which is not installed.",
        "add the extra graphrt[distributed]: "
        """run `pip install ".[distributed]"` in graphrt's source folder.""",
    )

# These two come before their modules: see `deferring.load`.
from graphrt import eager as _eager  # noqa: F401
from graphrt import optimizers as _optimizers  # noqa: F401
from graphrt.distributed.cluster import Cluster
from graphrt.distributed.collectives import all_gather, all_reduce, broadcast
from graphrt.distributed.coordination import Coordinator
from graphrt.distributed.starting import connect, local_cluster

__all__ = [
    "Cluster",
    "Coordinator",
    "all_gather",
    "all_reduce",
    "broadcast",
    "connect",
    "local_cluster",
]
