"""One trace of a loop's body, on stand-ins for all that the traces before it have found to change."""

from dataclasses import dataclass, field
from itertools import islice
from types import CellType
from typing import Any, NamedTuple

from fusegl.ir.graph import Node
from fusegl.ir.primitives import Loop
from fusegl.live.members import MISSING
from fusegl.live.whole.outside import is_real_array
from fusegl.live.whole.rolling.aliasing import Aliasing
from fusegl.live.whole.rolling.closing import Closing
from fusegl.live.whole.rolling.slots import Form, Slot, form_of
from fusegl.live.whole.rolling.state import Changes, Place, State, is_same
from fusegl.trace import loops, recording, rows, storage, trees, weak
from fusegl.trace.recording import IndexTest, OpenLoop, refuse
from fusegl.trace.storage import Storage

_TAIL = object()  # the key of the place that is a list's last few items
_CHANGES_FORM = "A variable changes its shape, its type or its structure at each iteration."


class Unsettled(NamedTuple):
    reason: str
    tests: list[IndexTest] | None = None  # that the iterations answer differently
    has_learned: bool = False  # so the next trial may settle


@dataclass
class Findings:
    forms: dict[Place, dict[int, Form]] = field(default_factory=dict)  # of the leaves that change
    written: dict[Storage, None] = field(default_factory=dict)
    tails: dict[int, int] = field(default_factory=dict)  # by its id, how far back the body reads a list

    def copy(self) -> "Findings":
        forms = {place: dict(each) for place, each in self.forms.items()}
        return Findings(forms, dict(self.written), dict(self.tails))


