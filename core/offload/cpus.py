"""How many CPUs this process may use. It may see them all and still be throttled to a few."""

import math
import os
from collections.abc import Iterator
from pathlib import PurePosixPath

_ROOT = PurePosixPath("/sys/fs/cgroup")
_VERSION_1 = ("cpu.cfs_quota_us", "cpu.cfs_period_us")


def usable_cpus(process: int = 0) -> int:
    """By default for this one. Another must be of our control group."""
    has_masks = hasattr(os, "sched_getaffinity")
    count = len(os.sched_getaffinity(process)) if has_masks else os.cpu_count()
    return min([count or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """Of our control group and each above it. A container sees its own at the root."""
    for line in _read("/proc/self/cgroup").splitlines() or ["0::/"]:
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = PurePosixPath(path.lstrip("/"))
        mount, names = (_ROOT / "cpu", _VERSION_1) if controllers else (_ROOT, ("cpu.max",))
        for folder in (group, *group.parents):
            words = " ".join(_read(mount / folder / name) for name in names).split()
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                yield math.ceil(int(words[0]) / int(words[1]))


def _read(path: str | PurePosixPath) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""
