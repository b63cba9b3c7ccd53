"""NumPy's elementwise functions that aren't ufuncs."""

from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.trace import recording
from fusegl.trace.functions.parts.samples import UNSET
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_node, deliver, is_beyond, operand, sample, traced, wrapped
from fusegl.trace.recording import apply
from fusegl.trace.registry import implements
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as


@implements(np.where)
def where(condition: Any, x: Any = UNSET, y: Any = UNSET, /) -> Tracer:
    """With only a condition, the call goes to `np.nonzero` instead."""
    if x is UNSET or y is UNSET:
        raise ValueError("either both or neither of x and y should be given")
    x, y = operand(x), operand(y)
    with np.errstate(all="ignore"):
        dtype = np.where(True, sample(x), sample(y)).dtype
    convert = as_node if NUMPY >= (2, 5) else wrapped
    return Tracer(apply("where", as_node(condition, BOOL), convert(x, dtype), convert(y, dtype)))


@implements(np.clip)
def clip_function(a: Any, *args: Any, **options: Any) -> Tracer:
    """Unlike the method, it has rules for which of its bounds may be given together."""
    bounds: Any = {name: 0 for name in options if name in ("a_min", "a_max", "min", "max")}
    np.clip(0, *(0,) * len(args[:2]), **bounds)
    return clip(a, *args, **options)


@implements(method="clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **options: Any) -> Tracer:
    a = operand(a)
    bounds = options.pop("min", a_min), options.pop("max", a_max)
    low, high = (None if bound is None else operand(bound) for bound in bounds)
    mask = options.pop("where", True)
    target = None if out is None else sample(out)
    with np.errstate(all="ignore"):
        np.clip(sample(a), sample(low), sample(high), target, **options)
        dtype = np.clip(sample(a), sample(low), sample(high), **options).dtype
    node = as_node(a, dtype)
    for name, bound in (("maximum", low), ("minimum", high)):
        if bound is None or is_beyond(bound, dtype):
            continue
        # On a tie the second argument wins; NumPy keeps the zero's sign against a scalar bound.
        limit = as_node(bound, dtype)
        node = apply(name, node, limit) if limit.shape else apply(name, limit, node)
    return deliver(node, out, mask)


@implements(np.round, np.around, method="round")
def round(a: Any, decimals: int = 0, out: Any = None) -> Tracer:
    with np.errstate(all="ignore"):
        dtype = np.round(sample(a), decimals, None if out is None else sample(out)).dtype
    if a.dtype.kind in "iu" and decimals >= 0:
        if NUMPY < (2, 4) and out is None:
            return a
        return deliver(as_node(a), out)
    if a.dtype.kind == "c":
        parts = (as_node(round(part, decimals)) for part in (a.real, a.imag))
        return deliver(recording.builder().complex(*parts), out)
    if decimals == 0:
        return deliver(as_node(np.rint(a), dtype), out)
    scale = 1.0
    for _ in range(min(abs(decimals), 309)):  # as NumPy does it: 10.0 ** n rounds differently
        scale *= 10
    rounded = np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    return deliver(as_node(rounded, dtype), out)


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    as_user(np.fix, sample(x))
    return np.trunc(x, out=out)


@implements(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    np.isposinf(sample(x))
    return np.equal(x, np.inf, out=out)


@implements(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    np.isneginf(sample(x))
    return np.equal(x, -np.inf, out=out)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    node = as_node(x)
    if x.dtype.kind == "c":
        parts = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        node = recording.builder().complex(*map(as_node, parts))
    elif x.dtype.kind == "f":
        largest = np.finfo(x.dtype).max
        for found, value in (
            (np.isnan(x), nan),
            (isposinf(x), largest if posinf is None else posinf),
            (isneginf(x), -largest if neginf is None else neginf),
        ):
            node = apply("where", as_node(found), as_node(value, node.dtype), node)
    return deliver(node, None if copy else x)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = operand(a), operand(b) * 1.0
    close = (np.abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    choices = [operand(choice) for choice in (*choicelist, default)]
    *samples, last = map(sample, choices)
    dtype = np.select([sample(np.copy(each)) for each in condlist], samples, last).dtype
    node = as_node(choices.pop(), dtype)
    for condition, choice in zip(reversed(condlist), reversed(choices), strict=True):
        node = apply("where", as_node(condition), as_node(choice, dtype), node)
    return Tracer(node)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = traced(x)
    y = np.zeros_like(x)
    for coefficient in operand(p):
        y = y * x + coefficient
    return y


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * x
    value = np.where(angle == 0, 1, np.sin(angle) / angle)[()]
    return differentiated_as(value, lambda: np.where(abs(angle) < 1, _sinc_series(angle), value))


def _sinc_series(angle: Any) -> Any:
    """Near 0, where the terms of the quotient's derivatives cancel."""
    series: Any = 1
    for power in range(18, 0, -2):
        series = 1 - series * angle * angle / (power * (power + 1))
    return series
