"""How an operator is defined, and what it may use.

An operator takes its inputs by position, with None for one that is left out, and its attributes by
keyword: ints, floats, strs, lists of those, ndarrays, and `Subgraph`s. It gets the model's `opset`, and the
number of its `outputs`, if it has keywords of those names, and a `generator` in place of its seed. It returns
a value, or a tuple of them. A sequence is a list of arrays, and an empty optional is None.

An input is a traced array, or an ndarray if it is known while tracing, as all shape arithmetic is. An
operator never writes to one. Few operators meet float16, as `_float16` gives the rest float32 for it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import onnx

from fusegl.errors import TraceError
from fusegl.ir import dtypes
from fusegl.ir.graph import Node
from fusegl.trace import known, recording, tracer
from fusegl.trace.operands import as_array

_Function = TypeVar("_Function", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}
EARLIER: dict[str, tuple[int, Callable[..., Any]]] = {}  # each with the first opset that it doesn't serve


class Unsupported(Exception):
    """An operator can't do what this node asks. Its name is put before the message."""


class NeedsValue(Exception):
    """A traced array decides a shape or an axis, so the inputs that it comes from have to be constants.

    If they can't be, or with no node, the operator has to wait for `_live`.
    """

    def __init__(self, node: Node | None) -> None:
        self.node = node


def operator(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


def earlier(name: str, *, before: int) -> Callable[[_Function], _Function]:
    """For an operator that had other inputs or attributes, or another meaning, before an opset."""

    def register(function: _Function) -> _Function:
        EARLIER[name] = before, function
        return function

    return register


def static(value: Any) -> Any:
    """As an ndarray; None stays None. An input that it depends on joins the cache key."""
    if type(value) is not tracer.Tracer:
        return value if value is None else np.asarray(value)
    if (found := known.value(value)) is None:
        raise NeedsValue(tracer.read(value))
    return found


def values(value: Any) -> Any:
    """As an ndarray, for an operator whose shape depends on all of it."""
    demand = recording.active().demand
    if demand and type(value) is tracer.Tracer and demand.has(node := tracer.read(value)):
        return demand.values([node])[0]
    try:
        return static(value)
    except NeedsValue:
        raise NeedsValue(None) from None


def ints(value: Any) -> Any:
    """`static`, as a flat list of Python ints."""
    return None if value is None else [int(each) for each in static(value).reshape(-1)]


def traced(value: Any) -> Any:
    """For where NumPy wouldn't notice a traced operand, as in `table[indices]`."""
    return as_array(value if type(value) is tracer.Tracer else np.asarray(value))


def dtype_of(element_type: int) -> np.dtype:
    name = onnx.TensorProto.DataType.Name(element_type)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type) if element_type else None
    if dtype is None or not dtypes.is_supported(dtype) or dtype.kind == "c":
        raise Unsupported(f"the type {name}")
    return dtype


def require(holds: Any, message: str, error: type[Exception] = ValueError) -> None:
    """Raises unless it holds everywhere: now if that is known, and otherwise when the model runs."""
    if type(holds) is tracer.Tracer:
        recording.require_none(tracer.read(~holds), error, message)
    elif not np.all(holds):
        raise error(message)


def refusal(problems: list[str]) -> TraceError:
    return TraceError(f"the model uses what fusegl doesn't support: {'; '.join(problems)}")
