"""Programs with Python loops, each in a new process with no shader cache; and a run of new lengths."""

import json
import os
import subprocess
import sys
import time
from typing import Any

import fusegl
from benchmarks.measure import geometric_mean, print_table
from benchmarks.races import checked, verdict, wrong
from tests.api.test_lengths import attention, random
from tests.cases import applications, loops

_TARGETS = {each.__name__: 1.5 for each in loops.GRIDS} | {each.__name__: 20 for each in loops.RECURRENCES}


def run() -> None:
    programs()
    starts()
    lengths()


def figures(*args: str) -> dict[str, Any]:
    environment = os.environ | {"MESA_SHADER_CACHE_DISABLE": "true"}
    command = [sys.executable, "-m", "benchmarks.first_run", *args]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        wrong.append(f"{args[0]}: {done.stderr[-300:]}")
        return {}
    return dict(json.loads(done.stdout))


def programs() -> None:
    rows, ratios = [], {}
    for name in (*loops.CASES, *applications.CASES):
        if not (found := figures(name)):
            continue
        is_prompt = found["first"] <= 10 + 2 * found["numpy"]
        ratio, target = found["numpy"] / found["warm"], _TARGETS.get(name, 0.8)
        ratios[name] = ratio
        rows.append(
            [
                name,
                f"{found['numpy']:.3f}",
                f"{found['first']:.2f}: {verdict(is_prompt)}",
                f"{ratio:.2f} of {target}: {verdict(ratio >= target)}",
                "shaders" if found["has_plan"] else "NumPy",
            ]
        )
    head = ["", "NumPy", "first run, within 10 s + 2 NumPy", "warm speed-up", "run by"]
    print_table("Seconds for programs with loops", head, rows)
    mean = geometric_mean(ratio for name, ratio in ratios.items() if name in applications.CASES)
    print(f"\nThe applications, as a geometric mean: {mean:.2f} of 1.5: {verdict(mean >= 1.5)}")


def starts() -> None:
    rows = []
    for name in "heat_plate", "driven_wave":
        few, many = (figures(name, steps) for steps in ("100", "10000"))
        rows.append([name, *(f"{each[key]:.2f}" for key in ("lowering", "start") for each in (few, many))])
    head = ["", "lowering 100 steps", "10,000", "with the driver's compile, 100", "10,000"]
    print_table("Seconds before a rolled loop starts", head, rows)


def lengths() -> None:
    jitted, compiles, seconds = fusegl.jit(attention), 0, []
    for length in range(5, 305, 5):
        x, before, start = random(length, 32), fusegl.cache_info().programs, time.perf_counter()
        checked(f"attention over {length}", lambda x=x: jitted(x), attention(x))
        seconds.append(time.perf_counter() - start)
        compiles += fusegl.cache_info().programs > before
    row = [f"{compiles} of 60", f"{sorted(seconds)[30] * 1e3:.1f}", f"3: {verdict(compiles <= 3)}"]
    print_table("Sixty lengths through one attention block", ["compiled", "median ms", "target"], [row])
