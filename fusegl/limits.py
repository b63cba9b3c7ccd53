"""What a device can do, as plain data: the compiler works from this alone."""

from dataclasses import dataclass
from enum import StrEnum

TEXEL = 16  # bytes in a wide fetch, and in a pixel
SLACK = 512  # a tile may read and write this many bytes past the end of an array
_WIDTH = 2048  # of a texture, which every device allows
BUSY = 1 << 15  # invocations that keep a large GPU busy
FEW_BLOCKS = 8  # with fewer storage blocks than this, a kernel's reads may have to share one


class Workaround(StrEnum):
    """A way around a driver's arithmetic. Its value is the prefix of any variant in the math library."""

    OPAQUE = "opaque"  # it regroups sums: hide each rounded value from its optimiser
    CORRECTED = "corrected"  # its quotients or roots are inexact: correct them in integers
    SUBNORMAL = "subnormal"  # it flushes subnormals: compare on the bits, and watch for underflow


Workarounds = frozenset[tuple[Workaround, str]]  # each with a type that needs it, "f32" or "f64"


@dataclass(frozen=True)
class Limits:
    """The defaults are those of llvmpipe in Mesa 22."""

    software: bool = True  # shaders run on the CPU
    float64: bool = True
    emulates_float64: bool = False  # in integers, which takes seconds to compile
    workarounds: Workarounds = frozenset()
    blocks: int = 16  # storage blocks in one shader
    block_bytes: int = 1 << 27
    textures: int = 32  # buffer textures in one shader
    texels: int = 1 << 27
    alignment: int = 16  # of the offset at which a buffer is bound
    groups: int = 65535  # work groups along one axis of a dispatch
    group_size: int = 1024
    # Indices are 32-bit ints, and they may run a little past the end of an array.
    array_bytes: int = (1 << 31) - (1 << 16)
    loop_iterations: int = 65535  # the most that fusegl's own loops make in one invocation
    caps_loops: bool = True  # the driver ends them there, silently
    # Whether to read through buffer textures. Mesa reads a storage block one SIMD lane at a time.
    texture_reads: bool = True
    glsl: str = "430"  # or "310 es" and "320 es"; "400", "330" and "300 es" mean fragment shaders
    # For those, which use none of the limits on blocks, texels and groups:
    side: int = 16384  # of a texture
    targets: int = 8  # textures that one shader writes

    @property
    def fragment(self) -> bool:
        return self.glsl in ("400", "330", "300 es")

    @property
    def is_es(self) -> bool:
        return self.glsl.endswith("es")

    @property
    def has_precise(self) -> bool:
        return self.glsl in ("430", "400", "320 es")

    @property
    def dispatch_work(self) -> int:
        """The instructions that two cores, or an integrated GPU, run in about 0.2 s.

        That is little enough for Ctrl-C, and for Windows, which resets a GPU that is busy for 2 s.
        """
        return 1 << (32 if self.software else 35)

    def texture_size(self, nbytes: int) -> tuple[int, int]:
        """For fragment shaders, an array's bytes lie 16 to a texel, row after row: the width, and the rows.

        The width is a power of two. Pixels are shaded in small squares, so a short array takes four rows.
        """
        texels = max(1, -(-nbytes // TEXEL))
        width = min(_WIDTH, self.side, _next_power_of_two(-(-texels // 4)))
        width = max(width, _next_power_of_two(-(-texels // self.side)))
        return width, -(-texels // width)

    def needs(self, workaround: Workaround, suffix: str = "f32") -> bool:
        return (workaround, suffix) in self.workarounds


def _next_power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
