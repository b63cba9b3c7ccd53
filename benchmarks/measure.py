"""Timing and checking."""

import time
import timeit
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import fusegl
from fusegl.artifact import Shader
from fusegl.codegen.printing.shader import version


def best_times(
    calls: dict[Any, Callable[[], Any]], rounds: int, repeats: int = 3, rest: float = 0
) -> dict[Any, float]:
    """Each call's least time in seconds. They take turns, so that a busy spell slows them all."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            if rest:
                time.sleep(rest)
            for _ in range(repeats):
                start = time.perf_counter()
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def agrees(got: Any, want: Any) -> bool:
    """Bytes within 1, and floats within 1e-4 of the result's scale."""
    if isinstance(want, tuple):
        return all(map(agrees, got, want))
    got, want = np.asarray(got), np.asarray(want)
    tolerance = 1 if want.dtype == np.uint8 else 1e-4 * np.abs(want).max()
    return got.shape == want.shape and bool(np.abs(got * np.float32(1) - want).max() <= tolerance)


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def finished(function: Callable[..., Any], *args: Any) -> Any:
    """A call on resident data returns before the device has done."""
    result = function(*args)
    device = args[0].device
    device._driver.use(lambda: device._driver.gl.glFinish())
    return result


def bare_dispatch_times(count: int) -> list[float]:
    """One work group of a shader that stores one word, and glFinish, through PyOpenGL as people use it."""
    device = fusegl.get_device()

    def measure() -> list[float]:
        from OpenGL import GL

        head = f"{version(device._driver.limits)}\nlayout(local_size_x = 1) in;"
        block = "layout(std430, binding = 0) buffer B { uint word; };"
        program = device._driver.programs.get(
            Shader("bare dispatch", f"{head}\n{block}\nvoid main() {{ word = 1u; }}")
        )
        lease = device._driver.memory.allocate(4)
        device._driver.state.use(program)
        device._driver.state.block(0, lease.buffer, 0, 4)
        return timeit.repeat(lambda: (GL.glDispatchCompute(1, 1, 1), GL.glFinish()), number=1, repeat=count)

    return device._driver.use(measure)


def print_table(title: str, head: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    for row in (head, ["-" * width for width in widths], *rows):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)
