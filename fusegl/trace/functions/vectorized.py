"""`np.piecewise` and `np.vectorize`, which take the user's functions."""

from functools import reduce
from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL, FLOAT64
from fusegl.ir.graph import Node
from fusegl.ir.index import Index
from fusegl.ir.primitives import View
from fusegl.ir.shape import broadcast_shape
from fusegl.trace import recording, tracer, weak
from fusegl.trace.operands import as_array, as_node
from fusegl.trace.recording import builder, unsupported
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer

SETTINGS = ("pyfunc", "otypes", "excluded", "signature")  # the attributes of an `np.vectorize`


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = as_array(x)
    is_one = not isinstance(condlist, list | tuple) and np.ndim(condlist) == 1
    conditions = [Tracer(as_node(each, BOOL)) for each in ([condlist] if is_one else condlist)]
    if not x.ndim or any(each.shape != x.shape for each in conditions):
        raise unsupported("np.piecewise of a scalar, or with conditions of another shape,")
    np.piecewise(np.zeros(1), [[False]] * len(conditions), [0] * len(funclist))
    if len(funclist) > len(conditions):
        conditions.append(~np.any(np.stack(conditions), axis=0))
    result = np.zeros_like(x)
    for condition, function in zip(conditions, funclist, strict=True):
        result[condition] = function(x[condition], *args, **kw) if callable(function) else function
    return result


def call(settings: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tracer:
    """Traces the function on one element, and repeats its nodes for all. It has to be plain arithmetic."""
    arrays = [as_node(each) for each in args]
    has_options = kwargs or settings["excluded"] or settings["signature"]
    is_plain = not has_options and settings["otypes"] in (None, "d")
    if not is_plain or not arrays or any(each.dtype != FLOAT64 or not each.size for each in arrays):
        raise unsupported("np.vectorize, other than of float64 arrays by position,")
    shape, graph = broadcast_shape(*(each.shape for each in arrays)), builder().graph
    # For each node of one element, the node of all. A constant number is the same for all.
    elements = [_first(each) if each.varies or each.shape else each for each in arrays]
    whole = {one: every for one, every in zip(elements, arrays, strict=True) if one is not every}
    if recording.active().demand:  # the function could look at the first element, and take all for it
        return _one_by_one(settings, arrays, shape)
    start = len(graph.nodes)
    result = settings["pyfunc"](*(Tracer(each, scalar=True) for each in elements))
    if type(result) is not Tracer or result.shape or result.dtype != FLOAT64:
        raise unsupported("np.vectorize of a function that doesn't give a float")
    last = tracer.read(result)
    for node in graph.nodes[start:]:
        if any(arg in whole for arg in node.args):
            whole[node] = _for_all(node, tuple(whole.get(arg, arg) for arg in node.args))
    return Tracer(builder().broadcast_to(whole.get(last, last), shape))


def _one_by_one(settings: dict[str, Any], arrays: list[Node], shape: tuple[int, ...]) -> Any:
    rows = (Tracer(builder().broadcast_to(each, shape)).ravel() for each in arrays)
    elements = zip(*rows, strict=True)
    results = [settings["pyfunc"](*(weak.number(as_node(x)) for x in each)) for each in elements]
    dtype = settings["otypes"] or as_array(results[0]).dtype
    return np.stack([Tracer(as_node(each)).astype(dtype) for each in results]).reshape(shape)


def _for_all(node: Node, args: tuple[Node, ...]) -> Node:
    if not node.op.is_pointwise or node.shape:
        raise unsupported("np.vectorize of a function that is more than arithmetic")
    new = builder().add(node.op, args, broadcast_shape(*(arg.shape for arg in args)), node.dtype)
    if node.dtype == FLOAT64:  # the function is given Python's floats, which raise where NumPy's don't
        are_finite = reduce(np.logical_and, (np.isfinite(Tracer(arg)) for arg in args))
        overflows = as_node(are_finite & ~np.isfinite(Tracer(new)))
        recording.require_none(overflows, ArithmeticError, "a vectorized function has no finite result")
    return new


def _first(array: Node) -> Node:
    """Its first element, as a new node whose value the function can't get to know."""
    if not array.varies:
        raise unsupported("np.vectorize of a constant")
    return builder().add(View((Index(),) * len(array.shape)), (array,), (), array.dtype)
