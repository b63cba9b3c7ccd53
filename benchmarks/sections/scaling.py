"""How the time and the memory to compile grow with the length of a program that can't be rolled."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

import fusegl
from benchmarks.measure import print_table
from benchmarks.races import verdict


def shuffles(x: Any, steps: int) -> Any:
    while steps := steps - 1:
        x = x.reshape(6, -1).T.reshape(-1)
    return x


def appends(x: Any, steps: int) -> Any:
    found = x[:1]
    while steps := steps - 1:
        found = np.append(found, x[steps] * 2)
    return found


def items(x: Any, steps: int) -> Any:
    return np.array([x[i] * i for i in range(steps)])


def chain(x: Any, steps: int) -> Any:
    while steps := steps - 1:
        x = np.sin(x) * 0.5 + steps
    return x


def stencil(x: Any, steps: int) -> Any:
    u = x.reshape(60, -1).copy()
    while steps := steps - 1:
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def floats(x: Any, numbers: list[float]) -> Any:
    return x[0] * np.array(numbers, np.float32)


# Each with its length at 1x.
PROGRAMS: dict[str, tuple[Callable[..., Any], int]] = {
    "reshapes of transposes": (shuffles, 100),
    "np.append in a loop": (appends, 200),
    "np.array of traced items": (items, 300),
    "elementwise steps": (chain, 300),
    "stencil steps": (stencil, 100),
    "a list of floats": (floats, 500),
}


def lower(name: str, steps: int) -> int:
    """Returns how many nodes were traced."""
    function, _ = PROGRAMS[name]
    length = [float(i) for i in range(steps)] if function is floats else steps
    return len(fusegl.jit(function, fullgraph=True).lower(np.ones(4200, np.float32), length).graph)


def measure(name: str, steps: int) -> tuple[float, float, int]:
    """The seconds of CPU time, the peak megabytes, and the nodes."""
    lower(name, 2)
    start = time.process_time()
    nodes = lower(name, steps)
    seconds = time.process_time() - start
    tracemalloc.start()  # it is slow, so it gets a run of its own, at a length that no cache has seen
    lower(name, steps + 1)
    return seconds, tracemalloc.get_traced_memory()[1] / 1e6, nodes


def in_new_process(name: str, steps: int) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.sections.scaling", name, str(steps)]
    return list(map(float, subprocess.run(command, capture_output=True, check=True).stdout.split()))


def run() -> None:
    rows = []
    for name, (function, steps) in PROGRAMS.items():
        short, small, _ = in_new_process(name, steps)
        long, large, nodes = in_new_process(name, 10 * steps)
        each = long / (10 * steps if function is floats else nodes)
        target = f"15 times at most: {verdict(long <= 15 * short and large <= 15 * small)}"
        figures = f"{short:.2f}", f"{long:.2f}", f"{small:.1f}", f"{large:.1f}", f"{each * 1e6:.0f}"
        rows.append([name, str(steps), *figures, target])
    head = ["", "steps at 1x", "s at 1x", "s at 10x", "MB at 1x", "MB at 10x", "µs an op", "target"]
    print_table("CPU time and peak memory to trace and lower a program that isn't rolled", head, rows)


if __name__ == "__main__":
    print(*measure(sys.argv[1], int(sys.argv[2])))
