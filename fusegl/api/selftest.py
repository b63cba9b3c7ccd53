"""Measures a device's arithmetic when it opens, and picks the workarounds that it needs.

The trials of one type are one shader, made and run as any other. What comes out wrong is tried again with
its workaround. If it is still wrong, float64 is not used; or for float32, the device.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any, NamedTuple

import numpy as np

from fusegl.codegen.printing import fragment
from fusegl.codegen.scalars import Scalars
from fusegl.compile import compile_alone
from fusegl.errors import DeviceError
from fusegl.ir.dtypes import FLOAT32, FLOAT64
from fusegl.ir.graph import Graph
from fusegl.ir.ops import Op
from fusegl.ir.primitives import Elementwise, Input
from fusegl.limits import Workaround
from fusegl.runtime.driver import Driver
from fusegl.runtime.run.executable import Executable

_VALUES = 512  # for each trial
_ITERATIONS = 66_000  # more than fusegl's own loops ever make
_FINDINGS = {
    Workaround.OPAQUE: "may regroup sums, so rounded values are hidden from the compiler",
    Workaround.CORRECTED: "divides or takes roots inexactly, so both are corrected",
    Workaround.SUBNORMAL: "flushes subnormals, so they are compared by their bits, and underflow is watched",
}


class _Trial(NamedTuple):
    name: str
    workaround: Workaround
    glsl: str  # over {a} and {b}
    reference: Callable[[Any, Any], Any]
    values: str  # a key of `_operands`
    ulp: int = 0
    is_promised: bool = True  # else it only shows a fault, and stays wrong with the workaround


_TRIALS = (
    _Trial("sums", Workaround.OPAQUE, "regrouped_T({a}, {b})", lambda a, b: (a + b) - a, "wide"),
    _Trial("exp", Workaround.OPAQUE, "exp_T({b})", lambda a, b: np.exp(b), "whole", ulp=8),
    _Trial("remainders", Workaround.OPAQUE, "fmod_step_T({a}, {b})", np.fmod, "whole"),
    _Trial("NaN in maximum", Workaround.OPAQUE, "maximum_T({a}, {b})", np.maximum, "special"),
    _Trial("NaN in fmin", Workaround.OPAQUE, "fmin_T({a}, {b})", np.fmin, "special"),
    _Trial("division", Workaround.CORRECTED, "divide_T({a}, {b})", np.divide, "wide"),
    _Trial("division", Workaround.CORRECTED, "divide_T({a}, {b})", np.divide, "special"),
    _Trial("division by a constant", Workaround.CORRECTED, "divide_T({a}, 7.0)", lambda a, b: a / 7, "whole"),
    _Trial("roots", Workaround.CORRECTED, "sqrt_T({a})", lambda a, b: np.sqrt(a), "wide"),
    _Trial("roots", Workaround.CORRECTED, "sqrt_T({a})", lambda a, b: np.sqrt(a), "special"),
    _Trial(
        "subnormals",
        Workaround.SUBNORMAL,
        "product_T({a}, 0.5)",
        lambda a, b: a / 2,
        "tiny",
        is_promised=False,
    ),
    _Trial(
        "subnormals",
        Workaround.SUBNORMAL,
        "float(is_positive_T({a}))",
        lambda a, b: a > 0,
        "tiny",
        is_promised=False,
    ),
    _Trial("subnormals", Workaround.SUBNORMAL, "float(less_equal_T({a}, {b}))", np.less_equal, "tiny"),
)


def calibrate(driver: Driver) -> None:
    """Sets the device's limits and findings, or raises a DeviceError."""
    has_precise = driver.limits.has_precise
    # Without `precise`, nothing obliges a compiler to treat other shaders as it does this one.
    certain = set() if has_precise else {Workaround.OPAQUE}
    assumed = {each for each in driver.limits.workarounds if each[1] == "f64"}
    driver.limits = replace(driver.limits, workarounds=frozenset())
    if wrong := _calibrate(driver, FLOAT32, certain):
        raise DeviceError(f"its {driver.shaders} shaders fail the self-test in float32: {wrong}")
    if not driver.limits.float64:
        return
    if driver.use(emulates_float64, driver):
        # Testing it would take seconds.
        workarounds = driver.limits.workarounds | assumed
        driver.limits = replace(driver.limits, emulates_float64=True, workarounds=workarounds)
        driver.findings.append("float64 is emulated, so shaders compute it only with precision=64")
    elif wrong := _calibrate(driver, FLOAT64, set()):
        driver.limits = replace(driver.limits, float64=False)
        driver.findings.append(f"float64 fails the self-test, and is not used: {wrong}")


