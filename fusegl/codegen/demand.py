"""Goes back from a tile's results, to find the coordinates at which each node is needed."""

from collections import defaultdict
from collections.abc import Sequence

from fusegl.codegen.local import Local
from fusegl.codegen.reductions import Reduction
from fusegl.codegen.rowwise import unrolled as algorithms
from fusegl.codegen.rowwise.sorting import BlockSort, Merge
from fusegl.codegen.rowwise.tally import LocalBins
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.statements import Scope
from fusegl.codegen.staged_matmul import StagedMatmul
from fusegl.codegen.tiles import MEMBER, Tiles
from fusegl.fusion.cost import SHORT, UNROLL, is_rolled, unrolled
from fusegl.fusion.group import Group
from fusegl.ir.access import tables, variables
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, at, axes
from fusegl.ir.primitives import DynamicIota, Elementwise, Gather, Iota, Join, Reduce, Update, UserKernel
from fusegl.ir.primitives.rowwise import MergeRuns, Rowwise, SortBlocks, Tally
from fusegl.ir.unrolled import Unrolled
from fusegl.limits import Limits

Routine = BlockSort | Merge | LocalBins
_ROUTINES: dict[type[Rowwise], type[Routine]] = {SortBlocks: BlockSort, MergeRuns: Merge, Tally: LocalBins}


class Demand:
    def __init__(self, group: Group, schedule: Schedule, limits: Limits, tiles: Tiles, body: Body) -> None:
        self.points: dict[Node, dict[Coords, None]] = defaultdict(dict)
        self.locals: dict[Node, Local] = {}
        self.reductions: dict[Node, Sequence[Reduction | Routine]] = {}
        self._group, self._schedule, self._limits = group, schedule, limits
        self._tiles, self._body = tiles, body
        self._positions: dict[tuple[Node, Coords, int], Index] = {}
        self._find()

    def _roots(self, written: Node) -> Sequence[Node]:
        """What a shader computes in order to write the node."""
        if isinstance(written.op, Join):
            return written.args
        if written is not self._group.target:
            return [written]
        if self._limits.fragment:  # the vertex shader sees to the positions
            return written.args[-1:]
        return written.args[1:]

    def _seed(self) -> None:
        for node in self._group.writes:
            for root in self._roots(node):
                self.points[root].update(dict.fromkeys(lane.coords for lane in self._tiles.lanes))

    def _find(self) -> None:
        group = self._group
        self._seed()
        for node in reversed(group.nodes):
            if node is group.target or not node.args:
                continue
            if node in group.locals:
                self.locals[node] = Local(node, self._body)
                self.points[node] = dict.fromkeys(self.locals[node].coords)
            if isinstance(node.op, Elementwise) and all(arg.shape in (node.shape, ()) for arg in node.args):
                self._pass_on(node)
                continue
            if isinstance(node.op, Unrolled):
                reads = algorithms.reads(node, list(self.points[node]))
            elif isinstance(node.op, Reduce | Rowwise):
                self.reductions[node] = self._plan_reductions(node)
                reads = [read for reduction in self.reductions[node] for read in reduction.operands()]
            else:
                reads = [read for coords in self.points[node] for read in self.operands(node, coords)]
            for arg, coords in reads:
                self.points[arg][coords] = None

    def _pass_on(self, node: Node) -> None:
        """For most nodes, the arguments are needed just where the node is."""
        if points := self.points[node]:
            for arg in node.args:
                self.points[arg].update(points if arg.shape else {(): None})

    def operands(self, node: Node, coords: Coords) -> list[tuple[Node, Coords]]:
        reads = self._group.operands(node, coords)
        if isinstance(node.op, Update):
            # Fusion has dropped a side that no element takes, though a tile's overhang may seem to.
            present = [arg for arg in node.args if arg in self._group.nodes or arg in self._group.reads]
            anywhere = present[0], (Index(),) * len(node.shape)
            return [read for read in reads if read[0] in present] or [anywhere]
        if isinstance(node.op, Gather):
            source = node.args[0]
            where = tuple(
                self.position(*read, extent) for read, extent in zip(reads, source.shape, strict=True)
            )
            reads.append((source, where))
        elif isinstance(node.op, UserKernel):
            reads += ((table, axes(table.shape)) for table in tables(node))
        return reads

    def position(self, node: Node, coords: Coords, extent: int) -> Index:
        """A gather's coordinate. Lanes that share it read neighbours, so they share its variable too."""
        if isinstance(node.op, Iota):
            return at(node.op.indices, coords)[0]
        if isinstance(node.op, DynamicIota):
            picks = (
                self.position(arg, (), each) for arg, each in zip(node.args, node.op.extents, strict=True)
            )
            return at(node.op.indices, (*picks, *coords))[0]
        if (node, coords, extent) not in self._positions:
            self._positions[node, coords, extent] = Index.variable(self._body.name("at"), extent)
        return self._positions[node, coords, extent]

    def _plan_reductions(self, node: Node) -> Sequence[Reduction | Routine]:
        if isinstance(node.op, Rowwise):
            return [_ROUTINES[type(node.op)](node, self._tiles, self._body)]
        schedule, points = self._schedule, list(self.points[node])
        if node is schedule.staged:
            return [StagedMatmul(node, points, self._body, self._tiles.corner)]
        by_scope: dict[tuple[Scope, bool], list[Coords]] = defaultdict(list)
        for coords in points:
            used = variables(coords)
            scope = self._body.scope_of(used)
            is_shared = schedule.team and scope is self._body.root and MEMBER not in used
            by_scope[scope, is_shared and node.args[0].shape[-1] > SHORT].append(coords)
        unroll = 1 if self._has_inner_loop(node) or unrolled(node.args[0]) >= UNROLL else schedule.unroll
        return [
            Reduction(node, each, self._body, scope, unroll, schedule.group_size if is_shared else 1)
            for (scope, is_shared), each in by_scope.items()
        ]

    def _has_inner_loop(self, node: Node) -> bool:
        """Unrolling the loops around a loop would multiply the code."""
        group = self._group
        own = {name for coords in group.nodes.get(node.args[0], ()) for name in coords[-1].variables}
        inner = (
            coords
            for each, points in group.nodes.items()
            if is_rolled(each) and each.id < node.id
            for coords in points
        )
        return any(own & group.depends(coords) for coords in inner)
