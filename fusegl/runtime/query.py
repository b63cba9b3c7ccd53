"""Asks a context what it can do. Until the self-test knows better, its arithmetic needs every workaround."""

from itertools import product

from fusegl.backends.gl import GL
from fusegl.errors import DeviceError
from fusegl.limits import Limits, Workaround

_EVERY_WORKAROUND = frozenset(product(Workaround, ("f32", "f64")))


def query(gl: GL, software: bool, shaders: str | None) -> Limits:
    """For "compute" or "fragment" shaders; by default the former, if there are any."""
    text = gl.string(gl.GL_VERSION)
    if gl.version < ((3, 0) if gl.is_es else (3, 3)):
        raise DeviceError(f"fusegl needs OpenGL 3.3 or OpenGL ES 3.0, and this context has {text}")
    computes = gl.version >= ((3, 1) if gl.is_es else (4, 3))
    if shaders == "compute" and not computes:
        raise DeviceError(
            f"compute shaders need OpenGL 4.3 or OpenGL ES 3.1, and this context has {text}. "
            "Use fragment shaders."
        )
    return _compute(gl, software) if computes and shaders != "fragment" else _fragment(gl, software)


def _compute(gl: GL, software: bool) -> Limits:
    blocks = [gl.GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS, gl.GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS]
    alignments = [gl.GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT]
    if gl.is_es:  # it has no buffer textures before 3.2
        glsl, textures, texels = "320 es" if gl.version >= (3, 2) else "310 es", 0, 0
    else:
        glsl, textures = "430", gl.integer(gl.GL_MAX_COMPUTE_TEXTURE_IMAGE_UNITS)
        texels = gl.integer(gl.GL_MAX_TEXTURE_BUFFER_SIZE)
        alignments.append(gl.GL_TEXTURE_BUFFER_OFFSET_ALIGNMENT)
    invocations = gl.integer(gl.GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS)
    return Limits(
        software=software,
        glsl=glsl,
        workarounds=_EVERY_WORKAROUND,
        texture_reads=software and textures > 0,
        float64=not gl.is_es,
        blocks=min(map(gl.integer, blocks)),
        block_bytes=gl.integer(gl.GL_MAX_SHADER_STORAGE_BLOCK_SIZE),
        textures=textures,
        texels=texels,
        alignment=max(map(gl.integer, alignments)),
        groups=gl.integer(gl.GL_MAX_COMPUTE_WORK_GROUP_COUNT, 0),
        group_size=_power_of_two_within(min(invocations, gl.integer(gl.GL_MAX_COMPUTE_WORK_GROUP_SIZE, 0))),
    )


def _fragment(gl: GL, software: bool) -> Limits:
    has_doubles = not gl.is_es and gl.version >= (4, 0)
    single = "300 es" if gl.is_es else "330"
    side = _power_of_two_within(gl.integer(gl.GL_MAX_TEXTURE_SIZE))
    return Limits(
        software=software,
        glsl="400" if has_doubles else single,
        workarounds=_EVERY_WORKAROUND,
        float64=has_doubles,
        side=side,
        targets=min(map(gl.integer, (gl.GL_MAX_DRAW_BUFFERS, gl.GL_MAX_COLOR_ATTACHMENTS))),
        textures=min(32, gl.integer(gl.GL_MAX_TEXTURE_IMAGE_UNITS)),
        array_bytes=min(16 * side * side, 1 << 30),  # drivers refuse larger textures
    )


def _power_of_two_within(most: int) -> int:
    return 1 << (most.bit_length() - 1)
