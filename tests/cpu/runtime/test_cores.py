"""How many cores a process may use."""

import pytest

from argand.cpu.runtime.cores import available_cores

V2, V1 = "0::/a.slice/b\n", "5:memory:/x\n3:cpu,cpuacct:/a/b\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        (None, {}, 64),
        (None, {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        (V2, {"a.slice/b/cpu.max": "400000 100000"}, 4),
        (V2, {"a.slice/b/cpu.max": "400000 100000", "a.slice/cpu.max": "200000 100000"}, 2),
        (V2, {"other/cpu.max": "100000 100000"}, 64),
        (V1, {"cpu/a/cpu.cfs_quota_us": "500000\n", "cpu/a/cpu.cfs_period_us": "100000\n"}, 5),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ("nonsense", {"cpu.max": "1 0"}, 64),
    ],
)
def test_the_tightest_quota_above_the_process_holds(groups, files, cores, tmp_path, monkeypatch):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    assert available_cores(tmp_path) == cores
