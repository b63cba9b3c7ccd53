"""What is bound in a context. Binding the same again would make the driver validate it all anew."""

from fusegl.backends.gl import GL
from fusegl.backends.memory import Buffer
from fusegl.backends.program import Program


class State:
    """GL reuses the names of deleted objects, so they are remembered by their serial numbers."""

    def __init__(self, gl: GL, textures: int) -> None:
        self._gl = gl
        # Each unit has one buffer texture, which is pointed at the buffer to read.
        self.texture_names = [gl.generate(gl.glGenTextures) for _ in range(textures)]
        self.forget()

    def forget(self) -> None:
        """To be called when someone else may have used the context."""
        self._program = -1
        self._blocks: dict[int, tuple[int, ...]] = {}
        self._textures: dict[int, tuple[int, ...]] = {}

    def use(self, program: Program) -> None:
        if program.serial != self._program:
            self._gl.glUseProgram(program.name)
            self._program = program.serial

    def block(self, binding: int, buffer: Buffer, offset: int, size: int) -> None:
        wanted = buffer.serial, offset, size
        if self._blocks.get(binding) != wanted:
            gl, size = self._gl, min(size, buffer.capacity - offset)
            gl.glBindBufferRange(gl.GL_SHADER_STORAGE_BUFFER, binding, buffer.name, offset, size)
            self._blocks[binding] = wanted

    def texture(self, unit: int, buffer: Buffer, offset: int, size: int, words: int) -> None:
        wanted = buffer.serial, offset, size, words
        if self._textures.get(unit) != wanted:
            gl, size = self._gl, min(size, buffer.capacity - offset)
            texel = gl.GL_RGBA32UI if words == 4 else gl.GL_R32UI
            gl.glActiveTexture(gl.GL_TEXTURE0 + unit)
            if unit not in self._textures:
                gl.glBindTexture(gl.GL_TEXTURE_BUFFER, self.texture_names[unit])
            gl.glTexBufferRange(gl.GL_TEXTURE_BUFFER, texel, buffer.name, offset, size)
            self._textures[unit] = wanted
