"""The stand-in for an array, as NumPy and Python see it."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusegl.ir.graph import Node
from fusegl.ir.index import Index
from fusegl.trace import patterns, recording
from fusegl.trace.arguments import is_contiguous
from fusegl.trace.call_times import as_one_call
from fusegl.trace.layout import Layout
from fusegl.trace.recording import refuse, unsupported
from fusegl.trace.registry import HOST, METHODS
from fusegl.trace.storage import Storage
from fusegl.trace.tracer.dispatch import Lazy, call_function, call_method, call_ufunc
from fusegl.trace.tracer.stored import Stored, read, storage_of

CANT_BRANCH = "Python can't branch on a traced array"


def _on_values(function: Callable[..., Any]) -> Any:
    """A method that Python answers from the values."""
    return lambda self, *args: function(self._values(), *args)


class Tracer(Stored, NDArrayOperatorsMixin):
    """Like an ndarray it is mutable, and shares its storage with its views."""

    _weak = False  # it stands for a Python number: see `weak.py`
    _bounds: Index | None = None  # what is known of such an int
    _test: tuple[Callable[..., Any], Index] | None = None  # and of such a bool: how that compares with 0
    _scalar: bool  # it stands for a NumPy scalar, and not for a 0-d array

    def __init__(
        self, node: Node, *, scalar: bool = False, dtype: np.dtype | None = None, contiguous: bool = True
    ) -> None:
        # `dtype` differs from the node's only in byte order.
        vars(self).update(
            shape=node.shape, dtype=node.dtype if dtype is None else dtype, _scalar=scalar and not node.shape
        )
        self._hold(Storage(node, contiguous))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.dtype.type().item()) if self._weak else self._numpy_class

    @property
    def _numpy_class(self) -> type:
        return self.dtype.type if self._scalar else np.ndarray

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return call_function(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._numpy_class, name):
            raise AttributeError(f"'numpy.{self._numpy_class.__name__}' object has no attribute {name!r}")
        if callable(getattr(self._numpy_class, name)):
            return partial(call_method, name, Tracer(read(self), scalar=True) if self._weak else self)
        if name not in METHODS:
            raise unsupported(f"ndarray.{name}")
        return call_method(name, self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        elif name in ("real", "imag") and self.dtype.kind == "c" and not is_scalar(self):
            getattr(self, name)[...] = value
        else:
            raise unsupported(f"Setting ndarray.{name}")

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, Lazy):
            return call_function(np.power, (self, exponent), {})
        return call_method("__pow__", self, exponent)

    def __ipow__(self, exponent: Any) -> Any:
        return call_method("__pow__", self, exponent, out=(self,))

    def __round__(self, decimals: int | None = None) -> Any:
        if not self._scalar:
            raise TypeError("type numpy.ndarray doesn't define __round__ method")
        return round(self._values()) if decimals is None else self.round(decimals)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def __len__(self) -> int:
        if self._scalar and (length := patterns.misfit(sys._getframe(1))) is not None:
            return length
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Any:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return as_one_call(METHODS["__getitem__"], self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        as_one_call(METHODS["__setitem__"], self, key, value)

    def __bool__(self) -> bool:
        if (values := _glimpsed(self)) is not None:
            return bool(values)
        if self._recording.mapped_since:
            raise refuse(
                f"{CANT_BRANCH} under vmap, where each row may take another branch. "
                "Use np.where(condition, a, b), np.maximum for max, and & | ~ for and, or and not."
            )
        raise refuse(
            f"{CANT_BRANCH}, as its values aren't known until the shader runs. "
            "Use np.where(condition, a, b), np.maximum for max, and & | ~ for and, or and not; or list a "
            "scalar argument in static_argnames."
        )

    def _values(self) -> Any:
        if (values := known_value(self)) is not None:
            return values[()] if self._scalar else values
        if self._recording.mapped_since:
            raise refuse(
                "This needs an array's values, and under vmap each row has its own. Use NumPy's functions."
            )
        if self._recording.demand and not read(self).loop:
            raise refuse(
                "This takes the values of an array, and would lose its derivative. Use NumPy's functions."
            )
        raise refuse(
            "This needs the values of a traced array, which aren't known until the shader runs. Use "
            "NumPy's functions on it (np.exp, not math.exp; x.astype(int), not int(x)), return it, "
            "or list a scalar argument in static_argnames."
        )

    def __int__(self) -> int:
        values = _glimpsed(self)
        return int(self._values() if values is None else values)

    __float__, __complex__ = _on_values(float), _on_values(complex)
    __index__, __contains__ = _on_values(operator.index), _on_values(operator.contains)
    __reduce_ex__ = _on_values(lambda values, protocol: values.copy().__reduce_ex__(protocol))
    item = _on_values(lambda values, *position: values.item(*position))
    tolist = _on_values(lambda values: values.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values(), dtype, order="C")

    def __hash__(self) -> int:
        if not self._scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(self._values())

    def _shown(self) -> Any:
        """Its values; or a description, in which case the trace will be refused, as the text is wrong."""
        if self._recording is recording.thread.recording:
            if (values := _glimpsed(self)) is not None:
                if (demand := self._recording.demand) and demand.is_active(node := read(self)):
                    demand.written[node] = None
                if self._weak:
                    return values.item()
                return values[()] if self._scalar else np.array(values)
            refuse("Text is made from a traced array. Return the array, and format it outside.")
        return None

    def __format__(self, spec: str) -> str:
        return repr(self) if (values := self._shown()) is None else format(values, spec)

    def __str__(self) -> str:
        return repr(self) if (values := self._shown()) is None else str(values)

    def __repr__(self) -> str:
        if (values := self._shown()) is not None:
            return repr(values)
        return f"<traced {self.dtype}[{','.join(map(str, self.shape))}]>"


patterns.match_as_array(Tracer)


def _over(memory: Storage, dtype: np.dtype, view: Layout, writable: bool = True) -> Tracer:
    tracer = Tracer.__new__(Tracer)
    vars(tracer).update(shape=view.shape, dtype=dtype, _scalar=False)
    tracer._hold(memory, view, writable)
    return tracer


def captured(array: Any, node: Node | None = None) -> Tracer:
    """The stand-in for a captured array, which can't be written. Without a node it is a constant."""
    memory = Storage(node or array, is_contiguous(array))
    memory.is_captured = True
    return _over(memory, array.dtype, Layout.whole(array.shape))


