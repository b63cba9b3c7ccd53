"""No client holds the server up, whether by endless work or by stalling."""

import socket
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from tests.helpers import assert_same, normal
from tests.serve.serving import encoded, reply_on, serving, wait_until

ONES = np.ones(3, np.float32)
LOOP, C_CALL, CRASH, RETURN = ({"x": ONES, "way": way} for way in range(4))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    words = ":endless", ":echo", ":held", ":outer", "--max-queue", 2, "--max-body", "8M", "--timeout", 600
    with serving(tmp_path_factory.mktemp("server"), *words) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def worker_of(server):
    """The process in which `endless` has begun."""
    wait_until(lambda: any(server.log.parent.glob("*.pid")))
    (mark,) = server.log.parent.glob("*.pid")
    mark.unlink()
    return int(mark.stem)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_serves(server):
    assert server.ask("/v2/health/live").status == server.ask("/v2/health/ready").status == 200
    x = normal(100_000)
    assert_same(server.infer("echo", {"x": x}).outputs["output0"], x)


def test_reports_need_a_flag(server):
    server.ask("/v2/models/echo/report").assert_refused(404, "--report")


def test_a_timeout_stops_the_work_and_sigkill_the_worker(tmp_path):
    with serving(tmp_path, ":endless", ":echo", "--timeout", 3) as server:
        with server.sending("endless", C_CALL) as running:
            worker = worker_of(server)
            assert_serves(server)  # it waits longer than the timeout, and then for the restart
            reply_on(running).assert_refused(504, "--timeout, which is 3 seconds")
        assert has_ended(worker)
        with server.sending("endless", C_CALL):
            worker = worker_of(server)
            server.process.kill()
            wait_until(lambda: has_ended(worker))


def test_abandoned_work_is_dropped(server):
    with server.sending("endless", LOOP):
        worker = worker_of(server)
        with server.sending("endless", CRASH):
            server.await_in_flight(2)
        server.await_in_flight(1)
    assert_serves(server)
    assert has_ended(worker) and not any(server.log.parent.glob("*.pid"))
    assert server.metric('fusegl_requests_total{code="499",model="endless"}') == 2


def test_short_abandoned_work_costs_no_restart(server):
    assert server.infer("outer", {"x": ONES}).status == 200  # a process's first compile is slow
    processes = psutil.Process(server.process.pid).children()
    with server.sending("held", {"x": ONES}):
        wait_until((server.log.parent / "waiting").exists)
    server.await_in_flight(0)
    (server.log.parent / "released").touch()
    assert_serves(server)
    assert psutil.Process(server.process.pid).children() == processes


def test_a_crash_fails_only_its_own_request(server):
    server.infer("endless", CRASH).assert_refused(500, "in the server's log")
    assert has_ended(worker_of(server)) and "status 7" in server.log.read_text()
    assert server.infer("endless", RETURN).status == 200
    worker = psutil.Process(worker_of(server))
    assert server.metric("process_resident_memory_bytes") > worker.memory_info().rss
    worker.kill()
    assert_serves(server)
    assert server.process.stdout.readline() == "returning\n"


def test_stalled_clients_hold_no_place_and_little_memory(server):
    process, long = psutil.Process(server.process.pid), {"x": np.zeros(1 << 20, np.float32)}
    with ExitStack() as stalled:
        before = process.memory_info().rss
        for _ in range(100):
            stalled.enter_context(server.sending("echo", {"x": ONES}, held_back=len(encoded({"x": ONES})[0])))
        uploads = [stalled.enter_context(server.sending("echo", long, held_back=1)) for _ in range(60)]
        reply_on(uploads[0]).assert_refused(503, "slowest")
        assert_serves(server)
        assert process.memory_info().rss - before < 120e6  # of 250 MB
        for _ in range(4):
            reader = stalled.enter_context(server.sending("outer", {"x": normal(2000)}))
            assert reader.getresponse().status == 200  # and the rest stays unread
        assert_serves(server)


