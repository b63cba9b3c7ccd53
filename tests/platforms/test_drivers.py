"""The suite on other drivers than the system's. `make mesa26 angle shims` installs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fusegl.limits import BUSY
from tools import gpu_table

pytestmark = pytest.mark.system_driver

ROOT = Path(__file__).parents[2]
GPUS = {"navi21": "6800", "renoir": "renoir", "tgl": "TGL", "skl": "SKL", "hsw": "HSW", "162": "NV162"}


def on(driver, *command, **variables):
    run = ROOT / f".venv/drivers/{driver}/run"
    assert run.exists(), f"run `make {driver}`"
    environment = os.environ | variables
    return subprocess.run([run, *command], cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("driver", "words"), [("mesa26", "Mesa 26"), ("angle", "ANGLE")])
def test_the_recipe_gives_that_driver(driver, words):
    printed = on(driver, sys.executable, "-m", "fusegl", "devices").stdout
    assert words in printed
    assert "compute shaders" in printed
    assert "flushes subnormals" in printed


@pytest.mark.slow
@pytest.mark.parametrize("gpu", GPUS)
def test_a_real_compiler_takes_every_workload_in_under_10_seconds(gpu):
    done = on("shims", gpu, sys.executable, "-m", "tools.compile_workloads", MESA_SHADER_CACHE_DISABLE="true")
    assert done.returncode == 0, done.stderr[-3000:]
    assert "fail" not in done.stderr.lower()  # nouveau says so nowhere else
    report = json.loads(done.stdout)
    assert GPUS[gpu] in report["renderer"]
    assert report["float64"] == (gpu != "tgl")
    assert max(report["seconds"].values()) < 10, report


@pytest.mark.slow
@pytest.mark.parametrize("gpu", gpu_table.GPUS)
def test_every_workload_fills_a_gpu_and_spills_nothing(gpu):
    for name, kernels in gpu_table.measure(gpu)["workloads"].items():
        assert kernels[0]["invocations"] >= BUSY, name
        assert not any(kernel["spills"] for kernel in kernels), name


@pytest.mark.slow
def test_a_gpu_that_runs_no_shader_is_passed_over():
    printed = on("shims", "162", sys.executable, "-m", "fusegl", "devices").stdout
    assert "egl:0  failed: the driver of NV162 accepted a shader but doesn't run it" in printed
    assert "egl:1  llvmpipe" in printed
