"""How much one kernel may hold."""

from fusegl.ir.graph import Node
from fusegl.ir.ops import Op
from fusegl.limits import Limits

_MAX_COST = 2000  # drivers take more than linear time to compile a long shader
_MAX_SCALARS = 128  # two uniform words each, well within every device's 512


def cost(node: Node) -> int:
    """Roughly, the instructions for one element."""
    if not node.args:
        return 0
    steps = node.attr.cost if isinstance(node.attr, Op) else 1
    return steps * (2 if node.args[0].dtype.itemsize == 8 else 1)


def passes(node: Node) -> int:
    return node.attr.passes if isinstance(node.attr, Op) else 0


class Budget:
    """The running totals of one kernel."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._cost = self._passes = self._scalars = 0

    def spend(self, node: Node) -> None:
        self._cost += cost(node)
        self._passes += passes(node)
        self._scalars += node.op == "scalar"

    def exceeded(self, reads: int, writes: int) -> str:
        """What is over its limit, in words; empty if the kernel fits."""
        limits = self._limits
        blocks = limits.blocks - 1  # one holds the status flags
        if limits.texture_reads and reads > limits.textures:
            return f"a shader can read at most {limits.textures} arrays"
        if limits.texture_reads and writes > blocks:
            return f"a shader can write at most {blocks} arrays"
        if not limits.texture_reads and reads + writes > blocks:
            return f"a shader can read and write at most {blocks} arrays"
        if self._scalars > _MAX_SCALARS:
            return f"a shader takes at most {_MAX_SCALARS} Python floats"
        if self._cost > _MAX_COST:
            return "a longer shader would be slow to compile"
        # A tile can't shrink below the four bytes of a word.
        if self._passes * 4 > limits.loop_passes:
            return f"a shader's loops may make at most {limits.loop_passes} passes"
        return ""
