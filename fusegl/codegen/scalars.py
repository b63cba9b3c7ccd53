"""How each dtype is held in GLSL, written as a literal, converted, and packed into 32-bit words.

Integers narrower than 32 bits are held in an int or uint, float16 in a float, and 64-bit integers in
a uvec2 (low word first). With `doubles` off, float64 is held in a float but stored as float64.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusegl.codegen.ssa.expressions import Expression, Literal, Variable, call, infix, member, prefix, uint
from fusegl.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64

GLSL_TYPES = {
    "bool": "bool",
    "i32": "int",
    "u32": "uint",
    "i64": "uvec2",
    "u64": "uvec2",
    "f32": "float",
    "f64": "double",
}

# A uniform that holds 0. Mesa folds `x * 0.0` to 0 even where x is NaN and the result is `precise`.
ZERO = Variable("zero")


@dataclass(frozen=True)
class Scalars:
    doubles: bool

    def suffix(self, dtype: np.dtype) -> str:
        """The type's suffix in the math library."""
        if dtype == BOOL:
            return "bool"
        wide = dtype.itemsize == 8 and (dtype.kind != "f" or self.doubles)
        return f"{dtype.kind}{64 if wide else 32}"

    def glsl_type(self, dtype: np.dtype) -> str:
        return GLSL_TYPES[self.suffix(dtype)]

    def literal(self, value: np.generic) -> Expression:
        suffix, number = self.suffix(value.dtype), value.item()
        if suffix in ("i64", "u64"):
            return call("uvec2", uint(number & 0xFFFFFFFF), uint(number >> 32 & 0xFFFFFFFF))
        if value.dtype.kind != "f":
            return Literal(GLSL_TYPES[suffix], number)
        with np.errstate(over="ignore"):
            return _float_literal(np.float64(number) if suffix == "f64" else np.float32(number))

    def hidden(self, x: Expression, dtype: np.dtype) -> Expression:
        """The same float, which the driver's optimiser can't see through."""
        return call(f"opaque_{self.suffix(dtype)}", x)

    def narrowed(self, x: Expression, dtype: np.dtype) -> Expression:
        """Wraps or rounds a value that was computed in 32 bits, as if it had been stored."""
        spare = 32 - 8 * dtype.itemsize
        if spare <= 0 or dtype == BOOL:
            return x
        if dtype == FLOAT16:
            return call("f16_from_f32", x)
        if dtype.kind == "u":
            return infix(x, "&", uint(0xFFFFFFFF >> spare))
        return infix(infix(x, "<<", spare), ">>", spare)

    def cast(self, x: Expression, source: np.dtype, target: np.dtype) -> Expression:
        old, new = self.suffix(source), self.suffix(target)
        if new == "bool":
            return x if old == "bool" else infix(x, "!=", call(GLSL_TYPES[old], 0))
        if old == "f64" and target == FLOAT16:
            return call("f16_from_f64", x)  # by way of float32 it would round twice
        if old[0] == "f" and new[0] != "f" and target.itemsize < 4:
            converted: Expression = call(GLSL_TYPES[new], call(f"i32_from_{old}", x))
        else:
            converted = _converted(x, old, new)
        if old[0] != "f" and new[0] == "f":
            converted = infix(converted, "+", ZERO)  # the driver may know an integer to be 0
        return converted if np.can_cast(source, target) else self.narrowed(converted, target)

    def unpack(self, words: Sequence[Expression], shift: int, dtype: np.dtype) -> Expression:
        """The element that starts `shift` bits into the first word."""
        bits, word = 8 * dtype.itemsize, words[0]
        if dtype == FLOAT64:
            return call("packDouble2x32" if self.doubles else "narrow_f64", call("uvec2", *words))
        if bits == 64:
            return call("uvec2", *words)
        if dtype == FLOAT32:
            return call("uintBitsToFloat", word)
        if bits == 32:
            return call("int", word) if dtype.kind == "i" else word
        if dtype.kind == "i":
            return infix(call("int", infix(word, "<<", 32 - bits - shift)), ">>", 32 - bits)
        field = infix(infix(word, ">>", shift), "&", uint((1 << bits) - 1))
        if dtype == BOOL:
            return infix(field, "!=", uint(0))
        return call("unpack_f16", field) if dtype == FLOAT16 else field

    def pack(self, x: Expression, dtype: np.dtype) -> Expression:
        """The element's bits: a uvec2 for a 64-bit dtype, else a uint with the spare bits clear."""
        if dtype == FLOAT64:
            return call("unpackDouble2x32" if self.doubles else "widen_f32", x)
        if dtype.kind == "f":
            return call("floatBitsToUint" if dtype == FLOAT32 else "pack_f16", x)
        if dtype.kind == "u" or dtype.itemsize == 8:
            return x
        if dtype.kind == "i" and dtype.itemsize < 4:
            return infix(call("uint", x), "&", uint((1 << 8 * dtype.itemsize) - 1))
        return call("uint", x)


def _float_literal(value: np.floating) -> Expression:
    is_double, limits = value.dtype == FLOAT64, np.finfo(value.dtype)
    # In decimals the limits round outwards, and ANGLE takes them for zero and infinity.
    if limits.tiny < abs(value) < limits.max:
        return Literal("double" if is_double else "float", int(value.view(f"u{value.itemsize}")))
    if value == 0:
        size: Expression = call("double", ZERO) if is_double else ZERO
    elif np.isinf(value):
        size = call("inf_f64" if is_double else "inf_f32")
    else:
        words = [uint(word) for word in np.array([value]).view(np.uint32).tolist()]
        return call("packDouble2x32", call("uvec2", *words)) if is_double else call("uintBitsToFloat", *words)
    return prefix("-", size) if np.signbit(value) else size


def _converted(x: Expression, old: str, new: str) -> Expression:
    if GLSL_TYPES[old] == GLSL_TYPES[new]:
        return x
    is_wide = old in ("i64", "u64")
    if (old[0] == "f" and new[0] != "f") or (new[0] == "f" and is_wide) or (old, new) == ("u32", "f32"):
        return call(f"{new}_from_{old}", x)
    if new in ("i64", "u64"):
        high = call("uint", infix(x, ">>", 31)) if old == "i32" else uint(0)
        return call("uvec2", call("uint", x), high)
    return call(GLSL_TYPES[new], member(x, "x") if is_wide else x)
