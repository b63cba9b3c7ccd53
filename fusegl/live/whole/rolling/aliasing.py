"""Makes sure that a loop's carries, which are values, do what its variables do, which share memory.

An array that a variable holds at the start of an iteration, its stand-in, and the one that the variable
holds at the end may all be the same memory at some time. Such memories make a *family*. If none of them is
written, values are all that matters. Otherwise each has to be reachable in just one way.
"""

from typing import Any

import networkx as nx

from fusegl.live.whole.rolling.slots import Slot, is_array
from fusegl.trace import rows, tracer, trees
from fusegl.trace.layout import Layout
from fusegl.trace.recording import OpenLoop, refuse
from fusegl.trace.storage import Storage
from fusegl.trace.tracer import Tracer

_SHARED = "A rolled loop can't write to an array that it also hands on as a view, or appends. Use a copy."


class Aliasing:
    def __init__(
        self,
        slots: list[Slot],
        appended: dict[int, list[Any]],
        opened: OpenLoop,
        length: Any,
        since: int | None,
    ) -> None:
        self.next_places: dict[Slot, Slot] = {}  # of the arrays that change places
        self.written: set[Slot] = set()  # those of them that the body may write to
        self.uncertain: set[Storage] = set()  # the stand-ins that may be any memory after the loop
        self.needs_peeling = False
        self._opened, self._length, self._since = opened, length, since
        self._slots = {slot.given._storage: slot for slot in slots if not slot.form.types}
        self._appended = [each for items in appended.values() for each in _memories(items)]
        self._links: nx.Graph = nx.Graph()
        self._links.add_nodes_from(self._appended)
        for memory, slot in self._slots.items():
            self._links.add_edges_from([(memory, slot.first._storage), (memory, slot.next._storage)])
        for memory in list(self._links):
            self._links.add_edges_from((memory, alias) for alias in memory.aliases)
        for family in nx.connected_components(self._links):
            self._judge(family, [slot for memory, slot in self._slots.items() if memory in family])

    def _family(self, memory: Storage) -> set[Storage]:
        return nx.node_connected_component(self._links, memory)

    def last_place(self, start: Slot) -> Slot:
        """Of the array that starts there."""
        places = [start]
        while (place := self.next_places[places[-1]]) is not start:
            places.append(place)
        return places[self._length % len(places)]

    def origins(self, memory: Storage) -> list[Storage]:
        """All that it may be in some iteration, going back from a stand-in to what its variable gets."""
        found: list[Storage] = []
        while memory not in found:
            found += (memory, *memory.aliases)
            if slot := self._slots.get(memory):
                found.insert(0, slot.first._storage)
                memory = slot.next._storage
        return found

    def heirs(self, memory: Storage) -> list[Storage]:
        """Those that in the last iteration may be what it is, or has been."""
        return [each for each in self._family(memory) if each is memory or each in self._slots]

    def differs_each_time(self, array: Tracer) -> bool:
        if any(shift.pick.loop is self._opened.loop for shift in tracer.layout(array).shifts):
            return True
        return any(self._is_new(each) and not each.is_captured for each in self.origins(array._storage))

    def is_appended_twice(self, memory: Storage) -> bool:
        return sum(map(self._family(memory).__contains__, self._appended)) > 1

    def _judge(self, family: set[Storage], slots: list[Slot]) -> None:
        is_written = not family.isdisjoint(self._opened.written) or any(
            slot.given._storage.node is not slot.carries[0] for slot in slots
        )
        if type(self._length) is not int:
            if is_written or not all(self._is_new(slot.next._storage) for slot in slots):
                raise refuse("A loop of a traced length can't swap arrays, or replace one that it writes to.")
        elif not self._is_exclusive(family, slots):
            if is_written:
                raise refuse(_SHARED)
            self.uncertain.update(slot.given._storage for slot in slots)
        elif not is_written:
            self._add_cycle([slot for slot in slots if self._goes_round(slot)], is_written=False)
            if self._length <= len(slots):
                self.uncertain.update(slot.given._storage for slot in slots)
        elif slots and all(map(self._goes_round, slots)):
            if not _are_apart(slots):
                raise refuse(_SHARED)
            self._add_cycle(slots, is_written=True)
        else:
            # The first arrays are written too, so they have to be the loop's own.
            is_own = self._since and all(slot.first._storage.made > self._since for slot in slots)
            self.needs_peeling |= not (is_own and _are_apart(slots) and self._length > len(slots))

    def _goes_round(self, slot: Slot) -> bool:
        """Whether its variable only ever gets arrays that were there before the loop."""
        return not any(map(self._is_new, self.origins(slot.given._storage)))

    def _add_cycle(self, slots: list[Slot], *, is_written: bool) -> None:
        self.next_places |= {self._slots[slot.next._storage]: slot for slot in slots}
        self.uncertain.update(slot.given._storage for slot in slots)
        if is_written:
            self.written.update(slots)

    def _is_new(self, memory: Storage) -> bool:
        return memory.made > self._opened.began and memory not in self._slots

    def _is_exclusive(self, family: set[Storage], slots: list[Slot]) -> bool:
        """Whether each variable gets all of a memory that was made in the loop, and no other has it."""
        nexts = [slot.next._storage for slot in slots]
        return (
            family.isdisjoint(self._appended)
            and len(set(nexts)) == len(nexts)
            and all(memory.made > self._opened.began for memory in nexts)
            and all(_is_whole(slot.next) and not slot.is_tail for slot in slots)
        )


def _are_apart(slots: list[Slot]) -> bool:
    """Whether the body reaches each first array only through its variable."""
    memories = {slot.first._storage for slot in slots}
    return len(memories) == len(slots) and all(
        _is_whole(slot.first) and not slot.first_was_used for slot in slots
    )


def _is_whole(array: Tracer) -> bool:
    memory = array._storage
    is_all = tracer.layout(array) == Layout.whole(memory.shape) and not tracer.is_reinterpreted(array)
    return is_all and array._writable and not memory.is_captured and not memory.may_be(memory)


def _memories(items: list[Any]) -> list[Storage]:
    found: list[Storage] = []
    for leaf in trees.leaves(items):
        if type(leaf) is rows.Rows:
            rows.mapped(leaf.items, lambda column: found.extend(column.aliases))
        elif is_array(leaf):
            found.append(leaf._storage)
    return found
