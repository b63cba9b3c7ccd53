"""Decides what is stored. Each answer is a reason in words, which the reports show."""

import math
from typing import NamedTuple

from fusegl.fusion.cost import LOAD, SHORT, is_rolled, iterations
from fusegl.fusion.group import RESULT
from fusegl.fusion.recomputation import Recomputation, epilogues, expanded
from fusegl.fusion.uses import Use, Uses
from fusegl.ir.graph import Graph, Node
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import Full, Gather, Input, Materialize, Reduce, Scatter, Update, UserKernel, View
from fusegl.limits import Limits

_FEW_INVOCATIONS, _MUCH_WORK = 32, 1 << 17
_LARGE = 4096  # elements in an array that is worth updating in place
_HUGE = 1 << 18  # and in one for which a dispatch costs less than a select at each element
_HOISTED = 30  # the work from which it pays to store a value that is the same in every iteration
_LOCAL_SIZE, _SERIAL_STEPS = 512, 6144  # the elements of one local array, and those computed for all


class Cut(NamedTuple):
    """A node that has to be stored, whatever it costs."""

    reason: str
    part: int


class Verdict(NamedTuple):
    reason: str  # for storing the node; empty if it isn't stored
    recomputation: Recomputation | None = None  # if it was only a matter of cost


class StoragePolicy:
    """It keeps no state of its own: each answer follows from the graph and from `uses`."""

    def __init__(
        self, graph: Graph, limits: Limits, work: dict[Node, int], cuts: dict[Node, Cut], uses: Uses
    ) -> None:
        self._uses = uses
        self._limits, self._work, self._cuts = limits, work, cuts
        self._expanded, self._epilogues, self._patched = expanded(graph), epilogues(graph), _patched(graph)
        self._results = {node for node in (*graph.outputs, *graph.checks) if node.size}

    def demand(self, node: Node) -> str:
        """Why the node has to be in a buffer, whatever that costs; empty if it doesn't."""
        if node in self._results:
            return RESULT
        if isinstance(node.op, Materialize):
            return node.op.reason
        if node in self._uses.overwritten:
            return "it is then changed in place"
        if node in self._uses.carried and not is_uploaded(node):
            return "a loop carries it"
        return ""

    def verdict(self, node: Node) -> Verdict:
        uses = self._uses.of(node)
        reason = self._settled(node, uses)
        return self._by_cost(node, uses) if reason is None else Verdict(reason)

    def _settled(self, node: Node, uses: list[Use]) -> str | None:
        """Why the node is stored, or empty if it can't be. None if either way is possible."""
        if node in self._results:
            return RESULT
        if node in self._cuts:
            return self._cuts[node].reason
        if self.in_place(node):
            return "it changes an array in place"
        if reason := self.demand(node):
            return reason
        if (
            isinstance(node.op, View | Gather)
            and node.args[0] in self._uses.overwritten
            and node.args[0].loop is node.loop
            and node.size * 4 <= node.args[0].size
        ):
            return "the array that it comes from is then changed in place"
        if not node.args or node.op.is_free:
            return ""
        if node in self._uses.gathered:
            return "it is read at positions that depend on the data"
        # padding: what is padded may be stored
        if isinstance(node.op, Update) and isinstance(node.args[0].op, Full):
            return ""
        in_loop = any(group.extents(coords) for group, coords in uses)
        if in_loop and any(
            iterations(node) * group.trips(node, coords) > self._limits.loop_iterations // 16
            for group, coords in uses
        ):
            return "it would be a loop inside a long loop"
        if isinstance(node.op, Reduce) and (reason := self._reason_for_reduction(node, uses)):
            return reason
        if node.nbytes > self._limits.array_bytes:
            return ""
        is_repeated = any(group.within is not node.loop for group, _ in uses)
        if is_repeated and self._work[node] > _HOISTED and node not in self._expanded:
            return "it is the same in every iteration of a loop"
        return None

    def _by_cost(self, node: Node, uses: list[Use]) -> Verdict:
        in_loop = any(group.extents(coords) for group, coords in uses)
        evaluations = sum(group.evaluations(coords) for group, coords in uses)
        copies = sum(group.copies(node, coords) // group.copies(node, ()) for group, coords in uses)
        if reduction := self._epilogues.get(node):  # this is stored in its place, and so fuses with it
            recomputation = Recomputation(
                reduction, len(uses), 1, evaluations, in_loop, reduction in self._expanded
            )
            if reason := recomputation.reason(self._work[reduction]):
                return Verdict(reason)
        recomputation = Recomputation(node, len(uses), copies, evaluations, in_loop, node in self._expanded)
        return Verdict(recomputation.reason(self._work[node]), recomputation)

    def _reason_for_reduction(self, node: Node, uses: list[Use]) -> str:
        for group, coords in uses:
            if group.iterates:
                return "a kernel that runs a loop has no reductions"
            if self._limits.fragment and group.is_per_row(coords) and (is_rolled(node) or group.row > SHORT):
                return "a pixel computes only a few elements of the row that shares it"
            if group.locals and node.size > 1 and _steps(node) > _SERIAL_STEPS:
                return "too few invocations would share the work"
            rows = group.invocations(coords)
            along = group.row if group.is_per_row(coords) else 1
            if max(group.trips(node, coords), along // 4) > self._limits.loop_iterations // 6:
                return "its loop, with those around it, would be too long"
            serial = max(along, group.evaluations(coords) // rows * node.args[0].shape[-1])
            if rows < _FEW_INVOCATIONS and rows * serial > _MUCH_WORK and (along > 1 or node.size > rows):
                return "too few invocations would share the work"
        return ""

    def in_place(self, node: Node) -> bool:
        if isinstance(node.op, Scatter) or self._limits.fragment:  # a pixel can't keep a part of its texel
            return isinstance(node.op, Scatter)
        return node in self._patched or (node in self._uses.overwritten and _is_patch(node))

    def suits_local(self, node: Node, reason: str) -> bool:
        """A kernel for one value does small steps on the way itself, as that is faster than a dispatch."""
        uses = self._uses.of(node)
        if not 1 < node.size <= _LOCAL_SIZE or not node.args or node.op.is_free:
            return False
        group = uses[0][0]
        if math.prod(group.shape) > 1 or group.iterates or any(other is not group for other, _ in uses):
            return False
        if group.within is not node.loop or node in self._cuts or self.in_place(node) or self.demand(node):
            return False
        # its function can't see local arrays
        if any(isinstance(each.op, UserKernel) for each in group.nodes):
            return False
        times = sum(group.evaluations(coords) for _, coords in uses) / node.size
        is_wasted = bool(reason) or (self._work[node] - LOAD) * (times - 1) > _HOISTED
        return is_wasted and not iterations(node) and sum(map(_steps, (node, *group.locals))) <= _SERIAL_STEPS


def _steps(node: Node) -> int:
    return node.args[0].size if isinstance(node.op, Reduce) else node.size


def is_uploaded(node: Node) -> bool:
    """Whether a loop gets it from the host, which is faster than a kernel to fill a small buffer."""
    return isinstance(node.op, Full) and node.size <= _LARGE


def _is_patch(node: Node) -> bool:
    return isinstance(node.op, Scatter) or (
        isinstance(node.op, Update) and node.args[1].size * 8 <= node.size
    )


def _patched(graph: Graph) -> set[Node]:
    """The ends of chains of small updates for which passing over the whole array would be a waste."""
    chains: dict[Node, tuple[int, Node]] = {}  # the length, and the array that it starts from
    for node in filter(_is_patch, graph.nodes):
        length, start = chains.get(node.args[0], (0, node.args[0]))
        chains[node] = length + 1, start
    ends = {node for node, (length, _) in chains.items() if length > (8 if node.size >= _LARGE else 16)}
    nexts = nexts_of(graph.nodes).items()
    ends.update(
        node for carry, node in nexts if node in chains and chains[node][1] is carry and node.size >= _LARGE
    )
    ends.update(node for node in chains if node.loop and node.size >= _HUGE and node.args[-1].size == 1)
    for output, argument in graph.overwrites.items():
        node = graph.outputs[output]
        if node in chains and node.size >= _LARGE and chains[node][1].op == Input(argument):
            ends.add(node)
    return ends
