"""Runs one kernel as a fragment shader."""

import ctypes
from collections.abc import Callable

from fusegl.backends.device import Device
from fusegl.backends.driver.program import GLProgram
from fusegl.backends.run.call import Call, cut_short, failure
from fusegl.backends.run.step import Shaders
from fusegl.codegen.built import Drawing
from fusegl.codegen.lifetimes import Lifetime
from fusegl.fusion.group import Group
from fusegl.ir.dtypes import BOOL

_BATCH = 4096  # points in one draw; past this, softpipe's gl_VertexID starts again


class Draw:
    def __init__(
        self, group: Group, drawing: Drawing, lifetime: Lifetime, device: Device, shaders: Shaders
    ) -> None:
        self._drawing, self._device, self._shaders = drawing, device, shaders
        self._reads, self._writes = [node.id for node in group.reads], list(group.writes)
        self._checks = [node for node in group.writes if node.op == "check"]
        self._base = group.target.args[0] if group.target else None
        self._takes_over, self._frees = lifetime.takes_over, [node.id for node in lifetime.frees]
        self._numbers = [node.attr for node in group.nodes if node.op == "scalar"]
        self._launch = (ctypes.c_int * len(drawing.launch))(*drawing.launch.values())
        self._passes = [(i, int(name[4:])) for i, name in enumerate(drawing.launch) if name[4:].isdigit()]
        self._is_quick = drawing.source != drawing.full_source
        self._shader(False)

    def _shader(self, full: bool) -> GLProgram:
        drawing = self._drawing
        if (drawing, full) not in self._shaders:
            source = drawing.full_source if full else drawing.source
            self._shaders[drawing, full] = self._device._programs.get(
                source, drawing.snippets, drawing.vertex_source
            )
        return self._shaders[drawing, full]

    def run(self, call: Call) -> None:
        device, drawing, leases = self._device, self._drawing, call.leases
        gl, state, memory = device._gl, device._state, device._memory
        for node in self._writes:
            leases[node.id] = (
                call.changeable(self._base, self._takes_over) if self._base else memory.allocate(node.nbytes)
            )
        for unit, key in enumerate(self._reads):
            state.texture(unit, leases[key].buffer)
        state.draw_to([leases[node.id].buffer for node in self._writes], drawing.viewport)
        for position, level in self._passes:
            self._launch[position] = call.passes[level]
        pixels = drawing.viewport[0] * drawing.viewport[1]
        if (
            not self._is_quick
            or self._counted(gl.GL_SAMPLES_PASSED, lambda: self._draw(call, False)) < pixels
        ):
            self._draw(call, self._is_quick)
        if "probing" in drawing.launch:
            self._probe(call)
        for check in self._checks:
            if memory.read(leases[check.id], (), BOOL):
                raise failure(check)
        for key in self._frees:
            del leases[key]

    def _draw(self, call: Call, full: bool) -> None:
        gl, shader = self._device._gl, self._shader(full)
        self._device._state.use(shader)
        uniforms = shader.uniforms = shader.uniforms or self._locate(shader)
        gl.glUniform1iv(uniforms["launch"], len(self._launch), self._launch)
        if self._numbers:
            gl.glUniform2uiv(uniforms["numbers"], len(self._numbers), call.words(self._numbers))
        if not self._drawing.points:
            gl.glDrawArrays(gl.GL_TRIANGLE_STRIP, 0, 4 if self._base else 3)
            return
        # Each draw writes one lane of the texels, and leaves their other words alone.
        words = self._writes[0].dtype.itemsize // 4
        try:
            for lane in range(4 // words):
                gl.glColorMask(*(word // words == lane for word in range(4)))
                for first in range(0, self._drawing.points, _BATCH):
                    gl.glUniform2i(uniforms["batch"], first, lane)
                    gl.glDrawArrays(gl.GL_POINTS, 0, min(_BATCH, self._drawing.points - first))
        finally:
            gl.glColorMask(True, True, True, True)

    def _locate(self, shader: GLProgram) -> dict[str, int]:
        gl = self._device._gl
        for unit, name in enumerate(shader.samplers):
            gl.glUniform1i(gl.glGetUniformLocation(shader.name, name.encode()), unit)
        return {
            name: gl.glGetUniformLocation(shader.name, name.encode())
            for name in ("launch", "numbers", "batch")
        }

    def _probe(self, call: Call) -> None:
        position = list(self._drawing.launch).index("probing")
        self._launch[position] = 1
        try:
            if self._counted(
                self._device._gl.GL_ANY_SAMPLES_PASSED, lambda: self._draw(call, self._is_quick)
            ):
                raise cut_short(self._device._limits)
        finally:
            self._launch[position] = 0

    def _counted(self, what: int, draw: Callable[[], None]) -> int:
        gl, result = self._device._gl, ctypes.c_uint()
        query = gl.generate(gl.glGenQueries)
        gl.glBeginQuery(what, query)
        try:
            draw()
        finally:
            gl.glEndQuery(what)
            gl.glGetQueryObjectuiv(query, gl.GL_QUERY_RESULT, ctypes.byref(result))
            gl.delete(gl.glDeleteQueries, query)
        return result.value
