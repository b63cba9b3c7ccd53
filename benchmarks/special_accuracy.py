"""Measures the worst errors of `scipy.special` in shaders, and writes their table in docs/accuracy.md."""

from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath
import numpy as np
from scipy import special

import fusegl
from benchmarks.accuracy import inputs, ulps, write_table
from fusegl.ir import dtypes
from fusegl.ir.ops import OPS
from fusegl.limits import Workaround

_HUGE = 1e10  # from here on the first term of erfc's expansion is enough, and mpmath's may fail


def _erfc(x: Any) -> Any:
    return mpmath.erfc(max(min(x, _HUGE), -_HUGE))


def _ndtr(x: Any) -> Any:
    return _erfc(-x / mpmath.sqrt(2)) / 2


def _log_ndtr(x: Any) -> Any:
    if x < -_HUGE:
        return -x * x / 2 - mpmath.log(-x * mpmath.sqrt(2 * mpmath.pi))
    return mpmath.log(_ndtr(x)) if x < 0 else mpmath.log1p(-_ndtr(-x))


def _ndtri(p: Any) -> Any:
    """One of Newton's steps doubles the digits of SciPy's. Likewise for `_erfinv`."""
    x = mpmath.mpf(special.ndtri(float(p)))
    return x - (_ndtr(x) - p) / mpmath.npdf(x)


def _erfinv(y: Any) -> Any:
    x = mpmath.mpf(special.erfinv(float(y)))
    return x - (mpmath.erf(x) - y) * mpmath.exp(x * x) * mpmath.sqrt(mpmath.pi) / 2


EXACT: dict[str, Callable[..., Any]] = {
    "erf": mpmath.erf,
    "erfc": _erfc,
    "erfinv": _erfinv,
    "expit": mpmath.sigmoid,
    "logit": lambda p: mpmath.log(p / (1 - p)),
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "ndtri": _ndtri,
    "gamma": mpmath.gamma,
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "digamma": mpmath.digamma,
    "xlogy": lambda x, y: x * mpmath.log(y),
    "i0": partial(mpmath.besseli, 0),
    "i0e": lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)),
    "i1": partial(mpmath.besseli, 1),
    "j0": mpmath.j0,
    "j1": mpmath.j1,
}
ON_ROWS = {"softmax": 16, "log_softmax": 4, "logsumexp": 4}
LIMITS = {name: OPS["sigmoid" if name == "expit" else name].ulp for name in EXACT} | ON_ROWS
_BESSEL_J = ("j0", "j1")


def _arguments(name: str, dtype: np.dtype, count: int) -> list[np.ndarray]:
    """The usual ones, and as many near and at the poles, zeros and ends of domains."""
    if name == "xlogy":
        return inputs([dtype, dtype], count)
    rng, count = np.random.default_rng(0), count // 2
    reach = 1 if name in ("erfinv", "logit", "ndtri") else rng.choice([3, 10, 40, 200], count)
    halves = np.rint(2 * reach * rng.uniform(-1, 1, count)) / 2
    offsets = np.ldexp(rng.uniform(-1, 1, count), -(rng.integers(0, np.finfo(dtype).nmant, count) ** 2) // 20)
    return [np.concatenate([*inputs([dtype], count), (halves + offsets).astype(dtype)])]


def _needs_mpmath(name: str, dtype: np.dtype) -> bool:
    """For float32 SciPy's float64 will do, except that it loses the phase of a Bessel function."""
    return dtype == np.float64 or name in _BESSEL_J


def exact_values(name: str, args: list[np.ndarray]) -> np.ndarray:
    """SciPy's results stand where they or the arguments are NaN, infinite or exactly zero."""
    exact = getattr(special, name)(*(arg.astype(np.float64) for arg in args)).astype(np.longdouble)
    if _needs_mpmath(name, args[0].dtype):
        ordinary = np.isfinite(exact) & np.isfinite(args).all(0) & np.all(args, 0)
        with mpmath.workprec(128):
            for i in np.flatnonzero(ordinary):
                if value := EXACT[name](*(mpmath.mpf(float(arg[i])) for arg in args)):
                    exact[i] = np.longdouble(str(value)) if float(value) else float(value)
    return exact


def _scale(name: str, x: np.ndarray) -> Any:
    """The least size in whose ULP the error is counted, where the result is a difference that has zeros."""
    x = x.astype(np.float64)
    if name in _BESSEL_J:
        return np.where(abs(x) > 1, np.sqrt(2 / np.pi / np.fmax(abs(x), 1)), 0)
    if name in ("gammaln", "digamma"):
        return np.where(x < 0, np.fmax(getattr(special, name)(1 + abs(x)), 1), 0)
    return 0


def _elementwise_errors(name: str, dtype: np.dtype, count: int, device: Any) -> tuple[Any, list[Any]]:
    args = _arguments(name, dtype, count // 20 if _needs_mpmath(name, dtype) else count)
    got = jitted(name, device)(*args)
    flushes = fusegl.get_device(device)._driver.limits.needs(Workaround.SUBNORMAL)
    return ulps(got, exact_values(name, args), _scale(name, args[0]), flushes), args


def _row_errors(name: str, dtype: np.dtype, count: int, device: Any) -> tuple[Any, list[Any]]:
    x = np.random.default_rng(0).standard_normal((count // 100, 100)).astype(dtype)
    exact = getattr(special, name)(x.astype(np.longdouble), axis=1)
    return ulps(jitted(name, device, axis=1)(x), exact, int(name == "log_softmax")).ravel(), []


def jitted(name: str, device: Any = None, **options: Any) -> Any:
    function = getattr(special, name)
    return fusegl.jit(
        lambda *args: function(*args, **options), device=device, fullgraph=True, host_calls=False
    )


def worst_error(
    name: str, dtype: np.dtype, count: int, device: fusegl.Device | None = None
) -> tuple[float, str]:
    """In ULP, and the arguments that gave it."""
    errors, args = (_row_errors if name in ON_ROWS else _elementwise_errors)(name, dtype, count, device)
    return float(errors.max()), str([arg[errors.argmax()] for arg in args])


def main() -> None:
    rows = ["| Function | Limit | float32 | float64 |", "|---|---|---|---|"]
    for name, limit in LIMITS.items():
        errors = " | ".join(f"{worst_error(name, dtype, 1_000_000)[0]:.2f}" for dtype in dtypes.FLOATS[1:])
        rows.append(f"| `{name}` | {limit} | {errors} |")
        print(rows[-1])
    write_table("special", rows)


if __name__ == "__main__":
    main()
