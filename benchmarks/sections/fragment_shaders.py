"""Fragment shaders beside compute shaders."""

from functools import partial

import fusegl
from benchmarks.measure import best_times, finished, print_table
from benchmarks.races import checked, verdict
from benchmarks.workloads import ELEMENTWISE, WORKLOADS


def run() -> None:
    devices = {shaders: fusegl.get_device(shaders=shaders) for shaders in ("compute", "fragment")}
    rows = []
    for name, (function, make, _) in WORKLOADS.items():
        args, jitted, most = make(), fusegl.jit(function), 2 if name in ELEMENTWISE else 4
        want, calls = function(*args), {}
        for shaders, device in devices.items():
            resident = [fusegl.to_device(arg, device) for arg in args]
            calls[shaders] = checked(
                f"{name} by {shaders} shaders", partial(finished, jitted, *resident), want
            )
        compute, fragment = best_times(calls, 8).values()
        cells = f"{compute * 1e3:.1f}", f"{fragment * 1e3:.1f}", f"{fragment / compute:.2f}"
        kernels = len(jitted.lower(*resident).kernels)
        rows.append([name, *cells, str(kernels), f"{most}: {verdict(fragment <= most * compute)}"])
    print_table("Milliseconds on resident data", ["", *devices, "ratio", "kernels", "target"], rows)
