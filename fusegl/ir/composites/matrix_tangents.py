"""The tangents of `np.linalg`'s functions, for shaders and host calls alike.

Each takes the matrix, its change, the function's results and its options. They are those of what NumPy
computes, so a function that reads one triangle has no derivative by the other. Where vectors are free to
turn (a complex one's phase, or those that only complete a basis), they turn as little as they can.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, permutations
from typing import Any

import numpy as np

from fusegl.ir.composites.matrices import Matrix
from fusegl.ir.composites.repeated import has_full_rank
from fusegl.ir.graph import Node

_LARGEST_EXPANDED = 4  # matrix, whose cofactors are written out as sums of products
_TINY_CUTOFF = 1e-11


def tangents_of(
    name: str, a: Matrix, changes: Sequence[Node | None], results: Sequence[Node], options: dict[str, Any]
) -> list[Node]:
    """One for each result, from the changes of the operands."""
    given = [a.of(each) if each else None for each in changes]
    found = TANGENTS[name](a, *given, *map(a.result, results), **options)
    pairs = zip(found, results, strict=True)
    return [a.b.reshape(a.b.cast(change.node, result.dtype), result.shape) for change, result in pairs]


def solve_cotangent(a: Matrix, cotangent: Node, right: Node, is_pairs: bool) -> Node:
    """By the right-hand side. Between pairs of reals, the transpose is the conjugate one."""
    (solved,) = a.H.call("solve", a.of(cotangent))
    return a.b.fitted(a.b.as_pairs(solved.node) if is_pairs else solved.node, right)


def _solve(a: Matrix, da: Matrix | None, db: Matrix | None, x: Matrix) -> list[Matrix]:
    terms = [db] if db else []
    if da:
        terms.append(-(da @ x))
    return a.call("solve", reduce(operator.add, terms))


def _inv(a: Matrix, da: Matrix, inverse: Matrix) -> list[Matrix]:
    return [-(inverse @ da @ inverse)]


def _det(a: Matrix, da: Matrix, determinant: Matrix) -> list[Matrix]:
    cofactors = _expanded_cofactors(a) if a.columns <= _LARGEST_EXPANDED else a.call("cofactors")[0]
    return [(da * cofactors).sum(-2, -1)]


def _expanded_cofactors(a: Matrix) -> Matrix:
    """Leibniz's formula, for all minors at once."""
    total = a.filled(0)
    for order in permutations(range(1, a.columns)):
        factors = (a.rolled(row, column) for row, column in enumerate(order, start=1))
        inversions = sum(first > second for first, second in combinations(order, 2))
        total += reduce(operator.mul, factors, a.filled((-1) ** inversions))
    if a.columns % 2:  # a roll is then an even permutation
        return total
    signs = a.of(a.b.constant([(-1) ** i for i in range(a.columns)], a.node.dtype), 1)
    return total * signs * signs.T


def _cofactors(a: Matrix, da: Matrix, cofactors: Matrix) -> list[Matrix]:
    """Between its singular vectors the matrix is diagonal, and no formula has to divide."""
    u, s, vh = a.call("svd", full_matrices=False)
    change = u.H @ da @ vh.H
    others = s.where(a.entries("not_equal"), 1)
    products = a.of(a.b.products_of_others(others.node)).only("not_equal")  # of all but the ith and the jth
    inner = (change.diagonal * products).sum(-1).where(a.entries("equal"), 0) - change.T * products
    return [(u.conjugate @ inner @ vh.conjugate) * (u @ vh).call("det")[0]]


def _inverse_or_nan(a: Matrix) -> Matrix:
    """A singular matrix would fail its whole stack."""
    is_regular = a.call("slogdet")[0].compared("not_equal", 0)
    (inverse,) = a.where(is_regular, a.filled(1).only("equal")).call("inv")
    return inverse.where(is_regular, math.nan)


