"""At the end of a trace, turns what the function has returned and written into outputs and a pattern."""

import inspect
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir import dtypes
from fusegl.ir.graph import Graph
from fusegl.ir.spec import Shaped
from fusegl.live.whole.outside import Outside, is_real_array
from fusegl.live.whole.results import Branch, Captured, Listed, Number, Output, View
from fusegl.trace import either, floats, overlaps, recording, rows, tracer, trees
from fusegl.trace.arguments import CODE, VALUES
from fusegl.trace.floats import HostNumber
from fusegl.trace.operands import as_node
from fusegl.trace.recording import refuse
from fusegl.trace.rows import Column, Rows
from fusegl.trace.storage import Storage
from fusegl.trace.tracer import Tracer


class Results:
    """Collects the graph's outputs: the arguments that were written, then the arrays returned."""

    def __init__(
        self, graph: Graph, inputs: list[Tracer], outside: Outside, returned: Any, given: Any
    ) -> None:
        self.outputs: list[Output] = []
        self._graph, self._outside = graph, outside
        self._by_array: dict[int, Output] = {}
        self._held: list[Tracer] = []  # so that their ids stay their own
        self._views: dict[int, View] = {}
        self._bases: dict[Storage, tuple[Any, Tracer]] = {}  # the memory that others can reach, and its owner
        for position, array in enumerate(inputs):
            self._bases[array._storage] = position, array
            if tracer.read(array) is not graph.nodes[position]:
                graph.overwrites[self._add(array, position).position] = position
        swaps: dict[int, Any] = {key: Captured(value) for key, value in outside.marked().items()}
        for position, branch in enumerate(trees.branches(given)):
            if not isinstance(branch, tuple):
                swaps[id(branch)] = Branch(position)
        self._columns: list[Column] = []
        for branch in list(trees.branches(returned)):
            if rows.has_rows(branch):
                swaps[id(branch)] = Listed([])
        lists = [(each, swaps[id(each)]) for each in trees.branches(returned) if rows.has_rows(each)]
        leaves: list[Any] = []
        for items, _ in lists:
            trees.rebuild(tuple(items), lambda leaf: leaves.append(self._lifted(leaf)), swaps)
        trees.rebuild(returned, lambda leaf: leaves.append(self._lifted(leaf)), swaps)
        for array, stand_in in outside.lifted.values():
            if type(stand_in) is Tracer:
                self._bases[stand_in._storage] = Captured(array), stand_in
        self._find_overlaps([leaf for leaf in leaves if _may_be_a_view(leaf)])
        self.pattern = trees.rebuild(returned, self._stand_in, swaps)
        for items, listed in lists:
            listed.items[:] = trees.rebuild(tuple(items), self._stand_in, swaps)
        self._require_apart({leaf._storage for leaf in leaves if _may_be_a_view(leaf)})

    def _require_apart(self, returned: set[Storage]) -> None:
        """The arrays that a rolled loop has appended come back as copies, which must not show."""
        listed = [memory for column in self._columns for memory in column.aliases]
        taken_out = {alias for memory in returned for alias in memory.aliases}
        every = [*listed, *taken_out, *(returned | self._bases.keys())]
        if len(set(every)) < len(every):
            raise refuse("An array that a rolled loop appends is also another. Append a copy.")

    def _column(self, column: Column) -> Column:
        """With its output in place of its nodes."""
        self._columns.append(column)
        values, *flags = column.checked()
        if flags and not either.narrower(column.types):
            recording.require_none(flags.pop(), TraceError, either.MESSAGE)
        stacks = [Tracer(node) for node in (values, *flags)]
        self._held += stacks
        return replace(column, nodes=list(map(self._add, stacks)), aliases={})  # type: ignore[arg-type]

    def _add(self, array: Any, argument: int | None = None) -> Output:
        if id(array) not in self._by_array:
            self._graph.outputs.append(as_node(array))
            is_weak = type(array) is Tracer and array._weak
            self.outputs.append(
                Output(len(self.outputs), array.dtype, tracer.is_scalar(array), is_weak, argument)
            )
            self._by_array[id(array)] = self.outputs[-1]
        return self._by_array[id(array)]

    def _find_overlaps(self, arrays: list[Tracer]) -> None:
        """Results that overlap become views of one output. So does one in another order than C's."""
        by_storage: dict[Storage, dict[int, Tracer]] = {}
        for array in arrays:
            by_storage.setdefault(array._storage, {})[id(array)] = array
        for storage, sharing in by_storage.items():
            others = (other for other in (*self._bases, *by_storage) if other is not storage)
            if any(map(storage.may_be, others)):
                recording.active().doubt = (
                    "Whether a result is a view depends on a memory layout that isn't known. Return a copy."
                )
            views = list(sharing.values())
            overlap = any(overlaps.overlap(*pair) for pair in combinations(views, 2))
            if storage not in self._bases and (overlap or any(map(_is_transposed, views))):
                whole = next((each for each in sharing.values() if each._view is None), None)
                if whole is None:
                    whole = Tracer(storage.node, dtype=storage.dtype.newbyteorder(views[0].dtype.byteorder))
                self._bases[storage] = self._add(whole), whole

    def _lifted(self, leaf: Any) -> Any:
        return self._outside.lift(leaf) if is_real_array(leaf) and dtypes.is_supported(leaf.dtype) else leaf

    def _stand_in(self, leaf: Any) -> Any:
        if type(leaf) is either.Either:
            return self._column(Column(either.nodes_of(leaf, leaf.types), leaf.types))
        leaf = self._lifted(leaf)
        if type(leaf) is Rows:
            return Rows(leaf.count, rows.mapped(leaf.items, self._column))
        if type(leaf) is HostNumber:
            return Number(floats.slot(leaf).position)
        if self._outside.holds(leaf):
            return Captured(leaf)
        if _may_be_a_view(leaf) and leaf._storage in self._bases:
            return self._view(leaf)
        if isinstance(leaf, np.ndarray | Shaped):
            return self._add(leaf)
        if isinstance(leaf, slice):
            return slice(*map(floats.pin, (leaf.start, leaf.stop, leaf.step)))
        if isinstance(leaf, (*VALUES, *CODE, np.generic)) and not inspect.isroutine(leaf):
            return leaf
        raise refuse(
            f"The function returns a {type(leaf).__name__}, which may hide traced values. "
            "Return arrays and numbers, in tuples, lists, dicts and dataclasses if you like."
        )

    def _view(self, array: Tracer) -> View | Output:
        (base, owner), layout = self._bases[array._storage], tracer.layout(array)
        if layout.shifts:
            recording.active().doubt = (
                "A result is a view at a position that depends on the data. Return a copy."
            )
            return self._add(array)
        if array is owner and (type(base) is Output or self._add(array).argument is not None):
            return self._add(array)
        output = None if type(base) is Output else self._add(array)
        view = View(
            base, None if array is owner else layout, array._writable, output, tracer.is_reinterpreted(array)
        )
        return self._views.setdefault(id(array), view)


def _may_be_a_view(leaf: Any) -> bool:
    return type(leaf) is Tracer and not tracer.is_scalar(leaf) and leaf.size > 0


def _is_transposed(array: Tracer) -> bool:
    """Whether it is known to be all of its storage, with its axes in another order."""
    layout = tracer.layout(array)
    is_whole = array.size == array._storage.node.size and not layout.shifts and tracer.is_laid_out(array)
    return is_whole and not layout.is_contiguous and layout.transposed(layout.memory_order).is_contiguous
