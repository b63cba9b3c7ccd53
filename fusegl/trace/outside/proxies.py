"""Stand-ins for modules and for the user's objects. They keep no state: all of it is the real object's."""

import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

from fusegl.trace.outside import sites

if TYPE_CHECKING:
    from fusegl.trace.outside.rebind import Rebinder

_NOT_FORWARDED = {
    f"__{name}__"
    for name in ("new", "init", "del", "getattr", "getattribute", "setattr", "delattr", "init_subclass")
}
_OF_ANY_OBJECT = ("__eq__", "__ne__", "__hash__", "__repr__", "__str__", "__format__", "__dir__")


class Proxy:
    __slots__ = ("__dict__", "__weakref__", "_parts")

    def __getattribute__(self, name: str) -> Any:
        real, rebinder = _parts(self)
        if name in ("__class__", "__dict__"):
            return getattr(real, name)
        definition = next((vars(each)[name] for each in type(real).__mro__ if name in vars(each)), None)
        if type(definition) is property and definition.fget and not _intercepts(type(real)):
            return rebinder.wrap(definition.fget)(self)
        return rebinder.wrap_for(getattr(real, name), sites.use(sys._getframe(1)))

    def __setattr__(self, name: str, value: Any) -> None:
        real, rebinder = _parts(self)
        rebinder.keep(value)
        setattr(real, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_parts(self)[0], name)


def proxy(real: Any, rebinder: "Rebinder") -> Proxy:
    """Python looks for special methods on the type, so each proxy has a type with the real one's."""
    kind = type(real)
    members: dict[str, Any] = {name: _forward(name) for name in _OF_ANY_OBJECT}
    for each in reversed(kind.__mro__[:-1]):
        for name, member in vars(each).items():
            if name[:2] == name[-2:] == "__" and name not in _NOT_FORWARDED:
                if callable(member) and hasattr(type(member), "__get__"):
                    members[name] = _forward(name)
                elif name in ("__hash__", "__array_ufunc__", "__dataclass_fields__", "__module__"):
                    members[name] = member
    result: Proxy = type(kind.__name__, (Proxy,), {**members, "__slots__": ()})()
    object.__setattr__(result, "_parts", (real, rebinder))
    if type(attributes := getattr(real, "__dict__", None)) is dict:
        object.__setattr__(result, "__dict__", attributes)  # for `object.__setattr__(self, ...)`
    return result


def unwrapped(value: Any) -> Any:
    return _parts(value)[0] if issubclass(type(value), Proxy) else value


def _parts(value: Proxy) -> tuple[Any, "Rebinder"]:
    return object.__getattribute__(value, "_parts")


def _intercepts(kind: type) -> bool:
    return hasattr(kind, "__getattr__") or isinstance(kind.__getattribute__, FunctionType)


def _forward(name: str) -> Any:
    def method(self: Proxy, /, *args: Any, **kwargs: Any) -> Any:
        real, rebinder = _parts(self)
        member = getattr(type(real), name)
        if isinstance(member, FunctionType):
            return rebinder.wrap(member)(self, *args, **kwargs)
        return member(real, *map(unwrapped, args), **kwargs)

    return method