def _slogdet(a: Matrix, da: Matrix, sign: Matrix, logarithm: Matrix) -> list[Matrix]:
    change = (da * _inverse_or_nan(a).T).sum(-2, -1)
    return [change.imaginary * sign if a.is_complex else sign.filled(0), change.real]


def _hermitian(a: Matrix, is_upper: bool = False) -> Matrix:
    """The matrix that LAPACK sees in one triangle."""
    triangle = a.only("less" if is_upper else "greater")
    return triangle + triangle.H + a.real.only("equal")


def _cholesky(a: Matrix, da: Matrix, factor: Matrix, upper: bool = False) -> list[Matrix]:
    lower = factor.H if upper else factor
    (half_way,) = lower.call("solve", _hermitian(da, upper))
    (inner,) = lower.call("solve", half_way.H)
    change = (lower @ (inner.only("greater") + inner.only("equal") * 0.5)).only("greater_equal")
    return [change.H if upper else change]


def _over_gaps(change: Matrix, values: Matrix) -> Matrix:
    """Entry ij over the jth value less the ith, and 0 on the diagonal."""
    gaps = (values - values.T).where(change.entries("not_equal"), 1)
    return change.only("not_equal") / gaps


def _eigvalsh(a: Matrix, da: Matrix, values: Matrix, UPLO: str = "L") -> list[Matrix]:
    _, vectors = a.call("eigh", UPLO=UPLO)
    return [((_hermitian(da, UPLO.upper() == "U") @ vectors) * vectors.conjugate).sum(-2).real]


def _eigh(a: Matrix, da: Matrix, values: Matrix, vectors: Matrix, UPLO: str) -> list[Matrix]:
    change = vectors.H @ _hermitian(da, UPLO.upper() == "U") @ vectors
    return [change.diagonal.real, vectors @ _over_gaps(change, values)]


def _eigvals(a: Matrix, da: Matrix, values: Matrix) -> list[Matrix]:
    _, vectors = a.call("eig")
    return [((da @ vectors) * _left_vectors(vectors).T).sum(-2)]


def _left_vectors(vectors: Matrix) -> Matrix:
    """NaN for those of a defective eigenvalue, whose vectors only rounding has kept apart."""
    inverse = _inverse_or_nan(vectors)
    largest = float(np.finfo(inverse.node.dtype).eps) ** -0.75
    return inverse.where(abs(inverse).sum(-1).compared("less", largest), math.nan)


def _eig(a: Matrix, da: Matrix, values: Matrix, vectors: Matrix) -> list[Matrix]:
    """LAPACK gives each vector a length of 1, and makes its largest entry real."""
    change = _left_vectors(vectors) @ da @ vectors
    moved = vectors @ _over_gaps(change, values)
    sizes = (vectors * vectors.conjugate).real
    real_sizes = sizes.where(vectors.imaginary.compared("equal", 0), 0)
    pivots = real_sizes.compared("equal", a.of(a.b.reduce("maximum", real_sizes.T.node, 0), 1))
    overlaps = moved * vectors.conjugate
    turn = overlaps.where(pivots, 0).sum(-2).imaginary / sizes.where(pivots, 0).sum(-2)
    return [change.diagonal, moved - vectors * (overlaps.sum(-2).real + turn)]


def _completed(basis: Matrix, change: Matrix) -> Matrix:
    """From the change of its first columns. The others only stay orthogonal to those."""
    count = change.columns
    if count == basis.columns:
        return change
    return change.beside(-(basis[:, :count] @ (change.H @ basis[:, count:])))


