"""Data that stays on a device."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fusegl.backends.device import Device
from fusegl.backends.memory import Lease
from fusegl.backends.registry import get_device
from fusegl.errors import LimitError
from fusegl.ir import dtypes
from fusegl.ir.graph import Shape
from fusegl.ir.spec import Shaped, loses_meaning


class Array(Shaped):
    """An array on a device. `to_device` and jitted functions make them; `np.asarray` reads one back."""

    def __init__(self, device: Device, lease: Lease, shape: Shape, dtype: np.dtype) -> None:
        self.device, self.shape, self.dtype = device, shape, dtype
        self._lease = lease

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an Array can't be read back without a copy")
        with self.device._use:
            array = self.device._memory.read(self._lease, self.shape, dtypes.native(self.dtype))
            self.device._gl.check("reading an array back")
        return array.astype(self.dtype if dtype is None else dtype, copy=False)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __eq__(self, other: object) -> Any:
        raise TypeError(
            "an Array has no operators: use them inside a jitted function, or on np.asarray(array)"
        )

    def __reduce__(self) -> Any:
        return to_device, (np.asarray(self), self.device.name)

    def __deepcopy__(self, memo: Any) -> "Array":
        with self.device._use:
            return Array(
                self.device, self.device._memory.copy(self._lease, self.nbytes), self.shape, self.dtype
            )

    def __repr__(self) -> str:
        return f"<Array {self.dtype}[{','.join(map(str, self.shape))}] on {self.device.name}>"


def to_device(x: ArrayLike, device: str | Device | None = None) -> Array:
    """A copy of `x` on the device."""
    target = x.device if isinstance(x, Array) and device is None else get_device(device)
    if reason := loses_meaning(type(x)):
        raise TypeError(reason)
    array = np.asarray(x)
    if not dtypes.is_supported(array.dtype):
        raise TypeError(
            f"dtype {array.dtype} is not supported. fusegl computes with {dtypes.SUPPORTED_NAMES}."
        )
    if array.nbytes > (limit := target._limits.array_bytes):
        raise LimitError(
            f"the array takes {array.nbytes:,} bytes, more than the {limit:,} that one array may hold"
        )
    with target._use:
        lease = target._memory.upload(array)
        target._gl.check("uploading an array")
    return Array(target, lease, array.shape, array.dtype)
