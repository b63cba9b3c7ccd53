"""What a schedule needs to know about a kernel."""

from fusegl.fusion import budget
from fusegl.fusion.cost import (
    LOAD,
    LOAD_CODE,
    SMALL_AXIS,
    UNROLL,
    cost,
    is_rolled,
    iterations,
    length,
    price,
    unrolled,
)
from fusegl.fusion.group import Group
from fusegl.fusion.loops import repeats
from fusegl.ir.access import last_axis
from fusegl.ir.dtypes import FLOAT64
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, flatten
from fusegl.ir.primitives import DynamicIota, Iota, Join, Reduce, Stack, Update, UserKernel, depth
from fusegl.ir.shape import has_padding, is_packed
from fusegl.limits import Limits, Workaround

_UNROLLED_COST = 4800  # per invocation; past it, compiling takes longer than the tile ever saves
LARGE_MATMUL = 1 << 26  # products; it repays four times as much code
_MATMUL = 1 << 22  # and this, twice as much


class KernelStats:
    def __init__(self, group: Group, limits: Limits) -> None:
        self.group, self._limits = group, limits
        self.last = last_axis(group.shape)
        total = budget.total(group, limits)
        self.work, self.loop_iterations = max(1, total.cost), total.iterations
        self.iterations = sum(
            iterations(node)
            * group.copies(node, each)
            * group.trips(node, each)
            * repeats(node.loop, depth(group.within) + 1)
            for node, points in group.nodes.items()
            for each in points
        )
        self.rolled = [node for node in group.nodes if is_rolled(node)]
        # The running results that its loops keep for one element.
        self.totals = sum(group.copies(node, each) for node in self.rolled for each in group.nodes[node])
        self.has_doubles = any(node.dtype == FLOAT64 for node in group.nodes)
        self.written = [node.dtype.itemsize for node in group.outputs]
        self.loads = [
            (node, coords, flatten(coords, node.shape))
            for node, points in group.reads.items()
            for coords in points
        ]
        own = flatten(group.own, group.shape)
        self.is_linear = all(index.terms in (own.terms, ()) for *_, index in self.loads) and not any(
            isinstance(node.op, Update | Iota | DynamicIota | UserKernel) for node in group.nodes
        )
        self.is_matmul = (
            bool(self.rolled)
            and self.is_shared(self.last)
            and any(self.is_shared(axis, self.last) for axis in range(self.last) if group.shape[axis] > 1)
        )
        self.is_aligned = all(node.args[0].shape[-1] % UNROLL == 0 for node in self.rolled)
        self.window = max((unrolled(node.args[0]) for node in self.rolled), default=1)  # a convolution's taps
        self.products = 0  # of a matmul. With padding there may be very few.
        if self.is_matmul and not any(has_padding(node.args[0].shape) for node in self.rolled):
            self.products = max(node.args[0].size * unrolled(node.args[0]) for node in self.rolled)

    def price(self) -> int:
        """Of one element, with its share of the reductions, in one iteration of a user's outermost loop."""
        group, level, total = self.group, depth(self.group.within) + 1, 0
        for node, points in group.nodes.items():
            steps = node.args[0].shape[-1] if isinstance(node.op, Reduce) else 1
            each = price(node, self._limits) + sum(arg in group.reads for arg in node.args)
            total += each * steps * repeats(node.loop, level) * sum(map(group.evaluations, points))
        return max(1, total // max(1, group.size))

    def fits(self, tile: int, unroll: int = 1) -> bool:
        """Whether the code is short enough, with this many steps in each iteration of a reduction."""
        most = _UNROLLED_COST
        if self.products >= LARGE_MATMUL:
            most *= 4
        elif self.products >= _MATMUL:
            most *= 2
        if self._limits.software and self._limits.needs(Workaround.OPAQUE):  # SwiftShader compiles slowly
            most //= 4
        code = self._matmul_code(unroll) if self.is_matmul else self.work * unroll
        return (
            tile * code <= most
            and tile * unroll * self.iterations * UNROLL <= self._limits.loop_iterations // 8
        )

    def _matmul_code(self, unroll: int) -> float:
        """For one element. What comes after the loop isn't unrolled, and a tile shares the operands."""
        group, code = self.group, 0.0
        for node, points in group.nodes.items():
            loads = sum(arg in group.reads for arg in node.args)
            for coords in points:
                own: float = (length(node, self._limits) + LOAD_CODE * loads) * group.copies(node, coords)
                if group.is_looped(node, coords):
                    own *= unroll / (4 if group.evaluations(coords) > node.size else 1)
                code += own
        return code

    def wants_rows(self) -> bool:
        group = self.group
        if group.row <= SMALL_AXIS or group.iterates:
            return False
        per_row = sum(
            LOAD if node in group.reads else cost(node)
            for node, points in (*group.nodes.items(), *group.reads.items())
            for coords in points
            if group.is_per_row(coords) and group.depends(coords)
        )
        is_worth_it = per_row >= 60 and not self.rolled and not self.iterations and self.has_whole_words()
        is_possible = group.size // group.row >= 64 and group.row <= self._limits.loop_iterations
        return budget.has_row_reduction(group) or (self._limits.software and is_worth_it and is_possible)

    def has_whole_words(self) -> bool:
        return all(size * self.group.row % 4 == 0 for size in self.written)

    def suits_flat(self) -> bool:
        # The rows of these have no slack.
        stacks = any(isinstance(node.op, Stack | Join) for node in self.group.writes)
        if self.group.target or stacks or self.rolled or self.wants_rows() or not is_packed(self.group.shape):
            return False
        return self.is_linear or self.group.row < 16 or not self.has_whole_words()

    def in_loop(self) -> list[tuple[Node, tuple[Index, ...], Index]]:
        return [load for load in self.loads if self.group.extents(load[1])] if self.rolled else self.loads

    def is_contiguous(self, name: str) -> bool:
        """Whether some load walks through memory as this variable counts up."""
        return any(_is_unit(index, name) for *_, index in self.in_loop())

    def walks_rows(self, name: str) -> bool:
        """Whether a loop goes through its largest array in order, in a row that is each element's own."""
        loads = [load for load in self.loads if name in load[2].variables]
        largest = max((node.size for node, *_ in loads), default=0)
        return any(
            node.size == largest and _is_unit(index, name) and not _is_unit(index, f"i{self.last}")
            for node, _, index in loads
        )

    def is_shared(self, axis: int, by: int | None = None) -> bool:
        """Whether some load is the same all along this axis, though not along `by`."""
        used = [index.variables for *_, index in self.in_loop() if index.terms]
        return any(f"i{axis}" not in names and (by is None or f"i{by}" in names) for names in used)

    def streams(self, axis: int) -> bool:
        """Whether each position along this axis has loads of its own in every iteration of a loop."""
        looped = {name for name, loop in self.group.variables.items() if not loop.is_unrolled}
        return any(f"i{axis}" in index.variables and looped & index.variables for *_, index in self.loads)


def _is_unit(index: Index, name: str) -> bool:
    """Whether the index moves by one with this variable."""
    return any(atom.text == name and abs(factor) == 1 for atom, factor in index.terms)