def _svd(a: Matrix, da: Matrix, *results: Matrix, hermitian: bool = False, **_: Any) -> list[Matrix]:
    if hermitian:
        a, da = _hermitian(a), _hermitian(da)
    if len(results) == 1:
        u, _s, vh = a.call("svd", full_matrices=False)
        return [((da @ vh.H) * u.conjugate).sum(-2).real]
    whole_u, s, whole_vh = results
    u, v = whole_u[:, : s.columns], whole_vh.H[:, : s.columns]
    change = u.H @ da @ v
    opposite = _over_gaps((change + change.H) * 0.5, s)
    skew = (change - change.H) * 0.5
    together = (skew if a.is_complex else skew.only("not_equal")) / (s + s.T)
    du, dv = u @ (opposite + together), v @ (opposite - together)
    if a.rows > a.columns:
        du += (da @ v - u @ change) / s
    if a.rows < a.columns:
        dv += (da.H @ u - v @ change.H) / s
    return [_completed(whole_u, du), change.diagonal.real, _completed(whole_vh.H, dv).H]


def _pinv(a: Matrix, da: Matrix, p: Matrix, hermitian: bool = False, **cutoffs: Any) -> list[Matrix]:
    """At a constant rank. With a tiny cutoff, the singular values below it are as good as 0."""
    if hermitian:
        a, da = _hermitian(a), _hermitian(da)
    if not all(map(_is_tiny, cutoffs.values())):
        return [_truncated_pinv(a, da, p)]
    left, right = p @ p.H @ da.H, da.H @ (p.H @ p)
    change = -(p @ da @ p)
    return [change + (left - left @ a @ p) + (right - p @ a @ right)]


def _is_tiny(cutoff: Any) -> bool:
    return cutoff is None or (isinstance(cutoff, float) and cutoff < _TINY_CUTOFF)


def _truncated_pinv(a: Matrix, da: Matrix, p: Matrix) -> Matrix:
    """By divided differences of the function that takes each singular value to its reciprocal, or to 0."""
    u, s, vh = a.call("svd", full_matrices=False)
    is_kept = ((vh @ p @ u).diagonal.real * s).compared("greater", 0.5)
    f = s.filled(1).where(is_kept, 0) / s.where(is_kept, 1)
    is_mixed = is_kept.compared("not_equal", is_kept.T)
    differences = ((f - f.T) / (s - s.T).where(is_mixed, 1)).where(is_mixed, -(f * f.T))
    sums = ((f + f.T) / (s + s.T).where(is_mixed, 1)).where(is_mixed, f * f.T)
    change = u.H @ da @ vh.H
    inner = ((change.H + change) * differences + (change.H - change) * sums) * 0.5
    v, squares = vh.H, f * f
    beyond_u, beyond_v = v.H @ da.H - change.H @ u.H, da.H @ u - v @ change.H
    return v @ (inner @ u.H + beyond_u * squares.T) + (beyond_v * squares) @ u.H


def _qr(a: Matrix, da: Matrix, *results: Matrix, mode: str) -> list[Matrix]:
    whole_q, whole_r = a.call("qr", mode="reduced") if mode == "r" else results
    count = min(a.rows, a.columns)
    q, r = whole_q[:, :count], whole_r[:count, :]
    scaled = da[:, :count] @ _inverse_or_nan(r[:, :count]).where(has_full_rank(r[:, :count]), math.nan)
    change = q.H @ scaled
    below = change.only("greater")
    turn = below - below.H + change.imaginary.only("equal")  # R's diagonal stays real
    dr = (q.H @ da - turn @ r).only("less_equal")
    if mode == "r":
        return [dr]
    if whole_r.rows > count:
        dr = dr.T.beside(whole_r[count:, :].T.filled(0)).T
    return [_completed(whole_q, scaled + q @ (turn - change)), dr]


TANGENTS: dict[str, Callable[..., Sequence[Matrix]]] = {
    "solve": _solve,
    "inv": _inv,
    "det": _det,
    "cofactors": _cofactors,
    "slogdet": _slogdet,
    "cholesky": _cholesky,
    "eigvalsh": _eigvalsh,
    "eigh": _eigh,
    "eigvals": _eigvals,
    "eig": _eig,
    "svd": _svd,
    "pinv": _pinv,
    "qr": _qr,
}
