"""Python numbers that only the device knows: a loop's index, and a number in its carry.

Each is a scalar Tracer that NumPy types weakly, so `x * i` keeps the dtype of `x`. Python's operators
on such numbers give another. An int has bounds where they are known, which spare it 64-bit arithmetic
and checks.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL, COMPLEX128, FLOAT32, FLOAT64, INT32, INT64
from fusegl.ir.graph import Node
from fusegl.ir.index import Index
from fusegl.trace import floats, recording, tracer
from fusegl.trace.floats import HostNumber
from fusegl.trace.operands import as_node
from fusegl.trace.tracer import Tracer

# An int stays below this. That leaves room to add small ones to it unchecked, in any loop that ends.
LARGEST, _SMALL = 1 << 62, 1 << 16
_PYTHONS: dict[str, np.dtype] = {"b": BOOL, "f": FLOAT64, "c": COMPLEX128}  # by a dtype's kind
_DIVISIONS = ("truediv", "floordiv", "mod")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def number(node: Node, known: Index | None = None) -> Tracer:
    """The Python number of this value. `known` is an int's value as an expression."""
    result = Tracer(recording.cast(node, _PYTHONS.get(node.dtype.kind, INT64)), scalar=True)
    if result.dtype == INT64 and not known:
        known = Index.variable(variable(node), 2 * LARGEST + 1) - LARGEST
    result._weak, result._bounds = True, known
    return result


def variable(node: Node) -> str:
    """Its name in the bounds of an int."""
    return f"n{node.id}"


def between(node: Node, low: int, high: int) -> Tracer:
    return number(node, Index.variable(variable(node), high - low + 1) + low)


def is_number(value: Any) -> bool:
    if type(value) is HostNumber:
        value = floats.example(value)
    return value._weak if type(value) is Tracer else type(value) in (bool, int, float, complex)


def bounds(value: Any) -> Index | None:
    if type(value) is Tracer:
        return value._bounds
    return Index(int(value)) if type(value) is not HostNumber and isinstance(value, int) else None


def require_in_range(value: Any) -> None:
    if type(value) is int and abs(value) >= LARGEST:
        raise OverflowError(f"a Python int in a loop must stay below 2**62, and {value} doesn't")


def _example(value: Any) -> Any:
    return value.__class__(1) if type(value) in (Tracer, HostNumber) else value


def _apply(name: str, *args: Any) -> Any:
    if same := _unchanged(name, *args):
        return same[0]
    function = getattr(operator, f"__{name}__")
    kind = type(function(*map(_example, args)))
    if name == "pow" and (exponent := bounds(args[1])) and exponent.low < 0 and exponent.high <= 0:
        kind = type(function(_example(args[0]), -1))
    known = _known(name, *map(bounds, args)) if kind is int else None
    given = {type(_example(arg)) for arg in args}
    if complex in given:
        dtype: np.dtype = COMPLEX128
    elif kind is float or float in given:
        dtype = FLOAT64
    elif kind is bool and name not in _COMPARISONS:
        dtype = BOOL
    else:
        ranges = list(map(bounds, args))
        if kind is int:
            ranges.append(known)
        is_narrow = all(_is_below(each, 1 << 31) for each in ranges)
        dtype = INT32 if is_narrow else INT64
        for arg in args:
            require_in_range(arg)

    def computed(dtype: np.dtype, function: Callable[..., Any] = function) -> Any:
        return function(*(Tracer(as_node(arg, dtype), scalar=True) for arg in args))

    result = computed(dtype)
    if name in _DIVISIONS:
        _require_nonzero(args[1])
    if name == "abs" and complex in given:
        failed = computed(dtype, np.isfinite) & ~np.isfinite(result)
        recording.require_none(tracer.read(failed), OverflowError, "absolute value too large")
    if name == "pow" and kind in (float, complex) and not _only_shrinks(*args):
        failed = computed(dtype, lambda a, b: np.isfinite(a) & np.isfinite(b)) & ~np.isfinite(result)
        recording.require_none(tracer.read(failed), ArithmeticError, "a power of Python numbers has no value")
    if kind is int and not _is_below(known, LARGEST) and _may_grow(name, args):
        estimate = computed(FLOAT32, (lambda a, b: a * np.exp2(b)) if name == "lshift" else function)
        message = "a Python int in a loop must stay below 2**62. Use np.uint64 for one that wraps"
        recording.require_none(tracer.read(abs(estimate) >= LARGEST), OverflowError, message)
    result = number(tracer.read(result), known)
    if name in _COMPARISONS and (a := bounds(args[0])) and (b := bounds(args[1])):
        result._test = function, a - b
    return result


