"""Python's own functions of numbers, on those that a rolled loop computes."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from types import MethodType
from typing import Any

import numpy as np

from fusegl.ir.dtypes import FLOAT64, INT64
from fusegl.live.hooks import Hooks
from fusegl.live.whole.rolling import branches
from fusegl.trace import either, recording, tracer, weak
from fusegl.trace.either import Either
from fusegl.trace.operands import as_node
from fusegl.trace.tracer import Tracer

_SAME_NAMES = "sin cos tan sinh cosh tanh exp expm1 log log2 log10 log1p sqrt fabs hypot copysign fmod"
_OF_FLOATS: dict[Any, Any] = {getattr(math, name): getattr(np, name) for name in _SAME_NAMES.split()}
_OF_FLOATS |= {getattr(math, f"a{name}"): getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")}
_OF_FLOATS |= {math.pow: np.float_power, float: np.positive}
_OF_FLOATS |= {math.isnan: np.isnan, math.isinf: np.isinf, math.isfinite: np.isfinite}
_TO_INTS: dict[Any, Any] = {int: np.trunc, round: np.rint, math.trunc: np.trunc}
_TO_INTS |= {math.floor: np.floor, math.ceil: np.ceil}
_BY_ID = {id(function) for function in (*_OF_FLOATS, *_TO_INTS, min, max, complex)}


def takes(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if id(function) not in _BY_ID or kwargs or not all(map(either.types_of, args)):
        return False
    if function in (min, max):
        is_fitting = len(args) > 1
    elif function is complex:
        is_fitting = len(args) == 2
    else:
        is_fitting = len(args) == (_OF_FLOATS | _TO_INTS)[function].nin
    values = map(either.value_of, args)
    return is_fitting and any(type(each) is Tracer and tracer.read(each).varies for each in values)


def call(hooks: Hooks, function: Any, args: tuple[Any, ...]) -> Any:
    if function in (min, max):
        beats = hooks.hooked(operator.lt if function is min else operator.gt)
        return reduce(lambda best, other: _better(best, other, beats), args)
    if function in _TO_INTS:
        return _to_int(_TO_INTS[function], either.value_of(args[0]))
    floats = [Tracer(as_node(either.value_of(each), FLOAT64), scalar=True) for each in args]
    if function is complex:
        return weak.number(recording.builder().complex(*map(as_node, floats)))
    result = _OF_FLOATS[function](*floats)
    if result.dtype == FLOAT64 and function not in (float, math.fabs, math.copysign, math.tanh, math.hypot):
        _require_in_domain(result, floats)
    return weak.number(as_node(result))


def is_item(function: Any) -> bool:
    """Whether it is the method `item` of a NumPy scalar that only the device knows."""
    if type(function) is not MethodType or function.__func__ is not Tracer.item:
        return False
    return isinstance(function.__self__, np.generic) and tracer.read(function.__self__).varies  # type: ignore[arg-type]


def item(hooks: Hooks, number: Tracer) -> Any:
    return call(hooks, int, (number,)) if number.dtype.kind in "iu" else weak.number(as_node(number))


def _better(best: Any, other: Any, beats: Callable[..., Any]) -> Any:
    test = beats(other, best)
    if condition := branches.undecided(test):
        return either.chosen(condition, other, best)
    return other if either.value_of(test) else best


def _require_in_domain(result: Any, floats: list[Any]) -> None:
    has_nan = reduce(operator.or_, map(np.isnan, floats))
    are_finite = reduce(operator.and_, map(np.isfinite, floats))
    failed = (np.isnan(result) & ~has_nan) | (np.isinf(result) & are_finite)
    recording.require_none(as_node(failed), ValueError, "math domain or range error")


def _to_int(rounded: Any, number: Any) -> Any:
    if number.__class__ is int:
        return number
    if number.dtype.kind == "f":
        number = rounded(Tracer(as_node(number, FLOAT64), scalar=True))
        recording.require_none(as_node(np.isnan(number)), ValueError, "cannot convert float NaN to integer")
    if number.dtype.itemsize == 8:
        fits = (number < weak.LARGEST) & (number > -weak.LARGEST)
        recording.require_none(as_node(~fits), OverflowError, "cannot convert this number to an integer")
        return weak.number(as_node(number, INT64))
    limits = np.iinfo(np.uint8 if number.dtype.kind == "b" else number.dtype)
    return weak.between(as_node(number, INT64), limits.min, limits.max)


def has_either(args: Any) -> bool:
    return Either in map(type, args)
