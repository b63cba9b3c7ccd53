"""Ends a rolled loop, and leaves the function's variables as its last iteration would."""

from dataclasses import replace
from types import CellType
from typing import Any

from fusegl.ir import affine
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

_TWICE = "A rolled loop can't append one array twice. Append a copy."


class Closing:
    def __init__(
        self, wiring: loops.Wiring, opened: OpenLoop, length: Any, slots: list[Slot], aliasing: Aliasing
    ) -> None:
        self.rows: dict[int, Rows] = {}  # by the id of the list that they are appended to
        self._wiring, self._opened, self._length = wiring, opened, length
        self._slots, self._aliasing = slots, aliasing
        self._stacked: list[Node] = []
        self._lasting: dict[Storage, Node] = {}  # what the last iteration leaves behind, with its carry
        self._picks: dict[Node, Node] = {}  # and the positions of its views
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
        for view in self._views():
            for pick, _, _ in tracer.layout(view).shifts:
                if pick.loop is self._opened.loop and pick not in self._picks:
                    self._picks[pick] = self._carry_out(pick)

    def _views(self) -> list[Tracer]:
        """Those at a position that a loop has picked, as `a[i]` is."""
        assert self._state
        return [each for each in self._state.stand_ins if type(each) is Tracer and tracer.layout(each).shifts]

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
            if not self._aliasing.differs_each_time(leaf):
                raise refuse(_TWICE)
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
            raise refuse(_TWICE)
        reachable, began = self._reachable(), self._opened.began
        found: list[Storage] = []
        for memory in memories:
            found += (each for each in self._aliasing.origins(memory) if each.made < began)
            found += (each for each in self._aliasing.heirs(memory) if each in reachable)
        recording.active().choices.note_appended_array()
        return dict.fromkeys(found)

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
            for view in self._views():
                self._stop(view, {pick: ends[Final, carry] for pick, carry in self._picks.items()})

        def ended(column: Column) -> Column:
            nodes = [ends[Stack, node] for node in column.nodes]
            own = [] if column.types else [Storage(nodes[0], True)]  # which shows that its rows belong to it
            return Column(nodes, column.types, {memory: memory.node for memory in (*column.aliases, *own)})

        self.rows = {key: Rows(each.count, rows.mapped(each.items, ended)) for key, each in self.rows.items()}

    def _stop(self, view: Tracer, finals: dict[Node, Node]) -> None:
        """Leaves it where the last iteration has put it."""
        layout, shifts = tracer.layout(view), []
        offset = layout.offset
        for shift in layout.shifts:
            indices: dict[str, Node] = {}
            position = affine.of_indices(shift.pick, indices)
            if position and list(indices.values()) == [self._wiring.step]:
                last = int(position.substitute(dict.fromkeys(indices, self._length - 1), min, max))
                inside = min(max(last, 0), shift.extent - 1)  # a check raises if it is outside
                offset += shift.stride * inside
            else:
                shifts.append(shift._replace(pick=finals.get(shift.pick, shift.pick)))
        view._hold(view._storage, replace(layout, offset=offset, shifts=tuple(shifts)), view._writable)

    def _replace_stand_ins(self, state: State) -> None:
        """By the arrays that have changed places, and by the ints whose last values are known."""
        known = {id(slot.next): slot.after(self._length) for slot in self._slots if slot.form.stride}
        for start in self._aliasing.next_places:
            if recording.active().conditions:
                raise refuse("A loop that swaps arrays can't be rolled inside a branch.")
            slot = self._aliasing.last_place(start)
            if start in self._aliasing.written:
                start.first._storage.replace(slot.finals[0])
            known[id(slot.next)] = start.first
        last = {self._opened.index: self._length - 1}

        def replacement(value: Any) -> Any:
            bounds = value._bounds if type(value) is Tracer else None
            if id(value) not in known and bounds and bounds.variables <= last.keys():
                return int(bounds.substitute(last, min, max))
            return known.get(id(value), value)

        state.substitute(replacement)
