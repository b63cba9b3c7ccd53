"""Changes to a context's state that are taken back afterwards."""

from collections.abc import Callable
from typing import Any, Self

from fusegl.backends.gl import GL

_PIXEL_STORE = {"ALIGNMENT": 1, "ROW_LENGTH": 0, "SKIP_ROWS": 0, "SKIP_PIXELS": 0}
_PIXEL_TRANSFER = {
    **{f"GL_{colour}_SCALE": 1 for colour in ("RED", "GREEN", "BLUE", "ALPHA")},
    **{f"GL_{colour}_BIAS": 0 for colour in ("RED", "GREEN", "BLUE", "ALPHA")},
    "GL_MAP_COLOR": 0,
}


class Undo:
    """A list of calls, made last first when the `with` ends."""

    def __init__(self, gl: GL) -> None:
        self._gl = gl
        self._calls: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._calls:
            function, args = self._calls[-1]  # it stays listed until it is made, in case of Ctrl-C
            function(*args)
            self._calls.pop()

    def later(self, function: Callable[..., object], *args: Any) -> None:
        self._calls.append((function, args))

    def cancel(self) -> None:
        self._calls.clear()

    def keep(self, bind: Callable[..., None], target: int, binding: int) -> None:
        """What is bound to `target`, which the query `binding` gives, will be bound again."""
        self.later(bind, target, self._gl.integer(binding))

    def change(self, setter: Callable[..., None], name: int, value: int, query: int | None = None) -> None:
        old = self._gl.integer(query or name)
        if old != value:
            self.later(setter, name, old)
            setter(name, value)

    def disable(self, capability: int) -> None:
        if self._gl.glIsEnabled(capability):
            self.later(self._gl.glEnable, capability)
            self._gl.glDisable(capability)

    def disable_at(self, capability: int, index: int) -> None:
        if self._gl.glIsEnabledi(capability, index):
            self.later(self._gl.glEnablei, capability, index)
            self._gl.glDisablei(capability, index)

    def keep_copy_buffers(self) -> None:
        gl = self._gl
        for target in (gl.GL_COPY_READ_BUFFER, gl.GL_COPY_WRITE_BUFFER):
            self.keep(gl.glBindBuffer, target, target)

    def pack_pixels(self, way: str, buffer: int = 0) -> None:
        """Pixels go, with no gaps, to ("PACK") or from ("UNPACK") this buffer, or else host memory."""
        gl = self._gl
        target = f"GL_PIXEL_{way}_BUFFER"
        self.change(gl.glBindBuffer, getattr(gl, target), buffer, getattr(gl, f"{target}_BINDING"))
        for setting, value in _PIXEL_STORE.items():
            self.change(gl.glPixelStorei, getattr(gl, f"GL_{way}_{setting}"), value)
        if not gl.is_es:
            self.change(gl.glPixelStorei, getattr(gl, f"GL_{way}_SWAP_BYTES"), 0)

    def keep_colours_exact(self) -> None:
        """Old OpenGL can scale and shift all but integers on their way to or from a texture."""
        gl = self._gl
        if not gl.is_compatibility:
            return
        for setting, value in _PIXEL_TRANSFER.items():
            name = getattr(gl, setting)
            if (old := gl.floats(name)[0]) != value:
                self.later(gl.glPixelTransferf, name, old)
                gl.glPixelTransferf(name, value)
