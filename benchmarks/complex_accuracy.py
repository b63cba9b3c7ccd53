"""Measures the worst error of each complex ufunc that rounds. The tests use it too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fusegl
from benchmarks.accuracy import special, sweep, ulps, write_table
from fusegl.limits import Workaround

DTYPES = np.dtype(np.complex64), np.dtype(np.complex128)

# The most that either part may be off, in ULP.
LIMITS = {np.divide: 4, np.reciprocal: 2, np.absolute: 2, np.sign: 4, np.sqrt: 4, np.power: 8}
LIMITS |= dict.fromkeys([np.exp, np.exp2, np.log, np.log2, np.log10, np.log1p], 8)
LIMITS |= {np.expm1: 16}  # NumPy's own error comes on top of ours
LIMITS |= dict.fromkeys([np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh], 8)
LIMITS |= dict.fromkeys([np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh], 8)
# NumPy's own formulas for these cancel or overflow, and ours follow them. So its result is the reference.
_AS_NUMPY = {np.divide, np.reciprocal, np.sign, np.power, np.exp2, np.expm1, np.log1p}


def from_parts(re: np.ndarray, im: np.ndarray) -> np.ndarray:
    """Unlike `re + 1j * im`, this keeps infinities and signed zeros."""
    pairs = np.stack(np.broadcast_arrays(re, im), axis=-1)
    return pairs.view(np.result_type(pairs, np.complex64)).ravel()


def grid(values: np.ndarray, operands: int) -> list[np.ndarray]:
    """Operands whose parts are every combination of these reals."""
    numbers = from_parts(values[:, None], values)
    return [each.ravel() for each in np.meshgrid(*[numbers] * operands)]


def special_inputs(dtype: np.dtype, operands: int) -> list[np.ndarray]:
    real = np.finfo(dtype)
    if operands == 1:
        return grid(special(real.dtype), 1)
    sizes = np.array([0, real.tiny, 0.5, 1, 2, 3, 5, real.max, np.inf], real.dtype)
    return grid(np.concatenate([sizes, -sizes, [np.nan]], dtype=real.dtype), operands)


def random_inputs(dtype: np.dtype, operands: int, count: int) -> list[np.ndarray]:
    """Of all magnitudes, on the unit circle, and around the branch points."""
    real, few = np.finfo(dtype).dtype, count // 8
    inputs = []
    for seed in range(operands):
        rng = np.random.default_rng(seed)
        anywhere = from_parts(*(sweep(real, count - 2 * few, 2 * seed + part) for part in range(2)))
        circle = np.exp(1j * rng.uniform(-np.pi, np.pi, few))
        around = rng.choice([1, -1, 1j, -1j], few) + circle * 10 ** rng.uniform(-25, 0, few)
        inputs.append(rng.permutation(np.concatenate([anywhere, circle, around], dtype=dtype)))
    return inputs


def _worse_part(got: np.ndarray, want: np.ndarray, scales: tuple[Any, Any], flushes: bool) -> np.ndarray:
    """A part that is smaller than its scale is measured in the ULP of that."""
    want = want.astype(np.clongdouble)
    re_scale, im_scale = (np.nan_to_num(scale, posinf=0) for scale in scales)
    re, im = ulps(got.real, want.real, re_scale, flushes), ulps(got.imag, want.imag, im_scale, flushes)
    return np.maximum(re, im)


def _power_errors(got: np.ndarray, want: np.ndarray, exponent: np.ndarray, flushes: bool) -> np.ndarray:
    """Of exp(exponent), which magnifies the exponent's rounding: in ULP of the modulus, over that gain."""
    info = np.finfo(got.dtype)
    gain = np.where(np.isfinite(exponent), abs(exponent), 0)
    # The rounding may decide the angle, or the sign of a part out of range. Then only the size counts.
    is_chance = (gain * info.eps > 0.01) | ((gain > 0) & (abs(exponent.real) > -np.log(info.tiny)))
    got, want = (np.where(is_chance, np.minimum(abs(z), info.max), z) for z in (got, want))
    return _worse_part(got, want, (abs(want), abs(want)), flushes) / np.maximum(gain, 1)


def _passes_a_subnormal(ufunc: np.ufunc, args: Sequence[np.ndarray], tiny: Any) -> np.ndarray:
    """Whether there is one on the way in NumPy's formula. Some drivers take it for zero."""
    z, w = args[0], args[-1]
    steps = []
    if ufunc is np.divide:
        ratio = np.minimum(abs(w.real / w.imag), abs(w.imag / w.real))
        steps = [ratio, ratio * abs(z.real), ratio * abs(z.imag)]
    elif ufunc is np.exp2:
        steps = [abs(z.imag) * np.log(2)]
    return np.any([(step > 0) & (step < tiny) for step in steps], axis=0)


def errors(ufunc: np.ufunc, args: Sequence[np.ndarray], got: np.ndarray, flushes: bool) -> np.ndarray:
    """In ULP, of each result's worse part; infinite for a wrong NaN, infinity or sign of zero."""
    info = np.finfo(got.dtype)
    wide = [arg.astype(np.clongdouble) for arg in args]
    want = ufunc(*args if ufunc in _AS_NUMPY else wide)
    z = wide[0]
    if ufunc is np.power:
        return _power_errors(got, want, wide[1] * np.log(z), flushes)
    scales: tuple[Any, Any] = 0, 0
    if ufunc is np.log1p:  # the real part cancels, in NumPy too
        scales = 1, 0
    elif ufunc is np.expm1:  # and so does this one
        scales = abs(np.expm1(z.real) * np.cos(z.imag)), 0
    elif flushes:
        got = np.where(_passes_a_subnormal(ufunc, wide, info.tiny), want.astype(got.dtype), got)
    return _worse_part(got, want, scales, flushes)


def worst_error(
    ufunc: np.ufunc, jitted: Callable[..., Any], args: Sequence[np.ndarray], device: Any = None
) -> tuple[float, str]:
    """Of `jitted`, which computes the ufunc on this device; and the arguments that gave it."""
    flushes = fusegl.get_device(device)._driver.limits.needs(Workaround.SUBNORMAL)
    with np.errstate(all="ignore"):
        got = jitted(*args)
        error = errors(ufunc, args, got, flushes)
    worst = error.argmax()
    return float(error[worst]), f"{[arg[worst] for arg in args]} gave {got[worst]!r}"


def table_rows(count: int = 1_000_000) -> list[str]:
    """A Markdown table, with its heading."""
    rows = ["| Ufunc | Reference | Limit | complex64 | complex128 |", "|---|---|---|---|---|"]
    for ufunc, limit in LIMITS.items():
        jitted = fusegl.jit(ufunc, fullgraph=True, host_calls=False)
        cells = [f"`{ufunc.__name__}`", "NumPy" if ufunc in _AS_NUMPY else "exact", str(limit)]
        for dtype in DTYPES:
            batches = special_inputs(dtype, ufunc.nin), random_inputs(dtype, ufunc.nin, count)
            cells.append(f"{max(worst_error(ufunc, jitted, args)[0] for args in batches):.2f}")
        rows.append(f"| {' | '.join(cells)} |")
    return rows


if __name__ == "__main__":
    write_table("complex", table_rows())
