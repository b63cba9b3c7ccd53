"""The elementwise ops on complex numbers. They have no GLSL, as `passes/complex/` spells them in real ops."""

from typing import Any

import numpy as np

from fusegl.ir.ops import OPS, Op

# The ufuncs, by their rough cost in real instructions.
_UFUNCS = {
    2: "add subtract negative conjugate rint isnan isinf isfinite",
    6: "multiply square equal not_equal less less_equal greater greater_equal maximum minimum fmax fmin",
    30: "divide reciprocal absolute sign",
    120: "sqrt exp exp2 expm1 log log2 log10 log1p",
    200: "sin cos tan sinh cosh tanh",
    300: "power arcsin arccos arctan arcsinh arccosh arctanh",
}


def _from_parts(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """`real + 1j * imag` would make NaN of an infinity."""
    shape = np.broadcast_shapes(real.shape, imag.shape)
    result: Any = np.empty(shape, np.promote_types(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


def _like_real(name: str, cost: int) -> Op:
    """A holomorphic function has the real one's derivative."""
    if name not in OPS:
        return Op(name, getattr(np, name), {}, cost=cost)
    partials = None if name in ("absolute", "sign") else OPS[name].partials
    return Op(name, OPS[name].reference, {}, cost=cost, partials=partials)


COMPLEX_OPS: dict[str, Op] = {
    **{name: _like_real(name, cost) for cost in _UFUNCS for name in _UFUNCS[cost].split()},
    "where": _like_real("where", 2),
    "chain": _like_real("chain", 14),
    "real": Op("real", np.real, {}, cost=0),
    "imag": Op("imag", np.imag, {}, cost=0),
    "complex": Op("complex", _from_parts, {}, cost=0),
}
