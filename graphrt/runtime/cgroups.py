"""The CPU quota that Linux's control groups, of version 1 or 2, put on this process."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator

_QUOTA_FILES = {"cgroup2": ("cpu.max",), "cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}
# Where each is looked for if /proc lists no mount.
_USUAL_MOUNTS = (("cgroup2", "/", "/sys/fs/cgroup"), ("cgroup", "/", "/sys/fs/cgroup/cpu"))


def cpu_quota(root: str = "/") -> int | None:
    """The tightest quota of the process's group and its ancestors, in cores, rounded up."""
    quotas = []
    for paths in _quota_paths(root, _read(f"{root}/proc/self/cgroup")):
        try:
            quota, period = (int(word) for path in paths for word in _read(path).split())
        except ValueError:  # no such files, or "max"
            continue
        if quota > 0 and period > 0:
            quotas.append(-(-quota // period))
    return min(quotas, default=None)


@functools.lru_cache(maxsize=1)
def _quota_paths(root: str, memberships: str) -> list[list[str]]:
    """Remembered, since a machine may have thousands of mounts."""
    groups = {}
    for controllers, group in re.findall(r"^\d+:([^:\n]*):(.*)", memberships, re.MULTILINE):
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = group
    return [
        [os.path.join(folder, name) for name in _QUOTA_FILES[kind]]
        for kind, top, point in list(_mounts(root)) or _USUAL_MOUNTS
        for folder in _folders_down_to(groups.get(kind, "/"), top, root + point)
    ]


def _mounts(root: str) -> Iterator[tuple[str, str, str]]:
    """Each hierarchy that may have quotas: its kind, the group that is mounted, and where."""
    mount = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)"
    listing = _read(f"{root}/proc/self/mountinfo")
    for top, point, kind, options in re.findall(mount, listing, re.MULTILINE):
        if kind == "cgroup2" or "cpu" in options.split(","):
            yield kind, _unescaped(top), _unescaped(point)


def _folders_down_to(group: str, top: str, point: str) -> list[str]:
    """A container may see only the mount of its own group, under whatever name the host has."""
    names = os.path.relpath(f"/{group}", f"/{top}").split("/")
    if names[0] in (".", "..") or ".." in group.split("/"):
        return [point]
    return [os.path.join(point, *names[:depth]) for depth in range(len(names) + 1)]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), field)


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
