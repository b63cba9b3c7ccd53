"""Cholesky's factor, and eigenvalues by Jacobi's rotations. Both read only the lower triangle."""

from itertools import combinations, islice
from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.ir.linalg.numbers import (
    Field,
    Matrix,
    Number,
    Pivots,
    conjugate,
    exponent_of,
    from_parts,
    ldexp,
    parts,
    real,
    scaled,
    size,
    squared,
    where,
)

_MOST_SWEEPS = 20  # an 8 by 8 matrix takes about 6, and seldom more than 10


def cholesky(field: Field, a: Matrix) -> tuple[Matrix, Any]:
    n, judge, is_sure = len(a), Pivots(field), field.constant(True, BOOL)
    factor = [[field.number(field.constant(0))] * n for _ in a]
    for k in range(n):
        pivot = real(a[k][k])
        for each in factor[k][:k]:
            pivot -= squared(each)
        is_sure &= judge.stands_out(pivot, real(a[k][k]))
        root = np.sqrt(pivot)
        factor[k][k], inverse = field.number(root), 1 / root
        for i in range(k + 1, n):
            rest = a[i][k]
            for j in range(k):
                rest -= factor[i][j] * conjugate(factor[k][j])
            factor[i][k] = scaled(rest, inverse)
    return factor, is_sure


class _Hermitian:
    """A real diagonal, and the entries below it."""

    def __init__(self, diagonal: list[Any], below: dict[tuple[int, int], Number]) -> None:
        self.diagonal, self.below = diagonal, below

    def __getitem__(self, at: tuple[int, int]) -> Number:
        return self.below[at] if at in self.below else conjugate(self.below[at[1], at[0]])

    def __setitem__(self, at: tuple[int, int], value: Number) -> None:
        if at in self.below:
            self.below[at] = value
        else:
            self.below[at[1], at[0]] = conjugate(value)

    def permuted(self, order: list[int]) -> "_Hermitian":
        below = {(q, p): self[order[q], order[p]] for q, p in self.below}
        return _Hermitian([self.diagonal[each] for each in order], below)

    def reals(self) -> list[Any]:
        return [*self.diagonal, *(part for each in self.below.values() for part in parts(each))]

    def with_reals(self, reals: list[Any]) -> "_Hermitian":
        rest = iter(reals[len(self.diagonal) :])
        below = {at: from_parts([*islice(rest, len(parts(each)))]) for at, each in self.below.items()}
        return _Hermitian(reals[: len(self.diagonal)], below)


def eigenvalues(field: Field, a: Matrix) -> tuple[list[Any], Any]:
    """In rising order."""
    n = len(a)
    given = _Hermitian(
        [real(a[k][k]) for k in range(n)], {(q, p): a[q][p] for p, q in combinations(range(n), 2)}
    )
    total = sum(map(size, given.reals()[1:]), size(given.diagonal[0]))
    # The largest entries get as large as their squares allow, which leaves the most room for small ones.
    reach = field.limits.maxexp - 2
    shift = np.minimum(reach // 2 - 4 - exponent_of(total), reach)
    up, down = ldexp(field.constant(1), shift), ldexp(field.constant(1), -shift)

    pairs, order = _round_robin(n)

    def one_round(reals: list[Any]) -> tuple[list[Any], Any]:
        matrix = given.with_reals(reals)
        for p, q in pairs:
            _rotate(field, matrix, p, q)
        return matrix.permuted(order).reals(), _is_diagonal(field, matrix)

    reals = [each * up for each in given.reals()]
    reals, is_done = field.repeat(one_round, reals, _MOST_SWEEPS * n) if n > 2 else one_round(reals)
    values = [each * down for each in _sorted(reals[:n])]
    is_large_enough = (total > field.least) | (total == 0)
    return values, is_done & is_large_enough & np.isfinite(total)


def _round_robin(n: int) -> tuple[list[tuple[int, int]], list[int]]:
    """The pairs of one round, and the order of the rows for the next, so that each meets every other in turn.

    All rounds then have the same code, which is far quicker to compile than a whole sweep's.
    """
    moving = n if n % 2 else n - 1
    pairs = [(p, moving - 1 - p) for p in range(moving // 2)]
    if moving < n:  # the last row stays, and meets the one that is left over
        pairs.append((moving // 2, moving))
    return pairs, [*range(1, moving), 0, *range(moving, n)]


def _rotate(field: Field, a: _Hermitian, p: int, q: int) -> None:
    """By the smaller angle that makes the entry at (p, q) zero."""
    entry, half_gap = a[p, q], (a.diagonal[q] - a.diagonal[p]) * 0.5
    square = squared(entry)
    radius = np.sqrt(half_gap * half_gap + square)
    slope = 1 / (half_gap + np.copysign(radius, half_gap))  # the tangent, for each unit of the entry
    # Between equal eigenvalues, a mere rounding error would turn the rows by 45 degrees in every sweep.
    slope = np.where(_matters(field, a, p, q), slope, 0)
    shift = slope * square
    cosine = 1 / np.sqrt(1 + slope * shift)
    sine = scaled(entry, cosine * slope)
    a.diagonal[p] -= shift
    a.diagonal[q] += shift
    a[q, p] = field.number(field.constant(0))
    for r in range(len(a.diagonal)):
        if r not in (p, q):
            left, right = a[r, p], a[r, q]
            a[r, p] = scaled(left, cosine) - conjugate(sine) * right
            a[r, q] = scaled(right, cosine) + sine * left


def _matters(field: Field, a: _Hermitian, p: int, q: int) -> Any:
    """An entry is held against its own two on the diagonal, so that small eigenvalues get their digits."""
    first, second = (abs(a.diagonal[each]) * float(field.result_limits.eps / 4) for each in (p, q))
    return squared(a[q, p]) > first * second + float(field.limits.tiny)


def _is_diagonal(field: Field, a: _Hermitian) -> Any:
    is_coupled = field.constant(False, BOOL)
    for q, p in a.below:
        is_coupled |= _matters(field, a, p, q)
    return ~is_coupled


def _sorted(values: list[Any]) -> list[Any]:
    """By odd-even transposition."""
    for turn in range(len(values)):
        for i in range(turn % 2, len(values) - 1, 2):
            low, high = values[i], values[i + 1]
            values[i], values[i + 1] = where(high < low, high, low), where(high < low, low, high)
    return values
