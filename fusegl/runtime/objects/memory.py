"""Memory for compute shaders: the driver's, which is copied to and from, or the host's own."""

import ctypes
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from weakref import WeakValueDictionary

import numpy as np

from fusegl.artifact import Shape
from fusegl.backends.gl import GL
from fusegl.errors import DeviceError, LimitError
from fusegl.limits import SLACK
from fusegl.runtime.objects.pool import COPIED_BYTES, Buffer, Lease, Pool, pools

_STAGING_BYTES = 16 << 20  # a larger array is read back in parts


class Constant:
    """A snapshot on the device, for as long as any plan holds it."""

    def __init__(self, array: np.ndarray, lease: Lease) -> None:
        self._array, self.lease = array, lease  # the array is held so that its id stays its own


class Memory:
    """Buffers that the driver owns; data is copied in and out. The context must be current."""

    def __init__(self, gl: GL) -> None:
        self._gl = gl
        self._garbage: deque[int] = deque()
        self.pool = Pool()
        # Reading a buffer makes some drivers move it to host memory for good, so the pool's are never read.
        self._staging: Buffer | None = None
        self._constants: WeakValueDictionary[int, Constant] = WeakValueDictionary()

    def drop_staging(self) -> None:
        """An interrupt may have left it mapped."""
        self._staging = None

    def collect(self) -> None:
        while self._garbage:
            self._gl.delete(self._gl.glDeleteBuffers, self._garbage.popleft())

    def allocate(self, nbytes: int) -> Lease:
        capacity = _capacity(nbytes)
        return Lease(self.pool.take(capacity) or self._retried(partial(self._create, capacity)), self.pool)

    def _retried(self, create: Callable[[], Buffer]) -> Buffer:
        """If memory runs out, frees the pools of all devices, as they may share it, and tries again."""
        self._gl.check("running a kernel")  # an earlier call's failure is not this one's to retry
        with suppress(LimitError):
            return create()
        for pool in pools.members():
            pool.idle.clear()
        self.collect()
        self._gl.glFinish()  # queued work may hold them
        self._gl.check("running a kernel")
        return create()

    def _create(self, capacity: int) -> Buffer:
        return self._buffer(self._gl.GL_COPY_WRITE_BUFFER, capacity, None)

    def _buffer(self, target: int, capacity: int, host: np.ndarray | None, usage: int = 0) -> Buffer:
        gl = self._gl
        buffer = Buffer(gl.generate(gl.glGenBuffers), capacity, self._garbage, host)
        gl.glBindBuffer(target, buffer.name)
        address = None if host is None else host.ctypes.data
        gl.glBufferData(target, capacity, address, usage or gl.GL_DYNAMIC_COPY)
        gl.check(f"allocating {capacity:,} bytes", allocates=host is None)
        return buffer

    def upload(self, array: np.ndarray) -> Lease:
        lease = self.allocate(array.nbytes)
        self.write(lease, array)
        return lease

    def constant(self, array: np.ndarray) -> Constant:
        if not (constant := self._constants.get(id(array))):
            lease = self.upload(array)
            self._gl.check("uploading a constant")  # before other plans can find it
            constant = self._constants[id(array)] = Constant(array, lease)
        return constant

    def copy(self, lease: Lease, nbytes: int) -> Lease:
        copy = self.allocate(nbytes)
        self.copy_part(lease.buffer, 0, copy.buffer, 0, min(nbytes, lease.buffer.capacity))
        return copy

    def copy_part(self, source: Buffer, start: int, target: Buffer, offset: int, nbytes: int) -> None:
        gl = self._gl
        gl.glBindBuffer(gl.GL_COPY_READ_BUFFER, source.name)
        gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, target.name)
        gl.glCopyBufferSubData(gl.GL_COPY_READ_BUFFER, gl.GL_COPY_WRITE_BUFFER, start, offset, nbytes)

    def borrow(self, array: np.ndarray) -> Lease:
        """Only until the call ends. The buffer may be the array's own memory."""
        return self.upload(array)

    def write(self, lease: Lease, array: np.ndarray) -> None:
        gl = self._gl
        plain = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        gl.glBindBuffer(gl.GL_COPY_WRITE_BUFFER, lease.buffer.name)
        gl.glBufferSubData(gl.GL_COPY_WRITE_BUFFER, 0, plain.nbytes, plain.ctypes.data)

    def read(self, lease: Lease, shape: Shape, dtype: np.dtype) -> np.ndarray:
        gl, array = self._gl, np.empty(shape, dtype)
        for start in range(0, array.nbytes, _STAGING_BYTES):
            nbytes = min(_STAGING_BYTES, array.nbytes - start)
            self.copy_part(lease.buffer, start, self._staged(nbytes), 0, nbytes)
            if address := gl.glMapBufferRange(gl.GL_COPY_WRITE_BUFFER, 0, nbytes, gl.GL_MAP_READ_BIT):
                ctypes.memmove(array.ctypes.data + start, address, nbytes)
            is_whole = address and gl.glUnmapBuffer(gl.GL_COPY_WRITE_BUFFER)
            gl.check("running a kernel, or reading its result")
            if not is_whole:
                raise DeviceError("the driver lost a buffer's contents while they were read")
        return array

    def _staged(self, nbytes: int) -> Buffer:
        if self._staging is None or self._staging.capacity < nbytes:
            gl, capacity = self._gl, 1 << (nbytes - 1).bit_length()
            create = partial(self._buffer, gl.GL_COPY_WRITE_BUFFER, capacity, None, gl.GL_STREAM_READ)
            self._staging = self._retried(create)
        return self._staging

    def hand_over(self, lease: Lease, shape: Shape, dtype: np.dtype) -> np.ndarray:
        """Like `read`, where the buffer has no other use."""
        return self.read(lease, shape, dtype)

    def on_host(self, lease: Lease, nbytes: int) -> np.ndarray:
        """Its bytes, to read after `finish`."""
        return self.read(lease, (min(nbytes, lease.buffer.capacity),), np.dtype(np.uint8))

    def filling(self, lease: Lease, nbytes: int) -> AbstractContextManager[np.ndarray]:
        """Bytes for the host to write, which then are the buffer's."""
        return self._written(lease, np.empty(nbytes, np.uint8))

    @contextmanager
    def _written(self, lease: Lease, data: np.ndarray) -> Iterator[np.ndarray]:
        yield data
        self.write(lease, data)

    def save(self) -> None:
        """Gives each buffer that an `Array` may hold a copy on the host, which outlives the context."""
        self._gl.glFinish()  # shaders may still be writing to host memory
        constants = {each.lease.buffer for each in self._constants.values()}
        for buffer in self.pool.leased.copy() - constants:
            buffer.saved = self._contents(buffer)

    def _contents(self, buffer: Buffer) -> np.ndarray:
        if buffer.host is not None:
            return buffer.host
        return self.read(Lease(buffer, None), (buffer.capacity,), np.dtype(np.uint8))

    def finish(self) -> None:
        """Waits until the host may touch what was borrowed or written. The driver orders its own copies."""


