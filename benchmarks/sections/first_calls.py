"""The time to trace and compile."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import fusegl
from benchmarks.measure import print_table
from benchmarks.peers import MAKERS
from benchmarks.programs import heat_inplace
from benchmarks.races import verdict
from benchmarks.workloads import ELEMENTWISE, normal


def run() -> None:
    beside_the_peers()
    long_loops()


def first_call_time(tool: str, name: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        caches = ("MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR")
        command = [sys.executable, "-m", "benchmarks.first_call", tool, name]
        done = subprocess.run(
            command, env=os.environ | dict.fromkeys(caches, empty), capture_output=True, check=True
        )
    return float(done.stdout)


def beside_the_peers() -> None:
    tools = [tool for tool in ("fusegl", "jax.jit", "torch.compile") if tool in MAKERS]
    rows = []
    for name in ELEMENTWISE:
        times = {tool: first_call_time(tool, name) for tool in tools}
        ratio = times["fusegl"] / times.get("torch.compile", np.nan)
        target = f"{ratio:.2f} of torch's; 0.2: {verdict(ratio <= 0.2)}" if ratio > 0 else "needs torch"
        rows.append([name, *(f"{seconds * 1e3:.0f}" for seconds in times.values()), target])
    print_table(
        "Milliseconds for the first call, in a new process with empty caches", ["", *tools, "target"], rows
    )


def long_loops() -> None:
    def compile_time(steps: int) -> float:
        start = time.perf_counter()
        fusegl.jit(heat_inplace)(normal(0, 64, 64), steps)
        return time.perf_counter() - start

    short, long = np.min([(compile_time(100), compile_time(1000)) for _ in range(3)], axis=0)
    plan = fusegl.jit(heat_inplace).lower(normal(0, 64, 64), 1000)
    shaders = len({kernel.source for kernel in plan.kernels})
    target = f"12 and 8: {verdict(long <= 12 * short and shaders <= 8)}"
    row = [f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}", str(shaders), target]
    head = ["100 steps", "1,000 steps", "ratio", "shaders", "target"]
    print_table("Seconds for the first call of a Python loop of stencil steps", head, [row])
