"""A reduction is done in two steps if it would outrun a shader's loops, or leave most of the device idle."""

import math
from collections.abc import Callable

from fusegl.ir.builder import Builder
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.primitives import LONGEST_REDUCTION, Reduce
from fusegl.ir.shape import Shape
from fusegl.passes.rules.proposal import Proposal

_FEW_ROWS, _MUCH_WORK = 32, 1 << 17
_CHUNK = 2048
_ROWS_AS_CHUNKS = range(256, 8192 + 1)


def split_reduction(b: Builder, proposal: Proposal) -> Node | None:
    """As the reduction of its chunks' results, and of what is left over."""
    op, rows = proposal.op, proposal.shape
    if not isinstance(op, Reduce) or op.is_ordered or op.length is not None:
        return None
    (source,) = proposal.args
    extent = source.shape[-1]
    is_idle = math.prod(rows) < _FEW_ROWS and source.size > _MUCH_WORK
    if extent <= LONGEST_REDUCTION and not is_idle:
        return None

    def reduced(extents: Shape, position: Callable[..., Index]) -> Node:
        coords = axes((*rows, *extents))
        result = b.view(source, (*rows, *extents), (*coords[: len(rows)], position(*coords[len(rows) :])))
        for _ in extents:
            result = b.reduce(op.function.name, result, op.identity)
        return result

    length = _chunk_length(source)
    chunks, rest = divmod(extent, length)
    total = reduced((chunks, length), lambda chunk, step: chunk * length + step)
    if not rest:
        return total
    return b.apply(op.function.name, total, reduced((rest,), lambda step: step + (extent - rest)))


def _chunk_length(source: Node) -> int:
    """A flattened array's own rows need no division to find, and may share work along them."""
    inner = source.args[0].shape if source.is_reshape else ()
    is_fitting = len(inner) > 1 and inner[-1] in _ROWS_AS_CHUNKS and source.shape[-1] % inner[-1] == 0
    return inner[-1] if is_fitting and source.shape[-1] >= _FEW_ROWS * inner[-1] else _CHUNK
