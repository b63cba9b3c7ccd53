"""Measures each float op's worst error, and writes the table in docs/accuracy.md. The tests use it too."""

import re
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import mpmath
import numpy as np

import fusegl
from fusegl import nn
from fusegl.ir import dtypes
from fusegl.ir.ops import OPS, SPECIAL, Op
from fusegl.limits import Workaround
from fusegl.nn._activations import primitive

ROUNDED = [op for op in OPS.values() if op.ulp and op.name not in SPECIAL]  # see special_accuracy.py
_FRACTIONS = (2.4, 1 / 2.2, -1.5, 7.3)
# NumPy has these in no type wider than float64.
_BY_MPMATH = {"erf": mpmath.erf, "gelu": lambda x: x * mpmath.ncdf(x)}


def special(dtype: np.dtype) -> np.ndarray:
    """The values at which implementations tend to go wrong."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        sizes = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 100, 255, 2**24 + 1, 2**32, 2**53 + 1]
        numbers = {*sizes, *(-size for size in sizes), info.min, info.min + 1, info.max - 1, info.max}
        return np.array(sorted(number for number in numbers if info.min <= number <= info.max), dtype)
    real = np.finfo(dtype)
    edges = [real.tiny, real.eps, real.max, 1 + real.eps, 1 - real.epsneg, np.log(real.max), np.inf]
    with np.errstate(over="ignore"):
        sizes = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, np.pi / 2, np.pi, 10, 101, 4e4, 3e9, *edges], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def sweep(dtype: np.dtype, count: int, seed: int) -> np.ndarray:
    """Seeded values: a quarter from all bit patterns, the rest of everyday sizes."""
    rng = np.random.default_rng(seed)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    patterns = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    scale = rng.choice([0.01, 1, 1, 4, 30, 120, 800], count)
    with np.errstate(all="ignore"):
        everyday = rng.uniform(-1, 1, count) * scale + rng.choice([0, 0, 0, 1], count)
        everyday = everyday.astype(dtype) if dtype.kind == "f" else everyday.astype(np.int64).astype(dtype)
        values = np.where(rng.random(count) < 0.25, patterns, everyday)
        # Signalling NaNs and subnormals are outside the promise.
        return np.where(abs(values) >= np.finfo(dtype).tiny, values, 1) if dtype.kind == "f" else values


def inputs(types: list[np.dtype], count: int) -> list[np.ndarray]:
    """Every combination of special values, then a sweep."""
    grid = zip(*product(*map(special, types)), strict=True)
    return [
        np.concatenate([np.array(column, dtype), sweep(dtype, count, seed)])
        for seed, (column, dtype) in enumerate(zip(grid, types, strict=True))
    ]


def ulps(got: np.ndarray, exact: np.ndarray, scale: Any = 0, flushes: bool = False) -> np.ndarray:
    """The error in units of the last place; infinite for a wrong NaN, infinity or sign of zero."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        size = np.clip(np.fmax(abs(exact), scale), info.tiny, info.max)
        unit = np.ldexp(np.longdouble(1), np.frexp(size)[1] - info.nmant - 1)
        error = np.nan_to_num(abs(got.astype(np.longdouble) - exact) / unit, nan=np.inf)
    error[np.isinf(rounded) & (got == rounded) | np.isnan(got) & np.isnan(exact)] = 0
    if got.dtype != np.float16:
        error[(got == 0) & (abs(exact) < info.tiny)] = 0  # subnormals may flush
        with np.errstate(invalid="ignore"):
            error[flushes & (abs(got - exact) < 2 * info.tiny)] = 0  # on the way, too
    error[(exact == 0) & (got == 0) & (np.signbit(got) != np.signbit(exact)) & (scale == 0)] = np.inf
    return error


def _exact(op: Op, args: list[np.ndarray]) -> np.ndarray:
    if op.name in _BY_MPMATH and args[0].dtype == np.float64:
        wide = op.reference(args[0]).astype(np.longdouble)
        with mpmath.workprec(80):
            for i in np.flatnonzero((abs(args[0]) < 50) & (args[0] != 0)):
                wide[i] = np.longdouble(str(_BY_MPMATH[op.name](mpmath.mpf(args[0][i]))))
        return wide
    with np.errstate(all="ignore"):
        return op.reference(*(arg.astype(np.longdouble) for arg in args))


def _cases(op: Op, dtype: np.dtype, count: int) -> list[tuple[Callable[..., Any], list[np.ndarray]]]:
    if op.name in _BY_MPMATH and dtype == np.float64:
        count //= 20
    args = inputs([dtype] * (2 if "{b}" in op.glsl["f"] else 1), count)
    if op.name == "power_fraction":
        return [(lambda x, _, y=y: x**y, [args[0], np.full_like(args[0], y)]) for y in _FRACTIONS]
    if op.name == "elu":
        return [(nn.elu, [args[0], np.full_like(args[0], 1.5)])]
    if op.name == "softplus":
        return [(lambda x: nn.softplus(x, threshold=np.inf), args)]
    return [(getattr(np, op.name, None) or getattr(nn, op.name, partial(primitive, op.name)), args)]


def worst_error(
    op: Op, dtype: np.dtype, count: int, device: fusegl.Device | None = None
) -> tuple[float, str]:
    """In ULP, and the arguments that gave it."""
    worst = []
    for function, args in _cases(op, dtype, count):
        # Near its zero crossing logaddexp cancels, in NumPy too.
        scale = np.nan_to_num(abs(np.maximum(*args)), posinf=0) if op.name.startswith("logaddexp") else 0
        error = ulps(
            fusegl.jit(function, device=device, fullgraph=True)(*args),
            _exact(op, args),
            scale,
            fusegl.get_device(device)._driver.limits.needs(Workaround.SUBNORMAL),
        )
        worst.append((float(error.max()), str([arg[error.argmax()] for arg in args])))
    return max(worst)


def write_table(mark: str, rows: list[str]) -> None:
    page = Path(__file__).parent.parent / "docs/accuracy.md"
    table = "\n".join([f"<!-- {mark} -->", *rows, "<!-- end -->"])
    page.write_text(re.sub(rf"(?s)<!-- {mark} -->.*?<!-- end -->", lambda _: table, page.read_text()))


def main() -> None:
    count = 1_000_000
    rows = [
        f"Measured on {fusegl.get_device().renderer}, OpenGL {fusegl.get_device().version}.\n",
        "| Op | Limit | float16 | float32 | float64 |",
        "|---|---|---|---|---|",
    ]
    for op in ROUNDED:
        errors = " | ".join(f"{worst_error(op, dtype, count)[0]:.2f}" for dtype in dtypes.FLOATS)
        rows.append(f"| `{op.name}` | {op.ulp} | {errors} |")
        print(rows[-1])
    write_table("table", rows)


if __name__ == "__main__":
    main()
