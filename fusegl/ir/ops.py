"""The elementwise primitives: one record each. Their tests and their rows in the docs come from here."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.ir import activations, dtypes, partials
from fusegl.ir.partials import ROOT_TWO_PI, Partial, minus_one, one
from fusegl.ir.snippet import Snippet


@dataclass(frozen=True, eq=False)
class Op:
    """`glsl` maps kinds of first argument to an expression over `{a}`, `{b}` and `{c}`.

    The kinds are `b` bool, `i` and `u` integers up to 32 bits, `I` and `U` 64-bit integers, `f` floats,
    and `h` where float16 differs from the other floats. `_T` becomes the type's suffix in the math
    library. Narrow results are wrapped or rounded afterwards, so the GLSL needn't.
    """

    name: str
    reference: Callable[..., Any] | None  # the same on the host
    glsl: dict[str, str]
    ulp: int = 0  # the most that a float result may be off; 0 means NumPy's very bits
    cost: int = 1  # roughly, instructions for float32
    loops: str = ""  # the kinds for which the GLSL has a loop
    snippet: Snippet | None = None
    partials: tuple[Partial, ...] | None = None  # its derivative by each argument, if it has one

    def iterations(self, dtype: np.dtype) -> int:
        """The most loop iterations that one element takes. For a user's loop, a guess."""
        if self.snippet:
            return 4000 * self.snippet.has_loop
        return 65 if dtype.kind in self.loops else 0

    def expression(self, dtype: np.dtype) -> str | None:
        kind = dtypes.kind(dtype)
        for letter in "hf" if kind == "h" else kind:
            for kinds, text in self.glsl.items():
                if letter in kinds:
                    return text
        return None


OPS: dict[str, Op] = {}
SPECIAL: set[str] = set()  # the names of those that only SciPy has on the host
_STEPS = ()  # the partials of an op that is constant between its jumps


def _op(
    name: str,
    reference: Any = None,
    *,
    ulp: int = 0,
    cost: int = 1,
    loops: str = "",
    d: Any = None,
    **glsl: str,
) -> None:
    """`d` is the derivative, or a tuple with one for each argument. See `partials.py`."""
    each = (d,) if callable(d) else d
    OPS[name] = Op(name, reference or getattr(np, name), glsl, ulp, cost, loops, partials=each)


def _function(
    name: str, glsl: str, reference: Any = None, *, ulp: int = 4, cost: int = 30, d: Any = None
) -> None:
    _op(name, reference, ulp=ulp, cost=cost, d=d, f=glsl)


def _special(name: str, glsl: str, *, ulp: int = 4, cost: int, d: Any) -> None:
    """A ufunc of `scipy.special`. It is in a graph only if the user has imported that."""

    def reference(*args: np.ndarray) -> Any:
        return getattr(sys.modules["scipy.special"], name)(*args)

    _function(name, glsl, reference, ulp=ulp, cost=cost, d=d)
    SPECIAL.add(name)


