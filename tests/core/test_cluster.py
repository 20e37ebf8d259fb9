import os
import signal
import socket

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.cases import blobs
from wiggleroom._core import cluster
from wiggleroom.geometry.l2 import euclidean

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    local = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with local, distributed.Client(local, set_as_default=False) as connected:
        yield connected


def assert_identical(a, b):
    assert a.summary == b.summary
    pd.testing.assert_frame_equal(a.samples, b.samples, check_exact=True)


def test_a_cluster_gives_identical_results(client, digits, tmp_path):
    options = {"epsilon": ["l2:0.8", "linf:0.3"], "against": (digits[0][:50], digits[1][:50]), "floor_samples": 8}
    assert_identical(wr.audit("digits", client=client, **options), wr.audit("digits", **options))
    np.savez(tmp_path / "d.npz", **dict(zip("xy", blobs(3000, 9), strict=True)))
    remote = wr.audit(tmp_path / "d.npz", scheduler=client.scheduler.address, only="hull,ceiling")
    assert_identical(remote, wr.audit(tmp_path / "d.npz", only="hull,ceiling"))


def test_a_killed_worker_changes_nothing(client, monkeypatch):
    x, y = blobs(6000, 12, 6)
    expected, merge, merged = wr.audit(x, y, only="hull"), euclidean._Total.merge, []
    victim = next(iter(client.run(os.getpid).values()))

    def merge_and_kill(total, task, result):
        merged.append(task)
        if len(merged) == 2:
            os.kill(victim, signal.SIGKILL)
        merge(total, task, result)

    monkeypatch.setattr(euclidean._Total, "merge", merge_and_kill)
    assert_identical(wr.audit(x, y, client=client, only="hull"), expected)
    assert len(merged) > 4


def test_an_unreachable_scheduler_gets_a_message(command, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, _, message = command("audit", "digits", "--scheduler", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert status == 2 and "No Dask scheduler answers" in message


def test_workers_of_another_version_are_refused(client, monkeypatch):
    x, y = blobs(300)
    client.run(lambda: setattr(__import__("wiggleroom"), "__version__", "0.0.1"))
    try:
        with pytest.raises(wr.InputError, match=r"needs wiggleroom version .* has 0\.0\.1"):
            wr.audit(x, y, client=client)
        monkeypatch.setattr(cluster.Cluster, "check_workers", lambda _: None)  # As if they had joined later.
        with pytest.raises(wr.WiggleroomError, match=r"a worker has wiggleroom version 0\.0\.1"):
            wr.audit(x, y, client=client)
    finally:
        client.run(lambda version=wr.__version__: setattr(__import__("wiggleroom"), "__version__", version))


def test_a_cluster_with_no_workers_left_gets_a_message(monkeypatch):
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 0.3)
    x, y = blobs(300)
    empty = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
    with empty, distributed.Client(empty, set_as_default=False) as connected:
        with pytest.raises(wr.InputError, match="has no workers"):
            wr.audit(x, y, client=connected)
        monkeypatch.setattr(cluster.Cluster, "check_workers", lambda _: None)  # As if they had all died since.
        with pytest.raises(wr.WiggleroomError, match="lost all its workers"):
            wr.audit(x, y, client=connected)