def view(tracer: Tracer, new: Layout, writable: bool = True, dtype: np.dtype | None = None) -> Tracer:
    """A view of the same storage; `new` comes from `layout(tracer)`. For `dtype`, see `reinterpret.py`."""
    memory = Storage(read(tracer), True) if tracer._scalar else storage_of(tracer)
    return _over(memory, tracer.dtype if dtype is None else dtype, new, writable and tracer._writable)


def view_or_copy(tracer: Tracer, node: Node) -> Tracer:
    """The tracer's elements, rearranged, where only the layout in memory would tell if NumPy copies them."""
    memory = storage_of(tracer).view_or_copy(node)
    return _over(memory, tracer.dtype, Layout.whole(node.shape), tracer._writable)


def known_value(tracer: Tracer) -> Any:
    """Its values, if they depend on no array argument; else None."""
    if read(tracer).varies and not tracer._recording.demand:
        return None
    return HOST.value(tracer)


def _glimpsed(tracer: Tracer) -> Any:
    """The same for a use that has no derivative, such as a test, a rounding or a text."""
    demand = tracer._recording.demand
    if demand and demand.has(node := read(tracer)):
        return demand.values([node])[0]
    return known_value(tracer)


def is_scalar(value: Any) -> bool:
    if type(value) is Tracer:
        return value._scalar or value._weak
    return isinstance(value, np.generic | int | float | complex)
