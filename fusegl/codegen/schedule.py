"""How a kernel's elements are shared among invocations. `scheduling/` chooses it."""

from dataclasses import dataclass

from fusegl.fusion.cost import UNROLL
from fusegl.ir.graph import Node
from fusegl.ir.shape import Shape

# A GPU's matmul: the invocations along a work group's side, the side of their tiles, and a slab's depth.
STAGE_SIDE, STAGE_TILE, STAGE_DEPTH = 16, 4, 16


@dataclass(frozen=True)
class Schedule:
    """An invocation computes a tile, unrolled: `flat` consecutive elements, or else a box of `tile`."""

    group_size: int
    flat: int = 0
    any_length: bool = False  # a flat shader that holds no extent, and so serves every length
    tile: Shape = ()
    grain: int = 1  # every tile starts at a multiple of this, if its side is one
    rows: bool = False  # it goes along the whole last axis, a tile at a time
    unroll: int = UNROLL  # elements in an iteration of an innermost reduction
    team: bool = False  # a work group shares one tile's rows and reductions, so that its reads coalesce
    staged: Node | None = None  # a matmul whose operands pass through shared memory
    fast: bool = False  # rare, costly cases are left to a second shader
    # llvmpipe pays for each store, and again for each component of one. So two words go as one double,
    # and an unaligned run goes through a second, wide declaration of its buffer.
    paired_stores: bool = False
    realigned_stores: bool = False
    widest_store: int = 16  # bytes
    alignment: int = 16  # of the offsets at which its buffers are bound
    # For the user's loops: the iterations in one dispatch, and the dispatches, as in `ComputeProgram`.
    fuel: int = 0
    rounds: int = 1
    pauses: bool = False  # the shader can save its carries, and resume
    work: int = 1  # roughly, the instructions for one tile in one dispatch
    most_tiles: int = 1 << 31  # in one dispatch

    @property
    def is_cooperative(self) -> bool:
        """Whether a whole work group computes one tile."""
        return self.team or self.staged is not None

    @property
    def tiles_in_a_group(self) -> int:
        return 1 if self.is_cooperative else self.group_size
