"""The workloads at odd sizes and in float64, and programs of other kinds."""

import numpy as np

import fusegl
from benchmarks.measure import print_table
from benchmarks.peers import MAKERS
from benchmarks.programs import ODD_SHARE, OTHERS, TARGETS, odd
from benchmarks.races import cell, race, verdict
from benchmarks.workloads import WORKLOADS


def run() -> None:
    rows = []
    for name, (function, make, _) in WORKLOADS.items():
        args = make()
        wide = [arg.astype(np.float64) if arg.dtype.kind == "f" else arg for arg in args]
        uneven, doubled = (race(name, function, each, ["NumPy", "fusegl"]) for each in (odd(args), wide))
        target = ODD_SHARE * TARGETS[name]
        met = uneven["NumPy"] >= target * uneven["fusegl"]
        rows.append([name, cell(uneven, "fusegl"), f"{target:.3g}x: {verdict(met)}", cell(doubled, "fusegl")])
    print_table("Milliseconds (speed-up over NumPy)", ["", "odd sizes", "their target", "float64"], rows)

    tools = [tool for tool in ("NumPy", "fusegl", "jax.jit", "torch.compile") if tool in MAKERS]
    rows = []
    for name, (function, make, _) in OTHERS.items():
        args = make()
        # JAX can't write to an array, and torch.compile takes minutes to unroll the loop.
        times = (
            race(name, function, args, tools[:2], 4) if name == "heat" else race(name, function, args, tools)
        )
        kernels = len(fusegl.jit(function).lower(*args).kernels)
        target = TARGETS.get(name)
        met = f"{target}x: {verdict(times['NumPy'] >= target * times['fusegl'])}" if target else ""
        rows.append([name, *(cell(times, tool) for tool in tools), str(kernels), met])
    print_table("Other programs: milliseconds (speed-up over NumPy)", ["", *tools, "kernels", "target"], rows)
