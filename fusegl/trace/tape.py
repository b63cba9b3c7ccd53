"""The arithmetic among a call's Python floats, to be redone in Python at each call."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Slot(NamedTuple):
    """A value on the tape: first the float arguments, then the result of each step."""

    position: int


class Tape:
    def __init__(self, floats: Sequence[float]) -> None:
        self.values: list[Any] = list(floats)
        self.pinned: dict[int, str] = {}  # the arguments whose exact value the trace relies on
        self._sources = [frozenset([position]) for position in range(len(floats))]
        self._steps: list[tuple[Callable[..., Any], tuple[Any, ...], type]] = []
        self._slots: dict[tuple[Any, ...], Slot] = {}  # so that a repeated step is one uniform

    def record(self, function: Callable[..., Any], *args: Any) -> Slot:
        key = function, *map(repr, args)
        if key not in self._slots:
            self._slots[key] = self._append(function, args)
        return self._slots[key]

    def _append(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Slot:
        slots = [arg for arg in args if type(arg) is Slot]
        try:
            value = _call(function, args, self.values)
        except Exception:
            for slot in slots:  # the function may catch it
                self.pin(slot)
            raise
        self._steps.append((function, args, type(value)))
        self._sources.append(frozenset().union(*(self._sources[slot.position] for slot in slots)))
        self.values.append(value)
        return Slot(len(self.values) - 1)

    def pin(self, slot: Slot) -> Any:
        """The value in `slot`. From now on the trace holds only for the arguments that led to it."""
        for position in self._sources[slot.position]:
            self.pinned[position] = repr(self.values[position])
        return self.values[slot.position]

    def is_pinned(self, slot: Slot) -> bool:
        return self._sources[slot.position] <= self.pinned.keys()

    def replay(self, floats: list[float]) -> list[Any] | None:
        """The values for other arguments, or None if the trace doesn't hold for them."""
        if self.pinned and any(repr(floats[position]) != text for position, text in self.pinned.items()):
            return None
        values = floats.copy()
        for function, args, kind in self._steps:
            try:
                values.append(_call(function, args, values))
            except ArithmeticError:
                return None
            if type(values[-1]) is not kind:  # a negative number's root is complex
                return None
        return values


def _call(function: Callable[..., Any], args: tuple[Any, ...], values: list[Any]) -> Any:
    return function(*[values[arg.position] if type(arg) is Slot else arg for arg in args])