class Trial:
    def __init__(
        self, cells: list[CellType], entry: State, findings: Findings, length: Any, since: int | None
    ) -> None:
        """Iterations have been peeled off `since` that time on the storages' clock."""
        current = self._recording = recording.active()
        self._cells, self._entry, self._findings = cells, entry, findings
        self._length, self._since, self._spent = length, since, current.spent()
        self._firsts = {place: self._first(place) for place in findings.forms}
        trips = loops.most_iterations(length)
        loop = Loop(current.loop, trips, recording.user_line(), True)
        self._wiring, self._opened = loops.Wiring(loop), OpenLoop(loop, next(storage.clock))
        self.index = weak.between(self._wiring.step, 0, (trips or loops.MOST_ITERATIONS) - 1)
        if type(length) is int:
            self._opened.index, self._opened.length = weak.variable(self._wiring.step), length
        self._slots = {place: self._slots_of(place) for place in findings.forms}
        self._shared = {memory: self._wiring.carry(memory.node) for memory in findings.written}
        self._open()

    def _first(self, place: Place) -> Any:
        if place.key is _TAIL:
            depth = self._findings.tails[place.identity]
            for opened in self._recording.loops:  # the loops around this one have to provide them too
                opened.look_back(place.identity, depth)
            return _tail(self._entry.old_items(place.identity), depth)
        return self._entry.old(place)

    def _slots_of(self, place: Place) -> dict[int, Slot]:
        leaves = self._leaves(self._firsts[place])
        return {
            position: Slot(leaves[position], form, self._wiring, is_tail=place.key is _TAIL)
            for position, form in self._findings.forms[place].items()
        }

    def _leaves(self, tree: Any) -> list[Any]:
        lift = self._recording.outside.lift
        return [lift(leaf) if is_real_array(leaf) else leaf for leaf in trees.leaves(tree)]

    def _open(self) -> None:
        self._recording.loops.append(self._opened)
        for memory, carry in self._shared.items():
            memory.reset(carry)
        self._given = {}
        for place, slots in self._slots.items():
            stand_ins = {position: slot.open(self.index) for position, slot in slots.items()}
            self._given[place] = _with_leaves(self._firsts[place], stand_ins)
            if place.key is not _TAIL:
                self._entry.set(place, self._given[place])
        for identity in self._findings.tails:
            self._entry.holder(identity)[:] = rows.EARLIER, *self._given.get(Place(identity, _TAIL), ())
        self._before = State(self._cells, self._recording.outside)

    def end(self) -> Unsettled | None:
        """Closes the loop if this trace holds for every iteration. Otherwise it undoes the trace."""
        changes = self._before.changes()
        unsettled = self._learn(changes) or self._close(changes)
        if unsettled:
            self._leave()
            self._entry.restore()
            self._recording.refund(self._spent)
        return unsettled

    def _leave(self) -> None:
        self._recording.loops.pop()
        firsts = {memory: carry.args[0] for memory, carry in self._shared.items()}
        for memory, node in (self._opened.written | firsts).items():
            memory.reset(node)

    def _learn(self, changes: Changes) -> Unsettled | None:
        if self._opened.tests:
            return Unsettled("", self._opened.tests)
        if changes.reshaped:
            return Unsettled("A list, a dict or an object gains or loses entries at each iteration.")
        findings, known = self._findings, self._findings.copy()
        changed = [place for place in changes.places if self._before.old(place) is not MISSING]
        for identity in (*changes.appended, *(place.identity for place in changed)):
            self._require_in_one_place(identity, changed)
        findings.written |= dict.fromkeys(self._opened.written)
        for identity in changes.appended:
            depth = findings.tails[identity] = self._opened.lookbacks.get(identity, 0)
            if depth:
                changed.append(Place(identity, _TAIL))
        for place in dict.fromkeys((*changed, *known.forms)):
            if not self._compare(place):
                return Unsettled(_CHANGES_FORM)
        return None if findings == known else Unsettled(_CHANGES_FORM, has_learned=True)

    def _require_in_one_place(self, identity: int, changed: list[Place]) -> None:
        replaced = (branch for place in changed for branch in trees.branches(self._before.old(place)))
        if any(id(branch) == identity for branch in replaced) or not self._entry.holds(identity):
            raise refuse("A rolled loop can't both change a container and replace what holds it.")

    def _next(self, place: Place) -> Any:
        if place.key is _TAIL:
            return _tail(self._entry.holder(place.identity), self._findings.tails[place.identity])
        return self._before.new(place)

    def _compare(self, place: Place) -> bool:
        """Notes the leaves that change. Returns whether a carry can hold them."""
        first, new = self._first(place), self._next(place)
        if trees.describe(first, lambda _: None) != trees.describe(new, lambda _: None):
            return False
        is_renewed = new is not self._given.get(place) and place.key is not _TAIL
        if is_renewed and any(self._before.holds(id(each)) for each in _mutable_branches(new)):
            raise refuse("A rolled loop can't move a list or a dict from one variable to another.")
        forms = self._findings.forms.setdefault(place, {})
        given = self._leaves(self._given.get(place, first))
        for position, leaves in enumerate(zip(self._leaves(first), given, self._leaves(new), strict=True)):
            if position in forms or not is_same(*leaves[1:]):
                form = form_of(*leaves, forms.get(position), can_peel=type(self._length) is int)
                if form is None:
                    return False
                forms[position] = form
        return True

    def _close(self, changes: Changes) -> Unsettled | None:
        slots = []
        for place, each in self._slots.items():
            leaves = self._leaves(self._next(place))
            for position, slot in each.items():
                slot.close(leaves[position])
                slots.append(slot)
        aliasing = Aliasing(slots, changes.appended, self._opened, self._length, self._since)
        if aliasing.needs_peeling:
            return Unsettled("The loop writes to an array that another variable holds too.")
        nexts: dict[Node, Node] = {carry: memory.node for memory, carry in self._shared.items()}
        self._wiring.nexts |= nexts
        closing = Closing(self._wiring, self._opened, self._length, slots, aliasing)
        if type(self._length) is int:
            closing.prepare(self._cells, self._before, changes.appended)
        elif changes.appended:
            raise refuse("A loop of a traced length can't append to a list.")
        self._leave()
        closing.finish(self._shared)
        if type(self._length) is int:
            for identity, appended in closing.rows.items():
                self._entry.holder(identity)[:] = *self._entry.old_items(identity), appended
        else:
            self._after_any_length(changes)
        return None

    def _after_any_length(self, changes: Changes) -> None:
        """There may have been no iteration at all."""
        for place in changes.places:
            self._entry.set(place, MISSING)
        for place, slots in self._slots.items():
            if _mutable_branches(self._firsts[place]):
                raise refuse("A loop of a traced length can't replace a list or a dict.")
            finals = {position: slot.after(self._length) for position, slot in slots.items()}
            self._entry.set(place, _with_leaves(self._firsts[place], finals))


def _tail(items: list[Any], count: int) -> tuple[Any, ...]:
    return tuple(islice(rows.from_the_end(items), count))[::-1]


def _with_leaves(tree: Any, leaves: dict[int, Any]) -> Any:
    return trees.filled(tree, (leaves.get(i, leaf) for i, leaf in enumerate(trees.leaves(tree))))


def _mutable_branches(tree: Any) -> list[Any]:
    return [branch for branch in trees.branches(tree) if not isinstance(branch, tuple)]
