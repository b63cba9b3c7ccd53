"""A new worker serves what the first one did, or nothing."""

import os
import shutil
import sqlite3
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from safetensors.numpy import save_file

from fusegl.serve.restarts.fingerprint import Fingerprint
from tests.helpers import assert_same
from tests.onnx.test_models import X, dense, save
from tests.serve.serving import serving

ONES = np.ones(3, np.float32)
FILES = {
    "v.py": "from parts.two import TWO\ndef edited(x): import late; return x * TWO * late.ONE",
    "parts/two.py": "TWO = 2",
    "late.py": "ONE = 1",
    "shared.py": "try: N = int(open('n.txt').read())\nexcept: N = 0",
    "a.py": "from shared import N\ndef first(x): return x * N",
    "b.py": "from shared import N\ndef second(x): return x * N",
    "c.py": "import glob\nN = int(open(max(glob.glob('*.step'))).read())\ndef newest(x): return x * N",
    "d.py": "open('log', 'a').write('.')\nN = int(open('same.txt').read())\ndef steady(x): return x * N",
    "e.py": "import os\ndef crash(x): os._exit(7)",
    "n.txt": "2",
    "1.step": "2",
    "same.txt": "2",
}


def test_a_restart_serves_what_was_loaded_at_the_start_or_nothing(tmp_path):
    def assert_after_a_crash(served, lost):
        assert server.infer("crash", {"x": ONES}).status == 500
        assert_same(server.infer("dense", {"x": X}).outputs, dense(X), 1e-5, 1e-5)
        for name in served:
            assert_same(server.infer(name, {"x": ONES}).outputs["output0"], 2 * ONES)
        for name in lost:
            server.infer(name, {"x": ONES}).assert_refused(503, "in the server's log")
            assert server.ask(f"/v2/models/{name}/ready").status == 503
        assert server.ask("/v2/health/ready").status == 200

    (folder := tmp_path / "models").mkdir()
    (folder / "parts").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    model = onnx.load(save(folder / "dense.onnx"))
    onnx.save(model, folder / "dense.onnx", save_as_external_data=True, location="data", size_threshold=1000)
    words = "v.py:edited", "a.py:first", "b:second", "c.py:newest", "d.py:steady", "dense.onnx", "e.py:crash"
    with serving(folder, *words, FUSEGL_STRICT="0") as server:
        assert server.infer("edited", {"x": ONES}).status == 200
        edits = {"v.py": "def (", "parts/two.py": "TWO = 300", "late.py": "ONE = 5", "data": "", "n.txt": "3"}
        for name, text in (edits | {"2.step": "3", "same.txt": "2"}).items():
            (folder / name).write_text(text)
        assert_after_a_crash(["edited", "steady"], ["first", "second", "newest"])
        assert "n.txt is not as it was" in server.log.read_text()
        shutil.rmtree(folder)
        assert_after_a_crash(["edited"], ["first", "second", "newest", "steady"])


