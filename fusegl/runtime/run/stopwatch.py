"""Times a plan's parts by the wall clock around `glFinish`, as llvmpipe's timer queries are useless."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from fusegl.artifact import Artifact, HostStep, KernelStep
from fusegl.runtime.driver import Driver
from fusegl.runtime.objects.pool import Lease
from fusegl.runtime.run.call import Call, Runner
from fusegl.runtime.run.executable import Executable


class Stopwatch(Executable):
    """Its keys are the kernels' names, "upload" and "download"."""

    def __init__(self, artifact: Artifact, driver: Driver, *, times_parts: bool = True) -> None:
        self._times_parts = times_parts
        self.seconds: dict[str, float] = defaultdict(float)
        self.runs: Counter[str] = Counter()
        super().__init__(artifact, driver)
        self._tracked = None

    def timed(self, key: str, function: Callable[..., Any], *args: Any) -> Any:
        if not self._times_parts:
            return function(*args)
        self._driver.gl.glFinish()
        start = time.perf_counter()
        result = function(*args)
        self._driver.gl.glFinish()
        self.seconds[key] += time.perf_counter() - start
        self.runs[key] += 1
        return result

    def _run(self, *args: Any) -> list[Any]:
        results = super()._run(*args)
        self._driver.gl.glFinish()  # a call on resident data would return before the device has done
        return results

    def _kernel_runner(self, step: KernelStep | HostStep) -> Runner:
        return _Timed(self, step.name, super()._kernel_runner(step))

    def _argument(self, array: Any) -> Lease:
        return self.timed("upload", super()._argument, array)

    def _result(self, *args: Any) -> Any:
        return self.timed("download", super()._result, *args)


class _Timed:
    def __init__(self, stopwatch: Stopwatch, name: str, runner: Runner) -> None:
        self._stopwatch, self._name, self._runner = stopwatch, name, runner

    def run(self, call: Call) -> None:
        self._stopwatch.timed(self._name, self._runner.run, call)
