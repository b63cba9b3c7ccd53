"""What it costs to watch for underflow. A device that keeps subnormals pays nothing."""

from functools import partial

import numpy as np

import fusegl
from benchmarks.measure import best_times, finished, geometric_mean, print_table
from benchmarks.races import checked
from benchmarks.workloads import WORKLOADS

KINDS = "compute", "fragment"


def heat(u: np.ndarray) -> np.ndarray:
    u = u.copy()
    for _ in range(200):
        u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


def plate(inside: float) -> tuple[np.ndarray]:
    """Its edge is hot."""
    return (np.pad(np.full((1022, 1022), inside, np.float32), 1, constant_values=1),)


PROGRAMS = {name: (function, make) for name, (function, make, _) in WORKLOADS.items()}
PLATES = {"a warm plate": (heat, partial(plate, 0.5)), "a plate with fading tails": (heat, partial(plate, 0))}


def cost(name: str, shaders: str) -> float:
    function, make = (PROGRAMS | PLATES)[name]
    args, device = make(), fusegl.get_device(shaders=shaders)
    resident, want = [fusegl.to_device(arg, device) for arg in args], function(*args)
    calls = {}
    for flushes in (False, True):
        call = partial(finished, fusegl.jit(function, flush_to_zero=flushes), *resident)
        calls[flushes] = checked(f"{name} with flush_to_zero={flushes}", call, want)
    watched, unwatched = best_times(calls, 6).values()
    return watched / unwatched


def run() -> None:
    costs = {name: [cost(name, shaders) for shaders in KINDS] for name in WORKLOADS}
    costs["geometric mean"] = [geometric_mean(column) for column in zip(*costs.values(), strict=True)]
    costs |= {name: [cost(name, shaders) for shaders in KINDS] for name in PLATES}
    rows = [[name, *(f"{each:.2f}" for each in row)] for name, row in costs.items()]
    print_table(
        "The time by default, over that with flush_to_zero=True, on resident data", ["", *KINDS], rows
    )
