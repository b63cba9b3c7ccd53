"""What a rolled loop can go over: things that give their item for any position, even a traced one."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fusegl.trace import loops, weak
from fusegl.trace.operands import as_node
from fusegl.trace.recording import refuse
from fusegl.trace.tracer import Tracer, read


class Source(NamedTuple):
    length: Any  # an int; or a traced one, which isn't negative
    item: Callable[[Any], Any]
    is_sequence: bool = True  # so `reversed` takes it

    def items(self) -> Iterator[Any]:
        if type(self.length) is not int:
            raise refuse("A loop of a traced length can't be unrolled. Use fusegl.fori_loop.")
        return map(self.item, range(self.length))


def of(value: Any) -> Source | None:
    if type(value) is Source:
        return value
    if type(value) is range and max(map(abs, (value.start, value.stop))) < weak.LARGEST:
        return Source(len(value), lambda i: value.start + i * value.step)
    if type(value) is Tracer and value.shape:
        return Source(len(value), value.__getitem__)
    return None


def made_by(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Source | None:
    """For a call of `range`, `reversed`, `enumerate` or `zip`. None leaves the call to Python."""
    if function is range:
        return _traced_range(*args) if 1 <= len(args) <= 3 and not kwargs else None
    first = of(args[0]) if args else None
    if first is None:
        return None
    if function is reversed and len(args) == 1 and not kwargs and first.is_sequence:
        return Source(first.length, lambda i: first.item(first.length - 1 - i), is_sequence=False)
    if function is enumerate and kwargs.keys() <= {"start"} and len(args) + len(kwargs) <= 2:
        start = kwargs.get("start", args[1] if args[1:] else 0)
        if type(start) is int:
            return Source(first.length, lambda i: (start + i, first.item(i)), is_sequence=False)
    if function is zip and kwargs.keys() <= {"strict"}:
        return _zipped([of(each) for each in args], kwargs.get("strict", False))
    return None


def _zipped(parts: list[Any], is_strict: Any) -> Source | None:
    if any(each is None or type(each.length) is not int for each in parts):
        return None
    lengths = {each.length for each in parts}
    if is_strict is not False and len(lengths) > 1:
        return None
    return Source(min(lengths), lambda i: tuple(each.item(i) for each in parts), is_sequence=False)


def _traced_range(*args: Any) -> Source | None:
    start, stop = (0, args[0]) if len(args) == 1 else args[:2]
    step = args[2] if len(args) > 2 else 1
    is_traced = any(type(each) is Tracer and read(each).varies for each in (start, stop))
    if not is_traced or type(step) is not int or not step:
        return None
    start, stop = loops.as_bound(start), loops.as_bound(stop)
    length = (stop - start + (step - 1) if step > 0 else start - stop + (-step - 1)) // abs(step)
    known, first, last = map(weak.bounds, (length, start, stop))
    assert known
    assert first
    assert last
    if known.high <= 0 or not known.terms:
        return Source(max(0, known.high), lambda i: start + i * step)
    if known.low < 0:
        length = weak.between(as_node(np.maximum(length, 0)), 0, known.high)
    low, high = (first.low, last.high - 1) if step > 0 else (last.low + 1, first.high)

    def item(i: Any) -> Any:
        number = start + i * step
        bounds = weak.bounds(number)
        is_tight = bounds and low <= bounds.low and bounds.high <= high
        return number if is_tight else weak.between(as_node(number), low, high)

    return Source(length, item)
