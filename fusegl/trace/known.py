"""Traced values that depend on no array argument, which Python and NumPy can therefore be given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir import dtypes
from fusegl.ir.evaluate import evaluate
from fusegl.ir.graph import Node
from fusegl.ir.primitives import CallArray, CallNumber, UserGLSL
from fusegl.trace import floats, recording, tracer, trees
from fusegl.trace.lines import as_user
from fusegl.trace.registry import HOST
from fusegl.trace.tape import Slot


def value(array: Any) -> np.ndarray | None:
    """A Tracer's values, read-only; None if only the device can work them out."""
    current = recording.active()
    if (array._storage.node.varies and not current.demand) or not _is_computable(node := tracer.read(array)):
        return None
    if current.demand:
        return current.demand.given(node)

    def pinned(leaf: Node) -> Any:
        assert isinstance(leaf.op, CallNumber | CallArray)
        return current.tape.pin(Slot(leaf.op.position))

    return evaluate(node, current.values, pinned)


def is_fixed(node: Node) -> bool:
    """Whether it depends on none of the call's arrays and floats."""
    seen, pending = set(), [node]
    while pending:
        if (each := pending.pop()).varies or isinstance(each.op, CallNumber | CallArray):
            return False
        if each not in seen:
            seen.add(each)
            pending += each.args
    return True


def fixed_values(node: Node) -> np.ndarray | None:
    """Its values if it is fixed, else None. So asking pins no float."""
    return tracer.known_value(tracer.Tracer(node)) if is_fixed(node) else None


def _is_computable(node: Node) -> bool:
    if demand := recording.active().demand:
        return demand.may_give(node)
    if node.varies:
        return False
    done = recording.active().values
    seen, pending = set(), [node]
    while pending:
        if (each := pending.pop()) not in done and each not in seen:
            if isinstance(each.op, UserGLSL):
                return False
            seen.add(each)
            pending += each.args
    return True


def call(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs `function` on the host, or returns NotImplemented if it needs values that aren't known."""
    leaves = trees.leaves((tuple(args), kwargs))
    traced = {id(leaf): leaf for leaf in leaves if type(leaf) is tracer.Tracer}
    if not all(_is_computable(tracer.read(each)) for each in traced.values()):
        return NotImplemented
    before: dict[int, Any] = {key: value(each) for key, each in traced.items()}
    copies = {key: np.array(before[key], each.dtype, order="C") for key, each in traced.items()}

    def on_host(leaf: Any) -> Any:
        if id(leaf) not in traced:
            return floats.pin(leaf)
        if leaf._weak:
            return copies[id(leaf)].item()
        return copies[id(leaf)][()] if tracer.is_scalar(leaf) else copies[id(leaf)]

    args, kwargs = trees.rebuild((tuple(args), kwargs), on_host)
    result = as_user(function, *args, **kwargs)
    for key, each in traced.items():
        if copies[key].astype(before[key].dtype, copy=False).tobytes() != before[key].tobytes():
            tracer.write(each, recording.constant(copies[key], before[key].dtype))
    given = {id(leaf): leaf for leaf in leaves} | {id(copies[key]): each for key, each in traced.items()}

    def stand_in(leaf: Any) -> Any:
        if id(leaf) in given or not _is_traceable(leaf):
            return given.get(id(leaf), leaf)
        for key, each in traced.items():
            if np.may_share_memory(leaf, copies[key]):
                return _view_of(each, leaf)
        is_borrowed = any(type(each) is np.ndarray and np.may_share_memory(leaf, each) for each in leaves)
        return leaf if is_borrowed else wrap(leaf, all(map(tracer.copies_in_c_order, leaves)))

    return trees.rebuild(result, stand_in)


def traced_or_called(
    traced: Callable[[], Any], function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """`traced()`. If that is refused, as `1j * np.arange(n)` is, NumPy may still answer on the host."""
    current = recording.active()
    earlier = current.refusal
    try:
        return traced()
    except TraceError:
        is_lazy = any(isinstance(leaf, tracer.Lazy) for leaf in trees.leaves((args, kwargs)))
        if is_lazy or (result := call(function, args, kwargs)) is NotImplemented:
            raise
    current.refusal = earlier
    return result


def _view_of(base: Any, result: np.ndarray) -> Any:
    """A write to either can't be followed into the other, so after one the other can't be read."""
    view = tracer.view_or_copy(base, recording.constant(result, dtypes.native(result.dtype)))
    vars(view).update(dtype=result.dtype)
    return view


def _is_traceable(result: Any) -> bool:
    return type(result) is np.ndarray and dtypes.is_supported(result.dtype)


def wrap(result: Any, trust_order: bool = True) -> Any:
    """A new Tracer for a plain array of a supported dtype. Anything else stays as it is."""
    if not _is_traceable(result):
        return result
    node = recording.constant(result, dtypes.native(result.dtype))
    return tracer.Tracer(node, dtype=result.dtype, contiguous=trust_order and result.flags.c_contiguous)


HOST.value, HOST.call, HOST.traced_or_called = value, call, traced_or_called
