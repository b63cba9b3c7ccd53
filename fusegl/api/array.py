"""Data that stays on a device. Its operators need the compiler, so `array_methods.py` adds them."""

import ctypes
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fusegl.api.device_name import DeviceName, opened
from fusegl.api.registry import get_device
from fusegl.errors import DeviceError, LimitError
from fusegl.ir import dtypes
from fusegl.ir.shape import Shape
from fusegl.ir.spec import Resident, as_shape, loses_meaning
from fusegl.runtime.closing import despite_closing, lifecycle
from fusegl.runtime.device import Device, driver_of
from fusegl.runtime.driver import Driver
from fusegl.runtime.interop.transfer import Transfer
from fusegl.runtime.objects.pool import Lease
from fusegl.trace.layout import Layout


class Parked(NamedTuple):
    values: np.ndarray
    device: DeviceName


class Part(Protocol):
    """Which elements of another `Array` a view stands for."""

    base: "Array"
    layout: Layout

    def of(self, values: np.ndarray) -> np.ndarray: ...
    def read(self) -> "Array": ...
    def write(self, values: Any) -> None: ...


class Array(Resident):
    """An array on a device. `to_device` and jitted functions make them; `np.asarray` reads one back."""

    __hash__ = None  # type: ignore[assignment]
    _unpickled: Parked | None = None
    _part: Part | None = None  # a view has this, and no device or lease of its own
    _version = 0  # counts the writes, so that its views know when to read again
    _is_scalar = False  # it stands for a NumPy scalar, which never changes

    def __init__(self, device: Device, lease: Lease, shape: Shape, dtype: np.dtype) -> None:
        self._device, self._lease, self.shape, self.dtype = device, lease, shape, dtype

    @property
    def device(self) -> Device:
        if self._part:
            return self._part.base.device
        if self._is_parked():
            with lifecycle:
                if parked := self._parked():
                    self._take(to_device(parked.values, opened(parked.device)))
        return self._device

    @property
    def _is_contiguous(self) -> bool:
        return not self._part or self._part.layout.is_contiguous

    def _is_parked(self) -> bool:
        """Once it is unpickled, or its device is closed, it waits on the host for its next use."""
        return self._unpickled is not None or driver_of(self._device).is_saved

    def _parked(self) -> Parked | None:
        if self._part:
            whole = self._part.base._parked()
            return whole and Parked(self._part.of(whole.values), whole.device)
        if not self._is_parked():
            return None
        with lifecycle:  # another thread may be moving it to a device
            if self._unpickled or not driver_of(self._device).is_saved:
                return self._unpickled
            values = np.ndarray(self.shape, dtypes.native(self.dtype), self._lease.buffer.saved)
            return Parked(values.astype(self.dtype, copy=False), DeviceName.of(self._device))

    def _take(self, other: "Array") -> None:
        """Makes the other's contents its own. Readers take the device first, so the lease changes first."""
        if self._part:
            self._part.write(other)
        else:
            self._lease, self._device, self._unpickled = other._lease, other._device, None
            self._version += 1

    @property
    def _owner(self) -> "Array":
        return self._part.base if self._part else self

    def _contents(self) -> "Array":
        """An `Array` with these values and a lease."""
        return self._part.read() if self._part else self

    @staticmethod
    def from_buffer(
        buffer: Any,
        shape: int | Iterable[int],
        dtype: DTypeLike,
        *,
        offset: int = 0,
        device: str | Device = "current",
    ) -> "Array":
        """A copy of what a GL buffer holds, in C order, from the byte `offset` on.

        Here and below, a GL object is given by its name, or as anything with the name in `.glo`.
        """
        name, offset = _name(buffer), operator.index(offset)
        return _filled(device, shape, dtype, lambda transfer: transfer.from_buffer(name, offset))

    @staticmethod
    def from_texture(
        texture: Any, shape: Iterable[int], dtype: DTypeLike, *, device: str | Device = "current"
    ) -> "Array":
        """A copy of a 2-D texture. `shape` is its (height, width) or (height, width, channels)."""
        name = _name(texture)
        return _filled(device, shape, dtype, lambda transfer: transfer.from_texture(name))

    def to_buffer(self, buffer: Any = None, *, offset: int = 0) -> int:
        """Copies the array into a GL buffer, by default a new one that is the caller's. Returns its name."""
        name, offset = None if buffer is None else _name(buffer), operator.index(offset)
        driver, contents = _borrowed(self.device), self._contents()
        return driver.use(lambda: contents._transfer().to_buffer(name, offset))

    def to_texture(self, texture: Any = None) -> int:
        """Copies the array into a 2-D texture, by default a new one, the caller's. Returns its name."""
        name = None if texture is None else _name(texture)
        driver, contents = _borrowed(self.device), self._contents()
        return driver.use(lambda: contents._transfer().to_texture(name))

    def _transfer(self) -> Transfer:
        driver = driver_of(self.device)
        return Transfer(driver.gl, driver.limits, driver.memory, self._lease, self.shape, self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an Array can't be read back without a copy")
        return despite_closing(self._read).astype(self.dtype if dtype is None else dtype, copy=False)

    def _read(self) -> np.ndarray:
        if parked := self._parked():
            return parked.values.copy()
        contents = self._contents()
        driver = driver_of(contents._device)
        return driver.use(driver.memory.read, contents._lease, self.shape, dtypes.native(self.dtype))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __reduce__(self) -> Any:
        return _parked, tuple(self._parked() or (np.asarray(self), DeviceName.of(self._owner._device)))

    def __deepcopy__(self, memo: Any) -> "Array":
        return despite_closing(self._copy)

    def _copy(self) -> "Array":
        device = self.device
        driver = driver_of(device)
        lease = driver.use(driver.memory.copy, self._contents()._lease, self.nbytes)
        return Array(device, lease, self.shape, self.dtype)

    def __repr__(self) -> str:
        where = parked.device if (parked := self._owner._unpickled) else self._owner._device
        return f"<Array {self.dtype}[{','.join(map(str, self.shape))}] on {where.name}>"


def _parked(values: np.ndarray, device: DeviceName) -> Array:
    array = Array.__new__(Array)
    array.shape, array.dtype, array._unpickled = values.shape, values.dtype, Parked(values, device)
    return array


def to_device(x: ArrayLike, device: str | Device | None = None) -> Array:
    """A copy of `x` on the device."""
    if reason := loses_meaning(type(x)):
        raise TypeError(reason)
    if isinstance(x, Array) and device is None:
        device = x.device
    return despite_closing(_upload, np.asarray(x), device)


def _upload(array: np.ndarray, device: str | Device | None) -> Array:
    target = get_device(device)
    check_fits(target, array.shape, array.dtype)
    driver = driver_of(target)
    return Array(target, driver.use(driver.memory.upload, array), array.shape, array.dtype)


def sole_device(devices: set[Device], name: str) -> Device:
    """The one that all of a call's arrays are on. `name` says what was called."""
    if len(devices) > 1:
        for device in devices:
            driver_of(device).require_open()  # or the other may be its successor
        names = " and ".join(sorted(map(str, devices)))
        raise DeviceError(f"{name} would have to run on both {names}. Move its arguments with to_device.")
    return devices.pop()


def addresses(array: Array) -> np.ndarray:
    """A model of its elements, and of one more, on which to try views. It is never filled."""
    return np.empty(array.size + 1, np.complex64 if array.dtype.kind == "c" else np.uint8)


def overlap(a: Array, b: Array) -> bool:
    """Whether they have an element in common, as a view and its base do."""
    if a._owner is not b._owner:
        return False
    memory = addresses(a._owner)
    first, second = (each._part.of(memory) if each._part else memory[:-1] for each in (a, b))
    return np.shares_memory(first, second)


def leases(arrays: list[Any]) -> list[Any]:
    """A call's arrays as an `Executable` takes them."""
    return [array._contents()._lease if type(array) is Array else array for array in arrays]


def check_fits(device: Device, shape: Shape, dtype: np.dtype) -> int:
    """Returns the number of bytes."""
    if not dtypes.is_supported(dtype):
        raise TypeError(f"dtype {dtype} is not supported. fusegl computes with {dtypes.SUPPORTED_NAMES}.")
    nbytes, limit = math.prod(shape) * dtype.itemsize, driver_of(device).limits.array_bytes
    if nbytes > limit:
        raise LimitError(f"the array takes {nbytes:,} bytes, more than the {limit:,} that one array may hold")
    return nbytes


def _filled(
    device: str | Device, shape: int | Iterable[int], dtype: DTypeLike, fill: Callable[[Transfer], None]
) -> Array:
    target, shape, dtype = get_device(device), as_shape(shape), np.dtype(dtype)
    driver = _borrowed(target)
    nbytes = check_fits(target, shape, dtype)
    if not dtype.isnative:
        raise TypeError(f"OpenGL's data is in the machine's own byte order, and dtype {dtype} is not")
    array = Array(target, driver.use(driver.memory.allocate, nbytes), shape, dtype)
    driver.use(lambda: fill(array._transfer()))
    return array


def _borrowed(device: Device) -> Driver:
    driver = driver_of(device)
    if not driver.is_borrowed:
        raise DeviceError(
            f"the device {device.name} has a context of its own, which can't reach an application's buffers "
            "and textures. Use device='current'."
        )
    return driver


def _name(gl_object: Any) -> int:
    name = getattr(gl_object, "glo", gl_object)
    name = name.value if isinstance(name, ctypes.c_uint) else name
    if isinstance(name, bool) or not isinstance(name, int | np.integer):
        raise TypeError(
            f"expected the name of a GL object, or something with one in `.glo`, not {gl_object!r}"
        )
    if not 0 < name < 1 << 32:
        raise ValueError(f"{name} is not the name of a GL object")
    return int(name)
