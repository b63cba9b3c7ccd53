"""llvmpipe's threads get separate cores, and no other thread is touched."""

import os

import pytest

from tests.helpers import run_python

SCRIPT = """
import os, threading, time
import numpy, fusegl

threading.Thread(target=time.sleep, args=[60], daemon=True).start()
cores, before = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
device = fusegl.get_device()
shares = {each: os.sched_getaffinity(int(each)) for each in os.listdir("/proc/self/task")}
assert all(shares[each] == cores for each in before)
narrowed = [share for share in shares.values() if share != cores]
if "llvmpipe" in device.renderer and len(cores) > 1:
    assert len(narrowed) == 4 and not narrowed[0] & narrowed[1] and narrowed[0] | narrowed[1] == cores, shares
else:
    assert not narrowed
"""


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux is known to need it")
def test_only_llvmpipes_threads_are_spread(monkeypatch):
    monkeypatch.setenv("LP_NUM_THREADS", "2")
    run_python(SCRIPT)
