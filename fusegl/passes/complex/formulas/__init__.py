"""NumPy's complex ufuncs, as formulas on real and imaginary parts. They run on `Value`s and on plain arrays.

Where NumPy has a formula of its own, its rounding and overflows are part of the answer, so ours is the same.
The rest follow Annex G of C99, as the C library does. A shader computes every branch, so there are few.
"""

from collections.abc import Callable
from typing import Any

from fusegl.passes.complex.formulas.algebraic import absolute, divide, reciprocal, sign, sqrt
from fusegl.passes.complex.formulas.exponential import cos, cosh, exp, exp2, expm1, sin, sinh, tan, tanh
from fusegl.passes.complex.formulas.inverse import arccos, arccosh, arcsin, arcsinh, arctan, arctanh
from fusegl.passes.complex.formulas.logarithm import log, log1p, log2, log10
from fusegl.passes.complex.formulas.powers import power

_ALL: tuple[Callable[..., Any], ...] = (
    *(divide, reciprocal, absolute, sign, sqrt, power),
    *(exp, exp2, expm1, log, log2, log10, log1p),
    *(sin, cos, tan, sinh, cosh, tanh),
    *(arcsin, arccos, arctan, arcsinh, arccosh, arctanh),
)
FORMULAS = {formula.__name__: formula for formula in _ALL}
