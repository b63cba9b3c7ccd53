"""Compiled shaders."""

import ctypes
import re
from collections import deque
from weakref import WeakValueDictionary

from fusegl.artifact import Shader, UserCode
from fusegl.backends.gl import GL, GLObject
from fusegl.errors import DeviceError, TraceError
from fusegl.runtime.interrupts import stop_if_abandoned

# Mesa writes "0:3(12): error", NVIDIA "0(3) : error", and AMD and Intel "ERROR: 0:3: ".
_POSITION = re.compile(r"\b\d+[:(](\d+)(?:\(\d+)?\)? ?: ?")


class GLProgram(GLObject):
    samplers: tuple[str, ...]  # a fragment shader's, in the order of their units
    uniforms: dict[str, int] | None = None  # a fragment shader's locations, which its source can't give
    has_answered = False  # its ping


class Programs:
    """One program for each distinct source, for as long as a plan holds it. The context must be current."""

    def __init__(self, gl: GL) -> None:
        self._gl = gl
        self._garbage: deque[int] = deque()
        self.by_key: WeakValueDictionary[str, GLProgram] = WeakValueDictionary()

    def __len__(self) -> int:
        return len(self.by_key)

    def collect(self) -> None:
        while self._garbage:
            self._gl.glDeleteProgram(self._garbage.popleft())

    def get(self, shader: Shader) -> GLProgram:
        if program := self.by_key.get(shader.key):
            return program
        for code in shader.user_code:
            self._check(code)
        program, log = self._compile(shader.source, shader.vertex_source)
        if log:
            raise DeviceError(f"the driver refused a shader that fusegl generated:\n{log}\n{shader.source}")
        program.samplers = shader.samplers
        self.by_key[shader.key] = program
        return program

    def binary_bytes(self, shader: Shader) -> int:
        """The size of what the driver makes of it; 0 if it won't tell."""
        gl = self._gl
        if gl.version < (4, 1) or not gl.integer(gl.GL_NUM_PROGRAM_BINARY_FORMATS):
            return 0
        program, log = self._compile(shader.source, shader.vertex_source)
        return 0 if log else gl.parameter(gl.glGetProgramiv, program.name, gl.GL_PROGRAM_BINARY_LENGTH)

    def _compile(self, source: str, vertex: str) -> tuple[GLProgram, str]:
        """The program, and the driver's message if it failed."""
        stop_if_abandoned()
        gl = self._gl
        program = GLProgram(gl.glCreateProgram(), self._garbage)
        if vertex:
            stages = {gl.GL_VERTEX_SHADER: vertex, gl.GL_FRAGMENT_SHADER: source}
        else:
            stages = {gl.GL_COMPUTE_SHADER: source}
        linked, log, messages = ctypes.c_int(), ctypes.create_string_buffer(1 << 14), []
        for stage, text in stages.items():
            part = gl.glCreateShader(stage)
            gl.glShaderSource(part, 1, ctypes.byref(ctypes.c_char_p(text.encode())), None)
            gl.glCompileShader(part)
            gl.glGetShaderInfoLog(part, len(log), None, log)
            messages.append(log.value)
            gl.glAttachShader(program.name, part)
            gl.glDeleteShader(part)  # when the program is
        gl.glLinkProgram(program.name)
        gl.glGetProgramiv(program.name, gl.GL_LINK_STATUS, ctypes.byref(linked))
        gl.glGetProgramInfoLog(program.name, len(log), None, log)
        gl.check("compiling a shader")
        message = b"".join([*messages, log.value]).decode(errors="replace").strip()
        if linked.value:
            return program, ""
        return program, message or "(no message)"

    def _check(self, code: UserCode) -> None:
        _, log = self._compile(code.source, code.vertex_source)
        if not log:
            return
        for ours, theirs in code.aliases.items():
            log = log.replace(ours, theirs)
        body = code.body.splitlines() or [""]
        report = [f"the GLSL of {code.name!r} does not compile:"]
        for message in log.splitlines():
            if position := _POSITION.search(message):
                number = min(max(int(position[1]) - code.lines_before, 1), len(body))
                report += [
                    f"  line {number}: {message.replace(position[0], '')}",
                    f"      {body[number - 1].strip()}",
                ]
            elif len(report) == 1:
                report.append(f"  {message}")
        raise TraceError("\n".join([*report, f"  defined at {code.defined_at}"]))
