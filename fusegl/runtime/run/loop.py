"""Runs a loop of kernels."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from fusegl.artifact import LoopStep, Tensor
from fusegl.runtime.driver import Driver
from fusegl.runtime.run.call import Call, Runner


class Looper:
    def __init__(self, step: LoopStep, body: Sequence[Runner], driver: Driver) -> None:
        self._step, self._body, self._memory = step, body, driver.memory
        self._carries = [carry.buffer for carry in step.carries]
        self._nexts = [carry.next for carry in step.carries]

    def run(self, call: Call) -> None:
        step, leases = self._step, call.leases
        trips = self._read(call, step.trips) if isinstance(step.trips, Tensor) else step.trips
        for carry in step.carries:
            leases[carry.buffer] = leases[carry.first]
        for buffer in step.frees_first:
            del leases[buffer]
        for stack in step.stacks:
            leases[stack.buffer] = self._memory.allocate(stack.nbytes)
        for number in count() if trips is None else range(trips):
            call.iterations[step.depth] = number
            if step.condition and not self._read(call, step.condition):
                break
            for runner in self._body:
                runner.run(call)
            leases.update(zip(self._carries, [leases[buffer] for buffer in self._nexts], strict=False))
            for buffer in step.frees_each_iteration:
                del leases[buffer]
        self._finish(call)

    def _finish(self, call: Call) -> None:
        step, leases = self._step, call.leases
        for final, carry in step.finals.items():
            leases[final.buffer] = leases[carry]
        for buffer in (*self._carries, *step.frees):
            del leases[buffer]
        for final in step.finals:
            if final.buffer in leases and call.is_shared(leases[final.buffer]):
                leases[final.buffer] = self._memory.copy(leases[final.buffer], final.nbytes)

    def _read(self, call: Call, scalar: Tensor) -> Any:
        call.check_status()  # after a failure the value means nothing, and the loop might never end
        return self._memory.read(call.leases[scalar.buffer], (), scalar.dtype).item()
