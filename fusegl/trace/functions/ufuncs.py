"""NumPy's ufuncs in terms of the primitives. NumPy itself picks the dtypes and refuses bad calls."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL, FLOAT16, FLOAT32, INT32, INT64, UINT64, real_of
from fusegl.ir.graph import Node
from fusegl.ir.ops import OPS
from fusegl.ir.primitives import ComplexElementwise, Full
from fusegl.ir.shape import broadcast_shape
from fusegl.trace import known, recording, tracer
from fusegl.trace.functions.parts.ufunc_loops import loop_dtypes
from fusegl.trace.operands import as_node, deliver, is_beyond, may_overflow, operand, sample, traced
from fusegl.trace.recording import apply, cast, compare, constant
from fusegl.trace.registry import FUNCTIONS, implements
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

_COMPARISONS = frozenset([np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal])


def _raise_as_numpy_would(ufunc: np.ufunc, args: Any, where: Any, options: dict[str, Any]) -> None:
    """That takes the values, which only a trace for one call has."""
    if demand := recording.active().demand:
        with demand.leaking(is_harmless=True):
            if where is True and known.call(ufunc, args, options) is not NotImplemented:
                return
    raise recording.refuse(
        "A shader can't raise floating-point errors as np.errstate asks. Test with np.isfinite."
    )


def call(
    ufunc: np.ufunc, *args: Any, out: Any = None, where: Any = True, rule: Any = None, **options: Any
) -> Any:
    """Another library's ufunc brings its own `rule`, from the operands' nodes to the result's."""
    now, before = np.geterr(), recording.active().errstate
    if now != before and any(how in ("raise", "call") for _, how in now.items() - before.items()):
        _raise_as_numpy_would(ufunc, args, where, options)
    args = tuple(map(operand, args))
    outs = out or (None,) * ufunc.nout
    loop = loop_dtypes(ufunc, args, outs, where, options)
    if ufunc in _COMPARISONS and any(map(may_overflow, args, loop)):  # NumPy compares any Python int
        args = tuple(traced(arg) if type(arg) is Tracer else arg for arg in args)
        loop = loop_dtypes(ufunc, args, outs, where, options)
    if ufunc in _COMPARISONS and (answer := _beyond_range(ufunc, args, loop)) is not None:
        return deliver(answer, outs[0], where)
    nodes = [as_node(arg, dtype) for arg, dtype in zip(args, loop, strict=False)]
    if ufunc is np.power and where is not True and nodes[1].dtype.kind == "i":
        nodes[1] = apply("where", as_node(where, BOOL), nodes[1], constant(0, nodes[1].dtype))
    rule = rule or _RULES.get(ufunc)
    results = rule(*nodes) if rule else apply(ufunc.__name__, *nodes, dtype=loop[-1])
    if isinstance(results, tuple):
        return tuple(deliver(node, target, where) for node, target in zip(results, outs, strict=True))
    return deliver(_smoothed(results), outs[0], where)


def _beyond_range(ufunc: np.ufunc, args: Any, loop: tuple[np.dtype, ...]) -> Node | None:
    """A comparison with a Python int that the array's dtype can't hold has one answer throughout."""
    for arg, other, dtype in zip(args, reversed(args), loop, strict=False):
        if is_beyond(arg, dtype):
            answer = ufunc(*(each if each is arg else dtype.type(0) for each in args))
            return cast(constant(answer, BOOL), BOOL, other.shape)
    return None


def _compare(ufunc: np.ufunc, a: Node, b: Node) -> Node:
    if a.dtype == b.dtype:
        return compare(ufunc.__name__, a, b)
    # int64 with uint64: a negative number is below every unsigned one.
    signed, if_negative = (a, ufunc(-1, 0)) if a.dtype == INT64 else (b, ufunc(0, -1))
    unsigned = _compare(ufunc, cast(a, UINT64), cast(b, UINT64))
    return apply("where", _is_negative(signed), constant(if_negative, BOOL), unsigned)


def _is_negative(x: Node) -> Node:
    return compare("less", x, constant(0, x.dtype))


def _power(base: Node, exponent: Node) -> Node:
    if base.dtype.kind == "i":
        message = "Integers to negative integer powers are not allowed."
        if not isinstance(exponent.op, Full) and base.size:
            recording.require_none(_is_negative(exponent), ValueError, message)
        elif isinstance(exponent.op, Full) and exponent.op.value < 0 and base.size:
            raise ValueError(message)
    if base.dtype.kind == "f" and base.dtype != FLOAT16 and exponent.size == 1:
        return _root_or_power(base, exponent)
    return apply("power", base, exponent)


def _root_or_power(base: Node, exponent: Node) -> Node:
    """NumPy takes a square root for a scalar exponent of 0.5, which differs at -0 and -inf."""
    shape = broadcast_shape(base.shape, exponent.shape)
    if isinstance(exponent.op, Full):
        if exponent.op.value == 0.5:
            return cast(apply("sqrt", base), base.dtype, shape)
        return apply("power", base, exponent)
    is_half = compare("equal", exponent, constant(0.5, exponent.dtype))
    return _root_where(is_half, apply("sqrt", base), apply("power", base, exponent))


def _smoothed(node: Node) -> Node:
    """The square of a root, as in `norm(x) ** 2`, has derivatives at 0, though the root has none."""
    if node.applies("power") and isinstance(node.args[1].op, Full):
        is_square = node.args[1].op.value == 2
    else:
        is_square = node.applies("square", "multiply") and node.args[0] is node.args[-1]
    if not is_square:
        return node
    root = node.args[0]
    if root.applies("sqrt"):
        return as_node(differentiated_as(Tracer(node), lambda: Tracer(root.args[0])))
    if root.applies("hypot") or (isinstance(root.op, ComplexElementwise) and root.op.name == "absolute"):
        return as_node(differentiated_as(Tracer(node), lambda: _sum_of_squares(root.args)))
    return node


