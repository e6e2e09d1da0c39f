import os

import pytest

from architectures.cpu.threads import cores


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, cores.MOST_THREADS),
        (
            "3:cpu,cpuacct:/hidden",
            {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, cores.MOST_THREADS),
    ],
)
def test_container_quota(tmp_path, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.container_quota(tmp_path, tmp_path / "membership") == expected


@pytest.mark.parametrize(
    ("quota", "variable", "expected"),
    [(99, "", 12), (5, "", 5), (99, "4,2", 4), (99, "64", 12), (99, "0", 12)],
)
def test_the_tightest_limit_counts(monkeypatch, quota, variable, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)
    monkeypatch.setattr(cores, "container_quota", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert cores.allowed_cores() == expected
