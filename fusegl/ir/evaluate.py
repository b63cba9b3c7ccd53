"""Works out in NumPy what depends on no array argument."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.primitives import CallArray, CallNumber, Input, Primitive
from fusegl.ir.shape import Shape


def evaluate(node: Node, known: dict[Node, np.ndarray], leaf: Callable[[Node], Any]) -> np.ndarray:
    """`known` collects the values on the way. `leaf` gives those that come with the call."""
    needed, pending = set(), [node]
    while pending:
        if (each := pending.pop()) not in known and each not in needed:
            needed.add(each)
            pending += each.args
    for each in sorted(needed, key=lambda each: each.id):
        if isinstance(each.op, Input | CallNumber | CallArray):
            known[each] = np.asarray(leaf(each), each.dtype)
        else:
            known[each] = compute(each.op, [known[arg] for arg in each.args], each.shape, each.dtype)
    return known[node]


def compute(op: Primitive, args: list[np.ndarray], shape: Shape, dtype: np.dtype) -> np.ndarray:
    """One node's values, read-only."""
    with np.errstate(all="ignore"):
        value = op.evaluate(args, shape) if all(shape) else 0
        return np.broadcast_to(np.asarray(value).astype(dtype, copy=False), shape)
