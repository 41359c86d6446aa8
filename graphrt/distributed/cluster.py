"""A Dask cluster whose workers have device names."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, Self

from graphrt.distributed.devices import RemoteDevice, RemoteDevices
from graphrt.distributed.inference import Inference
from graphrt.distributed.membership import Membership
from graphrt.distributed.sessions import ClusterSession
from graphrt.distributed.tasks import Jobs, Workers
from graphrt.eager.device_table import device_table
from graphrt.ir.devices import DeviceSpec
from graphrt.ir.graph import Graph

_open_clusters: list[Cluster] = []


class Cluster(Membership):
    """What `local_cluster` and `connect` return. `client` is the Dask client."""

    def __init__(
        self, workers: Workers, jobs: Jobs | None, timeout: float, owned: contextlib.ExitStack
    ) -> None:
        """Once it is up, it takes over `owned`, which closes what was started for it alone."""
        super().__init__(workers, jobs, timeout, owned)
        self._devices = RemoteDevices(self)
        self._owned = owned.pop_all()
        device_table.factories.insert(0, self._make_device)  # the newest cluster has a name first
        _open_clusters.append(self)
        for device in device_table.devices:
            if isinstance(device, RemoteDevice) and self._matching_tasks([device.device_spec]):
                device_table.remove_device(device)
        _list_devices()

    def predict(
        self,
        model: Any,
        data: Any,
        *,
        inputs: Any = None,
        outputs: Any = None,
        job: str | None = None,
        retries: int = 3,
        progress: bool | None = None,
    ) -> Any:
        """Map `model` over a Dask array, which gives one, or over batches, which gives an iterator.

        `model` is a path, a SavedModel, a signature, a traced function, a Session or a Graph.
        There is a progress bar if standard error is a terminal, unless `progress` says otherwise.
        """
        self._find_task(DeviceSpec(job))
        tasks = self._matching_tasks([DeviceSpec(job)])
        return Inference(self, tasks, model, inputs, outputs).over(data, retries, progress)

    def close(self) -> None:
        """Free all state on the workers, and stop those that `local_cluster` started."""
        if not self._is_closed:
            self._is_closed = True
            device_table.factories.remove(self._make_device)
            for device in self._devices.made:
                device_table.remove_device(device)
            _open_clusters.remove(self)
            _list_devices()
            for task in self._tasks.values():
                task.close()
            self._owned.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Cluster {self.jobs}{' (closed)' * self._is_closed}>"

    def open_session(self, graph: Graph, options: Mapping[str, Any]) -> ClusterSession:
        self._check_open()
        return ClusterSession(self, graph, options)

    def _make_device(self, spec: DeviceSpec) -> RemoteDevice | None:
        found = self._matching_tasks([spec]) if spec.device_type == "CPU" else []
        return self._devices.add(str(spec), found[0]) if found else None


def _list_devices() -> None:
    """Make each task's first device, under a name that may have come free."""
    for cluster in _open_clusters:
        for name in cluster.tasks:
            device_table.find_device(name)
