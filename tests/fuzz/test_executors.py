import os
import signal
import socket

import pytest
from distributed import Client, LocalCluster

from irtest import Error
from irtest.fuzz import fuzz
from irtest.fuzz.campaign import executors
from tests.fuzz import subjects


@pytest.mark.slow
def test_a_dask_campaign_loses_no_case_when_a_worker_is_killed(tmp_path):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(summary):
            if summary.cases >= 10 and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        summary = fuzz(
            subjects.two_faults,
            tmp_path,
            cases=60,
            scheduler=cluster.scheduler_address,
            progress=kill_one,
        )
    assert not victims
    assert summary.cases == 60 and set(summary.statuses) == {"passed", "failed"}
    assert sorted(finding.record.ops for finding in summary.findings) == [("relu",), ("subtract",)]


def test_a_scheduler_that_does_not_answer_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Error, match="cannot reach a Dask scheduler"):
            fuzz("fuse", tmp_path, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
