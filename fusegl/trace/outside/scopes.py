"""The globals of a function's copy, and the builtins that would see through a stand-in."""

import operator
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from fusegl.trace.outside import sites
from fusegl.trace.outside.proxies import proxy, unwrapped
from fusegl.trace.tracer import Tracer

if TYPE_CHECKING:
    from fusegl.trace.outside.rebind import Rebinder


class Scope(dict[str, Any]):
    """Holds a module's real globals, for what reads them directly, but hands out stand-ins."""

    real: dict[str, Any]
    rebinder: "Rebinder"

    def __getitem__(self, name: str) -> Any:
        use = sites.use(sys._getframe(1))
        if name not in self.real and use == "call" and name in _BUILTINS and self.rebinder.is_active:
            return partial(_BUILTINS[name], self)
        return self.rebinder.wrap_for(self.real[name], use)


def _super(scope: Scope, *args: Any) -> Any:
    if not args:
        frame = sys._getframe(1)
        args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    if len(args) == 2 and args[1] is unwrapped(args[1]):
        scope.rebinder.keep(args[1])
    return proxy(super(*map(unwrapped, args)), scope.rebinder) if args[1:] else super(*args)


def _type(scope: Scope, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 3:
        return type(args[0], args[1], {"__module__": scope.get("__name__"), **args[2]}, **kwargs)
    return args[0].__class__ if args and type(args[0]) is Tracer else type(*map(unwrapped, args), **kwargs)


_BUILTINS: dict[str, Any] = {"super": _super, "type": _type, "globals": operator.attrgetter("real")}
