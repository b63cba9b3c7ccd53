"""Finds and opens devices by their specs."""

import logging
import os
import re
import threading
from functools import cache

from fusegl.backends.device import Device, refuse_if_forked
from fusegl.backends.egl import EGLContext
from fusegl.errors import DeviceError

_BACKENDS = {"egl": EGLContext}  # best first; each lists its hardware first

_lock = threading.Lock()
_open: dict[str, Device] = {}


def devices() -> list[str]:
    """The specs of the devices that can be opened, best first."""
    return [spec for spec, outcome in attempts().items() if isinstance(outcome, Device)]


def get_device(spec: str | Device | None = None, *, shaders: str | None = None) -> Device:
    """The open device for a spec such as "egl" or "egl:1".

    The default is `FUSEGL_DEVICE`, else the best device that opens. `shaders`, by default
    `FUSEGL_SHADERS`, may be "compute".
    """
    shaders = shaders or os.environ.get("FUSEGL_SHADERS") or "compute"
    if shaders != "compute":
        raise DeviceError(f"no device runs {shaders!r} shaders; the choice is 'compute'")
    if isinstance(spec, Device):
        return spec
    if not isinstance(spec, str | None):
        raise TypeError(f"a device is a Device or a spec such as 'egl:0', not {spec!r}")
    refuse_if_forked()
    with _lock:
        return _best(spec or os.environ.get("FUSEGL_DEVICE", ""))


def attempts() -> dict[str, Device | DeviceError]:
    """Every device, opened, or with the reason why it won't open."""
    refuse_if_forked()
    with _lock:
        return _attempts("", until_hardware=False)


@cache
def _best(spec: str) -> Device:
    outcomes = _attempts(spec, until_hardware=True)
    opened = [outcome for outcome in outcomes.values() if isinstance(outcome, Device)]
    if not opened:
        raise DeviceError(
            "no device could be opened:" + "".join(f"\n  {name}: {why}" for name, why in outcomes.items())
        )
    device = min(opened, key=lambda device: device.software)
    if device.software and not spec:
        logging.getLogger("fusegl").warning(
            "fusegl found no GPU, and runs on the software renderer %s", device.renderer
        )
    return device


def _attempts(spec: str, *, until_hardware: bool) -> dict[str, Device | DeviceError]:
    parts = re.fullmatch(r"(\w*)(?::([0-9]+))?", spec)
    if not parts or (spec and parts[1] not in _BACKENDS):
        raise DeviceError(
            f"unknown device {spec!r}: a spec is {' or '.join(map(repr, _BACKENDS))}, or one like 'egl:1'"
        )
    outcomes: dict[str, Device | DeviceError] = {}
    for backend in [parts[1]] if spec else _BACKENDS:
        try:
            count = _BACKENDS[backend].count()
        except DeviceError as error:
            outcomes[backend] = error
            continue
        if parts[2] and int(parts[2]) >= count:
            raise DeviceError(f"there is no device {spec!r}: the last is '{backend}:{count - 1}'")
        for index in [int(parts[2])] if parts[2] else range(count):
            name = f"{backend}:{index}"
            try:
                outcomes[name] = _open[name] = _open.get(name) or Device(name, _BACKENDS[backend](index))
            except DeviceError as error:
                outcomes[name] = error
            else:
                if until_hardware and not _open[name].software:
                    return outcomes
    return outcomes
