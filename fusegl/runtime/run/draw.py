"""Runs one kernel as a fragment shader."""

import ctypes
from functools import partial

import numpy as np

from fusegl.artifact import FragmentProgram, KernelStep, mask
from fusegl.runtime.driver import Driver
from fusegl.runtime.objects.program import GLProgram
from fusegl.runtime.run.call import Call
from fusegl.runtime.run.linking import Linked

_BATCH = 4096  # points in one draw; past this, softpipe's gl_VertexID starts again


class Drawer:
    def __init__(self, step: KernelStep, program: FragmentProgram, driver: Driver) -> None:
        self._step, self._program, self._driver = step, program, driver
        self._launch = (ctypes.c_int * len(program.values))(*program.values)
        self._positions = {name: position for position, name in enumerate(program.launch)}
        self._linked = Linked(program, driver)

    def run(self, call: Call) -> None:
        driver, step, program, leases = self._driver, self._step, self._program, call.leases
        for tensor in step.allocates:
            if step.bases:
                leases[tensor.buffer] = call.changeable(step.bases[tensor.buffer])
            else:
                leases[tensor.buffer] = driver.memory.allocate(tensor.nbytes)
        for position, depth in program.iterations.items():
            self._launch[position] = call.iterations[depth]
        if program.shader is program.full_shader:
            self._draw_and_probe(call, self._linked.first)
        elif self._leaves_pixels_out(call):
            self._draw_and_probe(call, self._linked.full)
        for number in step.checks:
            if driver.memory.read(leases[call.checks[number].buffer], (), np.dtype(bool)):
                call.fail(number)
        for buffer in step.frees:
            del leases[buffer]

    def _leaves_pixels_out(self, call: Call) -> bool:
        """Draws with the first shader, which discards a pixel that it can't compute."""
        width, height = self._program.viewport
        draw = partial(self._draw, call, self._linked.first)
        return self._driver.state.counted(self._driver.gl.GL_SAMPLES_PASSED, draw) < width * height

    def _draw_and_probe(self, call: Call, shader: GLProgram) -> None:
        """A probe takes as long as the draw, so the flags that are seldom raised share one."""
        self._draw(call, shader)
        usual = [flag for flag in self._program.probes if flag in (call.tracked or ())]
        rare = [flag for flag in self._program.probes if flag not in usual]
        if len(rare) > 1 and not self._raises(call, shader, rare):
            rare = []
        for flag in usual + rare:
            if self._raises(call, shader, [flag]):
                call.heed([flag])

    def _raises(self, call: Call, shader: GLProgram, flags: list[str]) -> bool:
        probe = partial(self._draw, call, shader, mask(flags))
        return bool(self._driver.state.counted(self._driver.gl.GL_ANY_SAMPLES_PASSED, probe))

    def _draw(self, call: Call, shader: GLProgram, probing: int = 0) -> None:
        gl, state, leases = self._driver.gl, self._driver.state, call.leases
        for unit, key in enumerate(self._step.reads):
            state.texture(unit, leases[key].buffer)
        state.draw_to([leases[each.buffer].buffer for each in self._step.writes])
        state.use(shader)
        uniforms = shader.uniforms = shader.uniforms or self._locate(shader)
        if self._step.numbers:
            gl.glUniform2uiv(uniforms["numbers"], len(self._step.numbers), call.words(self._step.numbers))
        if self._program.probes:
            self._launch[self._positions["probing"]] = probing
        gl.glUniform1iv(uniforms["launch"], len(self._launch), self._launch)
        if self._step.bases:  # its vertex shader reads a texture
            self._driver.memory.finish()
        if self._program.points:
            self._draw_points(uniforms["batch"])
        elif self._step.bases:
            self._draw_run(uniforms["launch"])
        else:
            self._draw_bands()

    def _draw_bands(self) -> None:
        driver, (width, height), band = self._driver, self._program.viewport, self._program.band
        for top in range(0, height, band):
            driver.state.viewport(top, width, min(band, height - top))
            driver.gl.glDrawArrays(driver.gl.GL_TRIANGLE_STRIP, 0, 3)
            driver.pacer.add(self._program.band_work)

    def _draw_run(self, location: int) -> None:
        """Only the vertex shader knows where it lies, so the pixels outside each band discard themselves."""
        driver, program, launch = self._driver, self._program, self._launch
        driver.state.viewport(0, *program.viewport)
        end = program.values[self._positions["end_tile"]]
        for first in range(0, end, program.band):
            launch[self._positions["first_tile"]] = first
            launch[self._positions["end_tile"]] = min(first + program.band, end)
            driver.gl.glUniform1iv(location, len(launch), launch)
            driver.gl.glDrawArrays(driver.gl.GL_TRIANGLE_STRIP, 0, 4)
            driver.pacer.add(program.band_work)

    def _draw_points(self, location: int) -> None:
        """Each draw writes one lane of the texels, and leaves their other words alone."""
        driver, gl, points = self._driver, self._driver.gl, self._program.points
        driver.state.viewport(0, *self._program.viewport)
        words = self._step.writes[0].dtype.itemsize // 4
        for lane in range(4 // words):
            gl.glColorMask(*(word // words == lane for word in range(4)))
            for first in range(0, points, _BATCH):
                gl.glUniform2i(location, first, lane)
                gl.glDrawArrays(gl.GL_POINTS, 0, min(_BATCH, points - first))
                driver.pacer.add(0)
        gl.glColorMask(True, True, True, True)

    def _locate(self, shader: GLProgram) -> dict[str, int]:
        gl = self._driver.gl
        for unit, name in enumerate(shader.samplers):
            gl.glUniform1i(gl.glGetUniformLocation(shader.name, name.encode()), unit)
        return {
            name: gl.glGetUniformLocation(shader.name, name.encode())
            for name in ("launch", "numbers", "batch")
        }
