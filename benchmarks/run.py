"""The benchmark. Every ratio comes from one run, and every result is checked against NumPy's."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

import fusegl
from benchmarks import models, networks
from benchmarks.measure import (
    agrees,
    bare_dispatch_times,
    best_times,
    finished,
    geometric_mean,
    print_table,
)
from benchmarks.peers import MAKERS
from benchmarks.programs import ODD_SHARE, PROGRAMS, TARGETS, heat_inplace, odd
from benchmarks.workloads import ELEMENTWISE, MATMUL, WORKLOADS, add_elu_sigmoid, mandelbrot, normal
from examples.char_rnn import generate

wrong: list[str] = []


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def checked(label: str, call: Any, want: Any) -> Any:
    if not agrees(call(), want):
        wrong.append(label)
    return call


def columns() -> list[str]:
    return [*MAKERS, *([] if fusegl.get_device().software else ["resident"])]


def race(name: str, function: Any, args: Any, tools: list[str], rounds: int = 8) -> dict[str, float]:
    """Each tool's best time. Each gets its own arguments, as the function may write to them."""
    want = function(*deepcopy(args))
    calls = {}
    for tool in tools:
        if tool == "resident":
            call = partial(finished, fusegl.jit(function), *map(fusegl.to_device, args))
        elif made := MAKERS[tool](function):
            call = partial(made, *deepcopy(args))
        else:
            continue
        calls[tool] = checked(f"{name} by {tool}", call, want)
    return best_times(calls, rounds)


def cell(times: dict[str, float], tool: str) -> str:
    if tool not in times:
        return "-"
    speedup = times["NumPy"] / times[tool]
    return f"{times[tool] * 1e3:.1f} ({speedup:.{2 if speedup < 2 else 1}f}x)"


def elementwise() -> None:
    rows, speedups = [], {tool: [] for tool in columns()}
    for name, (function, make, most) in ELEMENTWISE.items():
        args = make()
        times = race(name, function, args, columns())
        for tool, seconds in times.items():
            speedups[tool].append(times["NumPy"] / seconds)
        kernels = len(fusegl.jit(function).lower(*args).kernels)
        met = speedups["fusegl"][-1] >= 4 and kernels <= most
        rows.append([name, *(cell(times, tool) for tool in columns()), str(kernels), f"4x: {verdict(met)}"])
    means = {tool: geometric_mean(values) for tool, values in speedups.items()}
    target = f"6x: {verdict(means['fusegl'] >= 6)}"
    rows.append(["geometric mean", *(f"{mean:.1f}x" for mean in means.values()), "", target])
    print_table(
        "Elementwise: milliseconds (speed-up over NumPy)", ["", *columns(), "kernels", "target"], rows
    )


def whole_programs() -> None:
    tools = [tool for tool in columns() if tool not in ("numexpr", "fuse=False")]
    rows = []
    for name, (function, make, most) in PROGRAMS.items():
        args = make()
        # JAX can't write to an array, and torch.compile takes minutes to unroll the loop.
        able = [tool for tool in tools if name != "heat" or tool not in ("jax.jit", "torch.compile")]
        rounds = 4 if name in ("heat", "nbody") else 12
        times, odd_times = (
            race(name, function, args, able, rounds),
            race(name, function, odd(args), tools[:2], rounds),
        )
        kernels = len(fusegl.jit(function).lower(*args).kernels)
        target = ""
        if name in TARGETS:
            speedup, odd_speedup = (each["NumPy"] / each["fusegl"] for each in (times, odd_times))
            target = f"{TARGETS[name]}x: {verdict(speedup >= TARGETS[name] and kernels <= most)}"
            target += f"; odd: {verdict(odd_speedup >= ODD_SHARE * TARGETS[name])}"
        rows.append(
            [name, *(cell(times, tool) for tool in tools), cell(odd_times, "fusegl"), str(kernels), target]
        )
    head = ["", *tools, "fusegl, odd sizes", "kernels", "target"]
    print_table("Whole programs: milliseconds (speed-up over NumPy)", head, rows)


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


