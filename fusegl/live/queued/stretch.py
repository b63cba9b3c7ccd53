"""The ops between two breaks, as a straight-line function. Equal stretches share a plan."""

import operator
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.line import Line
from fusegl.ir.shape import Shape
from fusegl.live.queued import rules
from fusegl.live.queued.operands import Signature, filled
from fusegl.trace import recording, tracer
from fusegl.trace.operands import as_node
from fusegl.trace.tracer import Tracer

_UFUNCS = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.neg: np.negative,
    operator.matmul: np.matmul,
}


class Op(NamedTuple):
    function: Any
    signature: Signature
    # For each array, the number of its block of memory, and its offset in bytes. None is the block as it is.
    locations: tuple[tuple[int, int | None], ...]
    result: int | None  # the block that it makes
    order: tuple[int, ...] | None  # of the result's axes in memory, if that isn't C's
    line: Line | None


class Stretch(NamedTuple):
    ops: tuple[Op, ...]
    inputs: tuple[tuple[int, Shape, np.dtype], ...]  # the blocks that were there before, by number
    kept: tuple[int, ...]  # the new blocks that the program still holds

    def traced(self, arrays: list[Any], floats: list[Any]) -> list[Tracer]:
        """On stand-ins for the inputs, it gives those for the kept blocks."""
        blocks = {number: array for (number, _, _), array in zip(self.inputs, arrays, strict=True)}
        numbers, current = iter(floats), recording.active()
        for op in self.ops:
            current.start = op.line
            args, kwargs = _arguments(
                op, blocks, _traced_view, lambda kind: rules.traced_number(kind, next(numbers))
            )
            result = rules.traced_call(op.function, args, kwargs)
            if op.result is not None:
                blocks[op.result] = Tracer(as_node(result.transpose(op.order) if op.order else result))
        return [blocks[number] for number in self.kept]

    def run_on_host(self, arrays: list[np.ndarray], floats: list[float], targets: list[np.ndarray]) -> None:
        """NumPy fills the kept blocks. Like a shader it is silent about floating-point faults."""
        blocks = {number: array for (number, _, _), array in zip(self.inputs, arrays, strict=True)}
        blocks |= dict(zip(self.kept, targets, strict=True))
        last_use = {number: op for op in self.ops for number, _ in op.locations}
        numbers = iter(floats)
        with np.errstate(all="ignore"):
            for op in self.ops:
                args, kwargs = _arguments(op, blocks, _real_view, lambda kind: kind(next(numbers)))
                _run(op, args, kwargs, blocks)
                for number, _ in op.locations:
                    if last_use[number] is op:
                        blocks.pop(number, None)


def _run(op: Op, args: list[Any], kwargs: dict[str, Any], blocks: dict[int, np.ndarray]) -> None:
    ufunc = _UFUNCS.get(op.function, op.function)
    if op.result in blocks and isinstance(ufunc, np.ufunc) and not op.order and not kwargs:
        ufunc(*args, out=blocks[op.result])  # which saves a copy
        return
    result = op.function(*args, **kwargs)
    if op.result is None:
        return
    result = np.asarray(result.transpose(op.order) if op.order else result, order="C")
    if op.result in blocks:
        blocks[op.result][...] = result
    else:
        blocks[op.result] = result


def _arguments(op: Op, blocks: dict[int, Any], view: Any, number: Any) -> tuple[list[Any], dict[str, Any]]:
    locations = iter(op.locations)

    def array(part: Signature) -> Any:
        block, offset = next(locations)
        return blocks[block] if offset is None else view(blocks[block], part, offset)

    return filled(op.signature, array, number)


def _traced_view(block: Tracer, part: Signature, offset: int) -> Tracer:
    return tracer.view(block, rules.layout_of(part, offset), dtype=part[3])


def _real_view(block: np.ndarray, part: Signature, offset: int) -> np.ndarray:
    _, shape, strides, dtype = part
    return np.ndarray(shape, dtype, block, offset, strides)
