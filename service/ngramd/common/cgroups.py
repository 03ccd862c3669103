"""The resource limits that a container or a service manager sets through Linux control groups."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def read_memory_limits() -> Iterator[int]:
    """Yield each limit on this process's memory, in bytes."""
    for fields in _read_controls("memory.max", ["memory.limit_in_bytes"]):
        if fields[0].isdecimal():
            yield int(fields[0])


def read_cpu_quotas() -> Iterator[float]:
    """Yield each limit on this process's CPU time, in cores."""
    for quota, period in _read_controls("cpu.max", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        if quota.isdecimal():  # "max" and "-1" mean unlimited
            yield int(quota) / int(period)


def _read_controls(v2_name: str, v1_names: list[str]) -> Iterator[list[str]]:
    """Yield the fields of a control in this process's cgroup and in each of its ancestors.

    The control is the file `v2_name` in cgroup v2, and the files `v1_names` in cgroup v1.
    """
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        names = v1_names if controllers else [v2_name]
        for level in [Path(group), *Path(group).parents]:
            directory = CGROUP_ROOT / controllers / level.relative_to("/")
            with suppress(OSError):  # the line of another controller
                yield " ".join((directory / name).read_text() for name in names).split()
