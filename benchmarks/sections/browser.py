"""Exported functions beside TensorFlow.js's WebGL backend, in one Chromium. `make tfjs` fetches the peer."""

import gzip
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fusegl
from benchmarks.measure import geometric_mean, print_table
from benchmarks.races import verdict, wrong
from benchmarks.workloads import WORKLOADS
from fusegl.web.interface import typed_array
from tools.screenshot import chromium
from tools.site import site

NAMES = "add_elu_sigmoid", "softmax", "photo_grade"
TOOLS = "fusegl", "with flush_to_zero", "TensorFlow.js"
SPEEDUP, SMALLER = 2, 20
_PEER = Path(__file__).parents[2] / ".venv/tfjs"


def download(path: Path) -> int:
    return len(gzip.compress(path.read_bytes()))


def described(array: np.ndarray, path: Path) -> dict[str, Any]:
    array.tofile(path)
    return {"file": path.name, "type": typed_array(array.dtype.name), "shape": array.shape}


def race(page: Any, folder: Path, name: str) -> tuple[list[float], str]:
    """Each tool's milliseconds, and the renderer."""
    function, make, _ = WORKLOADS[name]
    args = make()
    want = function(*args)
    fusegl.export(function, folder / f"{name}.js", *args)
    fusegl.export(fusegl.jit(function, flush_to_zero=True), folder / f"{name}.flushing.js", *args)
    given = [described(each, folder / f"{name}.{i}") for i, each in enumerate(args)]
    task = {"name": name, "args": given, "result": described(want, folder / f"{name}.result"), "rounds": 12}
    outcome = page.evaluate("async (task) => (await import('./browser.js')).race(task)", task)
    tolerance = 1 if want.dtype == np.uint8 else 1e-4 * abs(want).max()
    found = dict(zip(TOOLS, outcome["found"], strict=True))
    wrong.extend(f"{tool} of {name}" for tool, each in found.items() if not each["error"] <= tolerance)
    return [each["time"] for each in found.values()], outcome["renderer"]


def run() -> None:
    if not _PEER.is_dir():
        print("\nThe browser's figures need TensorFlow.js: run `make tfjs`.")
        return
    whole = download(_PEER / "tf.min.js")
    parts = download(_PEER / "tf-core.min.js") + download(_PEER / "tf-backend-webgl.min.js")
    rows, speedups, sizes = [], [], []
    with tempfile.TemporaryDirectory() as name, chromium() as browser, site(browser, Path(name)) as page:
        folder = Path(name)
        shutil.copy(Path(__file__).parents[1] / "browser.js", folder)
        page.add_script_tag(path=_PEER / "tf.min.js")
        for name in NAMES:
            (ours, flushing, theirs), renderer = race(page, folder, name)
            speedups.append(theirs / ours)
            sizes.append(download(folder / f"{name}.js"))
            times = (f"{each:.0f}" for each in (ours, flushing, theirs))
            rows.append([name, *times, f"{speedups[-1]:.2f}x", f"{sizes[-1] / 1e3:.1f}"])
        title = f"Chromium {browser.version}, on {renderer}: milliseconds"
    print_table(title, ["", *TOOLS, "speed-up", "module, kB gzipped"], rows)
    speedup, size = geometric_mean(speedups), geometric_mean(sizes)
    rows = [
        ["speed-up", f"{speedup:.2f}x", f"{SPEEDUP}x: {verdict(speedup >= SPEEDUP)}"],
        [
            f"tf.min.js, {whole / 1e3:.0f} kB",
            f"{whole / size:.1f}x",
            f"{SMALLER}x: {verdict(whole / size >= SMALLER)}",
        ],
        [f"its core and WebGL backend alone, {parts / 1e3:.0f} kB", f"{parts / size:.1f}x", ""],
    ]
    print_table("As a geometric mean", ["", "", "target"], rows)
