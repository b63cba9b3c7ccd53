"""`value_and_grad` of each float workload's sum, by all its arguments, beside the sum alone and JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fusegl
from benchmarks.measure import best_times, geometric_mean, print_table
from benchmarks.peers import MAKERS, with_np
from benchmarks.races import verdict, wrong
from benchmarks.workloads import WORKLOADS

FLOAT_WORKLOADS = [name for name in WORKLOADS if name != "photo_grade"]  # which takes and gives bytes
MOST_COST, OVER_JAX = 4, 1.5
_SUM, _GRADIENT, _JAX = "the sum", "value_and_grad", "JAX's"


def summed(function: Callable[..., Any]) -> Callable[..., Any]:
    def total(*args: Any) -> Any:
        result = function(*args)
        return sum(each.sum() for each in result) if isinstance(result, tuple) else result.sum()

    return total


def tools(function: Callable[..., Any], count: int) -> dict[str, Any]:
    jitted = fusegl.jit(summed(function), host_calls=True)
    found = {_SUM: jitted, _GRADIENT: fusegl.value_and_grad(jitted, range(count))}
    if "jax.jit" in MAKERS:
        import jax

        peer = jax.jit(jax.value_and_grad(summed(with_np(function, jax.numpy)), range(count)))
        found[_JAX] = lambda *args: jax.tree.map(np.asarray, peer(*args))
    return found


def checker(function: Callable[..., Any], args: Any) -> Callable[[Any], bool]:
    """It compares a gradient with NumPy's central difference in float64, in one random direction."""
    generator, step = np.random.default_rng(0), 1e-7
    directions = [generator.standard_normal(arg.shape) * arg for arg in args]
    ahead, behind = (
        summed(function)(*(arg + sign * step * each for arg, each in zip(args, directions, strict=True)))
        for sign in (1, -1)
    )

    def agrees(gradients: Any) -> bool:
        terms = [np.ravel(a * b) for a, b in zip(gradients, directions, strict=True)]
        error = abs(sum(map(np.sum, terms)) - (ahead - behind) / (2 * step))
        return bool(error <= 1e-3 * (1 + sum(map(np.linalg.norm, terms))) + 1e-15 * abs(ahead) / step)

    return agrees


def run() -> None:
    calls, kernels = {}, {}
    for name in FLOAT_WORKLOADS:
        function, make, _ = WORKLOADS[name]
        args = make()
        own, agrees = tools(function, len(args)), checker(function, args)
        wrong.extend(f"{tool} of {name}" for tool in own if tool != _SUM and not agrees(own[tool](*args)[1]))
        calls |= {(name, tool): partial(each, *args) for tool, each in own.items()}
        (plan,) = own[_GRADIENT].explain(*args).plans
        on_host = sum(kernel.on_host for kernel in plan.kernels)
        kernels[name] = f"{len(plan.kernels) - on_host}" + f" + {on_host} on the host" * bool(on_host)
    times, rows = best_times(calls, rounds=8), []
    costs = {name: times[name, _GRADIENT] / times[name, _SUM] for name in FLOAT_WORKLOADS}
    for name, cost in costs.items():
        cells = [
            f"{times[name, tool] * 1e3:.1f}" if (name, tool) in times else "-"
            for tool in (_SUM, _GRADIENT, _JAX)
        ]
        rows.append([name, *cells, kernels[name], f"{cost:.1f}x: {verdict(cost <= MOST_COST)}"])
    print_table(
        "Gradients: milliseconds", ["", _SUM, _GRADIENT, _JAX, "kernels", f"cost, at most {MOST_COST}x"], rows
    )
    cost = geometric_mean(costs.values())
    rows = [["cost over the sum", f"{cost:.2f}x", f"{MOST_COST}x: {verdict(cost <= MOST_COST)}"]]
    if "jax.jit" in MAKERS:
        speedup = geometric_mean(times[name, _JAX] / times[name, _GRADIENT] for name in FLOAT_WORKLOADS)
        rows.append(["speed-up over JAX", f"{speedup:.2f}x", f"{OVER_JAX}x: {verdict(speedup >= OVER_JAX)}"])
    print_table("As a geometric mean", ["", "", "target"], rows)
