"""How much one kernel may hold."""

from fusegl.fusion.cost import LOAD_CODE, UNROLL, is_rolled, iterations, length
from fusegl.fusion.group import Group
from fusegl.fusion.loops import repeats
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Full, LoopIndex, Reduce, Uniform, depth
from fusegl.ir.unrolled import Unrolled
from fusegl.limits import FEW_BLOCKS, Limits

_MAX_COST = 2000  # drivers take more than linear time to compile a long shader
MAX_SCALARS = 128  # with the buffers' offsets, within the 256 uniform slots that every device has
SLOW = "a longer shader would be slow to compile"


class Budget:
    """The running totals of some of a group's nodes."""

    def __init__(self, group: Group, limits: Limits) -> None:
        self._group, self._limits = group, limits
        self.reads: set[Node] = set()
        self.cost = self.iterations = self._scalars = self._whole = 0
        self._spent: set[Node] = set()
        self._by_rows = has_row_reduction(group) and not limits.fragment
        self._lanes = max(UNROLL, group.lanes)

    def spend(self, node: Node) -> None:
        if node in self._spent:
            return
        self._spent.add(node)
        if isinstance(node.op, Uniform):
            self._scalars += 1
        if isinstance(node.op, (Uniform, Full)):  # they take no code
            return
        group = self._group
        loaded = [arg for arg in node.args if arg in group.reads]
        self.reads.update(loaded)
        loops = iterations(node)
        # A pixel's tile can't shrink, and many loops in a row are very slow to compile.
        weight = 4 if self._limits.fragment and loops else 1
        code = weight * length(node, self._limits) + LOAD_CODE * len(loaded)
        for coords in group.nodes[node]:
            copies = group.copies(node, coords)
            self.cost += code * copies
            if isinstance(node.op, Unrolled):
                self._whole += code
            elif group.runs(node.loop):
                self._whole += code
                if self._limits.fragment:  # a compute shader pays for the iterations from its fuel
                    each = isinstance(node.op, LoopIndex) + loops * self._lanes
                    self.iterations += repeats(node.loop, depth(group.within)) * each
            elif loops or is_rolled(node):
                rounds = group.row // UNROLL + 1 if self._by_rows and not group.is_per_row(coords) else 1
                # Each element has the library's loops to itself, and a tile can't shrink below four.
                per_trip = 1 + loops * copies * self._lanes
                self.iterations += rounds * (group.trips(node, coords) + 1) * per_trip

    def exceeded(self, writes: int) -> str:
        """What is over its limit, in words; empty if the kernel fits."""
        limits, reads = self._limits, len(self.reads)
        blocks = limits.blocks - 1 - self._group.iterates  # the status flags, and a loop's saved carries
        if limits.fragment:
            blocks = limits.targets
        if limits.texture_reads and reads > limits.textures:
            return f"a shader can read at most {limits.textures} arrays"
        if writes > (most := blocks - (not limits.texture_reads)):
            return f"a shader can write at most {most} arrays"
        most = blocks + max(0, FEW_BLOCKS - limits.blocks)
        if not limits.texture_reads and reads + writes > most:
            return f"a shader can read and write at most {most} arrays"
        if self._scalars > MAX_SCALARS:
            return f"a shader takes at most {MAX_SCALARS} Python floats"
        if self.iterations > limits.loop_iterations * 3 // 4:
            return f"a shader's loops may make at most {limits.loop_iterations} iterations"
        if self._group.has_butterflies:
            return ""
        # neither a loop's body nor an unrolled algorithm can be cut
        return SLOW if (self.cost - self._whole) * self._lanes > _MAX_COST * UNROLL else ""


def has_row_reduction(group: Group) -> bool:
    """If so, one invocation has to compute a whole row."""
    return group.reduces and any(
        isinstance(node.op, Reduce) and any(map(group.is_per_row, points))
        for node, points in group.nodes.items()
    )


def total(group: Group, limits: Limits) -> Budget:
    budget = Budget(group, limits)
    for node in group.nodes:
        budget.spend(node)
    return budget
