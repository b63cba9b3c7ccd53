"""Contexts in hidden GLFW windows, for where there is no EGL.

`glfw.terminate` is never called: it would destroy a host application's windows too.
"""

import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fusegl.backends import switching
from fusegl.errors import DeviceError

_closed: deque["GLFWContext"] = deque()  # on other threads; only the main one may destroy their windows


class GLFWBackend:
    def count(self) -> int:
        return 1

    def open(self, index: int) -> "GLFWContext":
        has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if not has_display and sys.platform not in ("darwin", "win32"):
            raise DeviceError("GLFW needs a display, and neither DISPLAY nor WAYLAND_DISPLAY is set")
        if not _on_main_thread():
            raise DeviceError(
                "GLFW opens only on the main thread. Call fusegl.get_device('glfw') there first; "
                "then any thread can use the device."
            )
        try:
            import glfw
        except ImportError as error:
            raise DeviceError(f"{error}. Install GLFW with: pip install 'fusegl[glfw]'") from None
        _destroy_closed()
        return GLFWContext(glfw)


class _Token:
    """A window's user data, which `glfw.terminate` drops. Nothing else tells that the window is gone."""


class GLFWContext:
    """The best context that the display has. It is current only inside `with`."""

    def __init__(self, glfw: Any) -> None:
        self._glfw = glfw
        with _errors_of(glfw) as errors:
            if not glfw.init():
                raise DeviceError(f"GLFW did not start: {'; '.join(errors)}")
            self._step_in()  # creating a window makes its context current for a moment
            try:
                self._window = self._create()
            finally:
                glfw.default_window_hints()
                self._step_out()
        if not self._window:
            raise DeviceError(
                f"the display has neither OpenGL 3.3 nor OpenGL ES 3.0: {'; '.join(dict.fromkeys(errors))}"
            )
        glfw.set_window_user_pointer(self._window, token := _Token())
        self._is_alive = weakref.ref(token)

    def _create(self) -> Any:
        glfw = self._glfw
        # macOS gives a core profile only if it is forward-compatible.
        core = {glfw.OPENGL_PROFILE: glfw.OPENGL_CORE_PROFILE, glfw.OPENGL_FORWARD_COMPAT: True}
        for major, minor, kind in ((4, 3, core), (3, 3, core), (3, 0, {glfw.CLIENT_API: glfw.OPENGL_ES_API})):
            hints = {
                glfw.VISIBLE: False,
                glfw.CONTEXT_VERSION_MAJOR: major,
                glfw.CONTEXT_VERSION_MINOR: minor,
            }
            glfw.default_window_hints()
            for hint in (hints | kind).items():
                glfw.window_hint(*hint)
            if window := glfw.create_window(1, 1, "fusegl", None, None):
                return window
        return None

    def address_of(self, name: str) -> int:
        return int(self._glfw.get_proc_address(name))

    def __enter__(self) -> None:
        if not self._is_alive():
            raise DeviceError(
                "glfw.terminate() has destroyed the device's context. Close the device, and open it again."
            )
        self._step_in()
        try:
            self._glfw.make_context_current(self._window)
            if not self._glfw.get_current_context():
                raise DeviceError("the GLFW context could not be made current")
        except BaseException:
            self._step_out()
            raise

    def __exit__(self, *exception: object) -> None:
        self._step_out()

    def _step_in(self) -> None:
        """GLFW knows only of the contexts that it made current itself, so both views are saved."""
        self._hosts_window, self._hosts = self._glfw.get_current_context(), switching.current()
        if self._hosts:
            self._hosts.release()

    def _step_out(self) -> None:
        self._glfw.make_context_current(self._hosts_window)
        now = switching.current() if self._hosts_window else None
        if now != self._hosts:
            if now:
                now.release()
            if self._hosts:
                self._hosts.restore()

    def close(self) -> None:
        _closed.append(self)
        if _on_main_thread():
            _destroy_closed()


def _destroy_closed() -> None:
    while _closed:
        if (context := _closed.popleft())._is_alive():
            context._glfw.destroy_window(context._window)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _errors_of(glfw: Any) -> Iterator[list[str]]:
    """Collects GLFW's messages, which would otherwise be warnings, or reach the host's callback."""
    errors: list[str] = []
    hosts = glfw.set_error_callback(lambda code, text: errors.append(text.decode(errors="replace")))
    try:
        yield errors
    finally:
        glfw.set_error_callback(hosts)
