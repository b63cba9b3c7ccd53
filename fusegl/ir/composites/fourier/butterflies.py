"""The forward transform of a few numbers, written out."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

from fusegl.ir.composites.fourier.pair import Pair, roots
from fusegl.ir.dtypes import FLOAT64


def prime_factors(number: int) -> list[int]:
    """In ascending order."""
    factors, divisor = [], 2
    while divisor * divisor <= number:
        if number % divisor:
            divisor += 1
        else:
            factors.append(divisor)
            number //= divisor
    return [*factors, number] if number > 1 else factors


def butterfly(terms: Sequence[Pair]) -> list[Pair]:
    count = len(terms)
    if count == 1:
        return list(terms)
    if count == 2:
        return [terms[0] + terms[1], terms[0] - terms[1]]
    # Two levels of 2 need more multiplications than one of 4.
    radix = 4 if count % 4 == 0 and count > 4 else prime_factors(count)[0]
    return _of_odd_prime(terms) if radix == count else _cooley_tukey(terms, radix)


def _cooley_tukey(terms: Sequence[Pair], radix: int) -> list[Pair]:
    count = len(terms)
    parts = [butterfly(terms[start::radix]) for start in range(radix)]
    columns = [
        butterfly([_rotated(part[k], start * k, count) for start, part in enumerate(parts)])
        for k in range(count // radix)
    ]
    return [column[row] for row in range(radix) for column in columns]


def _of_odd_prime(terms: Sequence[Pair]) -> list[Pair]:
    """Opposite terms share a cosine and a sine, and so do opposite results."""
    count, half = len(terms), range(1, len(terms) // 2 + 1)
    sums = {j: terms[j] + terms[-j] for j in half}
    differences = {j: terms[j] - terms[-j] for j in half}
    results = [reduce(add, sums.values(), terms[0])] * count
    for k in half:
        factors = {j: _root(j * k, count) for j in half}
        even = reduce(add, [sums[j].scaled(factors[j].real) for j in half], terms[0])
        odd = reduce(add, [differences[j].scaled(-factors[j].imag) for j in half]).turned()
        results[k], results[-k] = even + odd, even - odd
    return results


def _rotated(term: Pair, power: int, order: int) -> Pair:
    """Times a root of unity. Multiples of an eighth of a turn take fewer multiplications."""
    if power == 0:
        return term
    if 4 * power == order:
        return term.turned()
    if 8 * power == order:
        return (term + term.turned()).scaled(math.sqrt(0.5))
    if 8 * power == 3 * order:
        return (term.turned() - term).scaled(math.sqrt(0.5))
    return term * _root(power, order)


def _root(power: int, order: int) -> complex:
    return complex(roots(power, order, FLOAT64))
