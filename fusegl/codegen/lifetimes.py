"""When buffers are free again, and which a kernel may change in place."""

from typing import NamedTuple

from fusegl.codegen.plan import Plan
from fusegl.fusion.fuse import inputs
from fusegl.ir.graph import Node


class Lifetime(NamedTuple):
    """For one kernel."""

    takes_over: bool  # it updates its base's own buffer, not a copy
    frees: list[Node]  # the buffers that no later kernel needs


def lifetimes(plan: Plan) -> tuple[list[Lifetime], int]:
    """Also how many kernels run before the status is read. Until then the call may fail or run again."""
    graph, groups = plan._simplified, [kernel._group for kernel in plan.kernels]
    unsure = max((i + 1 for i, kernel in enumerate(plan.kernels) if kernel._program.has_status), default=0)
    last_use = {node: i for i, group in enumerate(groups) for node in inputs(group)}
    outputs = set(graph.outputs)
    # An argument's own memory may become only its new contents: the caller owns it.
    heirs = graph.updates_of_arguments()
    targets = [group.target for group in groups if group.target]
    changers = {node.args[0]: node for node in targets}

    def may_take_over(position: int, node: Node) -> bool:
        base = node.args[0]
        if last_use[base] != position or base in outputs or base in groups[position].reads:
            return False
        if base.is_given:
            return (
                base.op == "input"
                and position >= unsure
                and heirs.get(node) == base.attr
                and stays(node, base.attr)
            )
        return True

    def stays(node: Node, argument: int) -> bool:
        """Whether the buffer can't end up as some other result."""
        while node not in outputs and node in changers:
            node = changers[node]
        return node not in outputs or graph.overwrites.get(graph.outputs.index(node)) == argument

    return [
        Lifetime(
            bool(group.target and may_take_over(i, group.target)),
            [
                node
                for node in dict.fromkeys((*inputs(group), *group.writes))
                if last_use.get(node, i) == i
                and node not in outputs
                and not node.is_given
                and node.op != "check"
            ],
        )
        for i, group in enumerate(groups)
    ], unsure
