"""Keeps the driver's queue short.

A GPU takes commands far faster than it runs them. Unchecked, a long loop would queue minutes of work, which
Ctrl-C can't stop, and which Windows would see as one submission and reset.
"""

from fusegl.backends.gl import GL
from fusegl.errors import DeviceError
from fusegl.runtime.interrupts import stop_if_abandoned

_MOST_COMMANDS = 256  # between two fences, however small
_WAIT = 50_000_000  # nanoseconds, after which Python may handle a signal


class Pacer:
    """Puts a fence after each batch of work, and waits for the batch before, so the device never idles."""

    def __init__(self, gl: GL, batch: int) -> None:
        self._gl, self._batch, self._least = gl, batch, batch // _MOST_COMMANDS
        self._queued = 0
        self._fences: list[int] = []

    def add(self, work: int) -> None:
        """Counts a dispatch or a draw that has just been made."""
        stop_if_abandoned()
        self._queued += max(work, self._least)
        if self._queued < self._batch:
            return
        gl, self._queued = self._gl, 0
        self._fences.append(gl.glFenceSync(gl.GL_SYNC_GPU_COMMANDS_COMPLETE, 0))
        gl.glFlush()
        while len(self._fences) > 1:
            self._wait(self._fences[0])
            gl.glDeleteSync(self._fences.pop(0))

    def _wait(self, fence: int) -> None:
        gl = self._gl
        while (outcome := gl.glClientWaitSync(fence, 0, _WAIT)) == gl.GL_TIMEOUT_EXPIRED:
            gl.require_alive()
        gl.require_alive()
        gl.check("running a kernel")
        if outcome == gl.GL_WAIT_FAILED:
            raise DeviceError("the driver failed to wait for a kernel")

    def close(self) -> None:
        while self._fences:
            self._gl.glDeleteSync(self._fences.pop())