def _unchanged(name: str, *args: Any) -> list[Tracer]:
    """An int plus 0, or times 1, as a loop's index so often is."""
    neutral = {"add": 0, "mul": 1}.get(name)
    if neutral is None or not any(type(arg) is int and arg == neutral for arg in args):
        return []
    return [arg for arg in args if type(arg) is Tracer and arg.dtype == INT64]


def _known(name: str, a: Index | None, b: Index | None = None) -> Index | None:
    fixed = b.constant if b and not b.terms else None
    if not a:
        return None
    if name == "abs":
        return _unknown(0, max(a.high, -a.low))
    if name in ("neg", "pos"):
        return a * -1 if name == "neg" else a
    if b and name in ("add", "sub"):
        return getattr(operator, name)(a, b)
    if b and name == "mul":
        if fixed is not None or not a.terms:
            return b * a.constant if fixed is None else a * fixed
        corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
        return _unknown(min(corners), max(corners))
    if name in ("floordiv", "mod") and fixed and fixed > 0:
        return divmod(a, fixed)[name == "mod"]
    return None


def _unknown(low: int, high: int) -> Index:
    return Index.variable(f"u{len(recording.active().graph.nodes)}", high - low + 1) + low


def _is_below(known: Index | None, limit: int) -> bool:
    return known is not None and -limit < known.low and known.high < limit


def _may_grow(name: str, args: tuple[Any, ...]) -> bool:
    if name in ("add", "sub"):
        return not any(_is_below(bounds(arg), _SMALL) or type(_example(arg)) is bool for arg in args)
    return name in ("mul", "pow", "lshift")


def _only_shrinks(base: Any, exponent: Any) -> bool:
    known = bounds(exponent)
    if type(base) not in (int, float) or not known:
        return False
    return (0 < base <= 1 and known.low >= 0) or (base >= 1 and known.high <= 0)


def _require_nonzero(divisor: Any) -> None:
    known = bounds(divisor)
    if type(divisor) is HostNumber:
        floats.compute(operator.truediv, 1, divisor)
    elif type(divisor) is Tracer and not (known and (known.low > 0 or known.high < 0)):
        recording.require_none(tracer.read(divisor == 0), ZeroDivisionError, "division by zero")


def _define(method: str, name: str, reflected: bool = False) -> None:
    """Lets Python's own rules decide among Python's numbers. All else stays NumPy's."""
    numpys = getattr(Tracer, method)

    def operate(self: Tracer, *others: Any) -> Any:
        if not self._weak or not all(map(is_number, others)):
            return numpys(self, *others)
        args = (*others, self) if reflected else (self, *others)
        return (_apply("floordiv", *args), _apply("mod", *args)) if name == "divmod" else _apply(name, *args)

    setattr(Tracer, method, operate)


for _name in ("add", "sub", "mul", *_DIVISIONS, "pow", "and", "or", "xor", "lshift", "rshift"):
    _define(f"__{_name}__", _name)
    _define(f"__r{_name}__", _name, reflected=True)
    _define(f"__i{_name}__", _name)
for _name in (*_COMPARISONS, "neg", "pos", "abs", "invert", "divmod"):
    _define(f"__{_name}__", _name)
_define("__rdivmod__", "divmod", reflected=True)
