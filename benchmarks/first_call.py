"""Prints the seconds that a first call takes: `python -m benchmarks.first_call TOOL WORKLOAD`.

The clock starts after the tool is imported, and includes opening the device.
"""

import sys
import time
from importlib import import_module

from benchmarks.peers import MAKERS
from benchmarks.workloads import WORKLOADS

tool, name = sys.argv[1:]
function, make, _ = WORKLOADS[name]
args = make()
import_module(tool.split(".")[0])
compiled = MAKERS[tool](function)
start = time.perf_counter()
compiled(*args)
print(time.perf_counter() - start)
