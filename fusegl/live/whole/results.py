"""What a traced function has returned and written, as a pattern that each call fills in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fusegl.ir.spec import Resident
from fusegl.library_call import as_complex, as_pairs
from fusegl.trace import either, reinterpret, rows, trees
from fusegl.trace.arguments import Arguments
from fusegl.trace.layout import Layout
from fusegl.trace.rows import Column, Rows


@dataclass(frozen=True)
class Output:
    """One of the graph's outputs."""

    position: int
    dtype: np.dtype
    scalar: bool
    weak: bool  # a Python number
    argument: int | None  # the array argument that it is written back to


@dataclass(frozen=True)
class Number:
    """A value on the tape."""

    position: int


@dataclass(frozen=True, eq=False)
class Captured:
    """An object that was there before the call."""

    value: Any


@dataclass(frozen=True)
class Branch:
    """A list, dict or dataclass among the arguments, by its position in `trees.branches`."""

    position: int


@dataclass(frozen=True, eq=False)
class Listed:
    """A list that a rolled loop has appended to."""

    items: list[Any]


@dataclass(frozen=True, eq=False)
class View:
    """An array that shares its memory. `copy` stands for it if its base is on the host, and it isn't."""

    base: int | Output | Captured  # an int is the position of an array argument
    layout: Layout | None  # None for the base itself
    is_writable: bool
    copy: Output | None
    is_reinterpreted: bool  # it sees complex numbers as reals, or the other way round

    def of(self, base: np.ndarray) -> np.ndarray:
        if self.layout is None:
            return base
        if not self.is_reinterpreted:
            return self._strided(base, self.layout)
        if base.dtype.kind == "c":
            return self._strided(as_pairs(base), self.layout)
        return as_complex(self._strided(base, reinterpret.in_reals(self.layout)))

    def _strided(self, base: np.ndarray, layout: Layout) -> np.ndarray:
        if base.flags.c_contiguous:
            strides = [stride * base.itemsize for stride in layout.strides]
            view = np.ndarray(layout.shape, base.dtype, base, layout.offset * base.itemsize, strides)
        else:
            start = _address(base, layout.offset)
            strides = [
                _address(base, layout.offset + step) - start if n > 1 else 0 for n, step in layout.pairs
            ]
            first = tuple(slice(i, i + 1) for i in np.unravel_index(layout.offset, base.shape))
            view = as_strided(base[first], layout.shape, strides)
        if not self.is_writable:
            view.flags.writeable = False
        return view


def filled(
    pattern: Any, results: list[Any], numbers: list[Any], arrays: list[Any], arguments: Arguments | None
) -> Any:
    """What one call returns, given its outputs, its tape's values and its arguments."""
    if type(pattern) is Output:
        return results[pattern.position]
    return trees.rebuild(pattern, _Filler(results, numbers, arrays, arguments, {}))


@dataclass(slots=True)
class _Filler:
    results: list[Any]
    numbers: list[Any]
    arrays: list[Any]
    arguments: Arguments | None
    views: dict[View | Listed, Any]  # so that one which is returned twice is one object

    def __call__(self, leaf: Any) -> Any:
        kind = type(leaf)
        if kind is Output:
            return self.results[leaf.position]
        if kind is Number:
            return self.numbers[leaf.position]
        if kind is Captured:
            return leaf.value
        if kind is Branch:
            assert self.arguments
            given = self.arguments.traced_values(self.arguments.args, self.arguments.kwargs)
            return list(trees.branches(given))[leaf.position]
        if kind is Listed:
            if leaf not in self.views:
                self.views[leaf] = self._listed(leaf.items)
            return self.views[leaf]
        if kind is Column:  # a number of either type
            return self._values(leaf)
        if kind is View:
            return self.views.setdefault(leaf, self._view(leaf))
        return leaf

    def _listed(self, items: list[Any]) -> list[Any]:
        found = []
        for item in items:
            if type(item) is Rows:
                found += rows.listed(item, self._values)
            else:
                found.append(trees.rebuild(item, self))
        return found

    def _values(self, column: Column) -> Any:
        values, *flags = map(self, column.nodes)
        if flags:
            wide, narrow = either.widest(column.types), either.narrower(column.types)

            def typed(value: Any, is_narrower: bool) -> Any:
                return narrow(value) if narrow and is_narrower else wide(value)

            return np.frompyfunc(typed, 2, 1)(np.asarray(values), np.asarray(flags[0]))
        is_pythons = column.types and not issubclass(either.widest(column.types), np.generic)
        return np.asarray(values).astype(object) if is_pythons else values

    def _view(self, view: View) -> Any:
        base = self.arrays[view.base] if type(view.base) is int else self(view.base)
        copy = base if view.copy is None else self(view.copy)
        if isinstance(base, Resident) and isinstance(copy, Resident):
            if view.is_reinterpreted and base.dtype.kind != "c":  # an Array has no such view
                return copy
            return base if view.layout is None else base._viewed(view.of)  # type: ignore[attr-defined]
        return view.of(base) if isinstance(base, np.ndarray) and type(copy) is np.ndarray else copy


def _address(array: np.ndarray, position: int) -> int:
    """In bytes from its first element, that of the element at this flat position."""
    return int(np.dot(np.unravel_index(position, array.shape), array.strides))
