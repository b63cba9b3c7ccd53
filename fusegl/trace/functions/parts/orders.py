"""The `order=` of a copy. It decides, later, whether `reshape` and `ravel` give views."""

from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.trace import tracer
from fusegl.trace.operands import as_node
from fusegl.trace.recording import builder
from fusegl.trace.tracer import Tracer


def new_array(node: Node, dtype: np.dtype, order: str | None, like: Any = None) -> Any:
    """Without order "C" or "F", it lies in memory as a copy of `like` does."""
    order = (order or "K").upper()
    if order == "F" and len(node.shape) > 1:
        return Tracer(builder().transpose(node, range(len(node.shape))[::-1]), dtype=dtype).T
    has_order = sum(extent > 1 for extent in node.shape) > 1
    return Tracer(
        node, dtype=dtype, contiguous=order == "C" or not has_order or tracer.copies_in_c_order(like)
    )


def in_order(array: Tracer, order: str, may_copy: bool = True) -> Any:
    """`array` itself if it lies in memory without gaps in that order, else a copy. "A" is "C" or "F"."""
    order = order.upper()
    if order == "K" or array.size <= 1:
        return array
    if not tracer.is_laid_out(array):
        return tracer.view_or_copy(array, as_node(array))
    is_c, is_fortran = tracer.layout(array).is_contiguous, tracer.layout(array.T).is_contiguous
    if (is_c and order != "F") or (is_fortran and order != "C"):
        return array
    if not may_copy:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return new_array(as_node(array), array.dtype, "F" if order == "F" else "C")
