"""The benchmark. Every ratio comes from one run, and every result is checked against NumPy's."""

import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from functools import partial
from typing import Any

import numpy as np

import fusegl
from benchmarks.measure import (
    agrees,
    bare_dispatch_times,
    best_times,
    finish,
    geometric_mean,
    print_table,
)
from benchmarks.peers import MAKERS
from benchmarks.workloads import ELEMENTWISE, add_elu_sigmoid, normal

wrong: list[str] = []


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def checked(label: str, call: Any, want: Any) -> Any:
    if not agrees(call(), want):
        wrong.append(label)
    return call


def compare() -> None:
    columns = [*MAKERS, *([] if fusegl.get_device().software else ["resident"])]
    rows, speedups = [], {column: [] for column in columns}
    for name, (function, make, most) in ELEMENTWISE.items():
        args = make()
        want = function(*args)
        calls = {tool: partial(made, *args) for tool, maker in MAKERS.items() if (made := maker(function))}
        if "resident" in columns:
            resident = partial(fusegl.jit(function), *map(fusegl.to_device, args))
            calls["resident"] = lambda resident=resident: (resident(), finish())[0]
        times = best_times(
            {tool: checked(f"{name} by {tool}", call, want) for tool, call in calls.items()}, 8
        )
        for tool, seconds in times.items():
            speedups[tool].append(times["NumPy"] / seconds)
        kernels = len(fusegl.jit(function).lower(*args).kernels)
        cells = [f"{times[tool] * 1e3:.1f} ({speedups[tool][-1]:.1f}x)" for tool in columns]
        rows.append(
            [name, *cells, str(kernels), f"4x: {verdict(speedups['fusegl'][-1] >= 4 and kernels <= most)}"]
        )
    means = {tool: geometric_mean(values) for tool, values in speedups.items()}
    rows.append(
        [
            "geometric mean",
            *(f"{mean:.1f}x" for mean in means.values()),
            "",
            f"6x: {verdict(means['fusegl'] >= 6)}",
        ]
    )
    print_table(
        "Milliseconds, NumPy in and out (speed-up over NumPy)", ["", *columns, "kernels", "target"], rows
    )


def resized(args: tuple[np.ndarray, ...], how: str) -> list[np.ndarray]:
    """The large arguments with odd extents, or ten times as long."""
    if how == "odd":
        return [arg[(slice(3, None),) * min(arg.ndim, 2)].copy() if arg.size > 3 else arg for arg in args]
    return [np.concatenate([arg] * 10) if arg.size > 3 else arg for arg in args]


def scale() -> None:
    rows = []
    for name, (function, make, _) in ELEMENTWISE.items():
        jitted, args = fusegl.jit(function), make()
        sizes = {"base": args, "odd": resized(args, "odd"), "tenfold": resized(args, "tenfold")}
        calls = {
            how: checked(f"{name}, {how}", partial(jitted, *each), function(*each))
            for how, each in sizes.items()
        }
        # Equally long samples, or the short ones alone would fit into a machine's quiet moments.
        counts = {"base": 10, "odd": 10, "tenfold": 1}
        times = best_times(
            {how: partial(timeit.timeit, calls[how], number=counts[how]) for how in calls}, 8, 1
        )
        each = {how: seconds / counts[how] / sizes[how][0].size for how, seconds in times.items()}
        ratios = [each[how] / each["base"] for how in ("odd", "tenfold")]
        shaders = {kernel.source for args in sizes.values() for kernel in jitted.lower(*args).kernels}
        cells = [f"{each['base'] * 1e9:.2f}", *(f"{ratio:.2f}" for ratio in ratios), str(len(shaders))]
        rows.append(
            [name, *cells, f"{peak_memory(calls['base']):.2f}", f"1.25: {verdict(max(ratios) <= 1.25)}"]
        )
    head = ["", "ns per element", "odd size", "10x size", "shaders", "memory / outputs", "target"]
    print_table("fusegl at other sizes (time per element, relative)", head, rows)


def peak_memory(call: Any) -> float:
    """Host memory allocated by one call with an empty pool, as a multiple of its results' size."""
    fusegl.get_device()._memory.pool.idle.clear()
    tracemalloc.start()
    results = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / np.asarray(results).nbytes


def first_call_time(tool: str, name: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        caches = ("MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR")
        command = [sys.executable, "-m", "benchmarks.first_call", tool, name]
        done = subprocess.run(
            command, env=os.environ | dict.fromkeys(caches, empty), capture_output=True, check=True
        )
    return float(done.stdout)


def first_calls() -> None:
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


def overhead() -> None:
    args = normal(0, 16), normal(1, 16)
    call = checked("16 elements", partial(fusegl.jit(add_elu_sigmoid), *args), add_elu_sigmoid(*args))
    rounds = [(timeit.repeat(call, number=1, repeat=500), bare_dispatch_times(500)) for _ in range(10)]
    rows = []
    for label, statistic in (("median", np.median), ("best", np.min)):
        warm, bare = statistic(rounds, axis=(0, 2)) * 1e6
        rows.append(
            [label, f"{warm:.0f}", f"{bare:.0f}", f"{warm / bare:.1f}", f"6: {verdict(warm <= 6 * bare)}"]
        )
    print_table(
        "Microseconds for a warm call on 16 elements",
        ["", "fusegl", "bare dispatch", "ratio", "target"],
        rows,
    )


SECTIONS = {section.__name__: section for section in (compare, scale, overhead, first_calls)}


def main() -> None:
    """Runs the sections named on the command line, or all of them."""
    device = fusegl.get_device()
    print(f"{device.renderer}, OpenGL {device.version}, {os.cpu_count()} CPU cores, NumPy {np.__version__}")
    print("The targets are set for llvmpipe.")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
    if wrong:
        sys.exit(f"\nWRONG RESULTS: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
