"""Fits the minimax polynomials and rational functions of the GLSL math library.

    python tools/minimax.py "(expm1(x) - x) / x**2" -0.35 0.35 4 --weight "x**2 / exp(x)"

prints, from the constant term up, the coefficients of the polynomial p of that degree for which the
largest |weight * (p - expression)| on the interval is least. Expressions are Python, over `x` and the
names of mpmath. They are never evaluated at the ends or the middle of the interval, so may be 0/0 there.
With `--over DEGREE`, p is a quotient of two polynomials, and the denominator's coefficients follow.
"""

import argparse
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import mpmath
from mpmath import mpf

Function = Callable[[mpf], mpf]
Polynomial = list[mpf]  # its coefficients, the constant first

GRID_POINTS = 1000
MAX_EXCHANGES = 50
ROUNDS = 4


class Point(NamedTuple):
    x: mpf
    y: mpf
    weight: mpf


def minimax(
    function: Function, weight: Function, low: mpf, high: mpf, degree: int, over: int = 0
) -> tuple[Polynomial, Polynomial, mpf]:
    """The numerator, the denominator and the largest weighted error, by Remez exchange on a grid."""
    nodes = (mpmath.cospi(mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS))
    xs = [(low + high) / 2 + (low - high) / 2 * node for node in nodes]
    grid = [Point(x, function(x), abs(weight(x))) for x in xs]
    # A start at evenly spread points may lead a quotient to a pole.
    top, bottom = _least_squares(grid[:: len(grid) // (4 * (degree + over + 2))], degree, over)
    level = mpf(0)
    for _ in range(MAX_EXCHANGES):
        errors = [w * (_evaluate(top, x) / _evaluate(bottom, x) - y) for x, y, w in grid]
        worst = max(map(abs, errors))
        if worst <= 1.001 * abs(level) + mpmath.sqrt(mpmath.eps):
            return top, bottom, worst
        reference = [grid[i] for i in _alternating_peaks(errors, degree + over + 2)]
        if len(reference) < degree + over + 2:
            break
        top, bottom, level = _levelled(reference, degree, bottom)
    raise ArithmeticError("the Remez exchange did not converge")


def _terms(point: Point, degree: int, over: int) -> list[mpf]:
    """The factors of the unknown coefficients in: numerator - y (denominator - 1) = y."""
    x, y, _ = point
    return [x**power for power in range(degree + 1)] + [-y * x**power for power in range(1, over + 1)]


def _least_squares(points: list[Point], degree: int, over: int) -> tuple[Polynomial, Polynomial]:
    """Each round weighs the equations by the denominator that the last one found, and so they are linear."""
    bottom = [mpf(1)]
    for _ in range(ROUNDS):
        scales = [w / _evaluate(bottom, x) for x, _, w in points]
        pairs = list(zip(points, scales, strict=True))
        rows = [[scale * term for term in _terms(point, degree, over)] for point, scale in pairs]
        solution = list(mpmath.lu_solve(rows, [scale * point.y for point, scale in pairs]))
        top, bottom = solution[: degree + 1], [mpf(1), *solution[degree + 1 :]]
    return top, bottom


def _levelled(points: list[Point], degree: int, bottom: Polynomial) -> tuple[Polynomial, Polynomial, mpf]:
    """The quotient whose errors at these points have one size and alternate in sign, and that size.

    The size multiplies the denominator, for which each round takes the one found before.
    """
    for _ in range(ROUNDS):
        rows = [
            [*_terms(point, degree, len(bottom) - 1), (-1) ** row * _evaluate(bottom, point.x) / point.weight]
            for row, point in enumerate(points)
        ]
        *solution, level = mpmath.lu_solve(rows, [point.y for point in points])
        top, bottom = solution[: degree + 1], [mpf(1), *solution[degree + 1 :]]
    return top, bottom, level


def _evaluate(coefficients: Polynomial, x: mpf) -> mpf:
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


def _print(coefficients: Polynomial, double: bool) -> None:
    for coefficient in map(float, coefficients):
        print(f"{coefficient!r}lf" if double else f"{coefficient:.9g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("expression", type=_parse)
    parser.add_argument("low", type=mpf)
    parser.add_argument("high", type=mpf)
    parser.add_argument("degree", type=int)
    parser.add_argument("--over", type=int, default=0, help="the degree of a denominator")
    parser.add_argument("--weight", type=_parse, default="1", help="what the error is multiplied by")
    parser.add_argument("--double", action="store_true", help="print double literals")
    args = parser.parse_args()
    top, bottom, error = minimax(args.expression, args.weight, args.low, args.high, args.degree, args.over)
    _print(top, args.double)
    if args.over:
        print("// over")
        _print(bottom, args.double)
    print(f"// weighted error {float(error):.2g}, before the coefficients are rounded")


if __name__ == "__main__":
    mpmath.mp.dps = 100
    main()
