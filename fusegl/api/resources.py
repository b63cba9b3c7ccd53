"""What a long-lived process holds on to, and letting it go."""

import gc
from dataclasses import dataclass

from fusegl.api import recent
from fusegl.api.cache import caches
from fusegl.api.compiled import by_structure
from fusegl.api.variant import Variant
from fusegl.runtime.driver import all_drivers


@dataclass(frozen=True)
class CacheInfo:
    plans: int  # of all jitted functions and models
    programs: int  # compiled shaders
    used_bytes: int  # in the buffers of Arrays, weights, results and running calls
    pooled_bytes: int  # in idle buffers, which are kept for later calls


def cache_info() -> CacheInfo:
    """The sizes of the caches, over all open devices. It doesn't wait for a call in progress."""
    drivers = [driver for driver in all_drivers.members() if not driver.closed]
    pools = [driver.memory.pool for driver in drivers]
    return CacheInfo(
        len({id(each) for each in (*recent.plans.values(), *_cached_plans())}),
        sum(len(driver.programs) for driver in drivers),
        sum(buffer.capacity for pool in pools for buffer in pool.leased.copy()),
        sum(buffer.capacity for pool in pools for buffer in pool.idle.copy()),
    )


def _cached_plans() -> list[object]:
    return [each.compiled for cache in caches.members() for each in cache.entries() if type(each) is Variant]


def clear_caches() -> None:
    """Drops every plan, its shaders and the idle buffers. Arrays, results and loaded models stay valid."""
    for cache in caches.members():
        cache.clear()
    by_structure.clear()
    recent.plans.clear()
    recent.models.clear()
    gc.collect()  # a plan's graphs hold cycles
    for driver in all_drivers.members():
        driver.trim()
