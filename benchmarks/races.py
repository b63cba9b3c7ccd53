"""Runs tools side by side, and checks each one's result against NumPy's."""

from collections.abc import Iterable
from copy import deepcopy
from functools import partial
from typing import Any

from benchmarks.measure import agrees, best_times
from benchmarks.peers import MAKERS

wrong: list[str] = []


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def checked(label: str, call: Any, want: Any) -> Any:
    if not agrees(call(), want):
        wrong.append(label)
    return call


def entrants(name: str, function: Any, args: Any, tools: Iterable[str]) -> dict[str, Any]:
    """Each tool's call, checked. Each gets its own arguments, as the function may write to them."""
    want = function(*deepcopy(args))
    return {
        tool: checked(f"{name} by {tool}", partial(made, *deepcopy(args)), want)
        for tool in tools
        if tool in MAKERS and (made := MAKERS[tool](function))
    }


def race(name: str, function: Any, args: Any, tools: Iterable[str], rounds: int = 8) -> dict[str, float]:
    """Each tool's best time."""
    return best_times(entrants(name, function, args, tools), rounds)


def cell(times: dict[str, float], tool: str) -> str:
    if tool not in times:
        return "-"
    speedup = times["NumPy"] / times[tool]
    return f"{times[tool] * 1e3:.1f} ({speedup:.{2 if speedup < 2 else 1}f}x)"


def run_by(explanation: Any) -> str:
    """N for NumPy alone, S for shaders, H for shaders and host calls."""
    on_host = [kernel.on_host for plan in explanation.plans for kernel in plan.kernels]
    if all(on_host):
        return "N"
    return "H" if any(on_host) else "S"
