"""Turns what a function hands to NumPy into nodes."""

from typing import Any

import numpy as np

from fusegl.ir.dtypes import real_of
from fusegl.ir.graph import Node
from fusegl.ir.primitives import CallArray, CallNumber
from fusegl.ir.shape import Shape, broadcast_shape
from fusegl.ir.spec import loses_meaning
from fusegl.trace import floats, recording, tracer
from fusegl.trace.floats import HostNumber
from fusegl.trace.recording import builder, refuse, require_between
from fusegl.trace.tracer import Tracer

_FEW, _SMALL = 16, 256  # so many pieces, of so many elements, are joined in one kernel


def operand(value: Any) -> Any:
    """A stand-in, a Python number, which NumPy types weakly, or an ndarray."""
    if type(value) in (Tracer, HostNumber, int, float, complex):
        return value
    if isinstance(value, tracer.Lazy):
        raise recording.shaped_by_data("This use of x[mask], np.nonzero(mask) or x[:i]")
    if holds_stand_ins(value):
        return _stacked(value)
    if reason := loses_meaning(type(value)):
        raise refuse(reason)
    array = np.asarray(value)
    recording.supported(array.dtype)
    return array


def holds_stand_ins(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_stand_ins, value))
    return type(value) in (Tracer, HostNumber) or isinstance(value, tracer.Lazy)


def _stacked(items: Any) -> Tracer:
    """`np.array(items)`, in which Python's numbers aren't weak."""
    if (built := built_on_host(items)) is not None:
        return Tracer(built)
    nodes = [as_node(item) for item in items]
    if len({node.shape for node in nodes}) > 1:
        raise ValueError(
            "setting an array element with a sequence. The requested array has an inhomogeneous shape."
        )
    dtype = np.result_type(*{node.dtype for node in nodes})
    rows = [builder().reshape(recording.cast(node, dtype), (1, *node.shape)) for node in nodes]
    return Tracer(join(rows, 0))


