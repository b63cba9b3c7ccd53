"""Linear algebra on one small matrix, written out number by number for `Unrolled`.

Each algorithm also says whether it is *sure* of its results. It isn't where rounding decides whether the
matrix is singular, or where a number is out of range. LAPACK then has the last word.
"""
