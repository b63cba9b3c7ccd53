"""Memory for fragment shaders: each buffer is an RGBA32UI texture."""

from collections import deque
from functools import partial

import numpy as np

from fusegl.artifact import Shape
from fusegl.backends.gl import GL
from fusegl.limits import TEXEL, Limits
from fusegl.runtime.objects.memory import Memory
from fusegl.runtime.objects.pool import Buffer, Lease
from fusegl.runtime.objects.state import FragmentState


class Texture(Buffer):
    def __init__(self, name: int, width: int, height: int, garbage: deque[int]) -> None:
        super().__init__(name, width * height * TEXEL, garbage, None)


class TextureMemory(Memory):
    def __init__(self, gl: GL, state: FragmentState, limits: Limits, software: bool) -> None:
        super().__init__(gl)
        self._state, self._limits, self._software = state, limits, software

    def finish(self) -> None:
        """Mesa 22's llvmpipe lets all but fragment shaders touch a texture that it is still drawing to."""
        if self._software:
            self._gl.glFinish()

    def collect(self) -> None:
        while self._garbage:
            self._gl.delete(self._gl.glDeleteTextures, self._garbage.popleft())

    def allocate(self, nbytes: int) -> Lease:
        width, rows = self._limits.texture_size(nbytes)
        # Heights go in steps of an eighth, so that similar lengths share textures.
        step = 1 << max(0, rows.bit_length() - 4)
        height = min(max(4, -(-rows // step) * step), self._limits.side)
        idle = self.pool.take(width * height * TEXEL)
        return Lease(idle or self._retried(partial(self._texture, width, height)), self.pool)

    def _texture(self, width: int, height: int) -> Texture:
        gl = self._gl
        texture = Texture(gl.generate(gl.glGenTextures), width, height, self._garbage)
        self._state.edit(texture)
        layout = gl.GL_RGBA_INTEGER, gl.GL_UNSIGNED_INT
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, gl.GL_RGBA32UI, width, height, 0, *layout, None)
        for name in (gl.GL_TEXTURE_MIN_FILTER, gl.GL_TEXTURE_MAG_FILTER):  # or every fetch gives 0
            gl.glTexParameteri(gl.GL_TEXTURE_2D, name, gl.GL_NEAREST)
        gl.check(f"allocating {texture.capacity:,} bytes")
        return texture

    def copy(self, lease: Lease, nbytes: int) -> Lease:
        copy = self.allocate(nbytes)
        self.finish()
        self._state.read_from(lease.buffer)
        self._state.edit(copy.buffer)
        self._gl.glCopyTexSubImage2D(
            self._gl.GL_TEXTURE_2D, 0, 0, 0, 0, 0, *self._limits.texture_size(nbytes)
        )
        return copy

    def write(self, lease: Lease, array: np.ndarray) -> None:
        gl, (width, _) = self._gl, self._limits.texture_size(array.nbytes)
        data = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8)
        rows, rest = divmod(data.size, width * TEXEL)
        last = np.zeros(width * TEXEL * bool(rest), np.uint8)
        last[:rest] = data[data.size - rest :]
        self.finish()
        self._state.edit(lease.buffer)
        for top, height, part in ((0, rows, data), (rows, bool(rest), last)):
            if height:
                layout = gl.GL_RGBA_INTEGER, gl.GL_UNSIGNED_INT
                gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, top, width, height, *layout, part.ctypes.data)

    def read(self, lease: Lease, shape: Shape, dtype: np.dtype) -> np.ndarray:
        gl, array = self._gl, np.empty(shape, dtype)
        data, (width, _) = array.reshape(-1).view(np.uint8), self._limits.texture_size(array.nbytes)
        rows, rest = divmod(data.size, width * TEXEL)
        last = np.empty(width * TEXEL * bool(rest), np.uint8)
        self.finish()
        self._state.read_from(lease.buffer)
        for top, height, part in ((0, rows, data), (rows, bool(rest), last)):
            if height:
                gl.glReadPixels(
                    0, top, width, height, gl.GL_RGBA_INTEGER, gl.GL_UNSIGNED_INT, part.ctypes.data
                )
        gl.check("running a kernel, or reading its result")
        data[data.size - rest :] = last[:rest]
        return array
