"""NumPy works out what depends only on constants."""

import math

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.evaluate import compute
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Check, Constant, Full, Gather, View
from fusegl.passes.rules.proposal import Proposal

_LARGEST = 4096  # larger constant arrays are left to the device


def fold_constants(b: Builder, proposal: Proposal) -> Node | None:
    op, args, shape, dtype = proposal
    if args[0].args:  # most nodes leave here
        return None
    if isinstance(op, Gather) and isinstance(args[0].op, Full):
        return b.full(shape, args[0].op.value, dtype)
    # A view of a constant shares its buffer.
    if (
        not op.is_foldable
        or isinstance(op, View)
        or not all(isinstance(arg.op, Full | Constant) for arg in args)
    ):
        return None
    values = [np.asarray(arg.op.evaluate((), arg.shape)) for arg in args]
    if isinstance(op, Check):
        return None if values[0].any() else args[0]
    if op.is_pointwise and all(isinstance(arg.op, Full) for arg in args):
        computed: tuple[int, ...] = ()
    elif max(math.prod(shape), *(arg.size for arg in args)) <= _LARGEST:
        values = [np.broadcast_to(each, arg.shape) for each, arg in zip(values, args, strict=True)]
        computed = shape
    else:
        return None
    try:
        result = compute(op, values, computed, dtype)
    except ValueError:
        return None  # a check raises it when the plan runs
    return b.full(shape, result.flat[0], dtype) if result.size == 1 else b.constant(result, dtype)
