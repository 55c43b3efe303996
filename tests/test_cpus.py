import os

import pytest

from offload import cpus

V1 = {"cpu/job/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/a/b\n", {"a/b/cpu.max": "150000 100000\n"}, 2),
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "300000 100000\n"}, 3),
        ("0::/outside/the/container\n", {"cpu.max": "50000 100000\n"}, 1),
        ("3:cpuset:/\n2:cpu,cpuacct:/job\n", V1 | {"cpu/job/cpu.cfs_quota_us": "400000\n"}, 4),
        ("2:cpu:/job\n", V1 | {"cpu/job/cpu.cfs_quota_us": "-1\n"}, 8),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 8),
        ("nonsense", {"cpu.max": "1 0"}, 8),
    ],
)
def test_the_tightest_quota_limits_the_cpus(groups, files, expected, monkeypatch):
    texts = {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}
    texts["/proc/self/cgroup"] = groups
    monkeypatch.setattr(cpus, "_read", lambda path: texts.get(str(path), ""))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    assert cpus.usable_cpus() == expected
