"""Whether two traced arrays share memory."""

from typing import Any

import numpy as np

from fusegl.trace import recording, reinterpret
from fusegl.trace.tracer import Tracer, layout


def is_same_view(a: Tracer, b: Any) -> bool:
    is_same_memory = type(b) is Tracer and a._storage is b._storage and a.dtype == b.dtype
    return is_same_memory and a._writable and layout(a) == layout(b)


def overlap(a: Tracer, b: Any) -> bool:
    """Whether they have an element in common, taking each traced index as 0."""
    if type(b) is not Tracer or a._storage is not b._storage or not a.size or not b.size:
        return False
    memory = np.empty(2 * a._storage.node.size, np.uint8)  # never touched
    layouts = (
        reinterpret.in_reals(layout(each)) if each.dtype.kind == "c" else layout(each) for each in (a, b)
    )
    first, second = (np.ndarray(each.shape, np.uint8, memory, each.offset, each.strides) for each in layouts)
    return np.shares_memory(first, second)


def before_assignment(target: Any, source: Any) -> None:
    """NumPy assigns to a vector with no buffer. So in `a[1] = a[:, 2]` it reads what it has just written."""
    if type(target) is not Tracer or type(source) is not Tracer or target.ndim != 1 or source.size < 2:
        return
    ours, theirs = layout(target), layout(source)
    may_overlap = target._storage is source._storage and (
        ours.shifts or theirs.shifts or overlap(target, source)
    )
    if may_overlap and (ours.strides[0] != theirs.strides[-1] or target.dtype != source.dtype):
        recording.active().doubt = "A vector is assigned from one that crosses it. Assign a copy."
