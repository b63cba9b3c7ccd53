"""The other ways to run a workload. Each maker takes the function and returns one with NumPy in and out."""

import types
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

import fusegl

Function = Callable[..., Any]


def with_np(function: Function, module: Any) -> Function:
    return types.FunctionType(function.__code__, function.__globals__ | {"np": module})


def _jax(function: Function) -> Function:
    import jax

    jitted = jax.jit(with_np(function, jax.numpy))
    return lambda *args: jax.tree.map(np.asarray, jitted(*args))


def _torch(function: Function) -> Function:
    import torch

    return torch.compile(function, dynamic=False)


def torch_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() and not fusegl.get_device().software else "cpu"


def queued_in_torch(function: Function, args: Any, count: int) -> tuple[Function, Function]:
    """On tensors that stay on the device: a function that makes `count` calls, and one for the result."""
    import torch

    device = torch_device()
    torch.compiler.reset()  # all share the wrapper's code, which it compiles only so often
    compiled = torch.compile(torch.compiler.wrap_numpy(function), dynamic=False)
    tensors = [torch.from_numpy(arg).to(device) for arg in args]

    def calls() -> Any:
        for _ in range(count):
            result = compiled(*tensors)
        getattr(torch, device).synchronize()
        return result

    def result() -> Any:
        made = calls()
        return tuple(each.cpu().numpy() for each in made) if isinstance(made, tuple) else made.cpu().numpy()

    return calls, result


def _numexpr(function: Function) -> Function | None:
    """numexpr takes strings, so the elementwise workloads are written again for it."""
    from numexpr import evaluate

    def run(text: str, **values: Any) -> np.ndarray:
        # It would take a float literal as float64.
        numbers = {name: np.float32(value) for name, value in values.items() if isinstance(value, float)}
        return evaluate(text, values | numbers)

    def add_elu_sigmoid(a: Any, b: Any) -> Any:
        return run(
            "1 / (1 + exp(-(where(a + b > 0, a + b, 0) + exp(where(a + b < 0, a + b, 0)) - 1)))", a=a, b=b
        )

    def black_scholes(spot: Any, strike: Any, years: Any) -> Any:
        def cdf(d: Any) -> Any:
            k = run("1 / (1 + p * abs(d))", d=d, p=0.2316419)
            terms = dict(
                zip("ABCDE", (0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429), strict=True)
            )
            text = "c * exp(-d * d / 2) * k * (A + k * (B + k * (C + k * (D + k * E))))"
            return run("where(d > 0, 1 - tail, tail)", d=d, tail=run(text, d=d, k=k, c=0.3989422804, **terms))

        d1 = run("(log(s / k) + m * t) / (v * sqrt(t))", s=spot, k=strike, t=years, m=0.065, v=0.3)
        d2 = run("d1 - v * sqrt(t)", d1=d1, t=years, v=0.3)
        paid = run("k * exp(-r * t)", k=strike, t=years, r=0.02)
        call = run("s * a - paid * b", s=spot, paid=paid, a=cdf(d1), b=cdf(d2))
        return call, run("call - s + paid", call=call, s=spot, paid=paid)

    def haversine(a: Any, b: Any, c: Any, d: Any) -> Any:
        text = "12742 * arcsin(sqrt(sin((c - a) / 2) ** 2 + cos(a) * cos(c) * sin((d - b) / 2) ** 2))"
        return run(text, a=a, b=b, c=c, d=d)

    def photo_grade(image: Any, gains: Any) -> Any:
        text = "where(x / 255 <= e, x / 255 / s, ((x / 255 + a) / (1 + a)) ** g) * gains"
        x = run(text, x=image.astype(np.float32), gains=gains, e=0.04045, s=12.92, a=0.055, g=2.4)
        x = run("x * (a * x + b) / (x * (c * x + d) + e)", x=x, a=2.51, b=0.03, c=2.43, d=0.59, e=0.14)
        return run("where(x > 1, 1, x) ** g * 255 + h", x=x, g=1 / 2.2, h=0.5).astype(np.uint8)

    written = {each.__name__: each for each in (add_elu_sigmoid, black_scholes, haversine, photo_grade)}
    return written.get(function.__name__)


_OPTIONAL = {"numexpr": _numexpr, "jax.jit": _jax, "torch.compile": _torch}

MAKERS: dict[str, Callable[[Function], Function | None]] = {
    "NumPy": lambda function: function,
    "fusegl": fusegl.jit,
    "fuse=False": fusegl.jit(fuse=False),
    **{name: make for name, make in _OPTIONAL.items() if find_spec(name.split(".")[0])},
}
