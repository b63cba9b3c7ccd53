"""Rough costs, in float32 instructions for one element."""

from collections.abc import Callable

from fusegl.ir.dtypes import FLOAT64
from fusegl.ir.graph import Graph, Node
from fusegl.ir.ops import Op
from fusegl.ir.primitives import (
    Apply,
    Carry,
    DynamicIota,
    Gather,
    HostCall,
    Join,
    LoopEnd,
    Materialize,
    Reduce,
    Update,
    UserGLSL,
    View,
)
from fusegl.ir.primitives.rowwise import Rowwise
from fusegl.ir.unrolled import Unrolled
from fusegl.limits import Limits, Workaround

LOAD = 6  # its share of a wide fetch
LOAD_CODE = 3  # and of the shader's length
STORE = 100  # writing a value out, and reading it in again
SHORT = 16  # a reduction up to this long is unrolled; a longer one is a loop
_SHORT_NEST = 25  # the same for reductions of reductions
SMALL_AXIS = 8  # an invocation takes all of a last axis this short
UNROLL = 4  # the fewest elements that a loop takes in an iteration
_TRACKED, _TRACKED_CHAIN = 64, 256  # nodes in a cone that branches, and in any; a larger one is simply costly
_LOADED = (Carry, Materialize, LoopEnd, HostCall, Join, Rowwise)
_COSTLY = 1000
_DOUBLES = 32  # a consumer card runs float64 at a 64th of float32's rate, and `cost` counts it twice
_CORRECTION = {"f32": 70, "f64": 300}
_DIVIDING = (
    "divide",
    "reciprocal",
    "sqrt",
    "floor_divide",
    "hypot",
    "tan",
    "tanh",
    "sigmoid",
    "silu",
    "gelu",
)
_RANKING = 10
_COMPARING = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "maximum", "minimum")
_WORKED_AROUND = frozenset(_DIVIDING + _COMPARING)
_SNIPPET_BODY = 8  # most of a user's function, and of its cost, lies outside its loop


def cost(node: Node) -> int:
    """Of the node alone; for a reduction, of one step."""
    if isinstance(node.op, (Apply, Reduce)):
        return node.op.cost * (2 if node.args[0].dtype.itemsize == 8 else 1)
    if isinstance(node.op, Gather) and all(isinstance(arg.op, DynamicIota) for arg in node.args[1:]):
        return LOAD  # neighbours stay neighbours
    return node.op.cost


def _function(node: Node) -> Op | None:
    return node.op.function if isinstance(node.op, (Apply, Reduce)) else None


def length(node: Node, limits: Limits) -> int:
    """Its cost on this device, with what the workarounds add."""
    op = _function(node)
    if not op or op.name not in _WORKED_AROUND or node.args[0].dtype.kind != "f":
        return cost(node)
    suffix = "f64" if node.args[0].dtype == FLOAT64 else "f32"
    if op.name in _DIVIDING and limits.needs(Workaround.CORRECTED, suffix):
        return cost(node) + _CORRECTION[suffix]
    if op.name in _COMPARING and limits.needs(Workaround.SUBNORMAL, suffix):
        return cost(node) + _RANKING
    return cost(node)


def price(node: Node, limits: Limits) -> int:
    """The time that it may take on the slowest device of this class."""
    if isinstance(node.op, UserGLSL):
        return cost(node) * max(1, iterations(node) // _SNIPPET_BODY)
    is_slow = not limits.software and any(each.dtype == FLOAT64 for each in (node, *node.args))
    return length(node, limits) * (_DOUBLES if is_slow else 1)


def iterations(node: Node) -> int:
    """The most loop iterations that the math library takes for one element."""
    if isinstance(node.op, Unrolled):
        return node.op.iterations
    op = _function(node)
    return op.iterations(node.args[0].dtype) if op else 0


def is_rolled(node: Node) -> bool:
    if not isinstance(node.op, Reduce):
        return False
    extent = node.args[0].shape[-1]
    return extent > SHORT or is_rolled(node.args[0]) or extent * unrolled(node.args[0]) > _SHORT_NEST


def unrolled(node: Node) -> int:
    """The steps of a nest of short reductions, such as a convolution's taps; 1 for any other node."""
    if not isinstance(node.op, Reduce) or is_rolled(node):
        return 1
    return node.args[0].shape[-1] * unrolled(node.args[0])


def work(graph: Graph, is_stored: Callable[[Node, int], bool]) -> dict[Node, int]:
    """What it takes to compute each node from stored values. `is_stored` decides, given a node's work."""
    totals: dict[Node, int] = {}
    cones: dict[Node, dict[Node, int] | None] = {}
    for node in graph.nodes:
        cone = _cone(node, cones)
        totals[node] = _COSTLY if cone is None else sum(cone.values())
        if isinstance(node.op, Reduce):
            totals[node] *= node.args[0].shape[-1]
            cone = {node: totals[node]}
        # Likewise a loop, which is stored whenever its users would run it twice.
        is_loaded = isinstance(node.op, _LOADED) or is_rolled(node) or is_stored(node, totals[node])
        cones[node] = {node: LOAD} if is_loaded else cone
    return totals


def _cone(node: Node, cones: dict[Node, dict[Node, int] | None]) -> dict[Node, int] | None:
    """All that is computed for the node, each with its cost. None for too much."""
    op = node.op
    moves = isinstance(op, (View, Update))
    cone = {node: LOAD if op.is_given or isinstance(op, View) else cost(node)}
    for arg in node.args[op.table_count :]:
        # Broadcast arguments are left out: whether to store them is their own question.
        if moves or arg.size >= node.size:
            part = cones[arg]
            if part is None or len(cone) > _TRACKED or len(part) > _TRACKED_CHAIN:
                return None
            cone |= part
    return cone