def test_sigterm_waits_for_no_absent_or_stalled_client(tmp_path):
    with serving(tmp_path, ":endless", ":outer", "--timeout", 600) as server, ExitStack() as stalled:
        stalled.enter_context(server.sending("outer", {"x": ONES}, held_back=1))
        assert stalled.enter_context(server.sending("outer", {"x": normal(2000)})).getresponse().status == 200
        with server.sending("endless", LOOP):
            worker = worker_of(server)
        server.process.terminate()
        assert server.process.wait(25) == 0  # a stalled client would otherwise have 30 seconds
        assert has_ended(worker) and "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_a_timeout_stops_a_dispatch(tmp_path):
    with serving(tmp_path, ":spun", ":echo", "--timeout", 5) as server:
        server.infer("spun", {"x": normal(1 << 18)}).assert_refused(504, "--timeout")
        assert_serves(server)


@pytest.mark.slow
def test_long_json_is_not_handled_in_the_servers_own_process(tmp_path):
    """So its GIL is free for health checks."""
    x = normal(1 << 20)
    request = encoded({"x": x}, binary=False)
    with serving(tmp_path, ":echo") as server:
        process = psutil.Process(server.process.pid)
        own, total = process.cpu_times().user, server.metric("process_cpu_seconds_total")
        reply = server.ask("/v2/models/echo/infer", *request)
        assert process.cpu_times().user - own < (server.metric("process_cpu_seconds_total") - total) / 4
        assert_same(reply.outputs["output0"], x)


@pytest.mark.slow
def test_unread_answers_are_dropped_when_they_fill_their_room(tmp_path):
    words = ":outer", "--max-memory", "40M", "--max-body", "1M"
    with serving(tmp_path, *words, "--max-queue", 1) as server, ExitStack() as stalled:
        x = normal(2000)
        answers = [stalled.enter_context(server.sending("outer", {"x": x})).getresponse() for _ in range(4)]
        assert server.metric('fusegl_requests_total{code="499",model="outer"}') == 2
        assert answers[-1].read().endswith(np.outer(x, x).tobytes())


@pytest.mark.slow
def test_silent_connections_leave_descriptors_for_others(tmp_path):
    limited = ["sh", "-c", 'ulimit -n 128; exec "$@"', "sh"]
    with serving(tmp_path, ":echo", prefix=limited) as server, ExitStack() as silent:
        host, port = server.address.split(":")
        for _ in range(300):
            silent.enter_context(socket.create_connection((host, int(port))))
        assert_serves(server)
        assert "open files" not in server.log.read_text()


def test_addresses_share_the_queue(tmp_path):
    def send(mark, source):
        return sent.enter_context(server.sending("noted", {"x": ONES, "mark": mark}, source=source))

    with serving(tmp_path, ":held", ":noted", "--max-queue", 4) as server, ExitStack() as sent:
        sent.enter_context(server.sending("held", {"x": ONES}))
        wait_until((tmp_path / "waiting").exists)
        greedy = []
        for mark in range(4):
            greedy.append(send(mark, "127.0.0.1"))
            server.await_in_flight(2 + mark)
        reply_on(send(4, "127.0.0.1")).assert_refused(503, "queue is full")
        modest = []
        for mark in (10, 11):
            modest.append(send(mark, "127.0.0.2"))
            reply_on(greedy.pop()).assert_refused(503, "queue is full")
        reply_on(send(12, "127.0.0.2")).assert_refused(503, "queue is full")
        (tmp_path / "released").touch()
        assert [reply_on(each).status for each in greedy + modest] == [200] * 4
        assert (tmp_path / "order").read_text().split() == ["10", "0", "11", "1"]
        assert server.metric("fusegl_requests_in_flight") == 0


STARTS_PROCESSES = """
import multiprocessing, os, subprocess, sys
POOL = multiprocessing.get_context("fork").Pool(1)
HELPER = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
def crash(x): os._exit(7)
def echo(x): return x
"""


def test_a_models_own_processes_end_with_its_worker(tmp_path):
    (tmp_path / "m.py").write_text(STARTS_PROCESSES)
    with serving(tmp_path, "m.py:crash", "m.py:echo", FUSEGL_STRICT="0") as server:

        def started_by_models():
            workers = psutil.Process(server.process.pid).children()
            pids = [each.pid for worker in workers for each in worker.children()]
            assert len(pids) == 4
            return pids

        pids = started_by_models()
        server.infer("crash", {"x": ONES}).assert_refused(500, "in the server's log")
        assert_serves(server)
        wait_until(lambda: all(map(has_ended, pids)))
        pids = started_by_models()
        server.process.kill()
        wait_until(lambda: all(map(has_ended, pids)))
