"""What a long-lived process holds on to, and letting it go."""

import gc
from dataclasses import dataclass

from fusegl import copies
from fusegl.backends.device import all_devices
from fusegl.cache import caches
from fusegl.compiled import Compiled


@dataclass(frozen=True)
class CacheInfo:
    plans: int  # of all jitted functions and models
    programs: int  # compiled shaders
    used_bytes: int  # in the buffers of Arrays, weights, results and running calls
    pooled_bytes: int  # in idle buffers, which are kept for later calls


def cache_info() -> CacheInfo:
    """The sizes of the caches, over all open devices. It doesn't wait for a call in progress."""
    devices = [device for device in all_devices.members() if not device.closed]
    pools = [device._memory.pool for device in devices]
    return CacheInfo(
        len({id(each.plan) for each in (*copies.shared_plans(), *_cached_plans())}),
        sum(len(device._programs) for device in devices),
        sum(buffer.capacity for pool in pools for buffer in pool.leased.copy()),
        sum(buffer.capacity for pool in pools for buffer in pool.idle.copy()),
    )


def _cached_plans() -> list[Compiled]:
    return [each for cache in caches.members() for each in cache.variants()]


def clear_caches() -> None:
    """Drops every plan, its shaders and the idle buffers. Arrays, results and loaded models stay valid."""
    for cache in caches.members():
        cache.clear()
    copies.plans.clear()
    copies.models.clear()
    gc.collect()  # a plan's graphs hold cycles
    for device in all_devices.members():
        device._trim()