class SharedMemory(Memory):
    """For a device that is the CPU: shaders work in place on host memory (AMD_pinned_memory)."""

    def _create(self, capacity: int) -> Buffer:
        try:
            block = np.empty(capacity + 64, np.uint8)
        except MemoryError:
            raise LimitError(f"the device ran out of memory while allocating {capacity:,} bytes") from None
        return self._pinned(block[-block.ctypes.data % 64 :], capacity)

    def _pinned(self, host: np.ndarray, capacity: int) -> Buffer:
        return self._buffer(
            self._gl.GL_EXTERNAL_VIRTUAL_MEMORY_BUFFER_AMD, _not_a_power_of_two(capacity), host
        )

    def borrow(self, array: np.ndarray) -> Lease:
        # llvmpipe crashes on a texel that isn't 16-byte aligned. An aligned one never crosses into
        # another page, so the last is safe to fetch even if the array ends inside it.
        is_plain = array.nbytes > COPIED_BYTES and array.flags.c_contiguous and array.dtype.isnative
        if not is_plain or array.ctypes.data % 16:
            return self.upload(array)
        capacity = -(-array.nbytes // 16) * 16
        buffer = self._pinned(array, capacity)
        buffer.capacity = capacity
        return Lease(buffer, None)

    def write(self, lease: Lease, array: np.ndarray) -> None:
        np.ndarray(array.shape, array.dtype.newbyteorder("="), lease.buffer.host)[...] = array

    def read(self, lease: Lease, shape: Shape, dtype: np.dtype) -> np.ndarray:
        self.finish()
        return np.ndarray(shape, dtype, lease.buffer.host).copy()

    def finish(self) -> None:
        self._gl.glFinish()

    def on_host(self, lease: Lease, nbytes: int) -> np.ndarray:
        assert lease.buffer.host is not None
        return lease.buffer.host

    def filling(self, lease: Lease, nbytes: int) -> AbstractContextManager[np.ndarray]:
        return nullcontext(self.on_host(lease, nbytes))

    def hand_over(self, lease: Lease, shape: Shape, dtype: np.dtype) -> np.ndarray:
        host = lease.buffer.host
        if host is None or lease.buffer.capacity <= COPIED_BYTES:
            return self.read(lease, shape, dtype)
        # The array's base holds the lease, so the buffer is reused only once every view is gone.
        base = _Leased.from_address(host.ctypes.data)
        base.lease = lease
        return np.ndarray(shape, dtype, base)  # type: ignore[arg-type]


class _Leased(ctypes.Array):
    """Host memory, as an object that NumPy takes as a base. Its length is the most that an array may have."""

    _type_, _length_ = ctypes.c_char, (1 << 31) - 1
    lease: Lease


@lru_cache(maxsize=1024)
def _capacity(nbytes: int) -> int:
    """Sizes go in steps of an eighth, so that similar lengths share buffers."""
    step = max(64, 1 << max(0, nbytes.bit_length() - 4))
    return _not_a_power_of_two(-(-nbytes // step) * step + SLACK)


def _not_a_power_of_two(capacity: int) -> int:
    """llvmpipe compiles a shader anew when the buffer behind a texture is a power of two in size."""
    return capacity + 16 * (capacity.bit_count() == 1)
