"""Opens devices by their specs."""

import copyreg
import logging
import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from fusegl.api.selftest import calibrate
from fusegl.backends.discovery import known_backends, load_backend
from fusegl.backends.protocol import Backend, Borrower, Context
from fusegl.errors import DeviceError
from fusegl.runtime.closing import lifecycle
from fusegl.runtime.cores import spreading_new_threads
from fusegl.runtime.device import Device, driver_of
from fusegl.runtime.forks import refuse_if_forked

Outcome = Device | DeviceError

_open: dict[tuple[Hashable, str | None], Device] = {}  # by name or host context, and the shaders asked for
_chosen: dict[tuple[str, str | None], Device] = {}  # by the spec and the shaders asked for


def devices() -> list[str]:
    """The specs of the devices that can be opened, best first."""
    opened = [outcome for outcome in attempts().values() if isinstance(outcome, Device)]
    return [device.name for device in sorted(opened, key=_rank)]


def get_device(spec: str | Device | None = None, *, shaders: str | None = None) -> Device:
    """The open device for a spec: "egl", "egl:1", "glfw", "current" or a plug-in's name.

    The default is `FUSEGL_DEVICE`, else the best device that opens. `shaders` is "compute" or "fragment";
    the default is `FUSEGL_SHADERS`, else compute shaders where the device has them. A closed `Device` stands
    for its spec.
    """
    if isinstance(spec, Device):
        shaders = shaders or spec.shaders
        if shaders == spec.shaders and not spec.closed:
            return spec
        spec = spec.name
    if not isinstance(spec, str | None):
        raise TypeError(f"a device is a Device or a spec such as 'egl:0', not {spec!r}")
    spec, shaders = spec or os.environ.get("FUSEGL_DEVICE", ""), _shaders(shaders)
    refuse_if_forked()
    with lifecycle:
        if spec == "current":
            backend = load_backend(spec)
            return _device(spec, backend, 0, (spec, backend.identify()), shaders)
        device = _chosen.get((spec, shaders))
        if device is None or device.closed:
            device = _chosen[spec, shaders] = _best(spec, shaders)
        return device


def _reopen(name: str, shaders: str) -> Device:
    return get_device(name, shaders=shaders)


copyreg.pickle(Device, lambda device: (_reopen, (device.name, device.shaders)))


def attempts() -> dict[str, Outcome]:
    """Every device, or the reason why it won't open. Those that were not open before are closed again."""
    refuse_if_forked()
    with lifecycle, _trying():
        shaders = _shaders(None)
        return {name: outcome for family in _listed() for name, outcome in _attempts(family, None, shaders)}


def _shaders(asked: str | None) -> str | None:
    shaders = asked or os.environ.get("FUSEGL_SHADERS") or None
    if shaders not in (None, "compute", "fragment"):
        raise DeviceError(f"no device runs {shaders!r} shaders; the choice is 'compute' or 'fragment'")
    return shaders


def _rank(device: Device) -> tuple[bool, bool]:
    return device.software, device.shaders != "compute"


@contextmanager
def _trying() -> Iterator[set[Device]]:
    """Closes the devices that are opened inside it, except those added to the set."""
    kept = set(_open.values())
    try:
        yield kept
    finally:
        for device in set(_open.values()) - kept - set(_chosen.values()):
            device.close()


def _best(spec: str, shaders: str | None) -> Device:
    families, index = _parse(spec)
    opened: list[Device] = []
    failures = ""
    with _trying() as kept:
        for family in families:
            for name, outcome in _attempts(family, index, shaders):
                if isinstance(outcome, DeviceError):
                    failures += f"\n  {name}: {outcome}"
                    continue
                opened.append(outcome)
                if not outcome.software and outcome.shaders == (shaders or "compute"):
                    break
            if not all(device.software for device in opened):
                break  # another backend would only lead to the same hardware
        if not opened:
            raise DeviceError(f"no device could be opened:{failures}")
        kept.add(device := min(opened, key=_rank))
    if device.software and not spec:
        _warn_once(device.renderer)
    return device


@cache
def _warn_once(renderer: str) -> None:
    logging.getLogger("fusegl").warning("fusegl found no GPU, and runs on the software renderer %s", renderer)


def _parse(spec: str) -> tuple[list[str], int | None]:
    """The backends that a spec may mean, and the index if it has one."""
    if not spec:
        return _listed(), None
    parts = re.fullmatch(r"([^:]+)(?::([0-9]+))?", spec)
    if not parts or parts[1] not in _listed():
        known = ", ".join(map(repr, known_backends()))
        raise DeviceError(f"unknown device {spec!r}: a spec is {known}, or one like 'egl:1'")
    return [parts[1]], int(parts[2]) if parts[2] else None


def _attempts(family: str, only: int | None, shaders: str | None) -> Iterator[tuple[str, Outcome]]:
    """Opens a backend's devices, one at a time."""
    try:
        backend = load_backend(family)
        indices = range(backend.count())
        if not indices:
            raise DeviceError("it has no devices")
    except Exception as error:
        yield family, _failure(error)
        return
    if only is not None and only not in indices:
        raise DeviceError(f"there is no device '{family}:{only}': the last is '{family}:{indices[-1]}'")
    for index in indices if only is None else [only]:
        name = f"{family}:{index}"
        try:
            outcome: Outcome = _device(name, backend, index, name, shaders)
        except Exception as error:
            outcome = _failure(error)
        yield name, outcome


def _failure(error: Exception) -> DeviceError:
    return error if isinstance(error, DeviceError) else DeviceError(f"{type(error).__name__}: {error}")


def _device(name: str, backend: Backend | Borrower, index: int, key: Hashable, shaders: str | None) -> Device:
    for closed in [each for each, device in _open.items() if device.closed]:
        del _open[closed]
    if device := _open.get((key, shaders)) or (not shaders and _open.get((key, "compute"))):
        return device
    with spreading_new_threads():
        device = open_device(name, backend, index, shaders)
    # Only opening it tells which shaders are the best, and it may be open with those already.
    known = _open[key, shaders] = _open.setdefault((key, device.shaders), device)
    if known is not device:
        device.close()
    return known


def open_device(name: str, backend: Backend | Borrower, index: int, shaders: str | None) -> Device:
    """A new one that has passed its self-test. Fragment shaders stand in for compute shaders that fail."""
    device = _untested(name, backend.open(index), shaders)
    try:
        calibrate(driver_of(device))
    except BaseException as error:
        device.close()
        if shaders or device.shaders == "fragment" or not isinstance(error, DeviceError):
            raise
        device = open_device(name, backend, index, "fragment")
        driver_of(device).findings.insert(0, f"compute shaders are not used: {str(error).splitlines()[0]}")
    return device


def _untested(name: str, context: Context, shaders: str | None) -> Device:
    try:
        return Device(name, context, shaders=shaders)
    except BaseException:
        with suppress(Exception):  # the first failure says more
            context.close()
        raise


def _listed() -> list[str]:
    return [name for name in known_backends() if name != "current"]
