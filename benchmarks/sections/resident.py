"""A GPU's targets, on data that stays there: a share of its copy bandwidth, and torch.compile's speed."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

import fusegl
from benchmarks.measure import best_times, finished, geometric_mean, print_table
from benchmarks.peers import MAKERS, queued_in_torch, torch_device
from benchmarks.programs import MEMORY_BOUND, scaled
from benchmarks.races import checked, verdict
from benchmarks.workloads import ELEMENTWISE, STRUCTURED, WORKLOADS

CALLS = 10  # are queued before each wait, which hides a GPU's latency


def run() -> None:
    bandwidth()
    beside_torch()


def queued(function: Any, args: Any) -> Any:
    resident = [fusegl.to_device(arg) for arg in args]

    def calls(*args: Any) -> Any:
        for _ in range(CALLS - 1):
            function(*args)
        return function(*args)

    return partial(finished, calls, *resident)


def judged(target: str, met: bool) -> str:
    return "only for a GPU" if fusegl.get_device().software else f"{target}: {verdict(met)}"


def bandwidth() -> None:
    rows = []
    for name in MEMORY_BOUND:
        function, make, _ = WORKLOADS[name]
        args = scaled(name, make(), 10)  # more than a GPU's cache holds
        want = function(*args)
        moved = sum(each.nbytes for each in (*args, *(want if isinstance(want, tuple) else [want])))
        calls = {
            "ours": checked(name, queued(fusegl.jit(function), args), want),
            "copy": queued(deepcopy, args[:1]),
        }
        times = best_times(calls, 4, 1)
        ours, copy = CALLS * moved / times["ours"] / 1e9, CALLS * 2 * args[0].nbytes / times["copy"] / 1e9
        rows.append(
            [name, f"{ours:.1f}", f"{copy:.1f}", f"{ours / copy:.0%}", judged("85%", ours >= 0.85 * copy)]
        )
    head = ["", "fusegl", "a copy", "share", "target"]
    print_table("GB/s read and written, on resident data of ten times the size", head, rows)


def beside_torch() -> None:
    rows, speedups = [], []
    for name, (function, make, _) in (ELEMENTWISE | STRUCTURED).items():
        args = make()
        want = function(*args)
        calls = {"fusegl": checked(name, queued(fusegl.jit(function), args), want)}
        if "torch.compile" in MAKERS:
            calls["torch.compile"], result = queued_in_torch(function, args, CALLS)
            checked(f"{name} by torch.compile", result, want)
        times = best_times(calls, 4, 1)
        rows.append([name, *(f"{seconds * 1e3 / CALLS:.3f}" for seconds in times.values())])
        speedups.append(times.get("torch.compile", np.nan) / times["fusegl"])
    print_table("Milliseconds on resident data", ["", *calls], rows)
    if "torch.compile" in MAKERS:
        mean = geometric_mean(speedups)
        target = judged("1x", mean >= 1)
        print(f"\n{mean:.2f}x torch.compile on {torch_device()}, as a geometric mean. Target: {target}")
    else:
        print("\nPyTorch is not installed, so there is nothing to compare with.")