def loops_and_layers() -> None:
    def kernels(function: Any, *args: Any) -> int:
        return len(fusegl.jit(function).lower(*args).kernels)

    def row(name: str, times: dict[str, float], count: int, target: str, met: bool) -> list[str]:
        return [name, cell(times, "NumPy"), cell(times, "fusegl"), str(count), f"{target}: {verdict(met)}"]

    args = networks.plane()
    ours = checked("mandelbrot", partial(fusegl.jit(networks.mandelbrot), *args), mandelbrot(*args))
    times = best_times({"NumPy": partial(mandelbrot, *args), "fusegl": ours}, 3, 1)
    rows = [
        row(
            "mandelbrot",
            times,
            kernels(networks.mandelbrot, *args),
            "15x",
            times["NumPy"] >= 15 * times["fusegl"],
        )
    ]
    for batch in (1, 32):
        args = networks.lstm_inputs(batch)
        times, count = (
            race("lstm", networks.lstm_step, args, ["NumPy", "fusegl"]),
            kernels(networks.lstm_step, *args),
        )
        rows.append(row(f"LSTM step, batch {batch}", times, count, "1 kernel", count == 1))
    args = generate.arguments(generate.load(), "A", 999, 0.7, 0)
    write = generate.write.__wrapped__
    count = sum(len(kernel._program.dispatches) for kernel in generate.write.lower(*args).kernels)
    times = race("char-RNN", write, args, ["NumPy", "fusegl"], 2)
    rows.append(row("1,000 characters", times, count, "4 dispatches each", count <= 4))
    print_table(
        "Loops: milliseconds (speed-up over NumPy)", ["", "NumPy", "fusegl", "kernels", "target"], rows
    )

    function, make, _ = MATMUL["dense_relu"]
    calls, flops = {"matmul": partial(fusegl.jit(function), *make())}, {"matmul": 2 * 1024**3}
    for batch in (1, 8):
        args, name = networks.convolution_inputs(batch), f"convolution, batch {batch}"
        call = checked(name, partial(fusegl.jit(networks.convolution), *args), networks.convolution(*args))
        # Samples as long as the matmul's, so that a quiet moment favours neither.
        calls[name], flops[name] = partial(timeit.timeit, call, number=8 // batch), 8 * 2 * 9 * (64 * 56) ** 2
    rates = {name: flops[name] / seconds / 1e9 for name, seconds in best_times(calls, 10, 2).items()}
    shares = {name: rate / rates["matmul"] for name, rate in rates.items()}
    rows = [
        [
            name,
            f"{rate:.1f}",
            f"{shares[name]:.2f}",
            f"0.7: {verdict(shares[name] >= 0.7)}" * (name != "matmul"),
        ]
        for name, rate in rates.items()
    ]
    print_table("A 3x3 convolution of 64 channels at 56x56", ["", "GFLOP/s", "of matmul", "target"], rows)


def fragment_shaders() -> None:
    devices = {shaders: fusegl.get_device(shaders=shaders) for shaders in ("compute", "fragment")}
    rows = []
    for name, (function, make, _) in WORKLOADS.items():
        args, jitted, most = make(), fusegl.jit(function), 2 if name in ELEMENTWISE else 4
        want, calls = function(*args), {}
        for shaders, device in devices.items():
            resident = [fusegl.to_device(arg, device) for arg in args]
            calls[shaders] = checked(
                f"{name} by {shaders} shaders", partial(finished, jitted, *resident), want
            )
        compute, fragment = best_times(calls, 8).values()
        cells = f"{compute * 1e3:.1f}", f"{fragment * 1e3:.1f}", f"{fragment / compute:.2f}"
        kernels = len(jitted.lower(*resident).kernels)
        rows.append([name, *cells, str(kernels), f"{most}: {verdict(fragment <= most * compute)}"])
    print_table("Milliseconds on resident data", ["", *devices, "ratio", "kernels", "target"], rows)


def onnx_models() -> None:
    rows = []
    for name, (make, most_dispatches, most_shaders) in models.MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            path, inputs = make(folder)
            model, options = fusegl.onnx.load(path), onnxruntime.SessionOptions()
            # Its idle threads would otherwise spin through our turn.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        theirs = partial(session.run, None, inputs)
        start = time.perf_counter()
        ours = checked(
            name, lambda model=model, inputs=inputs: tuple(model(**inputs).values()), tuple(theirs())
        )
        first = time.perf_counter() - start
        times = best_times({"onnxruntime": theirs, "fusegl": ours}, 8, 2)
        ratio, (dispatches, shaders) = (
            times["fusegl"] / times["onnxruntime"],
            models.counts(model.lower(**inputs)),
        )
        cells = (
            *(f"{seconds * 1e3:.0f}" for seconds in times.values()),
            f"{ratio:.1f}",
            str(dispatches),
            str(shaders),
        )
        is_compact = dispatches <= most_dispatches and shaders <= most_shaders
        targets = f"7: {verdict(ratio <= 7)}; counts: {verdict(is_compact)}"
        rows.append([name, *cells, f"{first:.1f}", targets])
    head = ["", "onnxruntime", "fusegl", "ratio", "dispatches", "shaders", "first call, s", "target"]
    print_table("ONNX models: milliseconds", head, rows)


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
    loop = checked(
        "rotate", partial(fusegl.jit(networks.rotate), args[0], 500), networks.rotate(args[0], 500)
    )
    rounds = [
        (
            timeit.repeat(call, number=1, repeat=500),
            bare_dispatch_times(500),
            timeit.timeit(loop, number=1) / 500,
        )
        for _ in range(20)
    ]
    warm, bare, looped = (np.array(each) * 1e6 for each in zip(*rounds, strict=True))
    rows = []
    for label, statistic in (("median", np.median), ("best", np.min)):
        # A loop's passes can only be timed together, so the bare dispatches are averaged alike.
        pairs = ("a warm call", warm, bare, 6), ("a pass of a loop", looped, bare.mean(1), 2)
        for name, ours, theirs, most in pairs:
            ours, theirs = statistic(ours), statistic(theirs)
            target = f"{most}: {verdict(ours <= most * theirs)}"
            rows.append([f"{name}, {label}", f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}", target])
    print_table(
        "Microseconds for one kernel on 16 elements", ["", "fusegl", "bare dispatch", "ratio", "target"], rows
    )


SECTIONS = {
    section.__name__: section
    for section in (
        elementwise,
        whole_programs,
        scale,
        long_loops,
        loops_and_layers,
        fragment_shaders,
        onnx_models,
        overhead,
        first_calls,
    )
}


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
