"""A long reduction with few results is done in chunks: to fill a GPU, and on a CPU to read columns in order.

One kernel stores a result for each chunk, and the next combines them. The chunks are the first axis, so
neighbouring invocations read the neighbours that they would have read.
"""

from typing import NamedTuple

from fusegl.fusion.cost import is_rolled, unrolled
from fusegl.fusion.reuse import product_of, shares_its_factors
from fusegl.ir.access import operands
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import Coords, Index, at, axes, broadcast, flatten
from fusegl.ir.primitives import Apply, Cast, Reduce, Update, View
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import Shape, has_padding
from fusegl.limits import BUSY, Limits

# Less than either doesn't repay another dispatch.
_MUCH_WORK, _FEWEST_CHUNKS = 1 << 18, 4
_LONGEST = 2048  # steps in a chunk; a shader has to reach them all at once
_ON_A_CPU, _MANY_COLUMNS = 512, 4096  # the steps in a chunk, and results that need none
_NEAR = 8  # elements; steps that lie no further apart suit the members of a work group


class _Sharing(NamedTuple):
    """How `codegen/scheduling/` shares a reduction among invocations."""

    tile: int  # results that are computed together
    members: int  # invocations that compute them
    grain: int  # the steps that those take in an iteration


def in_chunks(graph: Graph, limits: Limits) -> Graph:
    """The same graph if no reduction needs it."""
    if limits.fragment:
        return graph
    chosen = _column_length if limits.software else _chunk_length
    lengths = {node: length for node in graph.nodes if (length := chosen(node, graph))}
    if not lengths:
        return graph

    def rule(b: Rewriter, node: Node) -> Node | None:
        return _split(b, node, _source(node, graph), lengths[node]) if node in lengths else None

    return Rewriter().rewrite(graph, rule)


def _can_split(node: Node) -> bool:
    if not isinstance(node.op, Reduce) or node.op.is_ordered or node.op.length is not None:
        return False
    return is_rolled(node) and not has_padding(node.args[0].shape)


def _source(node: Node, graph: Graph) -> Node:
    """What it reduces, over one axis or two.

    `rules/splitting.py` makes a last axis of a long column's chunks, which is the wrong place.
    """
    (inner,) = node.args
    if not _can_split(inner) or inner.op != node.op or len(graph.users(inner)) > 1 or inner in graph.outputs:
        return inner
    return inner if _stride(inner.args[0]) <= 1 else inner.args[0]


def _column_length(node: Node, graph: Graph) -> int:
    """For a CPU, or 0."""
    if not _can_split(node) or not 1 < node.size < _MANY_COLUMNS:
        return 0
    source = _source(node, graph)
    is_tall = source is not node.args[0] and source.size >= _FEWEST_CHUNKS * _ON_A_CPU * node.size
    return _ON_A_CPU if is_tall else 0


def _chunk_length(node: Node, graph: Graph) -> int:
    """0 to leave it whole."""
    if not _can_split(node):
        return 0
    source = _source(node, graph)
    if source.size * unrolled(source) < _MUCH_WORK:
        return 0
    extent, sharing = source.size // node.size, _sharing(node, source)
    wanted = -(-BUSY * sharing.tile // (node.size * sharing.members))
    chunks = min(wanted, extent // (8 * sharing.grain))
    if chunks < _FEWEST_CHUNKS:
        return 0
    longest = min(extent // chunks, _LONGEST) // sharing.grain * sharing.grain
    # What is left over falls to the few invocations of the second kernel.
    return min(range(longest, longest // 2, -sharing.grain), key=lambda length: extent % length)


def _sharing(node: Node, source: Node) -> _Sharing:
    product = product_of(node)
    if product and shares_its_factors(product):
        return _Sharing(16, 1, 4 if unrolled(source) > 1 else 16)
    stride = _stride(source)
    return _Sharing(max(stride, 1), 256, 256) if stride <= _NEAR else _Sharing(4, 1, 4)


def _stride(source: Node) -> int:
    """How far a step along its last axis goes in the largest array that it is computed from."""
    step = Index.variable("i0", source.shape[-1])
    pending: list[tuple[Node, Coords]] = [(source, (*[Index()] * (len(source.shape) - 1), step))]
    seen, largest = set(), (0, 0)
    while pending:
        node, coords = pending.pop()
        if node in seen or not any(coord.terms for coord in coords):
            continue
        seen.add(node)
        if isinstance(node.op, View | Update | Cast | Apply):
            pending += operands(node, coords)
        elif isinstance(node.op, Reduce) and not is_rolled(node):
            pending.append((node.args[0], (*coords, Index())))
        elif node.args or node.op.is_given:
            first, second = (at((flatten(coords, node.shape),), (Index(i),))[0] for i in (0, 1))
            largest = max(largest, (node.size, abs(second.constant - first.constant)))
    return largest[1]


def _split(b: Rewriter, node: Node, source: Node, length: int) -> Node:
    op, rows = node.op_as(Reduce), node.shape
    extent = source.size // node.size

    def reduced(shape: Shape, coords: Coords) -> Node:
        """`coords` are those of a row, and then a position among all its steps."""
        *row, position = coords
        steps = (position,) if len(source.shape) == len(coords) else divmod(position, source.shape[-1])
        return b.reduce(op.function.name, _viewed(b, b.new[source], shape, (*row, *steps)), op.identity)

    chunks, rest = divmod(extent, length)
    chunk, *row, step = axes(shape := (chunks, *rows, length))
    partials = reduced(shape, (*row, chunk * length + step))
    partials = b.materialize(partials, "its chunks are shared among more invocations")
    total = b.reduce(op.function.name, b.transpose(partials, (*range(1, len(rows) + 1), 0)), op.identity)
    if not rest:
        return total
    *row, step = axes(shape := (*rows, rest))
    return b.apply(op.function.name, total, reduced(shape, (*row, step + (extent - rest))))


def _viewed(b: Rewriter, node: Node, shape: Shape, coords: Coords) -> Node:
    """A product stays one, of factors that broadcast, which is how a matmul is known."""
    if isinstance(node.op, View):
        return _viewed(b, node.args[0], shape, at(node.op.coords, coords))
    if not node.applies("multiply"):
        return b.view(node, shape, coords)
    factors = []
    for factor in node.args:
        own = broadcast(coords, node.shape, factor.shape)
        used = {name for coord in own for name in coord.variables}
        extents = tuple(extent if f"i{axis}" in used else 1 for axis, extent in enumerate(shape))
        factors.append(b.view(factor, extents, own) if factor.shape else factor)
    return b.broadcast_to(b.apply("multiply", *factors), shape)
