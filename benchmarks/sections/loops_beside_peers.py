"""Unmodified Python loops under `@fusegl.jit`, beside the same loops written for JAX and for Numba."""

from copy import deepcopy
from functools import partial
from typing import Any

from benchmarks.loop_peers import peers
from benchmarks.measure import best_times, geometric_mean, print_table
from benchmarks.races import cell, verdict, wrong
from tests.cases import loops
from tests.live.helpers import assert_alike, jit_ordinarily

_TOOLS = "NumPy", "fusegl", "jax.jit", "Numba"


def run() -> None:
    times = {}
    for make in (*loops.GRIDS, *loops.RECURRENCES):
        (function, args), name = make(), make.__name__
        tools = {"NumPy": function, "fusegl": jit_ordinarily(function), **peers(function, name)}
        calls = {tool: partial(on_copies, each, args) for tool, each in tools.items()}
        plain = calls.pop("NumPy")
        want = plain()
        for tool, call in calls.items():
            try:
                assert_alike(call(), want, 1e-3)
            except AssertionError:
                wrong.append(f"{name} by {tool}")
        times[name] = best_times({"NumPy": plain}, 1, 1) | best_times(calls, 3, 1, rest=0.2)
    rows = [[name, *(cell(own, tool) for tool in _TOOLS)] for name, own in times.items()]
    print_table("Python loops: milliseconds (speed-up over NumPy)", ["", *_TOOLS], rows)
    grids, rows = [times[make.__name__] for make in loops.GRIDS], []
    for tool, target in ("NumPy", 3), ("jax.jit", 1):
        if tool in grids[0]:
            mean = geometric_mean(own[tool] / own["fusegl"] for own in grids)
            rows.append([tool, f"{mean:.2f}x", f"{target}x: {verdict(mean >= target)}"])
    print_table("The grids, as a geometric mean", ["over", "speed-up", "target"], rows)


def on_copies(function: Any, args: Any) -> Any:
    own = deepcopy(args)
    return function(*own), own
