"""Prints, as JSON, the seconds that the first EGL device takes to compile each of the benchmark's workloads.

It is for the shims, where a GPU's real compiler runs but no shader does:

    .venv/drivers/shims/run navi21 .venv/bin/python -m tools.compile_workloads

So it skips the self-test, and takes every workaround that the device could need.
"""

import json
import time
from dataclasses import replace

import numpy as np

import fusegl
from benchmarks import networks
from benchmarks.programs import OTHERS, odd
from benchmarks.workloads import WORKLOADS
from fusegl.api.selftest import emulates_float64
from fusegl.backends.egl import EGLContext
from fusegl.limits import Workaround
from fusegl.runtime.run import ping as ping


def untested_device() -> fusegl.Device:
    device = fusegl.Device("egl:0", EGLContext(0))
    limits = device._driver.limits
    needless = {Workaround.OPAQUE} if limits.has_precise else set()
    device._driver.limits = replace(
        limits,
        workarounds=frozenset(each for each in limits.workarounds if each[0] not in needless),
        emulates_float64=limits.float64 and device._driver.use(emulates_float64, device._driver),
    )
    ping.PRESENT = 0  # its dispatch is what makes some drivers compile, and nothing answers it here
    return device


def workloads(doubles: bool):
    for name, (function, make, _) in (WORKLOADS | OTHERS).items():
        args = make()
        yield name, function, args
        if name in WORKLOADS:
            yield f"{name}, odd", function, odd(args)
        if name in WORKLOADS and doubles:
            yield (
                f"{name}, float64",
                function,
                [x.astype(np.float64) if x.dtype.kind == "f" else x for x in args],
            )
    yield "mandelbrot", networks.mandelbrot, networks.plane()
    yield "lstm_step", networks.lstm_step, networks.lstm_inputs(32)
    yield "convolution", networks.convolution, networks.convolution_inputs(1)


def main() -> None:
    device, seconds = untested_device(), {}
    doubles = device._driver.limits.float64 and not device._driver.limits.emulates_float64
    for name, function, args in workloads(doubles):
        jitted, start = fusegl.jit(function, device=device), time.perf_counter()
        assert not jitted.lower(*args).kernels[0].on_host
        assert jitted._whole.variants.entries()[0].compiled._executable
        seconds[name] = round(time.perf_counter() - start, 2)
    print(json.dumps({"version": 1, "renderer": device.renderer, "float64": doubles, "seconds": seconds}))


if __name__ == "__main__":
    main()
