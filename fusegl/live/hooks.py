"""What a converted function calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple, Protocol

import numpy as np

from fusegl.live.members import MISSING, on_class

Thunk = Callable[[], Any]
# The shape of a target such as `a, (b, c)`, which is `(None, (None, None))`. None is no unpacking.
Nesting = tuple[Any, ...] | None

_UNDER_ERRSTATE = np.errstate()(lambda: None).__code__  # of the wrapper that it makes as a decorator


class Loop(Protocol):
    def is_watched(self) -> bool:
        """Whether the next iteration goes through the hooks."""


class Inlined:
    """A function that the hooks look through: a call of it is part of its caller's work."""

    __wrapped__: Callable[..., Any]


class Hooks(ABC):
    """Unless it says otherwise, a hook returns what Python is to use in place of its value."""

    rolls = False  # whether it has the hooks of `whole/rolling/hooks.py` too

    @abstractmethod
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Thunk:
        """What to call, with no arguments, to get the call's result."""

    @abstractmethod
    def tested(self, value: Any) -> Any:
        """Python is about to ask whether it is true."""

    @abstractmethod
    def seen(self, value: Any) -> Any:
        """Python is about to compare, hash or format it, and may look at all that it holds."""

    @abstractmethod
    def matched(self, subject: Any, named: list[Any], any_length: bool) -> Any:
        """Python is about to try patterns on it, which name these values and classes.

        `any_length` tells whether one is like `[*items]`.
        """

    @abstractmethod
    def iterated(self, value: Any) -> Any:
        """Python is about to iterate over it."""

    @abstractmethod
    def unpacked(self, value: Any, nesting: tuple[Any, ...]) -> Any:
        """Python is about to unpack it."""

    @abstractmethod
    def mapping(self, value: Any) -> Any:
        """Python is about to unpack it with `**`."""

    @abstractmethod
    def generator(self, generator: Any) -> Any:
        """A generator expression has been made, whose own code has hooks."""

    @abstractmethod
    def stored(self, name: str, reader: FunctionType, value: Any) -> Any:
        """It is about to be bound to the global or nonlocal variable that `reader` reads."""

    @abstractmethod
    def imported(self, module: str, names: tuple[str, ...], level: int) -> None:
        """An import statement has run."""

    @abstractmethod
    def unseen(self, what: str) -> None:
        """Code without hooks is about to run."""

    @abstractmethod
    def new_loop(self) -> Loop:
        """For one loop in the source."""

    def caught(self) -> None:
        """The function is about to handle an exception."""
        return

    def hooked(self, function: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: self.call(function, *args, **kwargs)()

    def items(self, iterable: Any, nesting: Nesting) -> Any:
        """For a loop, which unpacks each item so."""
        items = self.iterated(iterable)
        return items if nesting is None else map(partial(self.unpacked, nesting=nesting), items)

    def target(self, change: Callable[..., None], holder: Any) -> "_Target":
        return _Target(self, change, holder)

    def loaded(self, get: Callable[..., Any], holder: Any, key: Any) -> "_Loaded":
        return _Loaded(self, holder, key, self.call(get, holder, key)())

    def context(self, manager: Any, nesting: Nesting) -> Any:
        if type(manager) in (np.errstate, suppress):  # they are harmless, and must end whatever happens
            return manager
        if any(on_class(type(manager), name) is MISSING for name in ("__enter__", "__exit__")):
            return manager  # for Python's own error
        return _Context(self, manager, nesting)

    def inside_errstate(self, function: Any) -> Any:
        """For a function that `np.errstate` has decorated, the same with hooks inside; else None."""
        if function.__code__ is not _UNDER_ERRSTATE:
            return None
        contents = (cell.cell_contents for cell in function.__closure__)
        errstate = next(each for each in contents if isinstance(each, np.errstate))
        return errstate(self.hooked(function.__wrapped__))


def given(value: Any) -> Thunk:
    """For a call whose result is known already."""
    return lambda: value


class _Target:
    """`holder.name` or `holder[key]`, as a subscript that may stand wherever Python allows a target."""

    __slots__ = ("_change", "_holder", "_hooks")

    def __init__(self, hooks: Hooks, change: Callable[..., None], holder: Any) -> None:
        self._hooks, self._change, self._holder = hooks, change, holder

    def __setitem__(self, key: Any, value: Any) -> None:
        self._hooks.call(self._change, self._holder, key, value)()

    def __delitem__(self, key: Any) -> None:
        self._hooks.call(self._change, self._holder, key)()


class _Loaded(NamedTuple):
    """The first half of `holder[key] += value`, which comes before `value` is evaluated."""

    hooks: Hooks
    holder: Any
    key: Any
    old: Any

    def update(self, put: Callable[..., None], function: Callable[..., Any], value: Any) -> None:
        new = self.hooks.call(function, self.old, value)()
        self.hooks.call(put, self.holder, self.key, new)()


class _Context(NamedTuple):
    hooks: Hooks
    manager: Any
    nesting: Nesting

    def _call(self, name: str, *args: Any) -> Any:
        method = self.hooks.call(getattr, self.manager, name)()
        return self.hooks.call(method, *args)()

    def __enter__(self) -> Any:
        value = self._call("__enter__")
        return value if self.nesting is None else self.hooks.unpacked(value, self.nesting)

    def __exit__(self, *exception: Any) -> Any:
        if (is_handled := self._call("__exit__", *exception)) is not None and exception[0]:
            self.hooks.caught()
        return is_handled
