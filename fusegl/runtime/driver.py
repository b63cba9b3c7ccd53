"""A context, the GL objects in it, and whose turn it is."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from fusegl.backends.gl import GL
from fusegl.backends.protocol import Context, ContextLost
from fusegl.errors import DeviceError
from fusegl.limits import Limits
from fusegl.runtime.closing import DeviceClosed, lifecycle
from fusegl.runtime.forks import is_forked, refuse_if_forked
from fusegl.runtime.interop.guard import Guard
from fusegl.runtime.interrupts import in_background, stop_if_abandoned
from fusegl.runtime.objects.memory import Memory, SharedMemory
from fusegl.runtime.objects.pacer import Pacer
from fusegl.runtime.objects.program import Programs
from fusegl.runtime.objects.state import ComputeState, FragmentState
from fusegl.runtime.objects.textures import TextureMemory
from fusegl.runtime.query import query
from fusegl.runtime.weak_collection import WeakCollection

T = TypeVar("T")

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")


class Driver:
    """The inside of a `Device`, for the rest of fusegl.

    `gl`, `memory`, `programs`, `state` and `pacer` call GL, so they are only for work that is given to `use`.
    """

    def __init__(
        self, name: str, context: Context, limits: Limits | None = None, shaders: str | None = None
    ) -> None:
        self.name, self.closed = name, False
        self.findings: list[str] = []  # of the self-test, in words
        self.context, self._lock = context, threading.Lock()
        self._fate = "was closed without its context"
        self.is_saved = False  # it is closed, and its buffers' contents are on the host
        self._is_entered = self._is_ready = False
        self._is_tidy = True  # no call has left anything half done
        self.is_borrowed = hasattr(context, "is_borrowed")  # the application uses the context too
        self.gl = gl = GL(context.address_of)
        with context:
            self.renderer, self.version = gl.string(gl.GL_RENDERER), gl.string(gl.GL_VERSION)
            self.software = any(word in self.renderer.lower() for word in _SOFTWARE)
            self.limits = limits = limits or query(gl, self.software, shaders)
            self.shaders = "fragment" if limits.fragment else "compute"
            self._guard = Guard(gl, limits) if self.is_borrowed else None
            with self._guard or nullcontext():
                self.programs = Programs(gl)
                self.state: Any = FragmentState(gl) if limits.fragment else ComputeState(gl, limits.textures)
                self.memory = self._choose_memory()
                self.pacer = Pacer(gl, limits.dispatch_work)
                gl.require_alive()
                gl.check("opening the device")
        all_drivers.add(self)

    def _choose_memory(self) -> Memory:
        if self.limits.fragment:
            return TextureMemory(self.gl, self.state, self.limits, self.software)
        if self.limits.software and "GL_AMD_pinned_memory" in self.gl.extensions():
            return SharedMemory(self.gl)
        return Memory(self.gl)

    def use(self, work: Callable[..., T], *args: Any) -> T:
        """Calls `work` with the context current, and the device to this thread alone.

        It is no context manager, since Ctrl-C can strike as a Python `__exit__` begins, and skip all of it.
        """
        refuse_if_forked()  # before the lock, which another thread may have held at the fork
        with self._lock:
            return self._unless_lost(work, args)

    def use_to_compile(self, work: Callable[..., T], *args: Any) -> T:
        """Like `use`, but Ctrl-C doesn't wait for the driver. `work` may then go on for a while."""
        if self.is_borrowed:  # the context is current on this thread alone
            return self.use(work, *args)

        def unless_abandoned() -> T:
            stop_if_abandoned()  # while it waited for its turn
            return work(*args)

        return in_background(partial(self.use, unless_abandoned))

    def require_open(self) -> None:
        if self.is_saved:
            raise DeviceClosed(f"the device {self.name} was closed. get_device opens it anew.")
        if self.closed:
            raise DeviceError(
                f"the device {self.name} {self._fate}, and its Arrays are gone. get_device opens it anew."
            )

    def _unless_lost(self, work: Callable[..., T], args: tuple[Any, ...]) -> T:
        self.require_open()
        try:
            return self._inside(work, args)
        except ContextLost:
            self.closed, self._fate = True, "was lost in a reset"
            self._abandon()
        except BaseException:
            self._leave()  # once more, as Ctrl-C may have struck while another exception was on its way out
            raise
        raise DeviceError(
            f"the driver has reset the device {self.name}, as it does when a GPU hangs. "
            "Its Arrays are lost. The next call, or get_device, opens it anew."
        )

    def _inside(self, work: Callable[..., T], args: tuple[Any, ...]) -> T:
        try:
            self._enter()
            result = work(*args)
            self._collect()
            self.gl.require_alive()
            self.gl.check("running a kernel")
            self._is_tidy = True
            self._leave()
            return result
        except BaseException:
            try:
                if self._is_ready:
                    self._recover()
            finally:
                self._leave()
            raise

    def _enter(self) -> None:
        self._is_entered = True
        self.context.__enter__()
        if self._guard:
            self._guard.__enter__()
            self.state.forget()
        self._is_ready = True
        if not self._is_tidy:
            self._recover()
        self._is_tidy = False

    def _leave(self) -> None:
        """It may follow an `_enter`, or another `_leave`, that was cut short."""
        self._is_ready = False
        if self._is_entered:
            if self._guard:
                self._guard.__exit__()
            self.context.__exit__(None, None, None)
            self._is_entered = False

    def _recover(self) -> None:
        """Leaves nothing half done for the next call to meet."""
        self.state.recover()
        self.memory.drop_staging()
        self._collect()
        self.gl.take_errors()
        self.gl.require_alive()  # which may be what the failure came from
        self._is_tidy = True

    def close(self) -> None:
        if is_forked():  # the context is the parent's, and the locks may never be released
            self.closed = True
            return
        with lifecycle, self._lock:
            if self.closed:
                return
            is_saved = self._saved()
            if self.closed:  # in a reset
                return
            self.is_saved, self.closed = is_saved, True
            try:
                with suppress(DeviceError):
                    self._inside(self._free, ())
            finally:
                self._abandon()

    def _saved(self) -> bool:
        try:
            self._unless_lost(self.memory.save, ())
        except DeviceError:  # an application's context may be gone, and then so are our objects
            return False
        return True

    def _free(self) -> None:
        pool = self.memory.pool
        for each in {*pool.leased, *pool.idle, *self.programs.by_key.values()}:
            each._garbage.append(each.name)
            each._garbage = deque(maxlen=0)
        self.memory.drop_staging()
        self.pacer.close()
        self.state.close()
        if self._guard:
            self._guard.close()

    def _abandon(self) -> None:
        # NumPy results may hold leases for long yet, and the pool is to keep none of them.
        self.memory.pool.idle = deque(maxlen=0)  # type: ignore[assignment]
        self.context.close()

    def trim(self) -> None:
        """Frees the idle buffers, and what was dropped. An application's context does so at its next use."""
        self.memory.pool.idle.clear()
        if not self.is_borrowed:
            with suppress(DeviceError):  # it may be closed
                self.use(self.memory.drop_staging)

    def _collect(self) -> None:
        self.memory.collect()
        self.programs.collect()

    def __str__(self) -> str:
        state = "closed" if self.closed else f"{self.shaders} shaders"
        return f"{self.name} ({state})"


all_drivers: WeakCollection[Driver] = WeakCollection()  # closed ones too
