"""The stand-in for an array, and the way from a NumPy call on it to its definition in the registry."""

import operator
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusegl.ir.dtypes import native
from fusegl.ir.graph import Node
from fusegl.ir.index import Index
from fusegl.ir.shape import broadcast_shape
from fusegl.ir.spec import Shaped
from fusegl.trace import patterns, recording, reinterpret, storage, trees
from fusegl.trace.arguments import is_contiguous
from fusegl.trace.call_times import SEVERAL_PASSES, as_one_call, is_native
from fusegl.trace.layout import Layout
from fusegl.trace.recording import refuse, shaped_by_data, unsupported
from fusegl.trace.registry import FUNCTIONS, HOST, METHODS, OWN_LAYOUT, UFUNC_METHODS, definition
from fusegl.trace.storage import Storage

CANT_BRANCH = "Python can't branch on a traced array"
_SHAPED_BY_DATA = re.compile(r"\.(nonzero|argwhere|unique.*|extract|trim_zeros|(union|intersect|set.*)1d)$")


class Lazy:
    """An array whose shape depends on the data. It takes over every call that it is an argument of."""

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function is np.where and len(args) == 1:
        function = np.nonzero
    if (traced := definition(function)) is None:
        module = getattr(function, "__module__", None) or "the ufunc "
        name = f"{module.replace('numpy', 'np')}.{function.__name__}".replace(" .", " ")
        return on_host(name, function, args, kwargs)
    leaves = trees.leaves((args, kwargs))
    for leaf in leaves:
        if type(leaf) is not Tracer and isinstance(leaf, Lazy):
            return leaf.call(function, args, kwargs)
    # np.einsum returns whichever order suits its loops.
    in_c_order = function is not np.einsum and all(map(keeps_c_order, leaves))
    if is_native(function):
        return as_one_call(_run_or_call, traced, function, args, kwargs, in_c_order)
    return _run_or_call(traced, function, args, kwargs, in_c_order)


def call_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if method == "__call__":
        if not kwargs and ufunc in FUNCTIONS and _are_plain(args):
            return _run(FUNCTIONS[ufunc], args, kwargs, all(map(keeps_c_order, args)))
        return call_function(ufunc, args, kwargs)
    if ufunc not in FUNCTIONS or method not in UFUNC_METHODS:
        return on_host(f"np.{ufunc.__name__}.{method}", getattr(ufunc, method), args, kwargs)
    in_c_order = all(map(keeps_c_order, trees.leaves((args, kwargs))))
    return as_one_call(_run, UFUNC_METHODS[method], (ufunc, *args), kwargs, in_c_order)


def _are_plain(args: Any) -> bool:
    """Whether they are just arrays and numbers, of which the host can't know all. Most operands are."""
    varies = False
    for arg in args:
        if type(arg) is Tracer:
            varies = varies or arg._storage.varies
        elif type(arg) is not float and type(arg) is not int:
            return False
    return varies


def call_method(name: str, /, *args: Any, **kwargs: Any) -> Any:
    def method(array: Any, /, *rest: Any, **named: Any) -> Any:
        return getattr(array, name)(*rest, **named)

    if name == "resize":  # on the host it would resize a copy
        raise refuse("ndarray.resize can't be traced. Use np.resize or reshape, which give a new array.")
    if name in ("tofile", "dump", "setflags"):
        raise unsupported(f"ndarray.{name}")
    if name not in METHODS:
        return on_host(f"ndarray.{name}", method, args, kwargs)
    leaves = trees.leaves((args, kwargs))
    is_c_copy = name == "copy" and all(order in ("C", "c") for order in leaves[1:])
    in_c_order = is_c_copy or all(map(keeps_c_order, leaves))
    if name == "astype" or (name == "__pow__" and not kwargs):
        return _run_or_call(METHODS[name], method, args, kwargs, in_c_order)
    if name in SEVERAL_PASSES:
        return _run(METHODS[name], args, kwargs, in_c_order)
    return as_one_call(_run, METHODS[name], args, kwargs, in_c_order)