def _calibrate(driver: Driver, dtype: np.dtype, certain: set[Workaround]) -> str:
    """What is wrong in this type, even with the workarounds."""
    suffix, chosen = Scalars(doubles=True).suffix(dtype), set(certain)
    while True:
        added = {(workaround, suffix) for workaround in chosen}
        driver.limits = replace(driver.limits, workarounds=driver.limits.workarounds | added)
        failed, iterations = _run_trials(driver, dtype)
        wanted = {trial.workaround for trial in failed} - chosen
        if not wanted:
            break
        chosen |= wanted
    if wrong := dict.fromkeys(trial.name for trial in failed if trial.is_promised):
        return ", ".join(wrong)
    driver.findings += (f"{dtype} {text}" for workaround, text in _FINDINGS.items() if workaround in chosen)
    return _note_loop_cap(driver, iterations) if dtype == FLOAT32 else ""


def _note_loop_cap(driver: Driver, iterations: int) -> str:
    if not 1024 <= iterations <= _ITERATIONS:
        return f"a loop of {_ITERATIONS:,} iterations made {iterations:,}"
    limits = driver.limits
    driver.limits = replace(
        limits, caps_loops=iterations < _ITERATIONS, loop_iterations=min(limits.loop_iterations, iterations)
    )
    if iterations < _ITERATIONS:
        driver.findings.append(f"loops end after {iterations:,} iterations, so longer ones are split")
    return ""


def _run_trials(driver: Driver, dtype: np.dtype) -> tuple[list[_Trial], int]:
    """Those that fail, and the iterations that a long loop makes."""
    # In a new order, or a shader that writes nothing could pass on the answers that memory still holds.
    order = Random().sample(range(_VALUES), _VALUES)
    a, b, expected = (each.take(order, axis=1) for each in _table(dtype))
    a[-1, 0] = _ITERATIONS * (dtype == FLOAT32)
    rows = np.broadcast_to(np.arange(len(a), dtype=dtype)[:, None], a.shape)
    executable = Executable(compile_alone(trials_graph(dtype, _VALUES), driver.limits), driver)
    (got,) = executable.run([a, b, rows], [], resident=False)
    failed = [trial for row, trial in enumerate(_TRIALS) if not _agree(got[row], expected[row], trial.ulp)]
    return failed, int(np.nan_to_num(got[-1, 0]))


def trials_graph(dtype: np.dtype, count: int) -> Graph:
    """It takes two operands and each row's number. They have a row for each trial, and one for the loop."""
    choices = [f"{{c}} == {row}.0 ? ({trial.glsl}) : " for row, trial in enumerate(_TRIALS)]
    loop = f"float(iterations_made({{c}} == {len(_TRIALS)}.0 ? int({{a}}) : 0))"
    # Its cost keeps the tile, and so the time to compile, small.
    op = Op("selftest", None, {"f": "".join(choices) + loop}, cost=3000)
    graph, shape = Graph(), (len(_TRIALS) + 1, count)
    inputs = tuple(graph.add(Input(position), (), shape, dtype, None) for position in range(3))
    graph.outputs = [graph.add(Elementwise(op), inputs, shape, dtype, None)]
    return graph


def trials_data() -> list[dict[str, Any]]:
    """For the browser's runner, which has their operands and references by name."""
    return [
        {"name": trial.name * trial.is_promised, "values": trial.values, "ulp": trial.ulp}
        for trial in _TRIALS
    ]


@cache
def _table(dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The operands and NumPy's results, a row for each trial. The operands have one more, for the loop."""
    operands = _operands(dtype)
    a, b = np.zeros((2, len(_TRIALS) + 1, _VALUES), dtype)
    for row, trial in enumerate(_TRIALS):
        a[row], b[row] = (np.resize(each, _VALUES) for each in operands[trial.values])
    with np.errstate(all="ignore"):
        return a, b, np.array([trial.reference(a[row], b[row]) for row, trial in enumerate(_TRIALS)], dtype)


def _operands(dtype: np.dtype) -> dict[str, Any]:
    info, steps = np.finfo(dtype), np.arange(1, _VALUES + 1)
    special = [np.nan, np.inf, -np.inf, 0, 1, -2, 3, 65025, 9 * 2.0**-60]
    huge = [[info.max * 0.9, 2.0**100], [info.max * 0.6, info.max * 0.9]]
    pairs = np.concatenate([np.reshape(np.meshgrid(special, special), (2, -1)), huge], axis=1)
    return {
        "wide": (np.sin(steps) * 3.0 ** (steps % 31), np.cos(3 * steps) * 5.0 ** (steps % 7)),
        "whole": (steps * 37, steps % 61 + 1),
        "special": pairs,
        "tiny": np.meshgrid(*[np.array([-6, -2, 0, 2, 4]) * float(info.smallest_subnormal)] * 2),
    }


def _agree(got: np.ndarray, expected: np.ndarray, ulp: int) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.allclose(got, expected, rtol=ulp * np.finfo(got.dtype).eps, atol=0, equal_nan=True))


def emulates_float64(driver: Driver) -> bool:
    """A product and a sum of doubles then compile to hundreds of instructions."""
    shaders = (fragment.multiply_add(real, driver.limits) for real in ("float", "double"))
    single, double = map(driver.programs.binary_bytes, shaders)
    return double > 1.5 * single
