"""Refuses addresses that would expose the cluster. It reads their text, and resolves none."""

from __future__ import annotations

import ipaddress
import re

from graphrt.errors import PermissionDeniedError

_ADDRESS = re.compile(r"(?:(?P<scheme>[a-z]+)://)?(?P<host>\[[^\]]*\]|[^:]*)(?::\d+)?")


def check_address(address: str, *, trusted_network: bool) -> None:
    found = _ADDRESS.fullmatch(address)
    is_safe = found and (found["scheme"] == "tls" or _is_loopback(found["host"]))
    if not is_safe and trusted_network is not True:
        raise PermissionDeniedError(
            f"{address!r} is not on loopback and does not use TLS. "
            "Whoever can reach a Dask port can run any code there.",
            "use a tls:// address with Dask's Security, or pass trusted_network=True if nobody "
            "else can reach that network.",
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
