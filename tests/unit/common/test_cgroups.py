import pytest

from ngramd.common import cgroups
from ngramd.common.parallel import count_available_cores

V1_DIRECTORY = "cpu,cpuacct/pod"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "4:memory:/pod\n3:cpu,cpuacct:/pod",
            {
                f"{V1_DIRECTORY}/cpu.cfs_quota_us": "200000",
                f"{V1_DIRECTORY}/cpu.cfs_period_us": "100000",
            },
            2,
        ),
        (
            "3:cpu,cpuacct:/pod",
            {f"{V1_DIRECTORY}/cpu.cfs_quota_us": "-1", f"{V1_DIRECTORY}/cpu.cfs_period_us": "1000"},
            64,
        ),
    ],
)
def test_count_available_cores_is_bounded_by_cpu_quota(
    tmp_path, monkeypatch, membership, files, expected
):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(cgroups, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert count_available_cores() == expected
