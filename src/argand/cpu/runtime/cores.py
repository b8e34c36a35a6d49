"""How many cores this process may use."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def available_cores(system: Path = Path("/")) -> int:
    """By the process's affinity, and by its cgroup's quota in the file system under `system`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cores, *_quotas(system)]))


def _quotas(system: Path) -> Iterator[int]:
    """Those of this process's groups and of all above them, in either version of cgroups."""
    groups = {"": PurePosixPath(), "cpu": PurePosixPath()}
    with contextlib.suppress(OSError, ValueError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups.update(dict.fromkeys(controllers.split(","), PurePosixPath(path.lstrip("/"))))
    for controller, names in {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}.items():
        for group in (groups[controller], *groups[controller].parents):
            folder = system / "sys/fs/cgroup" / controller / group
            with contextlib.suppress(OSError, ValueError):  # The file is absent, or says "max".
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0 and period > 0:
                    yield math.ceil(quota / period)
