"""Sequences and optionals. A sequence is a list, and an optional is its value or None."""

from typing import Any

import numpy as np

from fusegl.onnx._ops.shapes import axis_of
from fusegl.onnx._ops.slices import along, split_
from fusegl.onnx._registry import ints, operator, static


def _position(position: Any, length: int, last: int) -> int:
    (number,) = ints(position)
    if not -length <= number <= last:
        raise IndexError(f"the position {number} is outside a sequence of {length}")
    return int(number + length if number < 0 else number)


@operator("SequenceEmpty")
def empty(*, dtype: int = 1) -> list[Any]:
    return []


@operator("SequenceConstruct")
def construct(*items: Any) -> list[Any]:
    return list(items)


@operator("SequenceLength")
def length_of(sequence: list[Any]) -> Any:
    return np.int64(len(sequence))


@operator("SequenceAt")
def at(sequence: list[Any], position: Any) -> Any:
    return sequence[_position(position, len(sequence), len(sequence) - 1)]


@operator("SequenceInsert")
def insert(sequence: list[Any], item: Any, position: Any = None) -> list[Any]:
    index = len(sequence) if position is None else _position(position, len(sequence), len(sequence))
    return [*sequence[:index], item, *sequence[index:]]


@operator("SequenceErase")
def erase(sequence: list[Any], position: Any = None) -> list[Any]:
    index = _position(-1 if position is None else position, len(sequence), len(sequence) - 1)
    return sequence[:index] + sequence[index + 1 :]


@operator("ConcatFromSequence")
def concat(sequence: list[Any], *, axis: int, new_axis: int = 0) -> Any:
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@operator("SplitToSequence")
def split(data: Any, sizes: Any = None, *, axis: int = 0, keepdims: int = 1) -> list[Any]:
    axis = axis_of(axis, data.ndim)
    if sizes is None and not keepdims:
        return [along(data, axis, position) for position in range(data.shape[axis])]
    sizes = static(1 if sizes is None else sizes)
    if sizes.ndim:
        return list(split_(data, sizes, axis=axis, outputs=len(sizes)))
    if (most := int(sizes)) < 1:
        raise ValueError(f"the parts' size must be at least 1, not {most}")
    return [along(data, axis, slice(start, start + most)) for start in range(0, data.shape[axis], most)]


@operator("SequenceMap")
def map_(sequence: list[Any], *others: Any, body: Any) -> tuple[list[Any], ...]:
    columns = [each if type(each) is list else [each] * len(sequence) for each in (sequence, *others)]
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"the sequences must have one length, and have {list(map(len, columns))}")
    rows = [body(*row) for row in zip(*columns, strict=True)]
    return tuple([row[position] for row in rows] for position in range(body.arity[1]))


@operator("Optional")
def optional(value: Any = None, *, type: Any = None) -> Any:
    return value


@operator("OptionalHasElement")
def has_element(value: Any = None) -> Any:
    return np.bool_(value is not None)


@operator("OptionalGetElement")
def get_element(value: Any) -> Any:
    if value is None:
        raise ValueError("the optional is empty")
    return value
