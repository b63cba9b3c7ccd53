"""The tree by which shaders compute a cumulative reduction.

Blocks of elements are the leaves of a tree, and each result is what that one tree gives when the later
elements are left out. As rounding is monotone, a sum then never steps against the sign of its new term,
and a zero changes nothing. Adding up the blocks from the top down would lose both.
"""

from fusegl.ir.builder import Builder
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.ops import identity
from fusegl.ir.shape import Shape

BLOCK = 8  # each level of the tree takes this many steps an element, and is this much shorter
_FEW_LEVELS = 4  # with more, going through a block of each for every element would cost too much


def totals(b: Builder, name: str, level: Node) -> Node:
    """The next level: each block, combined from left to right. No result needs the last of these."""
    shape = (*level.shape[:-1], -(-level.shape[-1] // BLOCK))
    start = axes(shape)[-1] * BLOCK
    total = _at(b, level, shape, start)
    for step in range(1, BLOCK):
        total = b.apply(name, total, _at(b, level, shape, start + step))
    return total


def prefixes(b: Builder, name: str, levels: list[Node]) -> Node:
    """Each element of the first level, combined with what precedes it in its block at every level."""
    result = levels[0]
    position = axes(result.shape)[-1]
    for depth, level in enumerate(levels):
        earlier = _earlier(b, name, level)
        if depth and len(levels) > _FEW_LEVELS:
            earlier = b.materialize(earlier, "every later element of a running reduction needs it")
        result = b.apply(name, _at(b, earlier, result.shape, position // BLOCK**depth), result)
    return result


def _earlier(b: Builder, name: str, level: Node) -> Node:
    """For each element, those before it in its block, combined from left to right."""
    block, offset = divmod(axes(level.shape)[-1], BLOCK)
    offsets = b.index(level.shape, offset)

    def term(step: int) -> Node:
        is_earlier = b.compare("greater", offsets, b.integer(step))
        element = _at(b, level, level.shape, block * BLOCK + step)
        return b.apply("where", is_earlier, element, b.constant(identity(name, level.dtype), level.dtype))

    total = term(0)
    for step in range(1, min(level.shape[-1], BLOCK) - 1):
        total = b.apply(name, total, term(step))
    return total


def _at(b: Builder, level: Node, shape: Shape, position: Index) -> Node:
    return b.view(level, shape, [*axes(shape)[:-1], position.min(level.shape[-1] - 1)])
