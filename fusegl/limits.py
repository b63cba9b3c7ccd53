"""What a device can do, as plain data: everything before `backends` works from this alone."""

from dataclasses import dataclass

TEXEL = 16  # bytes in a wide fetch, and in a pixel
SLACK = 512  # a tile may read and write this many bytes past the end of an array


@dataclass(frozen=True)
class Limits:
    """The defaults are those of Mesa's llvmpipe."""

    software: bool = True  # shaders run on the CPU
    float64: bool = True
    blocks: int = 16  # storage blocks in one shader
    block_bytes: int = 1 << 27
    textures: int = 32  # buffer textures in one shader
    texels: int = 1 << 27
    alignment: int = 16  # of the offset at which a buffer is bound
    groups: int = 65535  # work groups along one axis of a dispatch
    group_size: int = 1024
    # Indices are 32-bit ints, and they may run a little past the end of an array.
    array_bytes: int = (1 << 31) - (1 << 16)
    # llvmpipe ends an invocation's loops, silently, after this many passes in all.
    loop_passes: int = 65535
    # Whether to read through buffer textures. Mesa reads a storage block one SIMD lane at a time.
    texture_reads: bool = True
    glsl: str = "430"  # compute shaders; "400", "330" and "300 es" mean fragment shaders
    # For those, which use none of the limits on blocks, texels and groups:
    side: int = 16384  # of a texture
    targets: int = 8  # textures that one shader writes

    @property
    def fragment(self) -> bool:
        return self.glsl != "430"
