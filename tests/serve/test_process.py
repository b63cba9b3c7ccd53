"""The server's start, token, queue and end."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusegl
from fusegl.cli import main
from fusegl.cli.options import parse
from tests.helpers import assert_same, normal, run_python
from tests.onnx.test_models import dense, save
from tests.serve import served
from tests.serve.serving import FUNCTIONS, command, encoded, environment, reply_on, serving, wait_until

ONES = np.ones(3, np.float32)
SLOW_TO_LOAD = f"""
import runpy
functions = runpy.run_path({str(FUNCTIONS)!r})
functions["wait_for_release"]()
echo = functions["echo"]
"""


def test_the_token_and_readiness(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_TO_LOAD)
    token = {"Authorization": "Bearer sesame"}
    with serving(tmp_path, "slow.py:echo", "--report", ready=False, FUSEGL_TOKEN="sesame\n") as server:
        wait_until((tmp_path / "waiting").exists)
        assert server.ask("/v2/health/live").status == 200
        server.ask("/v2/health/ready").assert_refused(503, "loading")
        server.ask("/v2/models/echo/infer", b"{}", token).assert_refused(503, "loading")
        (tmp_path / "released").touch()
        wait_until(lambda: server.ask("/v2/health/ready").status == 200)
        body, headers = encoded({"x": ONES})
        assert server.ask("/v2/models/echo/infer", body, headers | token).status == 200
        server.ask("/v2/models/echo/infer", body, headers).assert_refused(401, "token")
        for path in ("/v2", "/metrics", *(f"/v2/models/echo{end}" for end in ("", "/ready", "/report"))):
            assert server.ask(path, headers=token).status == 200
            for wrong in ("", "Bearer", "Bearer sesam", "Basic sesame", "sesame", "Bearer é"):
                reply = server.ask(path, headers={"Authorization": wrong})
                assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        foreign = {"Host": "10.1.2.3:8000", "Origin": "https://example.com"}
        assert server.ask("/v2/health/ready", headers=foreign).status == 200
        assert server.ask("/v2", headers=foreign | token).status == 200
        with server.sending("echo", {"x": ONES}, held_back=1):
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(60) == 130


def test_sigterm_while_loading(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_TO_LOAD)
    with serving(tmp_path, "slow.py:echo", ready=False) as server:
        wait_until((tmp_path / "waiting").exists)
        server.process.terminate()
        assert (server.process.wait(60), server.log.read_text()) == (0, "")


def test_a_long_call_a_full_queue_and_sigterm(tmp_path):
    def is_closed():
        try:
            server.ask("/v2/health/live")
        except ConnectionError:
            return True
        return False

    with ThreadPoolExecutor() as pool, serving(tmp_path, ":held", ":both", "--max-queue", 2) as server:
        running = pool.submit(server.infer, "held", {"x": ONES})
        wait_until((tmp_path / "waiting").exists)
        assert server.ask("/v2/health/ready").status == 200
        server.infer("both", {"y": ONES}).assert_refused(400, "no input 'y'")
        waiting = pool.submit(server.infer, "both", {"x": ONES})
        with server.sending("both", {"x": ONES}):
            server.await_in_flight(3)
            server.infer("both", {"x": ONES}).assert_refused(503, "queue is full")
        server.await_in_flight(2)
        with server.sending("both", {"x": ONES}, held_back=1) as uploading:
            assert server.metric("fusegl_requests_in_flight") == 2
            server.process.terminate()
            wait_until(is_closed)
            uploading.send(ONES.tobytes()[-1:])
            (tmp_path / "released").touch()
            for reply in (running.result(), waiting.result(), reply_on(uploading)):
                assert_same(reply.outputs["output0"], ONES + 1)
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log.read_text()


def test_failures_at_the_start(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(b"\x08")
    (tmp_path / "crash.py").write_text("import os; os._exit(7)")
    cases = {(":echo", "cut.onnx"): "can't load cut.onnx", (":echo", "--device", "egl:99"): "egl:99"}
    cases["crash.py:f",] = "ended with status 7"
    if fusegl.get_device().software:
        cases[":echo", "--require-gpu"] = "software renderer"
    for words, cause in cases.items():
        options = {"cwd": tmp_path, "env": environment(), "capture_output": True, "text": True, "timeout": 60}
        done = subprocess.run(command(*words), **options)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, line[:7]) == (1, "error: ")
        assert cause in line and "ready" not in done.stdout


def test_mistakes_before_the_start(capsys, monkeypatch):
    def error(*words):
        assert main(["serve", *words]) == 1
        return capsys.readouterr().err

    assert "both be named 'f'" in error("a.py:net.f", "b/f.onnx")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in error("a.py:f", "--port", str(taken.getsockname()[1]))
    monkeypatch.delenv("FUSEGL_TOKEN", raising=False)
    assert "set FUSEGL_TOKEN, or pass --no-token" in error("a.py:f", "--host", "0.0.0.0", "--port", "0")
    monkeypatch.setenv("FUSEGL_TOKEN", "")
    assert "FUSEGL_TOKEN is empty" in error("a.py:f")


def test_the_worker_does_not_run_the_calling_script_again(tmp_path):
    script = tmp_path / "start.py"
    script.write_text("from fusegl.cli import main; print('once'); main(['serve', 'a.py:f', '--port', '0'])")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert done.stdout.count("once") == 1 and "can't read a.py" in done.stderr


def test_without_the_extra():
    code = "import sys; sys.modules['uvicorn'] = None; from fusegl.cli import main; main(['serve', 'a.py:f'])"
    assert 'needs the extra "serve"' in run_python(code)


def test_flags(capsys):
    options = parse(["serve", "a.onnx", "--max-body", "1000", "--max-memory", "1.5g"])
    assert (options.max_body, options.max_memory, options.port) == (1000, 3 << 29, 8000)
    assert (options.timeout, parse(["serve", "a.onnx", "--timeout", ".5"]).timeout) == (60, 0.5)
    for flag in ("--max-body=0", "--max-memory=lots", "--max-queue=-1", "--port=65536", "--timeout=0"):
        with pytest.raises(SystemExit, match="2"):
            parse(["serve", "a.onnx", flag])
        assert flag.partition("=")[0] in capsys.readouterr().err


@pytest.mark.slow
def test_a_stalled_upload_ends(tmp_path):
    with serving(tmp_path, ":echo", "--max-queue", 0) as server, server.connect() as stalled:
        stalled.request("POST", "/v2/models/echo/infer", b"{", {"Content-Length": 2})
        reply_on(stalled).assert_refused(408, "30 seconds")
        assert server.infer("echo", {"x": ONES}).status == 200


@pytest.mark.slow
def test_load(tmp_path):
    """32 clients and 20,000 requests, of which one in five is bad."""

    def exchange(connection, random):
        def ask(model, inputs, cut=0):
            body, headers = encoded(inputs, binary, id=name)
            connection.request("POST", f"/v2/models/{model}/infer", body[: len(body) - cut], headers)
            return reply_on(connection)

        name, kind = str(random.random()), random.integers(20)
        rows = random.choice([0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 500, 2000])
        binary = bool(rows > 100 or random.integers(2))
        x, y = random.standard_normal((2, rows, 40), np.float32)
        if kind == 0:
            ask("dense", {"x": x}, cut=1).assert_refused(400, "")
        elif kind == 1:
            ask("dense", {"x": x.astype(float)}).assert_refused(400, "wrong dtype")
        elif kind == 2:
            ask("affine", {"x": x, "y": ONES}).assert_refused(400, "broadcast")
        elif kind == 3:
            ask("outer", {"x": normal(4000)}).assert_refused(413, "--max-memory")
        else:
            model, inputs = ("dense", {"x": x}) if kind % 2 else ("affine", {"x": x, "y": y})
            reply, want = ask(model, inputs), (dense if kind % 2 else served.affine)(**inputs)
            assert_same(reply.outputs, {key: np.asarray(each) for key, each in want.items()}, 1e-4, 1e-3)
            assert reply.json["id"] == name

    def client(seed):
        random = np.random.default_rng(seed)
        with server.connect() as connection:
            return len([exchange(connection, random) for _ in range(125)])

    words = save(tmp_path / "dense.onnx"), ":affine", ":outer", "--max-memory", "16M"
    with ThreadPoolExecutor(32) as pool, serving(tmp_path, *words) as server:
        answered, resident = 0, []
        for first in range(0, 160, 32):
            answered += sum(pool.map(client, range(first, first + 32)))
            resident.append(server.metric("process_resident_memory_bytes") / 1e6)
        print("MB resident after each 4,000:", resident)
        assert answered == 20_000
        assert max(resident) - resident[0] < 20, resident
