"""What a live call costs for each op and each break, and a solver that tests for convergence as it goes."""

import logging
import time
from collections import Counter
from copy import deepcopy
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import fusegl
from benchmarks.measure import best_times, print_table
from benchmarks.programs import jacobi
from benchmarks.races import checked, run_by, verdict
from benchmarks.workloads import normal
from fusegl.live import convert
from fusegl.live.whole import call
from tests.live.test_libraries import CASES as LIBRARY_FUNCTIONS

live = partial(fusegl.jit, fullgraph=False)


def chain(x: np.ndarray, breaks: int, pairs: int) -> np.ndarray:
    """Stretches of `2 * pairs` ops. Python reads one element after each."""
    for _ in range(breaks):
        for _ in range(pairs):
            x = x * 0.5 + 1.0
        if x[0] > 9:
            break
    return x


class Compiles(logging.Handler):
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += record.msg == "compiling %s"


def run() -> None:
    overheads()
    solver()
    preparations()


def preparations() -> None:
    """The CPU seconds of a library function's traces of a whole plan, and of its conversions."""
    seconds: Counter[str] = Counter()
    running: list[float] = []

    def timed(function: Any) -> Any:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            running.append(time.thread_time())
            try:
                return function(*args, **kwargs)
            finally:
                start = running.pop()
                seconds[name] += 0 if running else time.thread_time() - start

        return wrapper

    with (
        patch.object(call, "attempt", timed(call.attempt)),
        patch.object(convert, "_converted_code", timed(convert._converted_code)),
    ):
        for name, (function, *args) in LIBRARY_FUNCTIONS.items():  # noqa: B007
            live(function, host_calls=True)(*deepcopy(args))
    ((slowest, most),) = seconds.most_common(1)
    row = [slowest, f"{most:.2f}", f"1: {verdict(most <= 1)}"]
    print_table(
        f"Seconds to prepare the slowest of {len(seconds)} library functions", ["", "fusegl", "target"], [row]
    )


def overheads() -> None:
    """From the differences between calls, on so few elements that the shaders' own time is nil."""
    x, jitted = normal(0, 16), live(chain, host_calls=False)
    calls = {
        counts: checked(f"chain {counts}", partial(jitted, x, *counts), chain(x, *counts))
        for counts in ((20, 1), (20, 25), (40, 1))
    }
    for counts in calls:
        explanation = jitted.explain(x, *counts)
        assert run_by(explanation) != "N", "no shader ran"
        assert sum(each.count for each in explanation.breaks) == counts[0]
    times = best_times(calls, rounds=30)
    op = (times[20, 25] - times[20, 1]) / (20 * 48) * 1e6
    stop = (times[40, 1] - times[20, 1]) / 20 * 1e6 - 2 * op
    rows = [
        ["an op", f"{op:.1f}", f"25: {verdict(op <= 25)}"],
        ["a break", f"{stop:.0f}", f"200: {verdict(stop <= 200)}"],
    ]
    print_table("Microseconds in a repeated live call", ["", "fusegl", "target"], rows)


def solver() -> None:
    u, jitted = np.zeros((2048, 2048), np.float32), live(jacobi, host_calls=True)
    u[0] = 1
    assert run_by(jitted.explain(u, 1e-6, 2)) != "N", "no shader ran"
    log, compiles = logging.getLogger("fusegl"), Compiles()
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(compiles)
    ours = checked("jacobi", partial(jitted, u, 1e-6, 20), jacobi(u, 1e-6, 20))
    log.removeHandler(compiles)
    log.setLevel(level)
    times = best_times({"NumPy": partial(jacobi, u, 1e-6, 20), "fusegl": ours}, rounds=4, repeats=2)
    ratio = times["NumPy"] / times["fusegl"]
    is_met = ratio >= 2 and not compiles.count
    row = [*(f"{each / 20 * 1e3:.1f}" for each in times.values()), f"{ratio:.2f}", str(compiles.count)]
    print_table(
        "Milliseconds for an iteration of Jacobi's method on float32[2048,2048]",
        ["NumPy", "fusegl", "speed-up", "compiles after the second", "target"],
        [[*row, f"2x and 0: {verdict(is_met)}"]],
    )
