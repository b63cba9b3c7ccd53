"""Inside `with`, an application's context is as fusegl expects a new one. Afterwards it is as it was."""

import ctypes
import warnings

from fusegl.backends.gl import GL
from fusegl.errors import DeviceError
from fusegl.limits import Limits
from fusegl.runtime.interop.undo import Undo

_SWITCHES = ("CULL_FACE", "DEPTH_TEST", "STENCIL_TEST", "RASTERIZER_DISCARD")
_DESKTOP_SWITCHES = ("COLOR_LOGIC_OP", "POLYGON_SMOOTH", *(f"CLIP_DISTANCE{i}" for i in range(8)))
_OLD_SWITCHES = ("ALPHA_TEST", "POLYGON_STIPPLE", "POINT_SMOOTH")


class Guard:
    """Saves only what the device's stage touches, and texture units and storage blocks when first used."""

    def __init__(self, gl: GL, limits: Limits) -> None:
        self._gl, self._is_fragment = gl, limits.fragment
        self._undo = Undo(gl)
        self._units: set[int] = set()
        self._blocks: set[int] = set()
        self._query, self._is_trying = 0, False

        extensions, is_desktop = gl.extensions(), not gl.is_es
        switches = list(_SWITCHES)
        if is_desktop:
            switches += _DESKTOP_SWITCHES
        if gl.is_compatibility:
            switches += _OLD_SWITCHES
        self._switches = [getattr(gl, f"GL_{switch}") for switch in switches]
        self._targets = gl.integer(gl.GL_MAX_DRAW_BUFFERS) if gl.version >= (3, 2) else 0
        self._has_viewports = is_desktop and (gl.version >= (4, 1) or "GL_ARB_viewport_array" in extensions)
        self._has_clip_control = is_desktop and (gl.version >= (4, 5) or "GL_ARB_clip_control" in extensions)
        self._counters = [gl.GL_ANY_SAMPLES_PASSED]
        if is_desktop:
            self._counters.append(gl.GL_SAMPLES_PASSED)
        if gl.is_es or gl.version >= (4, 3):
            self._counters.append(gl.GL_ANY_SAMPLES_PASSED_CONSERVATIVE)
        if self._is_fragment and gl.version >= (3, 2):
            self._counters.append(gl.GL_PRIMITIVES_GENERATED)

        self._activate, gl.glActiveTexture = gl.glActiveTexture, self._use_unit  # type: ignore[attr-defined]
        if not self._is_fragment:
            self._bind_block, gl.glBindBufferRange = gl.glBindBufferRange, self._use_block  # type: ignore[attr-defined]
        elif self._has_viewports:  # glViewport would set them all
            gl.glViewport = lambda *box: gl.glViewportIndexedf(0, *box)  # type: ignore[attr-defined]

    def __enter__(self) -> None:
        gl, undo = self._gl, self._undo
        self._units.clear()
        self._blocks.clear()
        gl.require_alive()
        try:
            self._set_errors_aside()
            self._refuse_queries()
            self._keep_program()
            undo.later(self._activate, gl.integer(gl.GL_ACTIVE_TEXTURE))
            if self._is_fragment:
                self._prepare_to_draw()
            else:
                undo.keep_copy_buffers()
                undo.keep(gl.glBindBuffer, gl.GL_SHADER_STORAGE_BUFFER, gl.GL_SHADER_STORAGE_BUFFER_BINDING)
        except BaseException:
            undo.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._undo.__exit__()

    def close(self) -> None:
        self._gl.delete(self._gl.glDeleteQueries, self._query)

    def _set_errors_aside(self) -> None:
        """Reading an error clears it, so a harmless mistake of the same kind brings it back afterwards."""
        gl = self._gl
        for error in gl.take_errors():
            if error == gl.GL_INVALID_ENUM:
                self._undo.later(gl.glEnable, 0)
            elif error == gl.GL_INVALID_VALUE:
                self._undo.later(gl.glLineWidth, -1)
            elif error == gl.GL_INVALID_OPERATION:
                self._undo.later(gl.glUniform1i, -2, 0)
            else:
                message = (
                    f"the application had left the OpenGL error {error:#06x}, which fusegl has now cleared"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        self._undo.later(gl.take_errors)  # ours, after a failure

    def _refuse_queries(self) -> None:
        gl = self._gl
        # Compute shaders count in none of these, but the query below can't begin beside one.
        is_in_the_way = self._is_fragment or not (self._query or gl.is_es)
        for counter in self._counters if is_in_the_way else ():
            if gl.parameter(gl.glGetQueryiv, counter, gl.GL_CURRENT_QUERY):
                raise DeviceError(
                    "a query that counts samples or primitives is active: end it before calling fusegl"
                )
        if gl.is_es:
            return
        # Conditional rendering would skip our shaders. It shows only in that it can't begin twice.
        if not self._query:
            self._query = gl.generate(gl.glGenQueries)
            gl.glBeginQuery(gl.GL_SAMPLES_PASSED, self._query)
            gl.glEndQuery(gl.GL_SAMPLES_PASSED)
        self._undo.later(self._end_trial)
        self._is_trying = True
        gl.glBeginConditionalRender(self._query, gl.GL_QUERY_NO_WAIT)
        if gl.glGetError():
            self._is_trying = False
            raise DeviceError("conditional rendering is active: end it before calling fusegl")
        self._end_trial()

    def _end_trial(self) -> None:
        if self._is_trying:
            self._gl.glEndConditionalRender()
            self._is_trying = False

    def _keep_program(self) -> None:
        gl = self._gl
        program = gl.integer(gl.GL_CURRENT_PROGRAM)
        if program and gl.parameter(gl.glGetProgramiv, program, gl.GL_DELETE_STATUS):
            program = 0  # a deleted program lasts only while it is in use
        self._undo.later(gl.glUseProgram, program)
        gl.glUseProgram(0)
        if gl.glGetError():
            raise DeviceError("transform feedback is active: end or pause it before calling fusegl")

    def _use_unit(self, unit: int) -> None:
        gl, undo = self._gl, self._undo
        self._activate(unit)
        if unit in self._units:
            return
        self._units.add(unit)
        if self._is_fragment:
            undo.keep(gl.glBindTexture, gl.GL_TEXTURE_2D, gl.GL_TEXTURE_BINDING_2D)
            undo.change(gl.glBindSampler, unit - gl.GL_TEXTURE0, 0, gl.GL_SAMPLER_BINDING)
        else:
            undo.keep(gl.glBindTexture, gl.GL_TEXTURE_BUFFER, gl.GL_TEXTURE_BINDING_BUFFER)
        undo.later(self._activate, unit)

    def _use_block(self, target: int, index: int, *ours: int) -> None:
        gl = self._gl
        if index not in self._blocks:
            self._blocks.add(index)
            name = gl.integer(gl.GL_SHADER_STORAGE_BUFFER_BINDING, index)
            if size := name and gl.integer(gl.GL_SHADER_STORAGE_BUFFER_SIZE, index):
                start = gl.integer(gl.GL_SHADER_STORAGE_BUFFER_START, index)
                self._undo.later(self._bind_block, target, index, name, start, size)
            else:
                self._undo.later(gl.glBindBufferBase, target, index, name)
        self._bind_block(target, index, *ours)

    def _prepare_to_draw(self) -> None:
        gl, undo = self._gl, self._undo
        undo.later(gl.glBindVertexArray, gl.integer(gl.GL_VERTEX_ARRAY_BINDING))
        undo.keep(gl.glBindFramebuffer, gl.GL_DRAW_FRAMEBUFFER, gl.GL_DRAW_FRAMEBUFFER_BINDING)
        undo.keep(gl.glBindFramebuffer, gl.GL_READ_FRAMEBUFFER, gl.GL_READ_FRAMEBUFFER_BINDING)
        undo.pack_pixels("PACK")
        undo.pack_pixels("UNPACK")
        for switch in self._switches:
            undo.disable(switch)
        if self._has_viewports:
            undo.later(gl.glViewport, *gl.floats(gl.GL_VIEWPORT, 0))
            undo.disable_at(gl.GL_SCISSOR_TEST, 0)
        else:
            undo.later(gl.glViewport, *gl.integers(gl.GL_VIEWPORT))
            undo.disable(gl.GL_SCISSOR_TEST)
        self._prepare_targets()
        if not gl.is_es:
            self._prepare_rasteriser()

    def _prepare_targets(self) -> None:
        gl, undo, mask = self._gl, self._undo, (ctypes.c_ubyte * 4)()
        for target in range(self._targets):
            undo.disable_at(gl.GL_BLEND, target)
            gl.glGetBooleani_v(gl.GL_COLOR_WRITEMASK, target, mask)
            undo.later(gl.glColorMaski, target, *mask)
        if not self._targets:  # before ES 3.2, one setting serves them all
            undo.disable(gl.GL_BLEND)
            undo.later(gl.glColorMask, *gl.integers(gl.GL_COLOR_WRITEMASK))
        gl.glColorMask(1, 1, 1, 1)

    def _prepare_rasteriser(self) -> None:
        gl, undo = self._gl, self._undo
        if not gl.glIsEnabled(gl.GL_PROGRAM_POINT_SIZE):
            undo.later(gl.glDisable, gl.GL_PROGRAM_POINT_SIZE)
            gl.glEnable(gl.GL_PROGRAM_POINT_SIZE)
        front, back, *_ = gl.integers(gl.GL_POLYGON_MODE)
        if gl.is_compatibility:
            undo.later(gl.glPolygonMode, gl.GL_FRONT, front)
            undo.later(gl.glPolygonMode, gl.GL_BACK, back)
        else:
            undo.later(gl.glPolygonMode, gl.GL_FRONT_AND_BACK, front or gl.GL_FILL)
        gl.glPolygonMode(gl.GL_FRONT_AND_BACK, gl.GL_FILL)
        if self._has_clip_control:
            undo.later(gl.glClipControl, gl.integer(gl.GL_CLIP_ORIGIN), gl.integer(gl.GL_CLIP_DEPTH_MODE))
            gl.glClipControl(gl.GL_LOWER_LEFT, gl.GL_NEGATIVE_ONE_TO_ONE)
