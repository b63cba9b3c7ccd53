"""Parts an index that turns round at an array's edge, as a padded one does, into its two straight sides.

A tile's loads on one side are neighbours again, and can share their fetches.
"""

from typing import NamedTuple

from fusegl.ir.index import Atom, Index

_LONGEST_STEP = 4  # elements, as from one pixel of a colour picture to the next


class Fork(NamedTuple):
    """The index is `first` where `test` isn't negative, and otherwise `second`."""

    test: Index
    first: Index
    second: Index


def fork_of(index: Index) -> Fork | None:
    for atom, factor in index.terms:
        if 0 < factor <= _LONGEST_STEP and (fork := _of_atom(atom)):
            rest = index - Index(0, [(atom, factor)])
            return Fork(fork.test, rest + fork.first * factor, rest + fork.second * factor)
    return None


def _of_atom(atom: Atom) -> Fork | None:
    if atom.op not in ("min", "max", "%"):
        return None
    a, b = atom.operands
    if atom.op == "%" and a.high >= 2 * b.constant:
        return None
    test, first, second = {"max": (a - b, a, b), "min": (b - a, a, b), "%": (a - b, a - b, a)}[atom.op]
    if len(test.terms) != 1 or not (first.is_affine and second.is_affine):
        return None
    ((variable, step),) = test.terms
    at_highest, at_lowest = (variable.high, variable.low) if step > 0 else (variable.low, variable.high)
    if test.high < abs(step):
        return Fork(test, _beside(first, second, {variable.text: Index(at_highest)}), second)
    if test.low >= -abs(step):
        return Fork(test, first, _beside(second, first, {variable.text: Index(at_lowest)}))
    return Fork(test, first, second)


def _beside(rare: Index, usual: Index, only_at: dict[str, Index]) -> Index:
    """A side that only one tile takes is a known distance from the other, so it may be fetched already."""
    return usual + (rare - usual).substitute(only_at)
