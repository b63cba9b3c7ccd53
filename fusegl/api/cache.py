"""What one function has found for each kind of call: a variant, or a refusal."""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, Protocol, TypeVar

from fusegl.live.whole import guards
from fusegl.live.whole.call import Refusal
from fusegl.live.whole.guards import Guard
from fusegl.runtime.device import Device
from fusegl.runtime.weak_collection import WeakCollection

_KEYS = 256
_ENTRIES = 32  # for one key: they differ in the floats whose values the trace needed
_clock = count()


class Entry(Protocol):
    device: Device
    guards: list[Guard]
    last_used: int  # on the cache's clock
    owner: object  # for a method, the weak reference that drops this from the cache with its instance

    def numbers(self, floats: list[float]) -> list[Any] | None: ...


@dataclass(eq=False)
class Refused:
    """The entry for a kind of call that has no plan."""

    refusal: Refusal
    device: Device
    last_used: int = 0
    owner: object = None

    def __post_init__(self) -> None:
        self.guards = self.refusal.guards

    def numbers(self, floats: list[float]) -> list[Any]:
        return []


E = TypeVar("E", bound=Entry)


class Cache(Generic[E]):
    """Each step is one operation on a dict, so threads need no lock; at worst two trace the same call."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[E, ...]] = {}
        self.shortcuts: dict[Hashable, Any] = {}  # to its entries, by other keys, until it changes
        caches.add(self)

    def entries(self) -> list[E]:
        return [each for entries in self._entries.copy().values() for each in entries]

    def clear(self) -> None:
        self._entries.clear()
        self.shortcuts.clear()

    def find(self, key: Hashable, floats: list[float]) -> tuple[E, list[Any]] | None:
        """The entry that holds for this call, and the values of its tape."""
        for entry in self._entries.get(key, ()):
            is_fresh = not entry.guards or not guards.broken(entry.guards)
            if is_fresh and (numbers := entry.numbers(floats)) is not None:
                entry.last_used = next(_clock)
                return entry, numbers
        return None

    def touch(self, entry: E) -> None:
        entry.last_used = next(_clock)

    def known(self, key: Hashable) -> tuple[E, ...]:
        """The newest first, whether they hold or not."""
        return self._entries.get(key, ())

    def add(self, key: Hashable, entry: E, instance: Any = None) -> None:
        self.shortcuts.clear()
        self._forget_closed()
        known = self.known(key)
        # A stale variant would keep the arrays that it captured alive.
        fresh = [each for each in known if not guards.broken(each.guards)]
        entry.last_used = next(_clock)
        if instance is not None:
            self._tie(key, instance, entry)
        self._entries[key] = (entry, *fresh[: _ENTRIES - 1])
        self._forget_oldest()

    def _forget_oldest(self) -> None:
        if len(self._entries) > _KEYS:
            entries = self._entries.copy()
            by_use = sorted(entries.items(), key=lambda item: max(each.last_used for each in item[1]))
            for key, _ in by_use[:-_KEYS]:
                self._entries.pop(key, None)

    def _forget_closed(self) -> None:
        for key, entries in self._entries.copy().items():
            if entries[0].device.closed:
                self._entries.pop(key, None)

    def _tie(self, key: Hashable, instance: Any, entry: E) -> None:
        """The key holds the instance's id, which must not come to mean another object."""
        try:
            entry.owner = weakref.ref(instance, lambda _: self._entries.pop(key, None))
        except TypeError:
            entry.guards.append(guards.Guard(lambda: instance, instance, "self"))


caches: WeakCollection[Cache[Any]] = WeakCollection()  # of every function
