"""Windows' Python, NumPy, GLFW and WGL, on the wine that `make wine` installs."""

import os
import subprocess
import textwrap
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.system_driver]

ROOT = Path(__file__).parents[2]
RUN = ROOT / ".venv/drivers/wine/run"


def python(*arguments, status=0, **variables):
    """What Windows' Python prints, on both streams."""
    assert RUN.exists(), "run `make wine`"
    ours = ("FUSEGL_", "PYTHON", "PYTEST_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    # Unlike subprocess's own timeout, this one ends the display and wine too.
    command = ["timeout", "600", RUN, "python", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == status, done.stdout[-5000:] + done.stderr[-2000:]
    return done.stdout + done.stderr


def script(code, **options):
    return python("-W", "error", "-c", textwrap.dedent(code), **options)


def test_a_sample_of_the_ops_and_cases():
    files = "tests/shaders/test_ops.py", "tests/api/test_cases.py"
    # Windows has no float wider than float64 to measure float64's error with.
    # wine's own hypot overflows beside the largest float, where the true value rounds to that float.
    chosen = "not gpu-like and not (test_accuracy and float64) and not (odd_broadcast and hypot)"
    chosen += " and not scipys"  # SciPy isn't installed there
    options = "-q", "-p", "no:cacheprovider", "-m", "not slow", "-k", chosen, "--sample=3"
    assert " passed" in python("-m", "pytest", *files, *options)


def test_frexp_of_nan_and_inf():
    script("""
        import numpy as np
        from tests.helpers import check
        assert np.frexp(np.inf)[1] == -1
        for dtype in np.float16, np.float32, np.float64:
            check(np.frexp, np.array([np.nan, np.inf, -np.inf, 0, 0.3, 12], dtype))
    """)


def test_a_device_outlives_the_thread_of_the_first_call():
    output = script("""
        import ctypes, threading, numpy as np, fusegl
        from concurrent.futures import ThreadPoolExecutor

        def works():
            return fusegl.jit(np.negative)(np.arange(3)).tolist() == [0, -1, -2]

        def on_a_new_thread(work):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(work).result()

        def has_window():
            return bool(ctypes.windll.user32.FindWindowW(None, "fusegl"))

        assert on_a_new_thread(works) and has_window() and works() and on_a_new_thread(works)
        fusegl.get_device().close()
        assert not has_window()
        assert works() and on_a_new_thread(works)
        fusegl.get_device().close()
        assert on_a_new_thread(works)

        def after_the_main_thread():
            threading.main_thread().join()
            print("still works:", works())

        threading.Thread(target=after_the_main_thread).start()
    """)
    assert "still works: True" in output


def test_an_interrupt_anywhere_leaves_the_hosts_context_current():
    script("""
        import fusegl
        from fusegl.backends import switching
        from tests.backends.interrupting import sweep
        host, ours = (fusegl.get_device(shaders=each)._driver.context for each in ("compute", "fragment"))
        sweep(ours, switching.current)
        with host:
            sweep(ours, switching.current)
    """)


def test_the_idle_server_stops_on_ctrl_c():
    code = """
        import os, signal, sys, threading, time
        from fusegl.cli import main
        from fusegl.serve import server

        def press_ctrl_c():  # Windows too delivers it on a thread of its own
            time.sleep(1)
            signal.raise_signal(signal.SIGINT)
            time.sleep(20)
            os._exit(1)

        async def load(*args, load=server._load):
            await load(*args)
            threading.Thread(target=press_ctrl_c, daemon=True).start()

        server._load = load
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.exit(main(["serve", "--port", "0", "tests/serve/served.py:echo"]))
    """
    output = script(code, status=130)
    assert "ready: echo" in output and "error: interrupted" in output


def test_the_server_stops_endless_work_and_its_worker_ends_with_it():
    script("""
        import _winapi, pathlib, tempfile, os, numpy as np
        from tests.serve.serving import serving, wait_until

        folder, x = pathlib.Path(tempfile.mkdtemp()), np.ones(3, np.float32)
        with serving(folder, ":endless", ":echo", "--timeout", 10, PYTHONPATH=os.getcwd()) as server:
            server.infer("endless", {"x": x, "way": 1}).assert_refused(504, "--timeout")
            long = np.arange(1 << 20, dtype=np.float32)
            assert (server.infer("echo", {"x": long}).outputs["output0"] == long).all()
            next(folder.glob("*.pid")).unlink()
            with server.sending("endless", {"x": x, "way": 1}):
                wait_until(lambda: any(folder.glob("*.pid")))
                worker = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(next(folder.glob("*.pid")).stem))
                server.process.kill()
                assert _winapi.WaitForSingleObject(worker, 60_000) == _winapi.WAIT_OBJECT_0
    """)


def test_the_advice_for_an_old_driver_is_for_windows():
    too_old = {"MESA_GL_VERSION_OVERRIDE": "3.0", "MESA_GLES_VERSION_OVERRIDE": "2.0"}
    output = python("-m", "fusegl", "devices", status=1, **too_old)
    assert "driver from its maker" in output and "apt-get" not in output
