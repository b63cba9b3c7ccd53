"""Refuses what no shader on this device could do."""

from fusegl.codegen.lower import Lowered
from fusegl.errors import LimitError
from fusegl.fusion.group import Group
from fusegl.ir.graph import Graph, Node
from fusegl.ir.text import type_text
from fusegl.limits import Limits


def require_small_arrays(group: Group, limits: Limits) -> None:
    for node in (*group.inputs, *group.writes):
        if node.nbytes > limits.array_bytes:
            raise too_large(node, limits.array_bytes, "that one array may hold")


def require_short_loops(group: Group, lowered: Lowered, limits: Limits) -> None:
    """Fusion went by an estimate."""
    if lowered.body.root.iterations() > limits.loop_iterations:
        line = group.first_write.line
        raise LimitError(
            f"a shader's loops may make at most {limits.loop_iterations:,} iterations\n  at {line}"
        )


def require_32_bit_indices(graph: Graph) -> None:
    for node in graph.nodes:
        _require_32_bit_indices(node)


def _require_32_bit_indices(node: Node) -> None:
    """An array that is never stored may be of any size, but its coordinates have to fit an int."""
    pending = list(node.op.indices)
    largest = max(node.shape, default=0)
    while pending:
        index = pending.pop()
        largest = max(largest, index.high, -index.low)
        pending += (operand for atom, _ in index.terms for operand in atom.operands)
    if largest >= 1 << 31:
        raise LimitError(
            f"{type_text(node)} needs indices up to {largest:,}, and a shader's end at {(1 << 31) - 1:,}. "
            f"Reduce one axis at a time.\n  at {node.line}"
        )


def too_large(node: Node, limit: int, what: str) -> LimitError:
    return LimitError(
        f"{type_text(node)} takes {node.nbytes:,} bytes, more than the {limit:,} {what} on this device. "
        "Call the function on parts of the data." + (f"\n  at {node.line}" if node.line else "")
    )