def _sum_of_squares(nodes: tuple[Node, ...]) -> Any:
    """Of two reals, or of a complex number's parts."""
    first, last = Tracer(nodes[0]), Tracer(nodes[-1])
    return np.square(first.real) + np.square(last.imag if len(nodes) == 1 else last)


def _root_where(is_half: Node, root: Node, power: Node) -> Node:
    """The root has no derivative by the exponent."""
    return as_node(differentiated_as(Tracer(apply("where", is_half, root, power)), lambda: Tracer(power)))


@implements(method="__pow__")
def _power_operator(base: Tracer, exponent: Any, out: Any = None) -> Any:
    """`**` has shortcuts of its own for arrays, and none for scalars."""
    if not tracer.is_scalar(base) and type(exponent) is int and exponent == 2:
        return call(np.square, base, out=out)
    if base.dtype.kind == "c" and not tracer.is_scalar(base):
        return _complex_power(base, exponent, out)
    both_scalars = tracer.is_scalar(base) and tracer.is_scalar(exponent)
    is_half_root = base.dtype == FLOAT16 and type(sample(exponent)) is float
    if both_scalars or is_half_root:
        dtype = np.result_type(sample(base), sample(operand(exponent)))
        if dtype.kind == "f":
            nodes = as_node(base, dtype), as_node(exponent, dtype)
            power = apply("power", *nodes) if both_scalars else _root_or_power(*nodes)
            return deliver(_smoothed(power), out and out[0])
    return call(np.power, base, exponent, out=out)


def _complex_power(base: Tracer, exponent: Any, out: Any) -> Any:
    if type(exponent) is int and exponent == -1:
        return call(np.reciprocal, base, out=out)
    if type(exponent) is float and exponent == 0.5:
        return call(np.sqrt, base, out=out)
    if type(exponent) is float or type(sample(operand(exponent))) is not float:
        return call(np.power, base, exponent, out=out)
    # A square root differs from the power at infinities, and only the call tells which it is to be.
    is_half = as_node(np.equal(Tracer(as_node(exponent, real_of(base.dtype))), 0.5))
    root, power = (as_node(each) for each in (call(np.sqrt, base), call(np.power, base, exponent)))
    return deliver(_root_where(is_half, root, power), out and out[0])


def _ldexp(x: Node, exponent: Node) -> Node:
    if exponent.dtype == INT64:
        exponent = apply("maximum", exponent, constant(-(1 << 30), INT64))
        exponent = apply("minimum", exponent, constant(1 << 30, INT64))
    return apply("ldexp", x, cast(exponent, INT32), dtype=x.dtype)


def _nextafter(x: Node, toward: Node) -> Node:
    """Between two zeros NumPy gives the second. For float16 it gave the first until 2.5, as the op does."""
    result = apply("nextafter", x, toward)
    if x.dtype != FLOAT16 or NUMPY < (2, 5):
        return result
    return apply("where", compare("equal", x, toward), toward, result)


def _scale(numerator: float, denominator: float, x: Node) -> Node:
    dtype = np.promote_types(x.dtype, FLOAT32)
    factor = constant(dtype.type(numerator) / dtype.type(denominator), dtype)
    return cast(apply("multiply", cast(x, dtype), factor), x.dtype)


def _logical(name: str, *args: Node) -> Node:
    return apply(name, *(cast(arg, BOOL) for arg in args))


def _ignoring_nan(name: str, for_integers: str, a: Node, b: Node) -> Node:
    return apply(name if a.dtype.kind in "fc" else for_integers, a, b)


# The ufuncs that aren't simply the primitive of their name.
_RULES: dict[np.ufunc, Callable[..., Any]] = {
    **{ufunc: partial(_compare, ufunc) for ufunc in _COMPARISONS},
    np.positive: lambda x: x,
    np.conjugate: lambda x: apply("conjugate", x) if x.dtype.kind == "c" else x,
    np.fabs: partial(apply, "absolute"),
    np.power: _power,
    np.float_power: partial(apply, "power"),
    np.fmax: partial(_ignoring_nan, "fmax", "maximum"),
    np.fmin: partial(_ignoring_nan, "fmin", "minimum"),
    np.deg2rad: partial(_scale, math.pi, 180),
    np.radians: partial(_scale, math.pi, 180),
    np.rad2deg: partial(_scale, 180, math.pi),
    np.degrees: partial(_scale, 180, math.pi),
    np.logical_and: partial(_logical, "bitwise_and"),
    np.logical_or: partial(_logical, "bitwise_or"),
    np.logical_xor: partial(_logical, "bitwise_xor"),
    np.logical_not: partial(_logical, "invert"),
    np.ldexp: _ldexp,
    np.nextafter: _nextafter,
    np.divmod: lambda a, b: (apply("floor_divide", a, b), apply("remainder", a, b)),
    np.modf: lambda x: (apply("modf_fraction", x), apply("trunc", x)),
    np.frexp: lambda x: (apply("frexp_mantissa", x), apply("frexp_exponent", x, dtype=INT32)),
}

_UFUNCS = (*(op.reference for op in OPS.values() if getattr(np, op.name, None) is op.reference), *_RULES)
FUNCTIONS.update({ufunc: partial(call, ufunc) for ufunc in _UFUNCS if isinstance(ufunc, np.ufunc)})