def _run_or_call(traced: Any, function: Any, args: Any, kwargs: dict[str, Any], in_c_order: bool) -> Any:
    return HOST.traced_or_called(partial(_run, traced, args, kwargs, in_c_order), function, args, kwargs)


def on_host(name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A call that can't be traced. NumPy makes it now if it depends on no array argument."""
    is_lazy = any(isinstance(leaf, Lazy) for leaf in trees.leaves((args, kwargs)))
    if not is_lazy and (result := HOST.call(function, args, kwargs)) is not NotImplemented:
        return result
    if is_lazy or _SHAPED_BY_DATA.search(name):
        raise shaped_by_data(f"{name} of x[mask]" if is_lazy else name)
    raise unsupported(name)


def known_value(tracer: "Tracer") -> Any:
    """Its values, if they depend on no array argument; else None."""
    if read(tracer).varies and not tracer._recording.demand:
        return None
    return HOST.value(tracer)


def _glimpsed(tracer: "Tracer") -> Any:
    """The same for a use that has no derivative, such as a test, a rounding or a text."""
    demand = tracer._recording.demand
    if demand and demand.has(node := read(tracer)):
        return demand.values([node])[0]
    return known_value(tracer)


def _run(implementation: Callable[..., Any], args: Any, kwargs: dict[str, Any], in_c_order: bool) -> Any:
    """A new array is in C order if its operands are, or in Fortran's on request; else that is unknown."""
    start = next(storage.clock)
    result = implementation(*args, **kwargs)
    if implementation in OWN_LAYOUT:
        return result
    is_several = type(result) is not Tracer and isinstance(result, tuple | list)
    for leaf in result if is_several else [result]:
        if type(leaf) is Tracer and leaf._storage.made > start and not leaf._storage.is_captured:
            contiguous = in_c_order or not _has_order(leaf)
            if leaf is not result or not _is_plain(leaf, contiguous):
                leaf._hold(Storage(read(leaf), contiguous))
            if len(leaf.shape) > 1 and _asks_for_fortran(args, kwargs):
                _lay_out_as_fortran(leaf)
    return result


def _asks_for_fortran(args: Any, kwargs: dict[str, Any]) -> bool:
    return "F" in [each for each in (*args, kwargs.get("order")) if type(each) is str]


def _has_order(array: "Tracer") -> bool:
    return len(array.shape) > 1 and len([extent for extent in array.shape if extent > 1]) > 1


def _is_plain(array: "Tracer", contiguous: bool) -> bool:
    """Whether it is as if it had just been given a storage of its own."""
    memory = array._storage
    return not array._view and array._writable and memory.contiguous == contiguous and memory.is_untouched


def _lay_out_as_fortran(array: "Tracer") -> None:
    backwards = range(array.ndim)[::-1]
    node = recording.builder().transpose(read(array), backwards)
    array._hold(Storage(node, True), Layout.whole(node.shape).transposed(backwards))


def keeps_c_order(argument: Any) -> bool:
    if type(argument) is Tracer:
        return not _has_order(argument) or (
            is_laid_out(argument) and (not argument._view or argument._view.is_ordered)
        )
    if type(argument) is np.ndarray:
        return Layout(argument.shape, argument.strides).is_ordered
    return not (type(argument) is str and argument in ("F", "f"))


def _on_values(function: Callable[..., Any]) -> Any:
    """A method that Python answers from the values."""
    return lambda self, *args: function(self._values(), *args)


class Tracer(Shaped, NDArrayOperatorsMixin):
    """Like an ndarray it is mutable: a write makes its storage, which its views share, hold another node."""

    _weak = False  # it stands for a Python number: see `weak.py`
    _bounds: Index | None = None  # what is known of such an int
    _test: tuple[Callable[..., Any], Index] | None = None  # and of such a bool: how that compares with 0
    _scalar: bool
    _storage: Storage
    _view: Layout | None
    _writable: bool
    _recording: recording.Recording
    _last_read: tuple[Node, Node] | None  # the base, and this view of it

    def __init__(
        self, node: Node, *, scalar: bool = False, dtype: np.dtype | None = None, contiguous: bool = True
    ) -> None:
        # `dtype` differs from the node's only in byte order.
        vars(self).update(
            shape=node.shape, dtype=node.dtype if dtype is None else dtype, _scalar=scalar and not node.shape
        )
        self._hold(Storage(node, contiguous))

    def _hold(self, memory: Storage, view: Layout | None = None, writable: bool = True) -> None:
        # In one go, as `__setattr__` is slow.
        vars(self).update(
            _storage=memory, _view=view, _writable=writable, _recording=recording.active(), _last_read=None
        )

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


def layout(tracer: Tracer) -> Layout:
    return tracer._view or Layout.whole(tracer.shape)


def is_laid_out(tracer: Tracer) -> bool:
    """Whether its `layout` is the one that NumPy's array has in memory."""
    return tracer._storage.contiguous


def is_reinterpreted(tracer: Tracer) -> bool:
    """Whether it sees complex numbers as reals, or the other way round."""
    return reinterpret.differs(tracer.dtype, tracer._storage.dtype)


def view(tracer: Tracer, new: Layout, writable: bool = True, dtype: np.dtype | None = None) -> Tracer:
    """A view of the same storage; `new` comes from `layout(tracer)`. For `dtype`, see `reinterpret.py`."""
    memory = Storage(read(tracer), True) if tracer._scalar else _storage(tracer)
    return _over(memory, tracer.dtype if dtype is None else dtype, new, writable and tracer._writable)


def view_or_copy(tracer: Tracer, node: Node) -> Tracer:
    """The tracer's elements, rearranged, where only the layout in memory would tell if NumPy copies them."""
    return _over(
        _storage(tracer).view_or_copy(node), tracer.dtype, Layout.whole(node.shape), tracer._writable
    )


def _storage(tracer: Tracer) -> Storage:
    if tracer._recording is not recording.thread.recording:
        raise recording.escaped()
    return tracer._storage


def read(tracer: Tracer) -> Node:
    node = _storage(tracer).node
    _require_open(node, tracer)
    if tracer._view is not None:
        for shift in tracer._view.shifts:
            _require_open(shift.pick, tracer)
        if tracer._last_read is None or tracer._last_read[0] is not node:
            read_view = reinterpret.read if is_reinterpreted(tracer) else Layout.read
            tracer._last_read = node, read_view(tracer._view, node)
        node = tracer._last_read[1]
    return node


def _require_open(node: Node, tracer: Tracer) -> None:
    if node.loop and not any(each.loop is node.loop for each in tracer._recording.loops):
        raise refuse(
            "A value from a loop's body is used after the loop, though the body is traced only once. "
            "Return it in the carry, or as the output of a scan."
        )


def write(tracer: Tracer, node: Node) -> None:
    """Replaces all of the array's values, casting and broadcasting the new ones."""
    memory, shape = _storage(tracer), tracer.shape
    if not tracer._writable:
        raise ValueError("assignment destination is read-only")
    if broadcast_shape(node.shape, shape) != shape:
        raise ValueError(f"could not broadcast input array from shape {node.shape} into shape {shape}")
    base = memory.node
    for each in (base, *(shift.pick for shift in layout(tracer).shifts)):
        _require_open(each, tracer)
    node = recording.cast(node, native(tracer.dtype), shape)
    for condition in tracer._recording.conditions:
        if memory.made < condition.began:
            node = recording.apply("where", condition.holds, node, read(tracer))
    write_view = reinterpret.write if is_reinterpreted(tracer) else Layout.write
    memory.replace(write_view(tracer._view, base, node) if tracer._view else node)
    tracer._last_read = memory.node, node


def is_scalar(value: Any) -> bool:
    if type(value) is Tracer:
        return value._scalar or value._weak
    return isinstance(value, np.generic | int | float | complex)
