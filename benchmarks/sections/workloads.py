"""The headline figures: every workload beside NumPy and the peers, with NumPy arrays in and out."""

from collections.abc import Iterable

import fusegl
from benchmarks.measure import best_times, geometric_mean, print_table
from benchmarks.peers import MAKERS
from benchmarks.programs import TARGETS
from benchmarks.races import cell, entrants, verdict
from benchmarks.workloads import (
    ELEMENTWISE,
    STRUCTURED,
    WORKLOADS,
)

MEANS = {"NumPy": 8, "jax.jit": 1.7, "torch.compile": 1.3}  # how many times as fast fusegl should be

Times = dict[str, dict[str, float]]  # by workload and tool


def measure() -> Times:
    """Each round goes through every workload, so that a long busy spell doesn't fall on one alone."""
    calls = {}
    for name, (function, make, _) in WORKLOADS.items():
        tools = [tool for tool in MAKERS if tool != "fuse=False" or name in ELEMENTWISE]
        calls |= {(name, tool): call for tool, call in entrants(name, function, make(), tools).items()}
    times: Times = {name: {} for name in WORKLOADS}
    for (name, tool), seconds in best_times(calls, rounds=20).items():
        times[name][tool] = seconds
    return times


def run(chart: str | None = None) -> None:
    times, rows = measure(), []
    for name, (function, make, most) in WORKLOADS.items():
        own, kernels = times[name], len(fusegl.jit(function).lower(*make()).kernels)
        met = own["NumPy"] >= TARGETS[name] * own["fusegl"] and kernels <= most
        rows.append(
            [name, *(cell(own, tool) for tool in MAKERS), str(kernels), f"{TARGETS[name]}x: {verdict(met)}"]
        )
    print_table("Milliseconds (speed-up over NumPy)", ["", *MAKERS, "kernels", "target"], rows)

    nine = [*ELEMENTWISE, *STRUCTURED]
    rows = [mean(f"all nine, over {tool}", times, nine, tool, target) for tool, target in MEANS.items()]
    rows.append(mean("the elementwise four, over NumPy", times, ELEMENTWISE, "NumPy", 6))
    print_table("fusegl's speed-up as a geometric mean, without dense_relu", ["", "speed-up", "target"], rows)
    if chart:
        from benchmarks.chart import draw

        draw(times, nine, [tool for tool in ("fusegl", "jax.jit", "torch.compile") if tool in MAKERS], chart)


def mean(label: str, times: Times, names: Iterable[str], tool: str, target: float) -> list[str]:
    if tool not in MAKERS:
        return [label, "-", f"{target}x: not installed"]
    speedup = geometric_mean(times[name][tool] / times[name]["fusegl"] for name in names)
    return [label, f"{speedup:.2f}x", f"{target}x: {verdict(speedup >= target)}"]
