"""Complex numbers, FFTs, small matrices and SciPy's filters, with the defaults; and the FFT's own shaders."""

from functools import partial
from typing import Any

import numpy as np
import scipy.fft

import fusegl
from benchmarks.measure import agrees, best_times, print_table
from benchmarks.races import checked, run_by, verdict, wrong
from benchmarks.science import PROGRAMS
from benchmarks.workloads import normal
from tests.live.helpers import jit_ordinarily

_STRAYS = 1e-3  # of the Mandelbrot set's pixels: rounding shows at its border
_TRANSFORMS = [
    ("fft2", (512, 512), np.complex128),
    ("fft2", (512, 512), np.complex64),
    ("rfft2", (1500, 2000), np.float32),
    ("fft", (1024, 1024), np.complex64),
    ("fft", (1 << 20,), np.complex64),
    ("fft", (1024, 1009), np.complex64),
    ("dct", (1024, 1024), np.float32),
]


def run() -> None:
    programs()
    transforms()


def is_right(got: np.ndarray, want: np.ndarray) -> bool:
    return bool(np.mean(got != want) < _STRAYS) if want.dtype.kind == "i" else agrees(got, want)


def programs() -> None:
    rows = []
    for name, (function, make, target) in PROGRAMS.items():
        args, jitted = make(), jit_ordinarily(function)
        if not is_right(jitted(*args), function(*args)):
            wrong.append(name)
        plain, ours = best_times({each: partial(each, *args) for each in (function, jitted)}, 3).values()
        met = f"{target}x: {verdict(plain >= target * ours)}" if target else ""
        by = run_by(jitted.explain(*args))
        rows.append([name, f"{plain * 1e3:.1f}", f"{ours * 1e3:.1f}", f"{plain / ours:.2f}", by, met])
    print_table(
        "Milliseconds, with the defaults", ["", "undecorated", "fusegl", "speed-up", "by", "target"], rows
    )


def transforms() -> None:
    rows = []
    for name, shape, dtype in _TRANSFORMS:
        x: Any = normal(0, *shape) + (1j * normal(1, *shape) if np.dtype(dtype).kind == "c" else 0)
        x, function = x.astype(dtype), getattr(scipy.fft, name)
        shaders = fusegl.jit(lambda x, function=function: function(x))
        calls = {
            "scipy.fft": partial(function, x),
            "shaders": checked(name, partial(shaders, x), function(x)),
            "defaults": checked(name, partial(jit_ordinarily(shaders.__wrapped__), x), function(x)),
        }
        times = [f"{each * 1e3:.1f}" for each in best_times(calls, 5).values()]
        rows.append([f"{name} of {x.dtype}{list(shape)}", *times, str(len(shaders.lower(x).kernels))])
    print_table("Milliseconds for a transform", ["", *calls, "kernels"], rows)
