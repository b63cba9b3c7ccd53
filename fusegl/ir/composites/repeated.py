"""Which factors of a matrix have no derivative, as its values are repeated or its rank is deficient."""

import numpy as np

from fusegl.ir.composites.matrices import Matrix

_ROUNDING = 16  # in ULP of the largest value: LAPACK may part equal ones by so much


def undetermined(a: Matrix, *results: Matrix) -> list[Matrix]:
    """Positive for those entries, for each result of `eigh`, `eig` or `svd`."""
    values = results[len(results) - 2]
    sizes, b = abs(values), a.b
    rounding = a.of(b.reduce("maximum", sizes.node, 0), 1) * float(_ROUNDING * np.finfo(sizes.node.dtype).eps)
    gaps = abs(values - values.T)
    marks = gaps.filled(1).where(gaps.compared("less_equal", rounding), 0).only("not_equal").sum(-2)
    if len(results) == 2:
        return [marks.filled(0), _in_columns(marks, results[1])]
    if a.is_complex or a.rows != a.columns:  # the vectors that complete a basis have the value 0 too
        marks += marks.filled(1).where(sizes.compared("less_equal", rounding), 0)
    return [_in_columns(marks, results[0]), marks.filled(0), _in_columns(marks, results[2].T).T]


def has_full_rank(r: Matrix) -> Matrix:
    """For each triangle from `qr`, whether more than rounding keeps its columns independent."""
    sizes = abs(r)
    rounding = sizes.sum(-2) * float(_ROUNDING * np.finfo(sizes.node.dtype).eps)
    lacking = rounding.filled(1).where(sizes.diagonal.compared("less_equal", rounding), 0)
    return lacking.sum(-1).compared("equal", 0)


def _in_columns(marks: Matrix, vectors: Matrix) -> Matrix:
    """Those that only complete a basis depend on all the others."""
    zeros = vectors.real.filled(0)
    if vectors.columns == marks.columns:
        return zeros + marks
    return (zeros[:, : marks.columns] + marks).beside(zeros[:, marks.columns :] + marks.sum(-1))
