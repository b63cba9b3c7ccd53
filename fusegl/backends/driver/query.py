"""Asks a context what it can do."""

from fusegl.backends.driver.gl import GL
from fusegl.errors import DeviceError
from fusegl.limits import Limits


def query(gl: GL, software: bool, shaders: str | None) -> Limits:
    """For "compute" or "fragment" shaders; by default the former, if there are any."""
    text = gl.string(gl.GL_VERSION)
    is_es, version = gl.is_es, gl.version
    if version < ((3, 0) if is_es else (3, 3)):
        raise DeviceError(f"fusegl needs OpenGL 3.3 or OpenGL ES 3.0, and this context has {text}")
    computes = not is_es and version >= (4, 3)
    if shaders == "compute" and not computes:
        raise DeviceError(
            f"compute shaders need OpenGL 4.3, and this context has {text}. Use fragment shaders."
        )
    if computes and shaders != "fragment":
        return _compute(gl, software)
    return _fragment(gl, software, "300 es" if is_es else "400" if version >= (4, 0) else "330")


def _compute(gl: GL, software: bool) -> Limits:
    blocks = (gl.GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS, gl.GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS)
    alignments = (gl.GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT, gl.GL_TEXTURE_BUFFER_OFFSET_ALIGNMENT)
    return Limits(
        software=software,
        texture_reads=software,
        float64=True,  # part of OpenGL since 4.0
        blocks=min(map(gl.integer, blocks)),
        block_bytes=gl.integer(gl.GL_MAX_SHADER_STORAGE_BLOCK_SIZE),
        textures=gl.integer(gl.GL_MAX_COMPUTE_TEXTURE_IMAGE_UNITS),
        texels=gl.integer(gl.GL_MAX_TEXTURE_BUFFER_SIZE),
        alignment=max(map(gl.integer, alignments)),
        groups=gl.integer(gl.GL_MAX_COMPUTE_WORK_GROUP_COUNT, 0),
        group_size=gl.integer(gl.GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
    )


def _fragment(gl: GL, software: bool, glsl: str) -> Limits:
    side = 1 << gl.integer(gl.GL_MAX_TEXTURE_SIZE).bit_length() - 1
    return Limits(
        software=software,
        glsl=glsl,
        float64=glsl == "400",
        side=side,
        targets=min(map(gl.integer, (gl.GL_MAX_DRAW_BUFFERS, gl.GL_MAX_COLOR_ATTACHMENTS))),
        textures=min(32, gl.integer(gl.GL_MAX_TEXTURE_IMAGE_UNITS)),
        array_bytes=min(16 * side * side, 1 << 30),  # drivers refuse larger textures
    )
