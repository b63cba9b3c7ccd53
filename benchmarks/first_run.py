"""Prints one program's figures as JSON: `python -m benchmarks.first_run NAME [STEPS]`.

The clock starts after the imports, and includes opening the device. `jit` has its ordinary defaults.
"""

import json
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import fusegl
from tests.cases import applications, loops
from tests.live.helpers import assert_alike, jit_ordinarily


def timed(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, (result, args)


class KeepingJit:
    """An application decorates its function anew at each run. It gets the first, with the new state."""

    def __init__(self) -> None:
        self._jitted: dict[Any, Any] = {}

    def __call__(self, function: Any) -> Any:
        jitted = self._jitted.setdefault(function.__code__, jit_ordinarily(function))
        for old, new in zip(jitted.__wrapped__.__closure__ or (), function.__closure__ or (), strict=True):
            old.cell_contents = new.cell_contents
        return jitted


def application(name: str) -> dict[str, Any]:
    run, jit = partial(timed, applications.CASES[name]), KeepingJit()
    _, (want, _) = run(lambda function: function)
    first, (got, _) = run(jit)
    assert_alike(got, want)
    pairs = [(run(lambda function: function)[0], run(jit)[0]) for _ in range(5)]
    plain, warm = map(min, zip(*pairs, strict=True))
    return {"numpy": plain, "first": first, "warm": warm, "has_plan": fusegl.cache_info().programs > 0}


def loop(name: str) -> dict[str, Any]:
    function, args = loops.CASES[name]()
    jitted = jit_ordinarily(function)
    first, got = timed(jitted, *deepcopy(args))
    plain, want = timed(function, *deepcopy(args))
    assert_alike(got, want)
    warm = timed(jitted, *deepcopy(args))[0]
    for _ in range(min(8, int(3 / plain))):
        plain = min(plain, timed(function, *deepcopy(args))[0])
        warm = min(warm, timed(jitted, *deepcopy(args))[0])
    return {"numpy": plain, "first": first, "warm": warm, "has_plan": fusegl.cache_info().programs > 0}


def start(name: str, steps: int) -> dict[str, Any]:
    """What the first call takes beyond the second, on a grid so small that the steps don't hide it."""
    function, (grid, _, *rest) = loops.CASES[name]()
    call = partial(timed, fusegl.jit(function, fullgraph=True), grid[:160, :208].copy(), steps, *rest)
    fusegl.get_device()
    lowering = timed(call.args[0].lower, *call.args[1:])[0]
    return {"lowering": lowering, "start": lowering + call()[0] - call()[0]}


if __name__ == "__main__":
    chosen, *count = sys.argv[1:]
    if count:
        print(json.dumps(start(chosen, int(count[0]))))
    else:
        print(json.dumps(loop(chosen) if chosen in loops.CASES else application(chosen)))
