"""Gaussian elimination with partial pivoting, and what follows from it."""

import math
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.dtypes import BOOL, INT32
from fusegl.ir.linalg.numbers import (
    Field,
    Matrix,
    Number,
    Pivots,
    exponent_of,
    from_parts,
    ldexp,
    parts,
    reciprocal,
    scaled,
    size,
    squared,
    where,
)

_MODERATE = 64  # an exponent that any float has room for


class _Pivot(NamedTuple):
    value: Number
    is_sure: Any
    term: Any  # the largest size above it, which bounds the terms that it is the sum of


def solve(field: Field, a: Matrix, b: Matrix) -> tuple[Matrix, Any]:
    n = len(a)
    rows = [[*left, *right] for left, right in zip(a, b, strict=True)]
    pivots, _ = _eliminate(field, rows, may_be_singular=False)
    x = [row[n:] for row in rows]
    for k in reversed(range(n)):
        if len(x[k]) == 1:
            x[k] = [x[k][0] / rows[k][k]]
        else:
            inverse = reciprocal(rows[k][k])
            x[k] = [each * inverse for each in x[k]]
        for i in range(k):
            x[i] = [own - rows[i][k] * known for own, known in zip(x[i], x[k], strict=True)]
    # The first unknown comes from all the others, so it shows an infinity in any.
    is_sure = np.isfinite(sum(map(size, x[0][1:]), size(x[0][0])))
    for pivot in pivots:
        is_sure &= pivot.is_sure
    return x, is_sure


def inverse(field: Field, a: Matrix) -> tuple[Matrix, Any]:
    identity = [[field.number(field.constant(each)) for each in row] for row in np.eye(len(a))]
    return solve(field, a, identity)


def determinant(field: Field, a: Matrix) -> tuple[Number, Any]:
    pivots, mantissa, exponent = _product_of_pivots(field, a)
    is_sure = field.constant(True, BOOL)
    for pivot in pivots:  # where LAPACK has a rounding error in place of an exact zero, that is as good
        is_sure &= pivot.is_sure | _is_zero(field, size(pivot.value))
    value = from_parts([ldexp(each, exponent) for each in parts(mantissa)])
    return where(size(mantissa) == 0, field.number(field.constant(0)), value), is_sure


def log_determinant(field: Field, a: Matrix) -> tuple[Number, Any, Any]:
    """The sign comes first."""
    pivots, mantissa, exponent = _product_of_pivots(field, a)
    is_sure = field.constant(True, BOOL)
    for pivot in pivots:  # only a column of zeros is sure to give LAPACK a zero too
        is_sure &= pivot.is_sure | _is_zero(field, size(pivot.value) + pivot.term)
    magnitude = np.sqrt(squared(mantissa))
    sign = from_parts([np.where(magnitude == 0, 0, each / magnitude) for each in parts(mantissa)])
    # Near 1, the logarithms of the mantissa and of the power of two would cancel.
    inside = np.minimum(np.maximum(exponent, -_MODERATE), _MODERATE)
    outside = (exponent - inside).astype(magnitude.dtype)
    return sign, np.log(ldexp(magnitude, inside)) + outside * math.log(2), is_sure


def _is_zero(field: Field, magnitude: Any) -> Any:
    return field.constant(False, BOOL) if field.flushes else magnitude == 0


def _product_of_pivots(field: Field, a: Matrix) -> tuple[list[_Pivot], Number, Any]:
    """As a mantissa with the determinant's sign, and a power of two, so that nothing overflows on the way."""
    pivots, is_odd = _eliminate(field, [list(row) for row in a], may_be_singular=True)
    one = field.constant(1)
    mantissa, exponent = field.number(where(is_odd, -one, one)), field.constant(0, INT32)
    for pivot in pivots:
        own = exponent_of(size(pivot.value))
        mantissa, exponent = mantissa * scaled(pivot.value, ldexp(one, -own)), exponent + own
    return pivots, mantissa, exponent


def _eliminate(field: Field, rows: Matrix, *, may_be_singular: bool) -> tuple[list[_Pivot], Any]:
    """Leaves U on and above the diagonal. Also gives whether the swaps were odd in number.

    A NaN or an infinity anywhere in the matrix reaches a pivot.
    """
    n, judge, pivots, is_odd = len(rows), Pivots(field), [], field.constant(False, BOOL)
    for k in range(n):
        for i in range(k + 1, n):
            is_odd ^= _swap_if_larger(rows[k], rows[i], k)
        pivot, term = rows[k][k], field.constant(0)
        for above in (size(row[k]) for row in rows[:k]):
            term = where(above > term, above, term)
        pivots.append(_Pivot(pivot, judge.stands_out(size(pivot), term), term))
        if may_be_singular:
            pivot = where(size(pivot) == 0, field.number(field.constant(1)), pivot)
        inverse = reciprocal(pivot)
        for row in rows[k + 1 :]:
            factor = row[k] * inverse
            for j in range(k + 1, len(row)):
                row[j] -= factor * rows[k][j]
    return pivots, is_odd


def _swap_if_larger(top: list[Number], other: list[Number], k: int) -> Any:
    """Registers have no addresses, so each row in turn may take the pivot's place."""
    is_larger = size(other[k]) > size(top[k])
    for j in range(k, len(top)):
        top[j], other[j] = where(is_larger, other[j], top[j]), where(is_larger, top[j], other[j])
    return is_larger
