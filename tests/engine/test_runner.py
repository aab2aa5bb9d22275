import threading

import pytest
from distributed import Client, LocalCluster

from soilcube.engine import runner
from soilcube.engine.runner import Runner, open_runner
from soilcube.errors import InputError

FAILED_ONCE = set()


def test_tasks_start_and_return_in_order(monkeypatch):
    monkeypatch.setattr(runner, "_TASKS_IN_A_GRAPH", 110)
    started, items = [], [("task", number) for number in range(230)]
    assert Runner(1)(lambda item: started.append(item) or item, items) == items
    assert started == items


def test_workers_run_side_by_side():
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(Runner(3)(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


def fail_at_first(number):
    if number == 3 and number not in FAILED_ONCE:
        FAILED_ONCE.add(number)
        raise OSError("a passing fault")
    return -number


def refuse(number):
    raise InputError("a mistake")


def test_a_cluster_retries_a_task_and_passes_on_a_mistake():
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster,
        Client(cluster),
    ):
        with open_runner() as run:
            assert run.client is not None
            assert run(fail_at_first, range(20)) == list(range(0, -20, -1))
            with pytest.raises(InputError, match="a mistake"):
                run(refuse, [1])
        with open_runner(workers=1) as run:
            assert run.client is None
