"""A number or an array that one iteration hands to the next in a variable."""

from typing import Any, NamedTuple

from fusegl.ir import dtypes
from fusegl.ir.graph import Node
from fusegl.trace import either, tracer, weak
from fusegl.trace.loops import Wiring
from fusegl.trace.tracer import Tracer


class Form(NamedTuple):
    """What holds for it at every iteration."""

    types: either.Types  # empty for an array
    stride: int | None = None  # by which an int grows, which then needs no carry
    in_c_order: bool = True


def form_of(first: Any, given: Any, new: Any, known: Form | None, *, can_peel: bool) -> Form | None:
    """The body was `given` a stand-in of the `known` form, or else `first`. None if no form holds."""
    if is_array(first) and is_array(new):
        if (first.shape, first.dtype) != (new.shape, new.dtype):
            return None
        in_c_order = all(map(_is_in_c_order, (first, new))) and (known is None or known.in_c_order)
        return Form(frozenset(), None, in_c_order)
    before, after = known.types if known else either.types_of(first), either.types_of(new)
    if not before or not after or (can_peel and len(after) == 1 and not after <= before):
        return None
    types = before | after
    stride = _distance(given, new) if types == {int} else None
    return Form(types, stride if known is None or known.stride == stride else None)


def is_array(value: Any) -> bool:
    return type(value) is Tracer and not tracer.is_scalar(value)


def _is_in_c_order(array: Tracer) -> bool:
    return tracer.is_laid_out(array) and tracer.layout(array).is_contiguous


def _distance(first: Any, second: Any) -> int | None:
    a, b = weak.bounds(first), weak.bounds(second)
    return b.constant - a.constant if a and b and a.terms == b.terms else None


class Slot:
    given: Any  # to the body
    next: Any
    finals: list[Node]  # of `carries`

    def __init__(self, first: Any, form: Form, wiring: Wiring, *, is_tail: bool) -> None:
        """`is_tail` tells that no variable holds it, but the end of a list."""
        self.first, self.form, self.is_tail, self._wiring = first, form, is_tail, wiring
        self.carries = [wiring.carry(node) for node in self._nodes(first)]

    def _nodes(self, value: Any) -> list[Node]:
        if self.form.stride is not None:
            return []
        return either.nodes_of(value, self.form.types) if self.form.types else [tracer.read(value)]

    def open(self, index: Tracer) -> Any:
        if self.form.stride is not None:
            self.given = self.first + index * self.form.stride
        elif self.form.types:
            self.given = either.from_nodes(self.carries, self.form.types)
        else:
            dtype = self.first.dtype if dtypes.is_supported(self.first.dtype) else None
            self.given = Tracer(self.carries[0], dtype=dtype, contiguous=self.form.in_c_order)
            self._reads = self.first._storage.reads
        return self.given

    def close(self, new: Any) -> None:
        if not self.form.types:
            self.first_was_used = self.first._storage.reads != self._reads
        self.next = new
        self._wiring.nexts.update(zip(self.carries, self._nodes(new), strict=True))

    def after(self, length: Any) -> Any:
        """Its value after so many iterations, which may be none."""
        if self.form.stride is not None:
            return self.first + length * self.form.stride
        if self.form.types:
            return either.from_nodes(self.finals, self.form.types)
        return tracer.view_or_copy(self.first, self.finals[0])
