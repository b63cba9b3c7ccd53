"""Turns what a function hands to NumPy into nodes."""

from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.spec import loses_meaning
from fusegl.trace import floats, recording, tracer
from fusegl.trace.floats import HostNumber
from fusegl.trace.recording import refuse
from fusegl.trace.tracer import Tracer


def operand(value: Any) -> Any:
    """A stand-in, a Python number, which NumPy types weakly, or an ndarray."""
    if type(value) in (Tracer, HostNumber, int, float):
        return value
    if reason := loses_meaning(type(value)):
        raise refuse(reason)
    array = np.asarray(value)
    recording.supported(array.dtype)
    return array


def sample(value: Any) -> Any:
    """An operand with no elements that NumPy promotes, and refuses, as it would `value`."""
    if type(value) is HostNumber:
        return type(floats.example(value))(1)
    return np.empty(0, value.dtype) if hasattr(value, "dtype") else value


def as_node(value: Any, dtype: np.dtype | None = None) -> Node:
    value = operand(value)
    if dtype is None:
        dtype = np.result_type(sample(value))
    dtype = recording.supported(dtype)
    if type(value) is Tracer:
        return recording.cast(tracer.read(value), dtype)
    if type(value) is HostNumber:
        converted = floats.compute(_convert, value, dtype)
        return recording.add("scalar", (), (), dtype, floats.slot(converted).position)
    return recording.constant(value, dtype)


def _convert(number: Any, dtype: np.dtype) -> Any:
    return dtype.type(number) if dtype.kind == "f" else np.asarray(number).astype(dtype)[()]


def deliver(node: Node, out: Any = None, where: Any = True) -> Tracer:
    """The result of a NumPy call: a new array or scalar, or `out` with the values written to it."""
    # `s += 1` on a NumPy scalar makes a new one.
    if out is None or (type(out) is Tracer and tracer.is_scalar(out)):
        if where is not True:
            shape = recording.broadcast_shape(node.shape, as_node(where).shape)
            node = recording.cast(node, node.dtype, shape)
        return Tracer(node, scalar=True)
    if type(out) is not Tracer:
        raise refuse(
            "A traced value can't be written into an array that was captured or made with NumPy alone. "
            "Write `a = a + x` for `a += x`, or start from np.zeros_like(x), and return the result."
        )
    if where is not True:
        mask = as_node(where, np.dtype(bool))
        old = tracer.read(out)
        node = recording.apply("where", mask, recording.cast(node, old.dtype), old)
    tracer.write(out, node)
    return out
