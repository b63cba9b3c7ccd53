"""The demo, the examples in the docs, and the package as it is installed."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fusegl
from benchmarks import chart
from tests.helpers import run_python
from tools import supported

ROOT = Path(__file__).parents[2]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()
]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def demo(*args, cwd):
    return run(sys.executable, ROOT / "examples/grade_photo.py", *args, cwd=cwd)


def graded(folder):
    with Image.open(folder / "graded.png") as picture:
        return np.asarray(picture)


def test_the_table_of_functions_is_current():
    assert supported.table() in supported.PAGE.read_text(), "run `python -m tools.supported`"


def test_demo(tmp_path):
    done = demo(cwd=tmp_path)
    assert re.search(r"kernels +1\ndifference +at most [01] of 255", done.stdout), done.stderr
    assert fusegl.get_device().renderer in done.stdout
    assert graded(tmp_path).shape == (512, 512, 3)


def test_demo_on_a_users_files(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # taken with the camera on its side
    Image.new("CMYK", (7, 5)).save(tmp_path / "turned.jpg", exif=exif)
    assert demo("turned.jpg", cwd=tmp_path).returncode == 0
    assert graded(tmp_path).shape == (7, 5, 3)
    Image.fromarray(np.full((3, 3), 10_000, np.uint16)).save(tmp_path / "deep.png")
    assert demo("deep.png", cwd=tmp_path).returncode == 0
    assert graded(tmp_path).max() < 100
    failed = demo("missing.jpg", cwd=tmp_path)
    assert failed.returncode == 1
    assert failed.stderr.startswith("error: ")


@pytest.mark.parametrize(
    "page",  # moderngl needs desktop OpenGL
    [pytest.param(page, marks=[pytest.mark.system_driver] * (page.stem == "interop")) for page in PAGES],
    ids=lambda page: page.name,
)
def test_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # some write files
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert "finished" in run_python("\n".join([*blocks, "print('finished')"]), FUSEGL_STRICT="0")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_install_works_outside_the_checkout(how, tmp_path):
    def succeed(*command):
        done = run(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    succeed(sys.executable, "-m", "venv", "env")
    source = f"fusegl[accelerate] @ git+file://localhost{ROOT}"
    if how == "wheel":
        succeed("git", "clone", ROOT, "clone")
        succeed("env/bin/pip", "wheel", "--no-deps", "./clone")
        (source,) = tmp_path.glob("fusegl-*.whl")
    succeed("env/bin/pip", "install", source)
    assert "egl:0" in succeed("env/bin/fusegl", "devices")
    code = "import numpy as np, fusegl; print(fusegl.jit(np.exp)(np.zeros(2)))"
    assert "[1. 1.]" in succeed("env/bin/python", "-c", code)
    assert list(tmp_path.glob("env/lib/*/site-packages/fusegl/py.typed"))


def test_the_device_report(tmp_path):
    path = tmp_path / "report.md"
    done = run(sys.executable, "-m", "benchmarks.report", "overhead", "--sample=400", "-o", path, cwd=ROOT)
    report = path.read_text()
    assert done.returncode == 0, report
    for part in ("Format version: 1", fusegl.get_device().renderer, " passed", "a warm call", "was right"):
        assert part in report


@pytest.mark.system_driver
def test_the_device_report_says_why_no_device_opens(tmp_path, monkeypatch):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "/nonexistent.json")
    monkeypatch.delenv("DISPLAY", raising=False)
    done = run(sys.executable, "-m", "benchmarks.report", "-o", tmp_path / "report.md", cwd=ROOT)
    assert (done.returncode, done.stderr) == (1, "failed: Devices\n")
    assert "## Devices: FAILED" in (tmp_path / "report.md").read_text()


def test_the_chart(tmp_path):
    times = {"first": {"NumPy": 8, "fusegl": 1}, "second": {"NumPy": 1, "fusegl": 2}}
    chart.draw(times, list(times), ["fusegl"], str(tmp_path / "chart.svg"))
    assert {"first", "8.0", "0.50", "2.0"} <= set(
        re.findall(">([^<]+)</text>", (tmp_path / "chart.svg").read_text())
    )


@pytest.mark.slow
def test_the_darkroom(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(150, 201, 3), dtype=np.uint8)).save(
        tmp_path / "a.png"
    )
    done = run(sys.executable, ROOT / "examples/darkroom.py", "a.png", cwd=tmp_path)
    shares = re.findall(r"([\d.]+)% of the values differ", done.stdout)
    assert len(shares) == 4 and max(map(float, shares)) < 0.1, done.stdout + done.stderr
    with Image.open(tmp_path / "darkroom.png") as sheet:
        assert sheet.size == (4 * 201, 150)


@pytest.mark.slow
def test_a_wave_speed_map_is_recovered(tmp_path):
    done = run(sys.executable, ROOT / "examples/invert_waves.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"leave (\d+)% of the error", done.stdout)[1]) < 30
    assert (tmp_path / "waves.png").exists()


@pytest.mark.slow
def test_a_network_learns_the_digits(tmp_path):
    done = run(sys.executable, ROOT / "examples/train_digits.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"([\d.]+)% of 450 held-out", done.stdout)[1]) >= 95


def test_scipy_is_never_imported():
    code = """
        import sys, numpy as np, fusegl
        fusegl.jit(lambda x: np.linalg.inv(np.fft.fft2(x) + np.eye(2)))(np.ones((2, 2), np.float32))
        print("scipy" in sys.modules)
    """
    assert run_python(code).startswith("False")
