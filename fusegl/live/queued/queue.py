"""The ops that wait, and the memory that they will read and write."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.ir.dtypes import real_of
from fusegl.ir.line import Line
from fusegl.live.queued import memory
from fusegl.live.queued.operands import CONSTANTS, Operands
from fusegl.live.queued.rules import Rule
from fusegl.live.queued.stretch import Op, Stretch

_SMALL_SHARE = 4  # a view of less than a quarter of its owner is an input by itself


class Block:
    """An owner's memory, or a small view that is only read."""

    __slots__ = ("address", "held", "is_pending", "number", "reference")

    def __init__(self, number: int, array: np.ndarray, is_new: bool) -> None:
        self.number, self.is_pending = number, is_new
        self.address: int | None = None
        # If the program drops a new array before the flush, it needs no memory: it fuses away.
        self.reference: Callable[[], np.ndarray | None] = weakref.ref(array)
        self.held = None if is_new else array


class Queue:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.floats: list[float] = []
        self.work = 0  # the sizes of the ops, summed
        self.changes_old_arrays = False  # those that were there before it
        self._blocks: list[Block] = []
        self._owners: dict[int, Block] = {}  # by the ids of their arrays
        self._parts: dict[int, dict[int, Block]] = {}  # by the ids of their owners, and by their own

    def _block_of(self, owner: np.ndarray) -> Block | None:
        block = self._owners.get(id(owner))
        return block if block and block.reference() is owner else None

    def is_pending(self, array: np.ndarray) -> bool:
        """Whether its values are yet to come."""
        owner = memory.owner(array)
        if owner is None:
            return bool(self.ops)
        block = self._block_of(owner)
        return block is not None and block.is_pending

    def uses(self, array: np.ndarray) -> bool:
        """Whether an op that waits may read or write it."""
        owner = memory.owner(array)
        if owner is None:
            return bool(self.ops)
        return id(owner) in self._parts or self._block_of(owner) is not None

    def touches(self, value: Any, writes: bool, depth: int = 0) -> bool:
        """Whether C code that gets it, and reaches nothing else, could see or disturb the ops that wait."""
        kind = type(value)
        if kind in CONSTANTS:
            return False
        if kind is np.ndarray:
            return value.dtype.hasobject or (self.uses(value) if writes else self.is_pending(value))
        if kind is slice:
            value = value.start, value.stop, value.step
        elif kind is dict:
            value = (*value, *value.values())
        elif kind not in (tuple, list, set, frozenset):
            return not isinstance(value, np.dtype)
        # A list may hold itself, or be long: to flush costs less than to search it.
        return depth > 3 or len(value) > 64 or any(self.touches(item, writes, depth + 1) for item in value)

    def can_take(self, operands: Operands, rule: Rule, takes_small_writes: bool) -> bool:
        for position, array in enumerate(operands.arrays):
            owner = memory.owner(array)
            if owner is None or not array.flags.aligned:
                return False
            block = self._block_of(owner)
            if not _is_traceable_view(array, owner) and (
                position == rule.written or (block and block.is_pending)
            ):
                return False
            if position == rule.written:
                is_small = not block and array.size * _SMALL_SHARE < owner.size and not takes_small_writes
                is_writable = array.flags.writeable and owner.flags.writeable
                if is_small or id(owner) in self._parts or not is_writable:
                    return False
                if any(_clash(array, each) and memory.owner(each) is owner for each in operands.arrays):
                    return False
        return True

    def add(self, function: Any, operands: Operands, rule: Rule, line: Line | None) -> Any:
        """Returns what the call does: its array may not be filled yet. For a scalar, an array holds it."""
        arrays = operands.arrays
        written = None
        if rule.written is not None:
            owner: Any = memory.owner(arrays[rule.written])
            written = self._block_of(owner) or self._new_block(owner, is_new=False)
        locations = tuple(map(self._location, arrays))
        number = order = None
        if written:
            written.is_pending = True
            self.changes_old_arrays |= written.held is not None
            result = None if rule.returned is None else arrays[rule.returned]
        else:
            result = unfilled(rule)
            number = self._new_block(result, is_new=True).number
            order = rule.strides and memory.axis_order(rule.strides)
            if result.flags.c_contiguous:
                order = None
        op = Op(function, operands.signature, locations, number, order, line)
        self.work += max(rule.size, int(rule.nanoseconds))  # a cheap op takes about one for each element
        self.floats += operands.floats  # with no call between these two, Ctrl-C can't part them
        self.ops.append(op)
        return result

    def _new_block(self, owner: np.ndarray, is_new: bool) -> Block:
        block = self._owners[id(owner)] = Block(len(self._blocks), owner, is_new)
        self._blocks.append(block)
        return block

    def _location(self, array: np.ndarray) -> tuple[int, int | None]:
        owner: Any = memory.owner(array)
        block = self._block_of(owner)
        if not _is_traceable_view(array, owner) or (not block and array.size * _SMALL_SHARE < owner.size):
            return self._part(owner, array).number, None
        block = block or self._new_block(owner, is_new=False)
        if array is owner and array.flags.c_contiguous:
            return block.number, None
        if block.address is None:
            block.address = memory.address(owner)
        return block.number, memory.address(array) - block.address

    def _part(self, owner: np.ndarray, array: np.ndarray) -> Block:
        """So the plan is the same for each row of a table, and a GPU is sent only that row."""
        parts = self._parts.setdefault(id(owner), {})
        if id(array) not in parts:
            parts[id(array)] = Block(len(self._blocks), array, is_new=False)
            self._blocks.append(parts[id(array)])
        return parts[id(array)]

    def take(self) -> tuple[Stretch, list[np.ndarray], list[np.ndarray]]:
        """The stretch, its inputs, and the arrays that it has to fill."""
        parts = {block.number for each in self._parts.values() for block in each.values()}
        made = {op.result for op in self.ops}
        inputs, arrays, kept, targets = [], [], [], []
        for block in self._blocks:
            array = block.reference()
            if array is None:
                continue
            if block.number not in parts:
                array = memory.in_memory_order(array)
            if block.held is not None:
                inputs.append((block.number, array.shape, array.dtype))
                arrays.append(array)
            elif block.number in made:
                kept.append(block.number)
                targets.append(array)
        return Stretch(tuple(self.ops), tuple(inputs), tuple(kept)), arrays, targets


def _is_traceable_view(array: np.ndarray, owner: np.ndarray) -> bool:
    """Whether it sees the owner's elements as they are, or the parts of its complex numbers."""
    return array.dtype == owner.dtype or (owner.dtype.isnative and array.dtype == real_of(owner.dtype))


def _clash(target: np.ndarray, source: np.ndarray) -> bool:
    """Whether only NumPy can tell what a write gives, if they share memory.

    It assigns to a vector without a buffer, so with unequal steps, as in `a[1] = a[:, 2]`, it may read what
    it has just written.
    """
    has_other_step = target.ndim == 1 and source.ndim > 0 and source.strides[-1] != target.strides[0]
    return has_other_step or source.dtype != target.dtype


def unfilled(rule: Rule) -> np.ndarray:
    return np.ndarray(rule.shape, rule.dtype, strides=rule.strides)
