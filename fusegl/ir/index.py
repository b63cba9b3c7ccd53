"""Index expressions: integer arithmetic that knows its range and keeps itself simple.

An `Index` is a constant plus multiples of atoms. Its operators simplify as they go, so that
flattening the coordinates of a flat index gives that index back, and a tile's neighbouring
elements differ only in their constants.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from fusegl.ir.shape import Shape


class Atom(NamedTuple):
    """A variable; the quotient or remainder of a non-negative index; or the lesser or greater of two."""

    text: str  # a variable's name, or the atom as a dump shows it
    low: int
    high: int
    op: str = "variable"  # these two follow from the text, which therefore decides the order
    operands: "tuple[Index, ...]" = ()


class Index:
    __slots__ = ("_terms_hash", "_variables", "_varying", "constant", "high", "low", "size", "terms")

    def __init__(self, constant: int = 0, terms: Iterable[tuple[Atom, int]] = ()) -> None:
        kept = [term for term in terms if term[1]]
        kept.sort()
        low = high = constant
        size = len(kept)
        for atom, factor in kept:
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
            for operand in atom.operands:
                size += operand.size
        self.constant, self.terms, self.low, self.high = constant, tuple(kept), low, high
        self.size: int = size  # the atoms in it, as it is written out
        self._terms_hash = hash(self.terms)
        self._variables: frozenset[str] | None = None
        self._varying: Index | None = None

    @classmethod
    def variable(cls, name: str, extent: int) -> Self:
        """A variable that runs over `range(extent)`."""
        return cls(0, [(Atom(name, 0, extent - 1), 1)] if extent > 1 else [])

    @classmethod
    def opaque(cls, name: str, high: int = 0) -> Self:
        """A term that stays, whatever its range."""
        return cls(0, [(Atom(name, 0, high), 1)])

    @property
    def variables(self) -> frozenset[str]:
        if self._variables is None and self.constant:
            self._variables = self.varying.variables
        elif self._variables is None:
            inner = (operand.variables for atom, _ in self.terms for operand in atom.operands)
            own = frozenset(atom.text for atom, _ in self.terms if not atom.operands)
            self._variables = own.union(*inner)
        return self._variables

    def substitute(self, values: Mapping[str, Any], minimum: Any = None, maximum: Any = None) -> Any:
        """With other indices for some variables; or with arrays, given their `minimum` and `maximum`."""
        total: Any = self.constant if minimum else Index(self.constant)
        for atom, factor in self.terms:
            if not atom.operands:
                value = values[atom.text] if atom.text in values else Index(0, [(atom, 1)])
            else:
                first, second = (operand.substitute(values, minimum, maximum) for operand in atom.operands)
                if atom.op == "min":
                    value = (minimum or Index.min)(first, second)
                elif atom.op == "max":
                    value = (maximum or Index.max)(first, second)
                else:
                    quotient, remainder = divmod(first, atom.operands[1].constant)
                    value = remainder if atom.op == "%" else quotient
            total = total + value * factor
        return total

    def min(self, other: "Index | int") -> "Index":
        other = Index() + other
        if (gap := self - other).high <= 0 or gap.low >= 0:
            return self if gap.high <= 0 else other
        low, high = min(self.low, other.low), min(self.high, other.high)
        return Index(0, [(Atom(f"min({self}, {other})", low, high, "min", (self, other)), 1)])

    def max(self, other: "Index | int") -> "Index":
        other = Index() + other
        if (gap := self - other).high <= 0 or gap.low >= 0:
            return other if gap.high <= 0 else self
        low, high = max(self.low, other.low), max(self.high, other.high)
        return Index(0, [(Atom(f"max({self}, {other})", low, high, "max", (self, other)), 1)])

    @property
    def only_variable(self) -> str:
        """Its name, if it is just a variable; else empty."""
        atom = self._only("variable")
        return atom.text if atom else ""

    @property
    def is_affine(self) -> bool:
        """Whether it is a constant plus multiples of variables, so that strides can express it."""
        return not any(atom.operands for atom, _ in self.terms)

    @property
    def varying(self) -> "Index":
        if not self.constant:
            return self
        if self._varying is None:
            self._varying = Index(0, self.terms)
        return self._varying

    @property
    def step(self) -> int:
        """The largest number known to divide the varying part; 0 if nothing varies."""
        return math.gcd(*(factor for _, factor in self.terms))

    def __hash__(self) -> int:
        return self._terms_hash + self.constant

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.constant == other.constant and self.terms == other.terms

    def __add__(self, other: "Index | int") -> "Index":
        if isinstance(other, int):
            return self._shifted(other)
        if not other.terms:
            return self._shifted(other.constant)
        if not self.terms:
            return other._shifted(self.constant)
        return _sum(self.varying, other.varying)._shifted(self.constant + other.constant)

    def _shifted(self, distance: int) -> "Index":
        """A tile's elements differ only so, which makes it worth skipping `__init__`."""
        if not distance:
            return self
        shifted = Index.__new__(Index)
        shifted.constant = self.constant + distance
        shifted.low = self.low + distance
        shifted.high = self.high + distance
        shifted.terms, shifted.size, shifted._terms_hash = self.terms, self.size, self._terms_hash
        shifted._varying, shifted._variables = self.varying, self._variables
        return shifted

    def __sub__(self, other: "Index | int") -> "Index":
        return self + other * -1

    def __mul__(self, scale: int) -> "Index":
        if scale == 1:
            return self
        return _product(self.varying, scale)._shifted(self.constant * scale)

    def __floordiv__(self, divisor: int) -> "Index":
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> "Index":
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: int) -> tuple["Index", "Index"]:
        times, offset = divmod(self.constant, divisor)
        quotient, remainder = _division(self.varying, offset, divisor)
        return quotient._shifted(times), remainder

    def _divided(self, divisor: int) -> tuple["Index", "Index"]:
        whole, rest = self._split(divisor)
        if rest.high < divisor:
            return whole, rest
        # With rest = common * big + small and small < common, small can't change the quotient.
        for common in sorted({math.gcd(factor, divisor) for _, factor in rest.terms} - {1}, reverse=True):
            big, small = rest._split(common)
            if small.high < common:
                quotient, remainder = divmod(big, divisor // common)
                return whole + quotient, remainder * common + small
        return whole + rest._quotient(divisor), rest._remainder(divisor)

    def _split(self, divisor: int) -> tuple["Index", "Index"]:
        """`whole` and `rest` with self = whole * divisor + rest, and 0 <= rest.low < divisor."""
        rest = Index(self.constant, (term for term in self.terms if term[1] % divisor))
        shift = rest.low // divisor
        whole = ((atom, factor // divisor) for atom, factor in self.terms if factor % divisor == 0)
        return Index(shift, whole), rest - shift * divisor

    def _only(self, op: str) -> Atom | None:
        if self.constant == 0 and len(self.terms) == 1 and self.terms[0][1] == 1:
            return self.terms[0][0] if self.terms[0][0].op == op else None
        return None

    def _quotient(self, divisor: int) -> "Index":
        if inner := self._only("/"):
            return inner.operands[0] // (inner.operands[1].constant * divisor)
        text = f"({self._bracketed()} // {divisor})"
        atom = Atom(text, self.low // divisor, self.high // divisor, "/", (self, Index(divisor)))
        return Index(0, [(atom, 1)])

    def _remainder(self, divisor: int) -> "Index":
        if (inner := self._only("%")) and inner.operands[1].constant % divisor == 0:
            return inner.operands[0] % divisor
        text = f"({self._bracketed()} % {divisor})"
        return Index(0, [(Atom(text, 0, divisor - 1, "%", (self, Index(divisor))), 1)])

    def _rejoined(self) -> "Index":
        """Turns `x // n * n + x % n` back into `x`."""
        if len(self.terms) < 2:
            return self
        terms = dict(self.terms)
        for atom, factor in self.terms:
            if atom.op == "%":
                operand, divisor = atom.operands[0], atom.operands[1].constant
                quotient = operand // divisor * (divisor * factor)
                if quotient.terms and all(terms.get(part) == times for part, times in quotient.terms):
                    others = (term for term in self.terms if term[0] != atom and term not in quotient.terms)
                    return Index(self.constant - quotient.constant, others) + operand * factor
        return self

    def _bracketed(self) -> str:
        simple = self.constant >= 0 if not self.terms else self._only(self.terms[0][0].op)
        return str(self) if simple else f"({self})"

    def __str__(self) -> str:
        parts = [atom.text if factor == 1 else f"{factor} * {atom.text}" for atom, factor in self.terms]
        if self.constant or not parts:
            parts.append(str(self.constant))
        return " + ".join(parts).replace("+ -", "- ")

    __repr__ = __str__


# The elements of a tile differ only in their constants, so the work on the rest is done once for them all.
@lru_cache(maxsize=1 << 12)
def _sum(first: Index, second: Index) -> Index:
    terms = dict(first.terms)
    for atom, factor in second.terms:
        terms[atom] = terms.get(atom, 0) + factor
    return Index(0, terms.items())._rejoined()


@lru_cache(maxsize=1 << 12)
def _product(varying: Index, scale: int) -> Index:
    return Index(0, [(atom, factor * scale) for atom, factor in varying.terms])


@lru_cache(maxsize=1 << 12)
def _division(varying: Index, offset: int, divisor: int) -> tuple[Index, Index]:
    return varying._shifted(offset)._divided(divisor)


Coords = tuple[Index, ...]
_ZERO = Index()
_LONGEST = 64  # atoms


def are_inside(coords: Sequence[Index], shape: Shape) -> bool:
    """Whether they never leave an array of this shape."""
    return all(coord.low >= 0 and coord.high < extent for coord, extent in zip(coords, shape, strict=True))


def is_unwieldy(coords: Coords) -> bool:
    """Whether composing has gone too far. Each reshape of a transpose can double an index's size."""
    return sum([coord.size for coord in coords]) > _LONGEST


@lru_cache(maxsize=1024)
def axes(shape: Shape) -> Coords:
    """The coordinates of any element, as variables. A node's index expressions are written in these."""
    return tuple(Index.variable(f"i{axis}", extent) for axis, extent in enumerate(shape))


@lru_cache(maxsize=1 << 14)
def at(expressions: Coords, coords: Coords) -> Coords:
    """Expressions over `axes`, for the element at `coords`."""
    values = {f"i{axis}": coord for axis, coord in enumerate(coords)}
    return tuple(expression.substitute(values) for expression in expressions)


def flatten(coords: Sequence[Index], shape: Shape) -> Index:
    """The position of `coords` in a C-ordered array."""
    return _flatten(tuple(coords), shape)


@lru_cache(maxsize=1 << 14)
def _flatten(coords: Coords, shape: Shape) -> Index:
    flat = Index()
    for coord, extent in zip(coords, shape, strict=True):
        flat = flat * extent + coord
    return flat


def unflatten(flat: Index, shape: Shape) -> Coords:
    """The inverse of `flatten`. The outermost axis doesn't wrap, so its extent never shows."""
    if not shape:
        return ()
    outermost = next((axis for axis, extent in enumerate(shape) if extent > 1), len(shape) - 1)
    inner = []
    for extent in reversed(shape[outermost + 1 :]):
        flat, coord = divmod(flat, extent)
        inner.append(coord)
    return (*[Index()] * outermost, flat, *reversed(inner))


@lru_cache(maxsize=1 << 12)
def broadcast(coords: Coords, shape: Shape, operand: Shape) -> Coords:
    """Where an operand is read for the element at `coords` of a result with this shape."""
    skipped = len(shape) - len(operand)
    pairs = zip(coords[skipped:], shape[skipped:], operand, strict=True)
    return tuple([coord if extent == own else _ZERO for coord, extent, own in pairs])
