"""Ties a child process, and all that it starts, to the server's life, however that ends.

A thread of the child's own wouldn't do, as it can't run while a long C call holds the GIL.
"""

import ctypes
import os
import signal
import struct
import subprocess
import sys

_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000
_WATCH = """
import os, signal
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, signal.SIG_IGN)
os.read(0, 1)
os.killpg(0, signal.SIGKILL)
"""

if sys.platform == "win32":

    class Tether:
        """Windows ends a job's processes when its last handle closes, and only the server has one."""

        group = 0

        def __init__(self) -> None:
            self._kernel = ctypes.windll.kernel32
            self._job = ctypes.c_void_p(self._kernel.CreateJobObjectW(None, None))
            limits = struct.pack("16xI124x", _KILL_ON_JOB_CLOSE)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
            self._kernel.SetInformationJobObject(self._job, _EXTENDED_LIMITS, limits, len(limits))

        def hold(self, sentinel: int) -> None:
            self._kernel.AssignProcessToJobObject(self._job, ctypes.c_void_p(sentinel))

        def cut(self) -> None:
            if self._job:
                self._kernel.CloseHandle(self._job)
                self._job = ctypes.c_void_p()

else:

    class Tether:
        """A small process leads the child's group, and kills it when the server's end of a pipe closes."""

        def __init__(self) -> None:
            command = [sys.executable, "-I", "-S", "-c", _WATCH]
            self._watcher = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)
            self.group = self._watcher.pid

        def hold(self, sentinel: int) -> None:
            """The child joins the group itself."""

        def cut(self) -> None:
            assert self._watcher.stdin
            self._watcher.stdin.close()
            self._watcher.wait()


def in_child(group: int) -> None:
    # A terminal or a service manager signals every process, and it is for the server to decide.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if sys.platform != "win32":
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or a terminal might stop the group for printing
        os.setpgid(0, group)
        # A model's own pool of processes ends them by SIGTERM.
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
