"""The stand-in for an array."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusegl.ir.graph import Node
from fusegl.ir.spec import Shaped
from fusegl.trace import recording
from fusegl.trace.recording import refuse

_Function = TypeVar("_Function", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # by the NumPy function or ufunc
METHODS: dict[str, Any] = {}  # by the name of ndarray's method or property
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}  # "reduce" and so on; they take the ufunc first

MOVE_OUT = "Compute that part outside the jitted function, and pass in the result."


def implements(*functions: Any, method: str = "") -> Callable[[_Function], _Function]:
    """Registers how NumPy functions, and the ndarray method of the same meaning, are traced."""

    def register(implementation: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        if method:
            METHODS[method] = implementation
        return implementation

    return register


def unsupported(what: str) -> Exception:
    return refuse(f"{what} can't be traced. {MOVE_OUT}")


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function not in FUNCTIONS:
        module = getattr(function, "__module__", None) or "the ufunc "
        raise unsupported(f"{module.replace('numpy', 'np')}.{function.__name__}".replace(" .", " "))
    return FUNCTIONS[function](*args, **kwargs)


def call_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if method == "__call__":
        return call_function(ufunc, args, kwargs)
    if ufunc not in FUNCTIONS or method not in UFUNC_METHODS:
        raise unsupported(f"np.{ufunc.__name__}.{method}")
    return UFUNC_METHODS[method](ufunc, *args, **kwargs)


class Tracer(Shaped, NDArrayOperatorsMixin):
    """Like an ndarray it is mutable: a write makes it stand for another node."""

    def __init__(self, node: Node, *, scalar: bool = False, dtype: np.dtype | None = None) -> None:
        # `dtype` differs from the node's only in byte order.
        vars(self).update(shape=node.shape, dtype=node.dtype if dtype is None else dtype)
        self._node = node
        self._recording = recording.active()
        self._scalar = scalar and not node.shape

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type if self._scalar else np.ndarray

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return call_function(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"'numpy.{self.__class__.__name__}' object has no attribute {name!r}")
        if name not in METHODS:
            raise unsupported(f"ndarray.{name}")
        is_method = callable(getattr(np.ndarray, name))
        return partial(METHODS[name], self) if is_method else METHODS[name](self)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise unsupported(f"Setting ndarray.{name}")
        super().__setattr__(name, value)

    def __pow__(self, exponent: Any) -> Any:
        return METHODS["__pow__"](self, exponent)

    def __ipow__(self, exponent: Any) -> Any:
        return METHODS["__pow__"](self, exponent, out=(self,))

    def __round__(self, decimals: int | None = None) -> Any:
        if not self._scalar:
            raise TypeError("type numpy.ndarray doesn't define __round__ method")
        return self._needs_value() if decimals is None else self.round(decimals)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        raise unsupported("Indexing")

    def __setitem__(self, key: Any, value: Any) -> None:
        raise unsupported("Assigning to an index")

    def __bool__(self) -> NoReturn:
        raise refuse(
            "Python can't branch on a traced array, as its values aren't known until the shader runs. "
            "Use np.where(condition, a, b), and & | ~ for and, or and not; or list a scalar argument "
            "in static_argnames."
        )

    def _needs_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refuse(
            "This needs the values of a traced array, which aren't known until the shader runs. Use "
            "NumPy's functions on it (np.exp, not math.exp; x.astype(int), not int(x)), return it, "
            "or list a scalar argument in static_argnames."
        )

    __int__ = __float__ = __complex__ = __index__ = __array__ = __reduce_ex__ = __contains__ = _needs_value

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced {self.dtype}[{','.join(map(str, self.shape))}]>"


def read(tracer: Tracer) -> Node:
    if tracer._recording is not recording.thread.recording:
        raise recording.escaped()
    return tracer._node


def write(tracer: Tracer, node: Node) -> None:
    """Replaces all of the array's values, casting and broadcasting the new ones."""
    old = read(tracer)
    if recording.broadcast_shape(node.shape, old.shape) != old.shape:
        raise ValueError(f"could not broadcast input array from shape {node.shape} into shape {old.shape}")
    tracer._node = recording.cast(node, old.dtype, old.shape)


def is_scalar(value: Any) -> bool:
    return isinstance(value, np.generic | int | float)
