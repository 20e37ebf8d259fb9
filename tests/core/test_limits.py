import os

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import wiggleroom as wr
from tests.cases import blobs
from wiggleroom._core import cgroups, memory, processors
from wiggleroom._core.runner import thread_count
from wiggleroom.engine import pipeline

MB = 1 << 20


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Sets up a machine of 64 processors, on which the process is in these groups, with these files."""
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)

    def set_up(memberships, files):
        for name, text in {"memberships": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return set_up


@pytest.mark.parametrize(
    ("memberships", "files", "threads"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "800000 100000"}, 4),
        ("0::/mine", {"other/cpu.max": "100000 100000"}, 64),
        ("3:cpu,cpuacct:/docker/1f", {"cpu/cpu.cfs_quota_us": 150000, "cpu/cpu.cfs_period_us": 50000}, 3),
        ("3:cpu:/job\n0::/", {"cpu/job/cpu.cfs_quota_us": 500000, "cpu/job/cpu.cfs_period_us": 100000}, 5),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_the_default_threads_follow_the_quota(memberships, files, threads, groups):
    groups(memberships, files)
    assert thread_count(None) == threads and thread_count(7) == 7


@pytest.mark.usefixtures("groups")
def test_without_control_groups_the_affinity_counts():
    assert thread_count(None) == 64


@pytest.mark.parametrize(
    ("memberships", "folder", "names"),
    [
        ("0::/", ".", ("max", "current", "inactive_file")),
        ("0::/user/job", "user", ("high", "current", "inactive_file")),
        ("4:memory:/docker/1f", "memory", ("limit_in_bytes", "usage_in_bytes", "total_inactive_file")),
        ("4:memory:/slurm/job", "memory/slurm/job", ("limit_in_bytes", "usage_in_bytes", "total_inactive_file")),
    ],
)
def test_the_default_budget_follows_the_memory_limit(memberships, folder, names, groups):
    limit, usage, cached = names
    files = {limit: 900 * MB, usage: 600 * MB, "stat": f"{cached} {100 * MB}"}
    groups(memberships, {f"{folder}/memory.{name}": text for name, text in files.items()})
    assert memory.budget(None) == 200 * MB


@pytest.mark.parametrize(
    ("memberships", "limit", "usage", "prefix"),
    [
        ("0::/", "memory.max", "memory.current", ""),
        ("4:memory:/", "memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_"),
    ],
)
def test_files_that_were_read_lately_count_as_free(memberships, limit, usage, prefix, groups):
    counters = {"active_file": 700 * MB, "inactive_file": 60 * MB, "active_anon": 30 * MB, "shmem": 5 * MB}
    stat = "\n".join(f"{prefix}{name} {size}" for name, size in counters.items())
    groups(memberships, {limit: 800 * MB, usage: 790 * MB, limit.rpartition(".")[0] + ".stat": stat})
    assert memory.free_memory() == 770 * MB


@pytest.mark.parametrize(
    ("quota", "set_by_user", "expected"), [(300000, None, "3"), (300000, "8", "8"), ("max", None, None)]
)
def test_libraries_that_load_later_follow_the_quota(quota, set_by_user, expected, groups, monkeypatch):
    groups("0::/", {"cpu.max": f"{quota} 100000"})
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": set_by_user} if set_by_user else {})
    processors.hold_libraries_to_quota()
    assert os.environ.get("OMP_NUM_THREADS") == expected


@pytest.mark.parametrize(("before", "during"), [(4, 2), (1, 1)])
def test_blas_keeps_to_the_quota_during_an_audit(before, during, groups, monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    if not blas_threads():
        pytest.skip("the threads of this BLAS cannot be set")
    groups("0::/", {"cpu.max": "200000 100000"})
    seen, plan = set(), pipeline.plan
    monkeypatch.setattr(pipeline, "plan", lambda audit: seen.update(blas_threads()) or plan(audit))
    wr.audit(*blobs(), only="linf")  # This loads every BLAS that an audit uses.
    seen.clear()
    with threadpool_limits(before, "blas"):
        wr.audit(*blobs(), only="linf")
        assert seen == {during} and blas_threads() == {before}
