"""`abs(z) <= 2` needs no square root. A root never falls as its argument rises, so no answer changes."""

from typing import Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.dtypes import FLOAT16
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Elementwise, Full
from fusegl.ir.value import Value
from fusegl.passes.rules.proposal import Proposal

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal")
_LEAST, _GREATEST = 1e-6, 1e6  # between these, a square that overflows or vanishes changes no answer


def compare_squares(b: Builder, proposal: Proposal) -> Node | None:
    if not isinstance(proposal.op, Elementwise) or (name := proposal.op.name) not in _COMPARISONS:
        return None
    length, radius = proposal.args
    if not length.applies("hypot") or not isinstance(radius.op, Full) or length.shape != proposal.shape:
        return None
    if length.dtype == FLOAT16 or not _LEAST < radius.op.value < _GREATEST:
        return None
    x, y = (Value(b, side) for side in length.args)
    is_inside = np.less if name in ("less", "greater_equal") else np.less_equal
    squares, most = x * x + y * y, _greatest_square(is_inside, radius.op.value)
    if name.startswith("less"):
        return (squares <= most).node
    return ((squares > most) | np.isinf(x) | np.isinf(y)).node  # an infinite side wins even over NaN


def _greatest_square(is_inside: np.ufunc, radius: Any) -> Any:
    square = radius * radius
    while is_inside(np.sqrt(square), radius):
        square = np.nextafter(square, np.inf)
    while not is_inside(np.sqrt(square), radius):
        square = np.nextafter(square, 0)
    return square
