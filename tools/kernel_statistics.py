"""Prints, as JSON, what the first EGL device's compiler makes of each workload's kernels.

It is for the shims, as `compile_workloads` is, and understands Mesa's compilers for AMD, Intel and NVIDIA:

    .venv/drivers/shims/run tgl .venv/bin/python -m tools.kernel_statistics [NAME ...]
"""

import argparse
import ctypes
import json
import os
import re
from dataclasses import replace

import numpy as np

import fusegl
from benchmarks.programs import PROGRAMS
from benchmarks.workloads import ELEMENTWISE
from fusegl import Spec
from fusegl.runtime.objects.program import Programs
from tools.compile_workloads import untested_device

# Each figure, as the three compilers word it. Where several patterns match, their numbers are added.
_FIGURES = {
    "instructions": [r"(\d+) inst,", r"\binst: (\d+)"],
    "code_bytes": [r"Code Size: (\d+)"],
    "registers": [r"\bSGPRS: \d+ VGPRS: (\d+)", r"\bgpr: (\d+)"],
    "lanes": [r"SIMD(\d+) shader:"],
    "spills": [r"Spilled SGPRs: (\d+)", r"Spilled VGPRs: (\d+)", r"(\d+):\d+ spills", r"\blocal: (\d+)"],
}
_Callback = ctypes.CFUNCTYPE(None, *[ctypes.c_uint] * 4, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)


def floats(*shapes):
    return lambda: [Spec(shape, "float32") for shape in shapes]


# Beside the benchmark's programs: single functions, and reductions with few results.
WORKLOADS = {
    "negative": (np.negative, floats(1 << 22)),
    "divide": (np.divide, floats(1 << 22, 1 << 22)),
    "exp": (np.exp, floats(1 << 22)),
    "sin": (np.sin, floats(1 << 22)),
    **{name: (function, make) for name, (function, make, _) in (ELEMENTWISE | PROGRAMS).items()},
    "column_means": (lambda x: x.mean(axis=0), floats((1_000_000, 8))),
    "channel_sums": (lambda x: x.sum(axis=(0, 2, 3)), floats((32, 64, 56, 56))),
    "vecmat": (np.matmul, floats(4096, (4096, 4096))),
    "gram": (lambda x: x.T @ x, floats((20_000, 128))),
}


class Compiler:
    """It tells its statistics only in debug messages."""

    def __init__(self, driver):
        self._driver, self._messages = driver, []
        self._callback = _Callback(self._note)
        driver.use(self._listen)

    def _listen(self):
        gl = self._driver.gl
        gl.glEnable(gl.GL_DEBUG_OUTPUT)
        gl.glEnable(gl.GL_DEBUG_OUTPUT_SYNCHRONOUS)
        gl.glDebugMessageControl(gl.GL_DONT_CARE, gl.GL_DONT_CARE, gl.GL_DONT_CARE, 0, None, True)
        gl.glDebugMessageCallback(self._callback, None)

    def _note(self, source, kind, number, severity, length, text, user):
        self._messages.append(text.decode())

    def statistics(self, shader):
        self._messages.clear()
        self._driver.use(Programs(self._driver.gl).get, shader)
        reports = [found for found in map(figures, self._messages) if "spills" in found]
        if not reports:
            raise SystemExit(f"The compiler gave no statistics, but said: {self._messages}")
        return reports[-1]  # Intel's tries ever more lanes, and keeps the last that fits


def figures(message):
    found = {}
    for name, patterns in _FIGURES.items():
        if numbers := [int(match[1]) for pattern in patterns if (match := re.search(pattern, message))]:
            found[name] = sum(numbers)
    return found


def launch(kernel):
    """What the plan itself says of a kernel."""
    group_size = int(re.search(r"local_size_x = (\d+)", kernel.source)[1])
    groups = sum(dispatch.groups for dispatch in kernel._program.dispatches)
    return {"invocations": groups * group_size, "barriers": kernel.source.count(" barrier();")}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(WORKLOADS)}")
    parser.add_argument(
        "--no-workarounds", action="store_true", help="as if the self-test had found no fault"
    )
    options = parser.parse_args()
    if unknown := set(options.names).difference(WORKLOADS):
        parser.error(f"no workload is named {unknown.pop()}")
    # Or a message may come late, from another thread, or not at all.
    os.environ.update(GALLIUM_THREAD="0", MESA_SHADER_CACHE_DISABLE="true")
    device = untested_device()
    driver, report = device._driver, {}
    if options.no_workarounds:
        driver.limits = replace(driver.limits, workarounds=frozenset())
    compiler = Compiler(driver)
    for name in options.names or WORKLOADS:
        function, make = WORKLOADS[name]
        kernels = fusegl.jit(function, device=device).lower(*make()).kernels
        report[name] = [launch(each) | compiler.statistics(each._program.shader) for each in kernels]
    print(json.dumps({"version": 1, "driver": device.version, "workloads": report}))


if __name__ == "__main__":
    main()
