import os

import pytest

from simfuse.runtime import machine

GIGABYTE = 2**30
LAYOUTS = {
    "version 2 in a container": ("0::/", {"cpu.max": "250000 100000", "memory.max": 2 * GIGABYTE}),
    "version 2, limited above the process": (
        "0::/shop.slice/simfuse.service",
        {
            "shop.slice/cpu.max": "300000 100000",
            "shop.slice/memory.max": 2 * GIGABYTE,
            "shop.slice/simfuse.service/cpu.max": "max 100000",
            "shop.slice/simfuse.service/memory.max": "max",
        },
    ),
    "version 1, which names the host's path": (
        "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
        {
            "cpu/cpu.cfs_quota_us": 300_000,
            "cpu/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 2 * GIGABYTE,
        },
    ),
}


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    """A machine of 64 cores, with these control groups."""

    def mount(membership, files):
        files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": files[name] for name in files}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(machine, "visible_cores", lambda: 64)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    machine._core_quota.cache_clear()
    yield mount
    machine._core_quota.cache_clear()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_limits_are_honoured(control_groups, layout):
    control_groups(*LAYOUTS[layout])
    assert machine.core_count() == 3
    assert machine.available_memory() < 2 * GIGABYTE


def test_no_quota_leaves_every_core(control_groups):
    control_groups("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000})
    assert machine.core_count() == 64