def _chain(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    product = a * b
    return np.where((a == 0) | (b == 0), 0, product) if np.isnan(product).any() else product


# Arithmetic
_op("add", b="{a} || {b}", iuf="{a} + {b}", IU="add_u64({a}, {b})", d=(one, one))
_op("subtract", iuf="{a} - {b}", IU="subtract_u64({a}, {b})", d=(one, minus_one))
_op(
    "multiply",
    b="{a} && {b}",
    iuf="{a} * {b}",
    IU="multiply_u64({a}, {b})",
    d=(lambda y, a, b: b, lambda y, a, b: a),
)
# The chain rule's product. Zero times anything is zero, so what goes unused leaks no NaN into a derivative.
# `transforms/singular.py` finds where that would hide one.
_op("chain", _chain, cost=3, f="chain_T({a}, {b})", d=(lambda y, a, b: b, lambda y, a, b: a))
_op("divide", cost=3, f="{a} / {b}", d=(lambda y, a, b: 1 / b, lambda y, a, b: -y / b))
_op("negative", iuf="-{a}", IU="negative_u64({a})", d=minus_one)
_op(
    "absolute",
    buU="{a}",
    i="abs({a})",
    I="absolute_i64({a})",
    f="abs({a})",
    d=lambda y, x: np.where(x >= 0, x.like(1), -1),
)
_op(
    "sign",
    i="sign({a})",
    u="min({a}, 1u)",
    I="sign_i64({a})",
    U="uvec2({a} != uvec2(0u), 0u)",
    f="sign_T({a})",
    d=_STEPS,
)
_op("square", iuf="{a} * {a}", IU="multiply_u64({a}, {a})", d=lambda y, x: x + x)
_op("reciprocal", cost=3, iuIU="reciprocal_T({a})", f="1.0 / {a}", d=lambda y, x: -(y * y))
_op("sqrt", cost=3, f="sqrt({a})", d=lambda y, x: 0.5 / y)
_op("floor_divide", cost=60, loops="f", iuIUf="floor_divide_T({a}, {b})", d=_STEPS)
_op("remainder", cost=60, loops="f", iuIUf="remainder_T({a}, {b})", d=(one, lambda y, a, b: -(a // b)))
_op("fmod", cost=60, loops="f", iuIUf="fmod_T({a}, {b})", d=(one, lambda y, a, b: np.rint((y - a) / b)))
_op("gcd", cost=100, loops="iu", iuIU="gcd_T({a}, {b})")
_op("lcm", cost=100, loops="iu", iuIU="lcm_T({a}, {b})")
_op(
    "power",
    ulp=16,
    cost=100,
    loops="iu",
    iuIU="power_T({a}, {b})",
    f="pow_T({a}, {b})",
    d=(partials.power_base, partials.power_exponent),
)

# Comparing and choosing
_op("equal", biuIUf="{a} == {b}")
_op("not_equal", biuIUf="{a} != {b}")
_op("less", b="!{a} && {b}", iuf="{a} < {b}", IU="less_T({a}, {b})")
_op("less_equal", b="!{a} || {b}", iuf="{a} <= {b}", IU="!less_T({b}, {a})")
_op("greater", b="{a} && !{b}", iuf="{a} > {b}", IU="less_T({b}, {a})")
_op("greater_equal", b="{a} || !{b}", iuf="{a} >= {b}", IU="!less_T({a}, {b})")
_op(
    "maximum",
    b="{a} || {b}",
    iu="max({a}, {b})",
    IU="less_T({a}, {b}) ? {b} : {a}",
    f="maximum_T({a}, {b})",
    d=(partials.larger, partials.smaller),
)
_op(
    "minimum",
    b="{a} && {b}",
    iu="min({a}, {b})",
    IU="less_T({b}, {a}) ? {b} : {a}",
    f="minimum_T({a}, {b})",
    d=(partials.smaller, partials.larger),
)
_op("fmax", f="fmax_T({a}, {b})", d=partials.unless_nan(np.greater))
_op("fmin", f="fmin_T({a}, {b})", d=partials.unless_nan(np.less))
_op("heaviside", cost=4, f="heaviside_T({a}, {b})", d=(None, lambda y, a, b: a == 0))
_op("where", b="{a} ? {b} : {c}", d=(None, lambda y, a, b, c: a, lambda y, a, b, c: ~a))

# Logic and bits
_op("bitwise_and", b="{a} && {b}", iuIU="{a} & {b}")
_op("bitwise_or", b="{a} || {b}", iuIU="{a} | {b}")
_op("bitwise_xor", b="{a} != {b}", iuIU="{a} ^ {b}")
_op("invert", b="!{a}", iuIU="~{a}")
_op("left_shift", cost=4, iuIU="left_shift_T({a}, {b})")
_op("right_shift", cost=4, iuIU="right_shift_T({a}, {b})")
_op("bitwise_count", cost=12, iuIU="bitwise_count_T({a})")

# The parts of a float. GLSL's rounding functions may drop the sign of a zero.
_op("floor", biuIU="{a}", f="copysign_T(floor({a}), {a})", d=_STEPS)
_op("ceil", biuIU="{a}", f="copysign_T(ceil({a}), {a})", d=_STEPS)
_op("trunc", biuIU="{a}", f="trunc_T({a})", d=_STEPS)
_op("rint", f="rint_T({a})", d=_STEPS)
_op("isnan", biuIU="false", f="isnan_T({a})")
_op("isinf", biuIU="false", f="isinf({a})")
_op("isfinite", biuIU="true", f="isfinite_T({a})")
# Unlike `equal`, it lets a device take a subnormal number for zero.
_op("iszero", np.logical_not, f="{a} == 0.0")
_op("signbit", f="signbit_T({a})")
_op(
    "copysign",
    f="copysign_T({a}, {b})",
    d=lambda y, a, b: np.where(np.signbit(a) == np.signbit(b), a.like(1), -1),
)
_op("nextafter", cost=15, f="nextafter_T({a}, {b})", h="nextafter_f16({a}, {b})", d=one)
_op("spacing", cost=15, f="spacing_T({a})", h="spacing_f16({a})", d=_STEPS)
_op("ldexp", cost=15, f="ldexp_T({a}, {b})", d=lambda y, a, b: a.like(1).apply("ldexp", b))
_op(
    "frexp_mantissa",
    lambda x: np.frexp(x)[0],
    cost=10,
    f="frexp_mantissa_T({a})",
    d=lambda y, x: np.where(x == 0, 1, y / x),
)
_op(
    "frexp_exponent",
    lambda x: np.frexp(x)[1],
    cost=10,
    # NaN and inf get the host's exponent: 0, or -1 on Windows.
    f=f"frexp_exponent_T({{a}}) + (isfinite_T({{a}}) ? 0 : {np.frexp(np.inf)[1]})",
)
_op("modf_fraction", lambda x: np.modf(x)[0], cost=5, f="modf_fraction_T({a})", d=one)

# Transcendental functions
_function("exp", "exp_T({a})", d=lambda y, x: y)
_function("exp2", "exp2_T({a})", d=lambda y, x: y * math.log(2))
_function("expm1", "expm1_T({a})", d=lambda y, x: y + 1)
_function("log", "log_T({a})", d=lambda y, x: 1 / x)
_function("log2", "log2_T({a})", d=lambda y, x: math.log2(math.e) / x)
_function("log10", "log10_T({a})", d=lambda y, x: math.log10(math.e) / x)
_function("log1p", "log1p_T({a})", d=lambda y, x: 1 / (1 + x))
_function(
    "logaddexp",
    "logaddexp_T({a}, {b})",
    cost=70,
    d=(lambda y, a, b: np.exp(a - y), lambda y, a, b: np.exp(b - y)),
)
_function(
    "logaddexp2",
    "logaddexp2_T({a}, {b})",
    cost=70,
    d=(lambda y, a, b: np.exp2(a - y), lambda y, a, b: np.exp2(b - y)),
)
# `simplify` picks this one when the exponent is a finite constant and no integer.
_function(
    "power_fraction",
    "pow_fraction_T({a}, {b})",
    np.power,
    ulp=16,
    cost=70,
    d=(partials.power_base, partials.power_exponent),
)
_function("cbrt", "cbrt_T({a})", d=lambda y, x: (1 / 3) / (y * y))
_function("hypot", "hypot_T({a}, {b})", d=(lambda y, a, b: a.chain(1 / y), lambda y, a, b: b.chain(1 / y)))
_function("sin", "sin_T({a})", cost=40, d=lambda y, x: np.cos(x))
_function("cos", "cos_T({a})", cost=40, d=lambda y, x: -np.sin(x))
_function("tan", "tan_T({a})", cost=50, d=lambda y, x: 1 + y * y)
_function("arcsin", "asin_T({a})", d=lambda y, x: 1 / np.sqrt((1 - x) * (1 + x)))
_function("arccos", "acos_T({a})", d=lambda y, x: -1 / np.sqrt((1 - x) * (1 + x)))
_function("arctan", "atan_T({a})", d=lambda y, x: 1 / (1 + x * x))
_function(
    "arctan2",
    "atan2_T({a}, {b})",
    cost=40,
    d=(lambda y, a, b: partials.over_square(b, a), lambda y, a, b: -partials.over_square(a, b)),
)
_function("sinh", "sinh_T({a})", cost=40, d=lambda y, x: np.cosh(x))
_function("cosh", "cosh_T({a})", cost=40, d=lambda y, x: np.sinh(x))
_function("tanh", "tanh_T({a})", cost=40, d=lambda y, x: (1 - y) * (1 + y))
_function("arcsinh", "asinh_T({a})", cost=50, d=lambda y, x: 1 / np.sqrt(1 + x * x))
_function("arccosh", "acosh_T({a})", cost=50, d=lambda y, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)))
_function("arctanh", "atanh_T({a})", cost=50, d=lambda y, x: 1 / ((1 - x) * (1 + x)))

# Activations that would lose accuracy if they were put together from the functions above
_function(
    "erf", "erf_T({a})", activations.erf, cost=60, d=lambda y, x: np.exp(-(x * x)) * (2 / math.sqrt(math.pi))
)
_function("gelu", "gelu_T({a})", activations.gelu, cost=70, d=partials.gelu)
_function("sigmoid", "sigmoid_T({a})", activations.sigmoid, d=lambda y, x: y * (1 - y))
_function("silu", "silu_T({a})", activations.silu, d=partials.silu)
_function("softplus", "softplus_T({a})", activations.softplus, cost=60, d=lambda y, x: x.apply("sigmoid"))
_function(
    "elu",
    "elu_T({a}, {b})",
    activations.elu,
    d=(lambda y, a, b: np.where(a > 0, 1, y + b), lambda y, a, b: np.where(a > 0, 0, np.expm1(a))),
)

# SciPy's special functions. Its `erf` and `expit` are among the activations.
_special("erfc", "erfc_T({a})", cost=70, d=lambda y, x: np.exp(-(x * x)) * (-2 / math.sqrt(math.pi)))
_special("erfinv", "erfinv_T({a})", ulp=8, cost=80, d=lambda y, x: np.exp(y * y) * (math.sqrt(math.pi) / 2))
_special("logit", "logit_T({a})", cost=50, d=lambda y, x: 1 / (x * (1 - x)))
_special("ndtr", "ndtr_T({a})", cost=70, d=lambda y, x: partials.density(x))
_special("log_ndtr", "log_ndtr_T({a})", ulp=8, cost=110, d=partials.log_ndtr)
_special("ndtri", "ndtri_T({a})", ulp=8, cost=80, d=lambda y, x: np.exp(y * y * 0.5) * ROOT_TWO_PI)
_special("gamma", "gamma_T({a})", ulp=8, cost=150, d=lambda y, x: y * x.apply("digamma"))
_special("gammaln", "gammaln_T({a})", ulp=8, cost=130, d=lambda y, x: x.apply("digamma"))
_special("digamma", "digamma_T({a})", ulp=8, cost=100, d=partials.trigamma)
_special("xlogy", "xlogy_T({a}, {b})", cost=35, d=(lambda y, a, b: np.log(b), lambda y, a, b: a.chain(1 / b)))
_special("i0", "i0_T({a})", ulp=8, cost=70, d=lambda y, x: x.apply("i1"))
_special("i0e", "i0e_T({a})", ulp=8, cost=70, d=partials.i0e)
_special("i1", "i1_T({a})", ulp=8, cost=70, d=partials.bessel_1("i0", 1))
_special("j0", "j0_T({a})", cost=100, d=lambda y, x: -x.apply("j1"))
_special("j1", "j1_T({a})", cost=100, d=partials.bessel_1("j0", -1))


def identity(name: str, dtype: np.dtype) -> Any:
    """The value that the op of this name combines with any other to no effect."""
    if name in ("fmax", "fmin"):
        return np.nan
    if name in ("maximum", "minimum"):
        return dtype.type(extremes(dtype)[name == "minimum"])
    return ~dtype.type(0) if name == "bitwise_and" else getattr(np, name).identity


def extremes(dtype: np.dtype) -> tuple[Any, Any]:
    if dtype.kind == "c":
        return complex(-np.inf, -np.inf), complex(np.inf, np.inf)
    if dtype.kind == "f":
        return -np.inf, np.inf
    return (0, 1) if dtype == dtypes.BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
