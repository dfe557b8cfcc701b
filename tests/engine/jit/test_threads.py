"""The pool of threads: its limit, its errors, and the size of its teams."""

import math
import os
import sys
import threading
import time
from concurrent.futures import CancelledError
from types import SimpleNamespace

import numpy as np
import pytest

from oddsmith.engine.jit import threads
from oddsmith.engine.jit.threads import ThreadPool

TIMEOUT = 20  # seconds, after which threads that should have met never will
WINDOWS_TICK = 1 / 64


class Crowd:
    """Counts the tasks that are at work at once."""

    def __init__(self):
        self.inside = []
        self.most = 0

    def work(self, item):
        self.inside.append(item)
        self.most = max(self.most, len(self.inside))
        time.sleep(0.0005)
        self.inside.pop()
        return item


@pytest.mark.parametrize("size", [1, 2, 3, 64])
def test_tasks_within_tasks_keep_their_order_and_the_limit(size):
    crowd = Crowd()
    rng = np.random.default_rng(size)
    tree = [[list(range(rng.integers(6))) for _ in range(rng.integers(6))] for _ in range(8)]
    with ThreadPool(size) as pool:

        def visit(node):
            return pool.map(visit, node) if isinstance(node, list) else crowd.work(node)

        assert visit(tree) == tree
    assert 1 <= crowd.most <= size


def test_every_thread_works_though_tasks_wait_for_their_own():
    meeting = threading.Barrier(6, timeout=TIMEOUT)
    with ThreadPool(6) as pool:
        for _ in range(3):  # no thread's place is lost in between
            places = pool.map(lambda _: pool.map(lambda _: meeting.wait(), range(3)), range(2), 2)
            assert sorted(places[0] + places[1]) == list(range(6))


def test_a_limit_on_the_tasks_at_once():
    crowd = Crowd()
    with ThreadPool(8) as pool:
        assert pool.map(crowd.work, range(20), max_at_once=2) == list(range(20))
    assert crowd.most <= 2


def test_the_first_call_is_made_in_the_callers_thread():
    with ThreadPool(4) as pool:
        firsts = {pool.run(threading.get_ident, threading.get_ident)[0] for _ in range(50)}
    assert firsts == {threading.get_ident()}


@pytest.mark.parametrize("failing", [0, 2])
def test_an_error_is_raised_and_ends_endless_tasks(failing):
    meeting = threading.Barrier(3, timeout=TIMEOUT)
    n_threads = threading.active_count()
    cancelled = []

    def task(k):
        meeting.wait()
        if k == failing:
            raise MemoryError
        with pytest.raises(CancelledError):
            for _ in range(1000 * TIMEOUT):
                pool.map(time.sleep, [0.001])
        cancelled.append(k)
        raise CancelledError

    with pytest.raises(MemoryError), ThreadPool(3) as pool:
        pool.map(task, range(3))
    assert len(cancelled) == 2 and threading.active_count() <= n_threads


@pytest.mark.parametrize(("n_tasks", "share"), [(1, 12), (3, 4), (12, 1)])
def test_teams_share_the_threads_that_tasks_leave(n_tasks, share):
    meeting = threading.Barrier(n_tasks, timeout=TIMEOUT)

    def choose(_):
        meeting.wait()
        n_threads = pool.choose_n_threads(64)
        meeting.wait()
        return n_threads

    with ThreadPool(12) as pool:
        assert pool.map(choose, range(n_tasks)) == [share] * n_tasks


def list_team_sizes(monkeypatch, tick, run_seconds, core_share):
    """Run a team of two again and again, under clocks that move in steps of `tick`."""
    rng = np.random.default_rng(0)
    clock = SimpleNamespace(now=0.0)
    own = threading.local()

    def thread_time():
        own.seconds = getattr(own, "seconds", rng.random()) + tick / 1000
        return math.floor(own.seconds / tick) * tick

    def perf_counter():  # it is read before and after a run, and once between runs
        clock.now += run_seconds
        return clock.now

    def work():
        own.seconds = getattr(own, "seconds", 0) + core_share * run_seconds

    monkeypatch.setattr(threads, "time", SimpleNamespace(thread_time=thread_time, perf_counter=perf_counter))
    monkeypatch.setattr(threads, "_measure_clock_tick", threads._measure_clock_tick.__wrapped__)
    sizes = []
    with ThreadPool(2) as pool:
        for _ in range(60):
            sizes.append(pool.choose_n_threads(2))
            pool.run_parallel([work] * sizes[-1])
    return sizes


@pytest.mark.parametrize("run_seconds", [0.003, 0.01, 0.025])
def test_a_coarse_clock_does_not_shrink_a_team(monkeypatch, run_seconds):
    assert set(list_team_sizes(monkeypatch, WINDOWS_TICK, run_seconds, core_share=1)) == {2}


@pytest.mark.parametrize(("tick", "run_seconds"), [(1e-6, 0.01), (WINDOWS_TICK, 0.15)])
def test_a_team_that_gets_half_of_its_cores_shrinks(monkeypatch, tick, run_seconds):
    assert list_team_sizes(monkeypatch, tick, run_seconds, core_share=0.5).count(1) > 40


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_the_default_follows_the_affinity_as_it_changes():
    allowed = os.sched_getaffinity(0)
    before = threads.thread_count(None)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert threads.thread_count(None) == threads.thread_count(8) == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert threads.thread_count(None) == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize(("quota", "expected"), [("max", 64), ("300000", 3), ("50000", 1)])
def test_the_default_follows_a_containers_quota(monkeypatch, tmp_path, quota, expected):
    real_open = open
    real_exists = os.path.exists
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")

    def redirect(path):
        return tmp_path / "cpu.max" if path == "/sys/fs/cgroup/cpu.max" else path

    monkeypatch.setattr(
        "builtins.open", lambda path, *rest, **named: real_open(redirect(path), *rest, **named)
    )
    monkeypatch.setattr(os.path, "exists", lambda path: real_exists(redirect(path)))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    assert threads.thread_count(None) == expected
