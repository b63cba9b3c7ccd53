"""The arithmetic among a call's Python floats, to be redone in Python at each call."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fusegl.ir.line import Line


class Slot(NamedTuple):
    """A value on the tape: first the float arguments, then the result of each step."""

    position: int


class Tape:
    def __init__(self, floats: Sequence[float], where: Callable[[], Line | None] = lambda: None) -> None:
        """`where` gives the line that is being traced."""
        self.lines: dict[int, Line | None] = {}  # by position: where each step was made, or argument pinned
        self._where = where
        self.values: list[Any] = list(floats)
        self.pinned: dict[int, str] = {}  # the arguments whose exact value the trace relies on
        self._arguments = len(floats)
        self._fixed: set[int] = set()  # the positions of the values that are pinned, or follow from such
        self.steps: list[tuple[Callable[..., Any], tuple[Any, ...], type]] = []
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
        self.steps.append((function, args, type(value)))
        self.lines[len(self.values)] = self._where()
        self.values.append(value)
        return Slot(len(self.values) - 1)

    def pin(self, slot: Slot) -> Any:
        """The value in `slot`. From now on the trace holds only for the arguments that led to it."""
        loose = self._loose(slot)
        self._fixed |= loose
        for position in sorted(each for each in loose if each < self._arguments):
            self.pinned[position], self.lines[position] = repr(self.values[position]), self._where()
        return self.values[slot.position]

    def is_pinned(self, slot: Slot) -> bool:
        return all(position >= self._arguments for position in self._loose(slot))

    def _loose(self, slot: Slot) -> set[int]:
        """Its position and those that it comes from, as far as they aren't known to be fixed."""
        found, pending = set(), [slot.position]
        while pending:
            if (position := pending.pop()) not in self._fixed and position not in found:
                found.add(position)
                if position >= self._arguments:
                    _, args, _ = self.steps[position - self._arguments]
                    pending += [arg.position for arg in args if type(arg) is Slot]
        return found

    def replay(self, floats: list[float]) -> list[Any] | None:
        """The values for other arguments, or None if the trace doesn't hold for them."""
        if self.pinned and any(repr(floats[position]) != text for position, text in self.pinned.items()):
            return None
        values = floats.copy()
        for function, args, kind in self.steps:
            try:
                values.append(_call(function, args, values))
            except ArithmeticError:
                return None
            except ValueError:
                if function.__module__ != "math":  # a check of our own, which another trace would only repeat
                    raise
                return None
            if type(values[-1]) is not kind:  # a negative number's root is complex
                return None
        return values


def _call(function: Callable[..., Any], args: tuple[Any, ...], values: list[Any]) -> Any:
    return function(*[values[arg.position] if type(arg) is Slot else arg for arg in args])
