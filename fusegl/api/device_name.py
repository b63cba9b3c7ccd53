"""Names a device without opening it."""

from typing import NamedTuple

from fusegl.api.registry import get_device
from fusegl.runtime.device import Device


class DeviceName(NamedTuple):
    """What a pickle keeps of a `Device`. Unlike that, it opens nothing on the machines that it passes."""

    name: str
    shaders: str

    @staticmethod
    def of(device: Device) -> "DeviceName":
        return DeviceName(device.name, device.shaders)


Where = str | Device | DeviceName | None


def portable(where: Where) -> Where:
    return DeviceName.of(where) if isinstance(where, Device) else where


def opened(where: Where) -> Device:
    if isinstance(where, DeviceName):
        return get_device(where.name, shaders=where.shaders)
    return get_device(where)