# A hidden file, which is not watched, so that only the data shows the change.
READ = """
from safetensors.numpy import load_file
def read(): return load_file(DATA + "/.w.safetensors")["w"]
"""
# Each doubles its input, by data that Python itself never opens.
UNSEEN = {
    "array": "W = read()\ndef array(x): return x * W",
    "number": "N = float(read()[0])\ndef helper(): return N\ndef number(x): return x * helper()",
    "closure": "closure = (lambda w: lambda x: x * w)(read())",
    "default": "def default(x, *, w=read()): return x * w",
    "held": """
class Net:
    __slots__ = ("scale",)
    def __call__(self, x): return x * self.scale
held = Net()
held.scale = int(read()[0])
""",
    "nested": "T = {str(i): [(0, float(read()[0]))] for i in range(99)}\nnested = lambda x: x * T['7'][0][1]",
    "word": "OP = 'add' if read()[0] == 2 else 'divide'\ndef word(x): return getattr(np, OP)(x, x)",
    "chosen": "chosen = (lambda op: lambda x: op(x, x))(np.add if read()[0] == 2 else np.divide)",
    "resident": "import fusegl\nW = fusegl.to_device(read())\ndef resident(x): return x * W",
    "filled": "W = np.empty(3, 'f')\nW[:] = read()\ndef filled(x): return x * W",
    "imported": "import array_model\ndef imported(x):\n    from array_model import W\n    return x * W",
    "late": "def late(x):\n    import late_weights\n    return x * late_weights.W",
    "installed": "import vendored\ndef installed(x): return vendored.predict(x)",
    "frame": "import pandas\nF = pandas.DataFrame({'w': read()})\ndef frame(x): return x * F['w'].to_numpy()",
    "tree": """
from sklearn.tree import DecisionTreeRegressor
TREE = DecisionTreeRegressor().fit(np.eye(3), read())
def tree(x): return x * np.float32(TREE.predict(np.eye(3)))
""",
    "session": """
import onnxruntime
S = onnxruntime.InferenceSession(f"{DATA}/scale.onnx")
def session(x): return S.run(None, {"x": x})[0]
""",
    "external": """
import onnxruntime
S = onnxruntime.InferenceSession(DATA + "/external.onnx")
def external(x): return S.run(None, {"x": x})[0]
""",
    "checkpoint": """
import onnxruntime
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.add_session_config_entry("session.model_external_initializers_file_folder_path", DATA)
S = onnxruntime.InferenceSession(open(DATA + "/external.onnx", "rb").read(), OPTIONS)
def checkpoint(x): return S.run(None, {"x": x})[0]
""",
    "keyed": "K = {'w': float(read()[0]), 'n': 0}\ndef keyed(x): K['w'] += 0; return x * K['w']",
    "summed": "K = {'w': float(read()[0]), 'n': 0}\ndef summed(x): return x * sum(K.values()) + K['n']",
    "fetched": """
import onnxruntime, subprocess, sys, tempfile
PATH = tempfile.mkdtemp(dir=".") + "/fetched.onnx"
COPY = "import shutil, sys; shutil.copy(sys.argv[1] + 'e.onnx', sys.argv[2])"
subprocess.run([sys.executable, "-c", COPY, DATA + "/scal", PATH], check=True)
S = onnxruntime.InferenceSession(PATH)
def fetched(x): return S.run(None, {"x": x})[0]
""",
    "mapped": """
from safetensors import safe_open
F = safe_open(os.path.join(DATA, ".w.safetensors"), "numpy")
def mapped(x): return x * F.get_tensor("w")
""",
    "queried": """
DB = sqlite3.connect(DATA + "/w" + os.extsep + "db")
def queried(x): return x * DB.execute("select w from t").fetchone()[0]
""",
}
# Each doubles its input, and holds what differs from one process to the next.
STEADY = {
    "logged": """
import datetime, logging, tempfile, threading, time, uuid
LOG, LOCK, PID, ID = logging.getLogger("m"), threading.Lock(), os.getpid(), uuid.uuid4().hex
STARTS = time.time(), time.monotonic(), time.perf_counter_ns(), datetime.datetime.now(), time.time() + 3600
FOLDER, STAMP = tempfile.TemporaryDirectory(dir=".").name, datetime.datetime.now().isoformat()
def logged(x):
    with LOCK: LOG.debug("%s", (PID, ID, STARTS, FOLDER, STAMP))
    return x * 2
""",
    "noisy": """
import random
RNG, UNREAD = np.random.default_rng(), np.random.rand(3)
def noisy(x): return x * 2 + 0 * np.float32(RNG.random() + np.random.rand() + random.random())
""",
    "bound": """
import ctypes, functools
LIBRARY, TWICE = ctypes.pythonapi, functools.partial(np.multiply, 2)
ADDRESS = id(TWICE)
def bound(x): return TWICE(x) if LIBRARY and ADDRESS else x
""",
    "scratch": """
np.random.rand(50), np.random.rand(5000)
SMALL, LARGE = np.empty(50), np.empty(5000)
def scratch(x):
    LARGE[:3] = SMALL[:3] = x
    return np.float32(SMALL[:3] + LARGE[:3])
""",
    "timed": """
import time
class Net:
    def __init__(self):
        start = time.perf_counter()
        self.scale, self.parts = 2, {type("Part", (), {"n": n})() for n in range(9)}
        self.seconds = time.perf_counter() - start
        os.write(2, str(self.seconds).encode())
    def __call__(self, x): return x * self.scale
timed = Net()
""",
    "counted": """
import time
INFO, STATS = {"scale": 2, "load_ms": time.process_time() * 1e3}, {"seconds": 0.0}
def counted(x):
    STATS["seconds"] += time.process_time()
    return x * INFO["scale"]
counted(1)
""",
    "searched": """
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeRegressor
SEARCH = GridSearchCV(DecisionTreeRegressor(random_state=0), {"max_depth": [1]}, cv=2).fit(np.eye(4), [2] * 4)
def searched(x): return x * np.float32(SEARCH.predict(np.eye(4))[:3])
""",
    "rewritten": """
import onnxruntime
S = onnxruntime.InferenceSession(DATA + "/same.onnx")
def rewritten(x): return S.run(None, {"x": x})[0]
""",
    "edited": """
DB = sqlite3.connect(f"file:{DATA}/edited.db?mode=ro", uri=True)
DB.execute("pragma mmap_size = 1000000"), DB.execute("select * from t").fetchall()
def edited(x): return x * DB.execute("select min(w) from t").fetchone()[0]
""",
    "numbered": """
WORDS = {word: n for n, word in enumerate(set("abcdefghijklmnopqrstuvwxyz"))}
def numbered(x): return x * (len(WORDS) // 13)
""",
    "recorded": """
import tempfile
PATHS = "calls.db", tempfile.mkdtemp(dir=".") + "/calls.db", ":memory:"
DBS = [sqlite3.connect(path, isolation_level=None) for path in PATHS]
for db in DBS: db.execute("create table if not exists t (n)")
def recorded(x):
    for db in DBS: db.execute("insert into t values (1)")
    return x * 2
""",
    "noted": """
import onnxruntime
S, NOTES = onnxruntime.InferenceSession("steady.onnx"), "notes.txt"
with open("pid", "w") as file: file.write(str(os.getpid()))
def noted(x):
    with open(NOTES, "a") as file: file.write(".")
    return S.run(None, {"x": x})[0]
""",
    "warmed": """
import fusegl
MODEL = fusegl.onnx.load("steady.onnx")
@fusegl.jit
def warmed(x): return MODEL(x=x)["y"]
warmed(np.random.rand(3).astype("f")), MODEL(x=np.ones(3, "f"))
""",
}
DRAWN = "W = np.random.default_rng().random(3, 'f')\ndef drawn(x): return x * W"


