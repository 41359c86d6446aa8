"""The two ways to get a cluster."""

from __future__ import annotations

import contextlib
import ssl
from collections.abc import Mapping
from typing import Any

import dask
from distributed import Client, LocalCluster
from distributed.comm.core import FatalCommClosedError

from graphrt.distributed.addresses import check_address
from graphrt.distributed.cluster import Cluster
from graphrt.distributed.tasks import Jobs, Workers, read_jobs
from graphrt.errors import InvalidArgumentError, PermissionDeniedError, UnavailableError
from graphrt.runtime.refusals import checked_timeout
from graphrt.runtime.threads import thread_count

_LOCAL_SETTINGS: dict[str, Any] = {
    # Dask would put these in our own environment too: one OpenMP thread, and a slow malloc.
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.worker.profile.enabled": False,  # it takes the GIL a hundred times a second
}


def local_cluster(
    workers: int | Mapping[str, int] = 2, *, threads: int | None = None, timeout: float = 30.0
) -> Cluster:
    """Start worker processes on loopback: so many for the job "worker", or for each job named.

    Each has `threads` threads, by default its share of the cores. A worker that dies is restarted.
    """
    jobs = workers if isinstance(workers, Mapping) else {"worker": workers}
    wanted = read_jobs(jobs)
    if any(name is not None for name in wanted.values()):
        raise InvalidArgumentError(f"workers is {workers!r}.", "give counts, or use connect.")
    threads = thread_count(threads) if threads else max(thread_count(None) // len(wanted), 1)
    timeout = checked_timeout(timeout)
    with contextlib.ExitStack() as owned, dask.config.set(_LOCAL_SETTINGS):
        # Dask's defaults would look up an outside address and listen on every interface.
        processes = LocalCluster(
            n_workers=len(wanted),
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            env={"OMP_NUM_THREADS": str(threads)},
        )
        owned.callback(processes.close)
        client = Client(processes)
        owned.callback(client.close)
        return Cluster(Workers(client, threads, False), jobs, timeout, owned)


def connect(
    dask_client: Any,
    jobs: Jobs | None = None,
    *,
    threads: int | None = None,
    timeout: float = 30.0,
    security: Any = None,
    trusted_network: bool = False,
) -> Cluster:
    """Attach to a Dask client, or to a scheduler's address with Dask's `security`.

    `jobs` lists each job's workers by name or address, or counts them; by default all are of the
    job "worker". Tasks have `timeout` seconds to be up. `threads` is by default each worker's own.
    Any address beyond loopback needs TLS, or `trusted_network=True`.
    """
    is_address = isinstance(dask_client, str)
    scheduler = getattr(dask_client, "scheduler", None)
    address = dask_client if is_address else getattr(scheduler, "address", None)
    if not isinstance(address, str) or not address:
        raise InvalidArgumentError(
            f"{dask_client!r} is not an open Dask client or an address.",
            "give one of those, or start workers with local_cluster.",
        )
    check_address(address, trusted_network=trusted_network)
    threads, timeout = thread_count(threads) if threads else None, checked_timeout(timeout)
    with contextlib.ExitStack() as owned:
        if is_address:
            dask_client = _open_client(address, security, timeout)
            owned.callback(dask_client.close)
        workers = Workers(dask_client, threads, trusted_network)
        for details in workers.listed():
            check_address(details["address"], trusted_network=trusted_network)
        return Cluster(workers, jobs, timeout, owned)


def _open_client(address: str, security: Any, timeout: float) -> Client:
    try:
        return Client(address, security=security, timeout=timeout)
    except (TypeError, RuntimeError, FileNotFoundError) as fault:  # how Dask refuses its settings
        raise InvalidArgumentError(
            f"Dask cannot connect to {address!r} with these security settings: {fault}.",
            "give a tls:// address with security=distributed.Security(...), whose files exist; "
            "or a tcp:// one with neither.",
        ) from None
    except OSError as fault:
        if isinstance(fault, FatalCommClosedError) or isinstance(fault.__cause__, ssl.SSLError):
            raise PermissionDeniedError(
                f"TLS with the scheduler at {address!r} failed: {fault}.",
                "give security= the cluster's CA file, and a certificate that the CA has signed.",
            ) from None
        raise UnavailableError(
            f"no scheduler answers at {address!r}: {fault}.",
            "start one, or check the address and whether it takes tcp:// or tls://.",
        ) from None
