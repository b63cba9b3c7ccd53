"""Decides what is stored. Each answer is a reason in words, which the reports show."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fusegl.fusion.cost import LOAD, SHORT, SMALL_AXIS, STORE, UNROLL, is_rolled, iterations
from fusegl.fusion.group import RESULT, Group
from fusegl.fusion.recomputation import Recomputation, epilogues, expanded
from fusegl.fusion.uses import Use, Uses
from fusegl.ir.access import operands
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import Coords, is_unwieldy
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import (
    Change,
    Elementwise,
    Full,
    Gather,
    Input,
    Join,
    Materialize,
    Reduce,
    Scatter,
    Update,
    View,
)
from fusegl.ir.primitives.rowwise import Rowwise
from fusegl.limits import Limits

T = TypeVar("T")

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


class Facts(NamedTuple):
    """The nodes of a graph that are special, however it is partitioned."""

    results: set[Node]
    expanded: set[Node]
    epilogues: dict[Node, Node]
    patched: set[Node]

    @classmethod
    def of(cls, graph: Graph) -> "Facts":
        results = {node for node in (*graph.outputs, *graph.checks) if node.size}
        return cls(results, expanded(graph), epilogues(graph), _patched(graph))


class StoragePolicy:
    """Each answer follows from `facts`, from `uses`, and from the nodes' `work`."""

    def __init__(
        self, facts: Facts, limits: Limits, work: dict[Node, int], cuts: dict[Node, Cut], uses: Uses
    ) -> None:
        self._uses = uses
        self._asked: list[tuple[Node, Callable[[int], Any], Any]] = []
        self._limits, self._work, self._cuts = limits, work, cuts
        self._results, self._expanded, self._epilogues, self._patched = facts
        self._exceptions = {*self._results, *cuts, *self._epilogues}

    def _by_work(self, node: Node, question: Callable[[int], T]) -> T:
        """Whatever depends on a node's work goes through here, so that it can be asked again."""
        answer = question(self._work[node])
        self._asked.append((node, question, answer))
        return answer

    def holds_for(self, work: dict[Node, int]) -> bool:
        """Whether all its answers would have been the same with these amounts."""
        return all(question(work[node]) == answer for node, question, answer in self._asked)

    def demand(self, node: Node) -> str:
        """Why the node has to be in a buffer, whatever that costs; empty if it doesn't."""
        if node in self._results:
            return RESULT
        if isinstance(node.op, Materialize):
            return node.op.reason
        if isinstance(node.op, Join):
            return "its planes are computed together"
        if isinstance(node.op, Rowwise):
            return "it takes a kernel of its own"
        if node in self._uses.overwritten:
            return "it is then changed in place"
        if node in self._uses.carried and not is_uploaded(node):
            return "a loop carries it"
        if node in self._uses.hosted:
            return "a host call reads it"
        return ""

    def is_routine(self, node: Node, uses: list[Use]) -> bool:
        """A quick answer for most nodes: numbers, views, and ops that are computed about once."""
        held = self._uses
        if (
            node in self._exceptions
            or node in held.overwritten
            or node in held.carried
            or node in held.gathered
            or node in held.hosted
        ):
            return False
        if not node.args:
            return not node.op.is_given and not node.loop
        if isinstance(node.op, View):
            return node.args[0] not in held.overwritten and not self._is_tangled(node, uses)
        if len(uses) != 1 or not isinstance(node.op, Elementwise):
            return False
        group, coords = uses[0]
        if group.within is not node.loop:
            return False
        if group.variables or group.size == 1:
            return group.shape == node.shape and group.own == coords
        extra = group.size - node.size
        return extra <= 0 or self._by_work(node, lambda work: work * extra <= STORE * node.size)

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
            isinstance(node.op, (View, Gather))
            and node.args[0] in self._uses.overwritten
            and node.args[0].loop is node.loop
            and node.size * 4 <= node.args[0].size
        ):
            return "the array that it comes from is then changed in place"
        if isinstance(node.op, View | Update) and self._is_tangled(node, uses):
            return "the index arithmetic through it would be too long"
        if not node.args or node.op.is_free:
            return ""
        if node in self._uses.gathered:
            return "it is read at positions that depend on the data"
        if node.loop and node.loop.is_tiled:
            return ""
        # Two transforms may have a part in common, but that would be many arrays to store and to read.
        if uses and all(group.is_in_butterfly(node) for group, _ in uses):
            return ""
        # padding: what is padded may be stored
        if isinstance(node.op, Update) and isinstance(node.args[0].op, Full):
            return ""
        if self._is_in_long_loop(node, uses):
            return "it would be a loop inside a long loop"
        if isinstance(node.op, Reduce) and (reason := self._reason_for_reduction(node, uses)):
            return reason
        if node.nbytes > self._limits.array_bytes:
            return ""
        is_repeated = any(group.within is not node.loop for group, _ in uses)
        if is_repeated and node not in self._expanded and self._by_work(node, lambda work: work > _HOISTED):
            return "it is the same in every iteration of a loop"
        return None

    def _is_in_long_loop(self, node: Node, uses: list[Use]) -> bool:
        """For an op whose GLSL has a loop of its own."""
        loops = iterations(node)
        if not loops or not any(group.extents(coords) for group, coords in uses):
            return False
        trips = max(group.trips(node, coords) for group, coords in uses)
        return loops * trips > self._limits.loop_iterations // 16

    def _is_tangled(self, node: Node, uses: list[Use]) -> bool:
        """Whether its users' coordinates, composed with its own, grow too long. Storing it starts afresh."""
        if node.nbytes > self._limits.array_bytes:
            return False
        for group, coords in uses:
            if coords is not group.own and any(is_unwieldy(inner) for _, inner in operands(node, coords)):
                return True
        return False

    def _by_cost(self, node: Node, uses: list[Use]) -> Verdict:
        in_loop, evaluations, copies = False, 0, 0
        for group, coords in uses:
            in_loop = in_loop or bool(group.extents(coords))
            evaluations += group.evaluations(coords) // self._sharers(node, group, coords)
            copies += group.copies(node, coords) // group.copies(node, ())
        if reduction := self._epilogues.get(node):  # this is stored in its place, and so fuses with it
            recomputation = Recomputation(
                reduction, len(uses), 1, evaluations, in_loop, reduction in self._expanded
            )
            if reason := self._by_work(reduction, recomputation.reason):
                return Verdict(reason)
        room = UNROLL if all(group.has_butterflies for group, _ in uses) else 1
        recomputation = Recomputation(
            node, len(uses), copies, evaluations, in_loop, node in self._expanded, room
        )
        return Verdict(self._by_work(node, recomputation.reason), recomputation)

    def _sharers(self, node: Node, group: Group, coords: Coords) -> int:
        """A tile holds all of a short row, such as a force's components, which share each pair's work."""
        is_shared = (
            group.row <= SMALL_AXIS and group.is_same_along_row(coords) and not group.is_per_row(coords)
        )
        return group.row if is_shared and node in self._expanded and not self._limits.fragment else 1

    def _reason_for_reduction(self, node: Node, uses: list[Use]) -> str:
        for group, coords in uses:
            if group.iterates:
                return "a kernel that runs a loop has no reductions"
            if self._limits.fragment and group.is_per_row(coords) and (is_rolled(node) or group.row > SHORT):
                return "a pixel computes only a few elements of the row that shares it"
            if group.locals and node.size > 1 and steps(node) > _SERIAL_STEPS:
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
        if group.size > 1 or group.iterates or any(other is not group for other, _ in uses):
            return False
        if group.within is not node.loop or node in self._cuts or self.in_place(node) or self.demand(node):
            return False
        times = sum(group.evaluations(coords) for _, coords in uses) / node.size
        is_wasted = bool(reason) or self._by_work(node, lambda work: (work - LOAD) * (times - 1) > _HOISTED)
        if not is_wasted or iterations(node) or group.local_steps + steps(node) > _SERIAL_STEPS:
            return False
        return not group.has_user_kernel  # whose function can't see local arrays


def steps(node: Node) -> int:
    """That one invocation takes to compute all of it."""
    return node.args[0].size if isinstance(node.op, Reduce) else node.size


def is_uploaded(node: Node) -> bool:
    """Whether a loop gets it from the host, which is faster than a kernel to fill a small buffer."""
    return isinstance(node.op, Full) and node.size <= _LARGE


def _is_patch(node: Node) -> bool:
    if isinstance(node.op, Scatter):
        return True
    return isinstance(node.op, Change) and node.args[1].size * 8 <= node.size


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
