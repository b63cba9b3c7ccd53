"""Compares a jitted function with the plain one."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fusegl.api.explanation import Explanation
from fusegl.api.jitted import Jitted
from fusegl.api.plan import Plan
from fusegl.cli import outputs, rounding
from fusegl.cli.calls import Call
from fusegl.cli.comparison import Comparison
from fusegl.cli.mistakes import Mistake
from fusegl.cli.models import ModelTarget
from fusegl.cli.replay import replay, with_ties
from fusegl.cli.reruns import Reruns
from fusegl.ir.dtypes import real_of
from fusegl.report.units import duration

_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the bytes of the narrowest float
_APPROXIMATION = 0.01  # of the tolerance: the absolute error of onnxruntime's sigmoid, tanh and erf
_PATIENCE, _MOST_CALLS = 0.5, 100  # each side is timed for so many seconds, or calls
_UNREPEATABLE = (
    ". A function that reads a clock, a file that it writes or unseeded random numbers can't be checked"
)


def baseline(function: Jitted) -> str:
    """The name of what the function is compared with."""
    return function.baseline if isinstance(function, ModelTarget) else "NumPy"


def errors(function: Jitted, explanation: Explanation, reruns: Reruns, ours: Call, returned: Any) -> str:
    """A line for each result and each written argument. Raises if rounding doesn't explain an error."""
    name, untouched = baseline(function), reruns.untouched
    whole = None if explanation.breaks else explanation.plans[0]
    with np.errstate(all="ignore"):
        got = _outcome(function, ours, returned)
        want = _outcome(function, *reruns.made_with(lambda plain, call: call.to(plain)))
        if list(got) != list(want):
            raise Mistake(f"the results differ from {name}'s: they are {list(got)}, not {list(want)}")
        tolerance = _tolerance(function, explanation.plans)
        floor = tolerance * _APPROXIMATION if name == "onnxruntime" else 0
        if whole and name == "NumPy":
            want = _with_stable_ties(function, whole, untouched, got, want, tolerance)
        before = _outcome(function, untouched, None)
        comparisons = {
            key: Comparison(got[key], want[key], tolerance, floor)
            for key in got
            if key not in before or not before[key].tobytes() == got[key].tobytes() == want[key].tobytes()
        }
        if tolerance:
            noisy = rounding.noisy_calls(function, whole, reruns)
            _allow_for_rounding(function, noisy, want, comparisons)
        for key, comparison in comparisons.items():
            if not comparison.matches:
                raise Mistake(f"{key} differs from {name}'s: {comparison}{'' if whole else _UNREPEATABLE}")
        lines = [f"{key} matches {name}: {comparison}" for key, comparison in comparisons.items()]
    if whole and whole._artifact is None:
        lines.append(f"no shader ran: {whole.kernels[0]._reason}")
    return "\n".join(lines) or "nothing to compare"


def _outcome(function: Jitted, call: Call, returned: Any) -> outputs.Results:
    arguments = outputs.named(call.by_name(function))
    outcome = outputs.named(returned) | {f"argument {name}": array for name, array in arguments.items()}
    return {key: _real(array) for key, array in outcome.items()}


def _real(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def _tolerance(function: Jitted, plans: list[Plan]) -> float:
    """That of the narrowest float in a shader, as a result is no better. Zero if there is none."""
    dtypes = {real_of(np.dtype(dtype)) for plan in plans for _, dtype in plan.graph.nodes(data="dtype")}
    widest = 4 if function._options.precision == 32 else 8
    return max((_TOLERANCES[min(each.itemsize, widest)] for each in dtypes if each.kind == "f"), default=0)


def _with_stable_ties(
    function: Jitted, plan: Plan, call: Call, got: outputs.Results, want: outputs.Results, tolerance: float
) -> outputs.Results:
    """NumPy's results, with a stable sort's values in the places that its own order of ties explains."""
    orders = [with_ties(plan._trace.graph, stable=each) for each in (True, False)]
    if not orders[0]:
        return want
    stable, unstable = (_outcome(function, *replay(plan, call, each)) for each in orders)
    settled = dict(want)
    for key, theirs in want.items():
        if outputs.spec(theirs) == outputs.spec(stable[key]) == outputs.spec(got[key]):
            is_explained = theirs == unstable[key]
            if theirs.dtype.kind == "f":
                is_explained = np.isclose(theirs, unstable[key], tolerance, atol=0, equal_nan=True)
            # A host call has NumPy's own order.
            is_stable = abs(got[key] * 1.0 - stable[key]) < abs(got[key] * 1.0 - unstable[key])
            settled[key] = np.where(is_explained & is_stable, stable[key], theirs)
    return settled


def _allow_for_rounding(
    function: Jitted,
    calls: Iterator[tuple[Call, Any]],
    want: outputs.Results,
    comparisons: dict[str, Comparison],
) -> None:
    """Makes noisy calls only while some difference is left that they could explain."""
    while doubts := {key: each for key, each in comparisons.items() if each.is_in_doubt}:
        if (made := next(calls, None)) is None:
            return
        outcome = _outcome(function, *made)
        for key, comparison in doubts.items():
            if key in outcome and outcome[key].shape == want[key].shape:  # noise may change a live call's
                comparison.allow_for(outcome[key])


def speed(function: Jitted, reruns: Reruns) -> str:
    if reruns.acts_outside:
        return "not timed, as each call acts on files, programs or the network"
    with np.errstate(all="ignore"), reruns.as_at_first() as wrapped:
        # A method's object has been copied, so that the results stay as they are.
        is_copy = wrapped is not function.__wrapped__ and not isinstance(function, ModelTarget)
        jitted = function._like(wrapped) if is_copy else function
        plain, fused = _seconds(wrapped, reruns.untouched), _seconds(jitted, reruns.untouched)
    return f"speed-up {plain / fused:.3g}x ({baseline(function)} {duration(plain)}, fusegl {duration(fused)})"


def _seconds(function: Callable[..., Any], call: Call) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + _PATIENCE
    while not times or (len(times) < _MOST_CALLS and time.perf_counter() < deadline):
        own = copy.deepcopy(call)  # the function may write to its arguments
        start = time.perf_counter()
        own.to(function)
        times.append(time.perf_counter() - start)
    return min(times)
