"""A key that graphs share if they compute the same, in the same way and from the same lines."""

from collections.abc import Hashable

from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Carry, Loop, LoopEnd, LoopIndex, UserGLSL


def structure(graph: Graph) -> Hashable:
    loops: dict[Loop | None, int] = {None: -1}

    def loop_key(loop: Loop | None) -> Hashable:
        if loop is None:
            return None
        number = loops.setdefault(loop, len(loops))
        return number, loop_key(loop.parent), loop.trips, loop.line, loop.is_rolled

    def op_key(node: Node) -> object:
        """Loops and users' ops are new objects in each trace."""
        op = node.op
        if isinstance(op, LoopIndex | Carry | LoopEnd):
            return type(op), loop_key(op.loop), getattr(op, "number", None)
        return (type(op), *vars(op.snippet).values()) if isinstance(op, UserGLSL) else op

    nodes = tuple(
        (op_key(node), tuple(arg.id for arg in node.args), node.shape, node.dtype, node.line)
        for node in graph.nodes
    )
    return (
        nodes,
        tuple(node.id for node in graph.outputs),
        tuple(graph.overwrites.items()),
        tuple(graph.names.items()),
    )
