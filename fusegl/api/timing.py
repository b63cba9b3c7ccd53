"""Measures a plan, and the plain function beside it."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from fusegl.codegen.compilation import Kernel
from fusegl.fusion.estimate import node_times
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.line import Line
from fusegl.limits import Limits
from fusegl.report import traffic
from fusegl.report.profile import KernelTime, LineTime

_PATIENCE, _MOST_CALLS = 0.25, 20  # each measurement goes on for so many seconds, or calls

Seconds = dict[str, float]


def least(call: Callable[[], Seconds]) -> Seconds:
    """Each part's least time in one call or more."""
    start, calls = time.perf_counter(), [call()]
    while len(calls) < _MOST_CALLS and time.perf_counter() - start < _PATIENCE:
        calls.append(call())
    return {key: min(each.get(key, 0) for each in calls) for key in calls[0]}


def least_time(function: Callable[[Any], object], fresh_argument: Callable[[], Any]) -> float:
    def call() -> Seconds:
        argument, start = fresh_argument(), time.perf_counter()
        function(argument)
        return {"call": time.perf_counter() - start}

    return least(call)["call"]


def kernel_times(kernels: list[Kernel], seconds: Seconds, runs: Counter[str]) -> list[KernelTime]:
    total, times = sum(seconds.get(kernel.name, 0) for kernel in kernels), []
    for kernel in kernels:
        own, count = seconds.get(kernel.name, 0.0), runs[kernel.name]
        rate = traffic.kernel_bytes(kernel._group) * count / own / 1e9 if count else 0.0
        why = kernel._reason if kernel.on_host else ""
        times.append(KernelTime(kernel.name, own, count, rate, own / total if count else 0.0, why))
    return times


def line_times(kernels: list[Kernel], seconds: Seconds, limits: Limits) -> list[LineTime]:
    """The costliest first. A kernel can't be timed in parts, so the cost model divides its time."""
    found: dict[Line, float] = defaultdict(float)
    for kernel in kernels:
        weights = node_times(kernel._group, limits)
        parts = [(node.line, weight + 1) for node, weight in weights.items() if node.line]
        whole = sum(weight for _, weight in parts)
        for line, weight in parts:
            found[line] += seconds.get(kernel.name, 0) * weight / whole
    total = sum(found.values())
    times = [LineTime(line.brief, own, own / total) for line, own in found.items() if own]
    return sorted(times, key=lambda each: -each.seconds)


class HostStopwatch:
    """As a `Stopwatch`, for a plan whose one kernel is the host's."""

    def __init__(self, name: str, interpreter: Interpreter) -> None:
        self.seconds: Seconds = {}
        self.runs: Counter[str] = Counter()
        self._name, self._interpreter = name, interpreter

    def run(self, arrays: list[Any], numbers: list[Any], *, resident: bool) -> None:
        start = time.perf_counter()
        self._interpreter.run(arrays, numbers)
        self.seconds[self._name], self.runs[self._name] = time.perf_counter() - start, 1
