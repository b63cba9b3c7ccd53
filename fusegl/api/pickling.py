"""How a jitted function travels to another process: without its plans, and without opening a device."""

import functools
import sys
from abc import abstractmethod
from collections.abc import Callable
from types import FunctionType
from typing import Any

from fusegl.api.device_name import Where, portable
from fusegl.trace.arguments import Parameters


class Picklable:
    __wrapped__: Callable[..., Any]
    _parameters: Parameters
    _requested_device: Where

    @abstractmethod
    def _start(self, is_copy: bool) -> None:
        """Sets up all that doesn't travel."""

    def _contents(self) -> dict[str, Any]:
        """All that a copy needs. Calls don't change it, so that Dask's token for the function is stable."""
        own = ("_device", "_whole", "_compiles", "_hooking", "_plans", "_carrier")
        contents = {name: value for name, value in sorted(vars(self).items()) if name not in own}
        parameters = vars(self._parameters) | {"static": sorted(self._parameters.static)}
        return contents | {"_requested_device": portable(self._requested_device), "_parameters": parameters}

    @property
    def _has_its_name(self) -> bool:
        """Whether `@jit` has taken the function's name, so that pickle wouldn't find the function."""
        return _named(self.__module__, getattr(self, "__qualname__", "")) is self

    @functools.cached_property
    def _carrier(self) -> Any:
        """A plain function to travel in, as each pickler has its own rule for when those go by name.

        For one in `__main__`, pickle sends the name, and cloudpickle the contents.
        """
        carrier: Any = FunctionType((lambda: None).__code__, {})
        carrier.__module__, carrier.__qualname__ = self.__module__, f"{vars(self)['__qualname__']}._carrier"
        carrier.jitted, carrier.contents = self, self._contents()
        return carrier

    def __reduce__(self) -> Any:
        if self._has_its_name:
            return _unload, (type(self), self._carrier)
        return object.__new__, (type(self),), self._contents()

    def __setstate__(self, contents: dict[str, Any]) -> None:
        vars(self).update(contents)
        self._parameters = Parameters.__new__(Parameters)  # the function may not be whole yet
        vars(self._parameters).update(contents["_parameters"])
        self._parameters.static = set(self._parameters.static)
        self._start(is_copy=True)


def _unload(kind: type[Picklable], carrier: Any) -> Picklable:
    """A carrier that comes by value is met first while it is empty, as its contents lead back to it."""
    jitted: Picklable = vars(carrier).setdefault("jitted", object.__new__(kind))
    if hasattr(carrier, "contents") and not vars(jitted):
        jitted.__setstate__(carrier.contents)
    return jitted


def _named(module: str | None, name: str) -> Any:
    """What pickle would find under this name, or None."""
    found: Any = sys.modules.get(module or "")
    for part in name.split("."):
        found = getattr(found, part, None)
    return found
