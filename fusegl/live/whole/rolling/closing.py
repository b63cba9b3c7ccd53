"""Ends a rolled loop, and leaves the function's variables as its last iteration would."""

from dataclasses import replace
from types import CellType
from typing import Any

from fusegl.ir.graph import Node
from fusegl.ir.primitives import Final, Stack
from fusegl.live.whole.outside import is_real_array
from fusegl.live.whole.rolling.aliasing import Aliasing
from fusegl.live.whole.rolling.slots import Slot, is_array
from fusegl.live.whole.rolling.state import State
from fusegl.live.whole.values import is_immutable
from fusegl.trace import either, loops, recording, rows, tracer, trees
from fusegl.trace.recording import OpenLoop, builder, refuse
from fusegl.trace.rows import Column, Rows
from fusegl.trace.storage import Storage
from fusegl.trace.tracer import Tracer


class Closing:
    def __init__(
        self, wiring: loops.Wiring, opened: OpenLoop, length: Any, slots: list[Slot], aliasing: Aliasing
    ) -> None:
        self.rows: dict[int, Rows] = {}  # by the id of the list that they are appended to
        self._wiring, self._opened, self._length = wiring, opened, length
        self._slots, self._aliasing = slots, aliasing
        self._stacked: list[Node] = []
        self._lasting: dict[Storage, Node] = {}  # what the last iteration leaves behind, with its carry
        self._state: State | None = None

    def prepare(self, cells: list[CellType], before: State, appended: dict[int, list[Any]]) -> None:
        """For a loop of a known length, while it is still open."""
        for identity in appended:
            before.holder(identity).clear()
        self._state = state = State(cells, recording.active().outside)
        for identity, items in appended.items():
            # The copies of an appended list wouldn't follow a later change to it.
            containers = {id(each) for each in trees.branches(items) if not isinstance(each, tuple)}
            if any(map(before.holds, containers)) or not state.unbind_all(containers):
                raise refuse("A rolled loop can't append a list or a dict that is also held elsewhere.")
            self.rows[identity] = Rows(self._length, trees.rebuild(items, self._column))
        carries = {value: carry for carry, value in self._wiring.nexts.items()}
        for memory in self._reachable():
            is_own = memory.made > self._opened.began and memory.is_current
            if is_own and (node := memory.node).loop is self._opened.loop:
                carries[node] = self._lasting[memory] = carries.get(node) or self._carry_out(node)

    def _reachable(self) -> dict[Storage, None]:
        """The memories that the variables hold, and that can be read after the loop."""
        assert self._state
        memories = (each._storage for each in self._state.stand_ins if type(each) is Tracer)
        return dict.fromkeys(each for each in memories if each not in self._aliasing.uncertain)

    def _carry_out(self, node: Node) -> Node:
        carry = self._wiring.carry(builder().full(node.shape, 0, node.dtype))
        self._wiring.nexts[carry] = node
        return carry

    def _column(self, leaf: Any) -> Any:
        if type(leaf) is Rows:
            return Rows(leaf.count, rows.mapped(leaf.items, self._inner_column))
        if types := either.types_of(leaf):
            column = Column(either.nodes_of(leaf, types), types)
        elif is_array(leaf):
            column = Column([tracer.read(leaf)], types, self._aliases([leaf._storage]))
        elif is_immutable(leaf) and not is_real_array(leaf):
            return leaf
        else:
            raise refuse(f"A rolled loop can't append a {type(leaf).__name__}.")
        self._stacked += column.nodes
        return column

    def _inner_column(self, column: Column) -> Column:
        self._stacked += column.checked()
        return replace(column, aliases=self._aliases(list(column.aliases)))

    def _aliases(self, memories: list[Storage]) -> dict[Storage, Any]:
        """Those that outlive the loop. What they hold is filled in when it has ended."""
        if any(map(self._aliasing.is_appended_twice, memories)):
            raise refuse("A rolled loop can't append one array twice. Append a copy.")
        reachable = self._reachable()
        family = (memory for each in memories for memory in self._aliasing.family(each))
        return dict.fromkeys(each for each in family if each.made < self._opened.began or each in reachable)

    def finish(self, shared: dict[Storage, Node]) -> None:
        """`shared` are the carries of the older arrays that the body writes to."""
        wiring = self._wiring
        finals = list(wiring.nexts)
        failures = wiring.watch(self._opened.checks)
        wiring.control = loops.count_of(self._length)
        ends = wiring.end(finals, failures, self._stacked)
        for memory, carry in shared.items():
            memory.replace(ends[Final, carry])
        for memory, carry in self._lasting.items():
            memory.reset(ends[Final, carry])
        for slot in self._slots:
            slot.finals = [ends[Final, carry] for carry in slot.carries]
        if self._state:
            self._replace_stand_ins(self._state)

        def ended(column: Column) -> Column:
            nodes = [ends[Stack, node] for node in column.nodes]
            return Column(nodes, column.types, {memory: memory.node for memory in column.aliases})

        self.rows = {key: Rows(each.count, rows.mapped(each.items, ended)) for key, each in self.rows.items()}

    def _replace_stand_ins(self, state: State) -> None:
        """By the arrays that have changed places, and by the ints whose last values are known."""
        known = {id(slot.next): slot.after(self._length) for slot in self._slots if slot.form.stride}
        for cycle in self._aliasing.cycles:
            if recording.active().conditions:
                raise refuse("A loop that swaps arrays can't be rolled inside a branch.")
            for start in cycle:
                slot = start
                for _ in range(self._length % len(cycle)):
                    slot = cycle[slot]
                start.first._storage.replace(slot.finals[0])
                known[id(slot.next)] = start.first
        last = {self._opened.index: self._length - 1}

        def replacement(value: Any) -> Any:
            bounds = value._bounds if type(value) is Tracer else None
            if id(value) not in known and bounds and bounds.variables <= last.keys():
                return int(bounds.substitute(last, min, max))
            return known.get(id(value), value)

        state.substitute(replacement)
