"""Plain `@fusegl.jit`, which may leave work to NumPy, beside NumPy itself, from tiny sizes to large."""

import timeit
from copy import deepcopy
from functools import partial
from typing import Any

from benchmarks.everyday import EVERYDAY
from benchmarks.measure import best_times, print_table
from benchmarks.races import checked, run_by, verdict
from tests.live.helpers import jit_ordinarily

SIZES = 1 << 8, 1 << 13, 1 << 16, 1 << 19, 1 << 22
_SAMPLE = 0.002  # seconds


def run() -> None:
    rows = []
    for name, (function, make) in EVERYDAY.items():
        cells, met = [], True
        for size in SIZES:
            plain, ours, way = raced(name, function, make(size))
            cells.append(f"{plain / ours:.2f} {way}")
            met = met and (plain >= 0.85 * ours or ours - plain <= 10e-6)
        rows.append([name, *cells, verdict(met)])
    head = ["", *(f"{size:,}" for size in SIZES), "0.85x, or within 10 us"]
    print_table("Speed-up by elements. N: NumPy alone; S: shaders; H: shaders and host calls", head, rows)


def raced(name: str, function: Any, args: Any) -> tuple[float, float, str]:
    """NumPy's seconds, fusegl's, and who did the work."""
    jitted = jit_ordinarily(function)
    checked(name, partial(jitted, *deepcopy(args)), function(*deepcopy(args)))
    calls = {"NumPy": partial(function, *args), "fusegl": partial(jitted, *args)}  # so aligned alike
    number = max(1, round(_SAMPLE / timeit.timeit(calls["NumPy"], number=1)))
    times = best_times(
        {key: partial(timeit.timeit, call, number=number) for key, call in calls.items()}, 10, 2
    )
    return times["NumPy"] / number, times["fusegl"] / number, run_by(jitted.explain(*args))