def scaling(by):
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        scale (float[3] x) => (float[3] y) <float w = {{{by}}}> {{ y = Mul(x, w) }}""")


def save_with_external_data(path, by):
    model = scaling(by)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(by), "w"))
    (data := path.with_name(f"{path.stem}_weights")).unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=data.name, size_threshold=0)


def write_data(folder, by):
    save_with_external_data(folder / "external.onnx", by)
    save_with_external_data(folder / "same.onnx", 2)
    save_file({"w": by * ONES}, folder / "new")
    os.replace(folder / "new", folder / ".w.safetensors")
    onnx.save(scaling(by), folder / "scale.onnx")
    with closing(sqlite3.connect(folder / "new", isolation_level=None)) as database:
        database.execute(f"create table t as select {by} as w")
    os.replace(folder / "new", folder / "w.db")
    with closing(sqlite3.connect(folder / "edited.db", isolation_level=None)) as database:
        database.executescript(f"create table if not exists t (w); insert into t values ({by})")


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """By model: at first, after a restart, and after another with new data. Then the log."""
    folder = tmp_path_factory.mktemp("restarts")
    (data := folder / "data").mkdir()
    write_data(data, 2)
    onnx.save(scaling(2), folder / "steady.onnx")
    (folder / "notes.txt").touch()

    def write_module(path, text):
        reader = READ if "read()" in text else ""
        path.write_text(f"import numpy as np, os, sqlite3\nDATA = {str(data)!r}\n{reader}{text}")

    models = UNSEEN | STEADY | {"drawn": DRAWN, "crash": "def crash(x): os._exit(7)"}
    for name, text in models.items():
        write_module(folder / f"{name}_model.py", text)
    write_module(folder / "late_weights.py", "W = read()")
    variables = {"PYTHONUSERBASE": str(folder / "user"), "FUSEGL_STRICT": "0"}
    packages = Path(sysconfig.get_path("purelib", f"{os.name}_user", {"userbase": folder / "user"}))
    packages.mkdir(parents=True)
    write_module(packages / "vendored.py", "W = {'w': read()}\ndef predict(x): return x * W['w']")
    variables["PYTHONPATH"] = os.pathsep.join([str(packages), *sys.path])
    with serving(folder, *(f"{name}_model.py:{name}" for name in models), **variables) as server:
        names = [name for name in models if name != "crash"]
        first = {name: server.infer(name, {"x": ONES}) for name in names}
        assert server.infer("crash", {"x": ONES}).status == 500
        second = {name: server.infer(name, {"x": ONES}) for name in names}
        write_data(data, 3)
        assert server.infer("crash", {"x": ONES}).status == 500
        third = {name: server.infer(name, {"x": ONES}) for name in names}
        return {name: (first[name], second[name], third[name]) for name in names}, server.log.read_text()


def assert_doubles(reply):
    assert_same(reply.outputs["output0"], 2 * ONES)


@pytest.mark.parametrize("name", UNSEEN)
def test_data_that_has_changed_is_noticed_however_it_was_read(answers, name):
    first, unchanged, changed = answers[0][name]
    assert_doubles(first)
    assert_doubles(unchanged)
    changed.assert_refused(503, "must be restarted")


@pytest.mark.parametrize("name", STEADY)
def test_what_is_meant_to_differ_is_no_change(answers, name):
    for reply in answers[0][name]:
        assert_doubles(reply)


def test_unseeded_weights_are_noticed_and_the_log_says_what_differs(answers):
    replies, log = answers
    assert [reply.status for reply in replies["drawn"]] == [200, 503, 503]
    for what in ("drawn_model.W", "held.scale", "late_weights.W", "scale.onnx", "external_weights"):
        assert f"{what} is not as it was" in log


@pytest.mark.parametrize("data", [{7, 8}, [0, 7], [[np.float32(0), 7] for _ in range(8000)]])
def test_a_constant_that_happens_to_be_the_pid_is_no_change(data, monkeypatch):
    def digests(pid):
        monkeypatch.setattr(os, "getpid", lambda: pid)
        found = Fingerprint(lambda namespace: False)
        found.take("data", data)
        monkeypatch.undo()
        return found.digests

    first, second = digests(7), digests(99)
    assert first and first.items() <= second.items()