def built_on_host(items: Any, dtype: np.dtype | None = None) -> Node | None:
    """A long list of numbers with a call's floats among them, as one array that Python makes at each call."""
    numbers: list[Any] = []

    def examples(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [examples(each) for each in item]
        numbers.append(item)
        return floats.example(item) if type(item) is HostNumber else item

    nested = examples(items)
    if len(numbers) <= _FEW or not all(map(floats.is_number, numbers)):
        return None
    example = np.array(nested)
    dtype = recording.supported(example.dtype if dtype is None else dtype)
    array = floats.compute(array_of, example.shape, dtype, *numbers)
    return builder().add(CallArray(floats.slot(array).position), (), example.shape, dtype)


def array_of(shape: Shape, dtype: np.dtype, *numbers: Any) -> np.ndarray:
    return np.array(numbers, dtype).reshape(shape)


def join(nodes: list[Node], axis: int) -> Node:
    """Concatenates nodes of one dtype. Many small ones go in runs, as each would be a kernel of its own."""
    if len(nodes) > 2 * _FEW and all(node.size < _SMALL for node in nodes):
        nodes = [join(nodes[start : start + _FEW], axis) for start in range(0, len(nodes), _FEW)]
    shape = list(nodes[0].shape)
    shape[axis] = sum(node.shape[axis] for node in nodes)
    result, box = builder().full(tuple(shape), 0, nodes[0].dtype), [range(extent) for extent in shape]
    start = 0
    for node in nodes:
        box[axis] = range(start, start + node.shape[axis])
        result = builder().update(result, box, node)
        start += node.shape[axis]
    return result


def as_array(value: Any) -> Tracer:
    """The tracer itself, or a new one. An ndarray is the function's own, so it can't be written."""
    if type(value) is np.ndarray:
        return tracer.captured(operand(value).copy("K"))
    value = operand(value)
    return value if type(value) is Tracer and not value._weak else Tracer(as_node(value))


def traced(value: Any, dtype: Any = None) -> Any:
    """The values of any operand, as an array of its own."""
    return Tracer(as_node(value, None if dtype is None else np.dtype(dtype)))


def flat(value: Any) -> Any:
    """The same as a vector."""
    node = as_node(value)
    return Tracer(builder().reshape(node, (node.size,)))


def hollow(array: Any) -> np.ndarray:
    """An ndarray of that shape and dtype that takes no memory, on which NumPy can check a call."""
    return np.ndarray(array.shape, array.dtype, bytes(array.dtype.itemsize), 0, (0,) * len(array.shape))


def assigned(value: Any, dtype: np.dtype) -> Node:
    """`value` as an assignment converts it, which refuses numbers that the dtype can't hold."""
    if type(value) is HostNumber:
        return as_node(floats.compute(stored, value, dtype), dtype)
    if not holds_stand_ins(value):
        return as_node(stored(value, dtype))
    if isinstance(value, list | tuple):
        if (built := built_on_host(value, dtype)) is not None:
            return built
        value = [Tracer(assigned(item, dtype)) for item in value]
    return as_node(value, dtype)


def stored(value: Any, dtype: np.dtype) -> Any:
    target = np.empty(np.shape(value if tracer.is_scalar(value) else operand(value)), dtype)
    target[...] = value
    return target[()]


def fitted(value: Node, shape: Shape) -> Node:
    """Without the leading axes of length 1 that an assignment may drop."""
    extra = max(len(value.shape) - len(shape), 0)
    kept = value.shape[extra:]
    fits = all(own in (1, extent) for own, extent in zip(kept[::-1], shape[::-1], strict=False))
    if not fits or value.shape[:extra] != (1,) * extra:
        raise ValueError(f"could not broadcast input array from shape {value.shape} into shape {shape}")
    return builder().reshape(value, kept)


def sample(value: Any) -> Any:
    """An operand with no elements that NumPy promotes, and refuses, as it would `value`."""
    if type(value) is HostNumber:
        return type(floats.example(value))(1)
    if type(value) is Tracer and value._weak and value.dtype.kind != "b":
        return value.dtype.type(1).item()
    return np.empty(0, value.dtype) if hasattr(value, "dtype") else value


def as_node(value: Any, dtype: np.dtype | None = None) -> Node:
    if type(value) is Tracer and not value._weak and dtype is value.dtype and dtype.isnative:  # most often
        return tracer.read(value)
    value = operand(value)
    if dtype is None:
        dtype = np.result_type(sample(value))
    dtype = recording.supported(dtype)
    if type(value) is Tracer:
        if may_overflow(value, dtype):
            limits, message = np.iinfo(dtype), f"a Python integer is out of bounds for {dtype}"
            require_between(tracer.read(value), limits.min, limits.max + 1, OverflowError, message)
        return recording.cast(tracer.read(value), dtype)
    if dtype.kind not in "bc" and _is_complex(value):
        raise recording.loses_imaginary_part(dtype)
    if type(value) is HostNumber:
        return _uniform(floats.compute(converted, value, dtype), dtype)
    return recording.constant(value, dtype)


def _is_complex(value: Any) -> bool:
    """Of a number, its stand-in or an ndarray."""
    return value.__class__ is complex or (hasattr(value, "dtype") and value.dtype.kind == "c")


def _uniform(number: HostNumber, dtype: np.dtype) -> Node:
    if dtype.kind == "c":
        return builder().complex(_uniform(number.real, real_of(dtype)), _uniform(number.imag, real_of(dtype)))
    return builder().add(CallNumber(floats.slot(number).position), (), (), dtype)


def wrapped(value: Any, dtype: np.dtype) -> Node:
    """For the calls in which NumPy lets a Python int wrap round, where `as_node` would raise."""
    return recording.cast(as_node(value), dtype) if may_overflow(value, dtype) else as_node(value, dtype)


def may_overflow(value: Any, dtype: np.dtype) -> bool:
    """Whether it is a traced Python int that may not fit the dtype."""
    if type(value) is not Tracer or not value._weak or value.dtype.kind != "i" or dtype.kind not in "iu":
        return False
    limits, bounds = np.iinfo(dtype), value._bounds
    return bounds is None or bounds.low < limits.min or bounds.high > limits.max


def is_beyond(value: Any, dtype: np.dtype) -> bool:
    """Whether it is a Python int that this integer dtype can't hold."""
    if type(value) is not int or dtype.kind not in "iu":
        return False
    return not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def converted(number: Any, dtype: np.dtype) -> Any:
    return dtype.type(number) if dtype.kind in "fc" else np.asarray(number).astype(dtype)[()]


def deliver(node: Node, out: Any = None, where: Any = True) -> Tracer:
    """The result of a NumPy call: a new array or scalar, or `out` with the values written to it."""
    # `s += 1` on a NumPy scalar makes a new one.
    if out is None or (type(out) is Tracer and tracer.is_scalar(out)):
        if where is not True:
            shape = broadcast_shape(node.shape, as_node(where).shape)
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


def deliver_exactly(node: Node, out: Any) -> Any:
    """Like `deliver`, for the functions whose `out` must have the very shape of the result."""
    if out is not None and out.shape != node.shape:
        raise ValueError(f"output array has shape {out.shape}, but the result has shape {node.shape}")
    return deliver(node, out)


def only_output(out: Any) -> Any:
    """The array in a ufunc's tuple of outputs."""
    return out[0] if isinstance(out, tuple) else out
