"""Fits the minimax polynomials of the GLSL math library.

    python tools/minimax.py "(expm1(x) - x) / x**2" -0.35 0.35 4 --weight "x**2 / exp(x)"

prints, from the constant term up, the coefficients of the polynomial p of that degree for which the
largest |weight * (p - expression)| on the interval is least. Expressions are Python, over `x` and the
names of mpmath. They are never evaluated at the ends or the middle of the interval, so may be 0/0 there.
"""

import argparse
from collections.abc import Callable
from itertools import groupby

import mpmath
from mpmath import mpf

Function = Callable[[mpf], mpf]

GRID_POINTS = 1000
MAX_EXCHANGES = 50


def minimax(function: Function, weight: Function, low: mpf, high: mpf, degree: int) -> tuple[list[mpf], mpf]:
    """The coefficients, constant first, and the largest weighted error, by Remez exchange on a grid."""
    nodes = (mpmath.cospi(mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS))
    xs = [(low + high) / 2 + (low - high) / 2 * node for node in nodes]
    ys = [function(x) for x in xs]
    weights = [abs(weight(x)) for x in xs]
    # Lopsided on purpose: a symmetric start gives an even or odd function no error to level.
    reference = [(i + 1) * (GRID_POINTS - 1) // (degree + 2) for i in range(degree + 2)]
    for _ in range(MAX_EXCHANGES):
        rows = [
            [xs[i] ** power for power in range(degree + 1)] + [(-1) ** row / weights[i]]
            for row, i in enumerate(reference)
        ]
        *coefficients, level = mpmath.lu_solve(rows, [ys[i] for i in reference])
        errors = [w * (_evaluate(coefficients, x) - y) for x, y, w in zip(xs, ys, weights, strict=True)]
        worst = max(map(abs, errors))
        if worst <= 1.001 * abs(level) + mpmath.sqrt(mpmath.eps):
            return coefficients, worst
        reference = _alternating_peaks(errors, degree + 2)
    raise ArithmeticError("the Remez exchange did not converge")


def _evaluate(coefficients: list[mpf], x: mpf) -> mpf:
    total = mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _alternating_peaks(errors: list[mpf], count: int) -> list[int]:
    """The indices of `count` peaks of alternating sign, the highest among them."""

    def height(i: int) -> mpf:
        return abs(errors[i])

    peaks = [max(run, key=height) for _, run in groupby(range(len(errors)), key=lambda i: errors[i] > 0)]
    while len(peaks) > count:
        peaks.pop(0 if height(peaks[0]) < height(peaks[-1]) else -1)
    return peaks


def _parse(expression: str) -> Function:
    return eval(f"lambda x: mpf({expression})", dict(vars(mpmath)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("expression", type=_parse)
    parser.add_argument("low", type=mpf)
    parser.add_argument("high", type=mpf)
    parser.add_argument("degree", type=int)
    parser.add_argument("--weight", type=_parse, default="1", help="what the error is multiplied by")
    parser.add_argument("--double", action="store_true", help="print double literals")
    args = parser.parse_args()
    coefficients, error = minimax(args.expression, args.weight, args.low, args.high, args.degree)
    for coefficient in map(float, coefficients):
        print(f"{coefficient!r}lf" if args.double else f"{coefficient:.9g}")
    print(f"// weighted error {float(error):.2g}, before the coefficients are rounded")


if __name__ == "__main__":
    mpmath.mp.dps = 100
    main()
