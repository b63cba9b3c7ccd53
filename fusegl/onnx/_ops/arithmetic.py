"""Elementwise mathematics, logic and casts."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fusegl import nn
from fusegl.onnx._registry import Unsupported, dtype_of, operator

_UNARY: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseNot": np.invert,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Log1p": np.log1p,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}
_BINARY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "And": np.logical_and,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Xor": np.logical_xor,
}
_VARIADIC: dict[str, Callable[..., Any]] = {"Max": np.maximum, "Min": np.minimum, "Sum": np.add}


def _unary(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    """A bare ufunc would take one input too many as its `out`, and write to it."""
    return lambda x: ufunc(x)


def _binary(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: ufunc(a, b)


def _variadic(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: reduce(ufunc, inputs)


for _table, _wrap in ((_UNARY, _unary), (_BINARY, _binary), (_VARIADIC, _variadic)):
    for _name, _ufunc in _table.items():
        operator(_name)(_wrap(_ufunc))


def as_type(x: Any, dtype: Any) -> Any:
    return x if x.dtype == dtype else x.astype(dtype)


@operator("Div")
def divide(a: Any, b: Any) -> Any:
    if a.dtype.kind == "f":
        return a / b
    # Integers round towards zero, where NumPy's round down.
    return (a if a.dtype.kind == "u" else a - np.fmod(a, b)) // b


@operator("Mod")
def mod(a: Any, b: Any, *, fmod: int = 0) -> Any:
    return np.fmod(a, b) if fmod else np.mod(a, b)


@operator("Pow")
def power(x: Any, y: Any) -> Any:
    if x.dtype.kind != "f" and y.dtype.kind != "f":
        return _integer_power(x, y)
    if x.dtype == y.dtype:
        return np.power(x, y)
    wide = np.result_type(x.dtype, y.dtype if y.dtype.kind == "f" else np.float32, np.float32)
    result = np.power(as_type(x, wide), as_type(y, wide))
    if y.dtype.kind != "f":  # a large odd exponent becomes even as a float
        result = np.where(y & 1, np.copysign(result, x), result)
    return as_type(result, x.dtype)


def _integer_power(x: Any, y: Any) -> Any:
    """NumPy refuses a negative exponent. The result, cut to an integer, is 0 unless the base is 1 or -1."""
    exponent = np.where(y < 0, y & 1, y).astype(np.uint64)
    result = np.power(x.astype(np.uint64), exponent).astype(x.dtype)
    return np.where((y < 0) & (np.abs(x) != 1), 0, result)


@operator("BitShift")
def bit_shift(x: Any, y: Any, *, direction: str) -> Any:
    if direction not in ("LEFT", "RIGHT"):
        raise Unsupported(f"the direction {direction!r}")
    return np.left_shift(x, y) if direction == "LEFT" else np.right_shift(x, y)


@operator("Erf")
def erf(x: Any) -> Any:
    return nn.erf(x) if x.dtype.kind == "f" else nn.erf(x.astype(np.float32)).astype(x.dtype)


@operator("IsInf")
def is_inf(x: Any, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@operator("Mean")
def mean(*inputs: Any) -> Any:
    return as_type(reduce(np.add, inputs) / len(inputs), inputs[0].dtype)


@operator("Clip")
def clip(x: Any, low: Any = None, high: Any = None) -> Any:
    # Some exporters give a bound the shape [1], which must not add an axis to a scalar.
    x = x if low is None else np.maximum(x, low.reshape(()))
    return x if high is None else np.minimum(x, high.reshape(()))


@operator("Where")
def where(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)


@operator("Cast")
def cast(x: Any, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    """`saturate` and `round_mode` concern only the 8-bit floats, which are refused."""
    return as_type(x, dtype_of(to))


@operator("CastLike")
def cast_like(x: Any, target: Any, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return as_type(x, target.dtype)


@operator("BitCast")
def bit_cast(x: Any, *, to: int) -> Any:
    dtype = dtype_of(to)
    if dtype.itemsize != x.dtype.itemsize:
        raise ValueError(f"{x.dtype} and {dtype} differ in width")
    if type(x) is np.ndarray and dtype.kind != "b":
        return x.view(dtype)
    if dtype != x.dtype and (x.dtype.kind == "f" or dtype.kind in "fb"):
        raise Unsupported(f"{x.dtype} to {dtype}")
    return as_type(x, dtype)


@operator("Identity")
def identity(x: Any) -> Any:
    return x
