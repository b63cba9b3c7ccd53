"""Runs an artifact. All that can be worked out beforehand is, so a call only binds and dispatches."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fusegl import progress
from fusegl.artifact import (
    Artifact,
    ComputeProgram,
    FragmentProgram,
    HostStep,
    KernelStep,
    LoopStep,
    Output,
    Shape,
    Step,
    Tensor,
)
from fusegl.runtime.driver import Driver
from fusegl.runtime.objects.memory import Constant
from fusegl.runtime.objects.pool import Lease
from fusegl.runtime.run.call import Call, Rerun, Runner
from fusegl.runtime.run.dispatch import Dispatcher
from fusegl.runtime.run.draw import Drawer
from fusegl.runtime.run.host import HostCaller
from fusegl.runtime.run.loop import Looper


class Executable:
    def __init__(self, artifact: Artifact, driver: Driver) -> None:
        self._artifact, self._driver = artifact, driver
        self._tracked: frozenset[str] | None = artifact.tracked
        self._constants: dict[int, Constant] = {}
        self._has_run = False
        with progress.shown():
            progress.stage("the driver is linking the shaders")
            driver.use_to_compile(self._load)

    def _load(self) -> None:
        for buffer, values in self._artifact.constants.items():
            self._constants[buffer] = self._driver.memory.constant(values)
        self._checked = [self._runner(step) for step in self._artifact.checked_steps]
        self._final = [self._runner(step) for step in self._artifact.final_steps]

    def _runner(self, step: Step) -> Runner:
        if isinstance(step, LoopStep):
            return Looper(step, [self._runner(each) for each in step.body], self._driver)
        return self._kernel_runner(step)

    def _kernel_runner(self, step: KernelStep | HostStep) -> Runner:
        if isinstance(step, HostStep):
            return HostCaller(step, self._driver)
        if isinstance(step.program, FragmentProgram):
            return Drawer(step, step.program, self._driver)
        assert isinstance(step.program, ComputeProgram)
        return Dispatcher(step, step.program, self._driver)

    def run(
        self, arrays: Sequence[Any], numbers: Sequence[Any], *, resident: bool, shapes: Sequence[Shape] = ()
    ) -> list[Any]:
        """The outputs: new arrays, or arguments changed in place. A failure changes nothing.

        Data on the device comes as its `Lease`, and goes as one if the call is `resident`. `shapes` are
        the outputs' true ones, if they have padding.
        """
        if self._has_run:
            return self._driver.use(self._run, arrays, numbers, resident, shapes)
        return self._first_run(arrays, numbers, resident, shapes)

    @progress.shown()
    def _first_run(
        self, arrays: Sequence[Any], numbers: Sequence[Any], resident: bool, shapes: Sequence[Shape]
    ) -> list[Any]:
        """llvmpipe compiles a shader at its first dispatch. That may outlast Ctrl-C, so it gets copies."""
        progress.stage("the driver is compiling and running the shaders")
        own = list(arrays)
        for _, position in self._artifact.outputs:
            if position is not None and type(own[position]) is not Lease:
                own[position] = np.array(own[position], order="C")
        results = self._driver.use_to_compile(self._run, own, numbers, resident, shapes)
        self._has_run = True
        return results

    def _run(
        self, arrays: Sequence[Any], numbers: Sequence[Any], resident: bool, shapes: Sequence[Shape]
    ) -> list[Any]:
        artifact = self._artifact
        leases = {buffer: constant.lease for buffer, constant in self._constants.items()}
        for buffer, position in artifact.inputs.items():
            leases[buffer] = self._argument(arrays[position])
        for buffer, position in artifact.lists.items():
            leases[buffer] = self._argument(numbers[position])
        call = Call(self._driver, leases, numbers, artifact.checks, self._tracked)
        if self._checked:
            try:
                self._attempt(call)
            except Rerun:
                call.full = True
                self._attempt(call)
            call.full, call.status = False, None
        for runner in self._final:
            runner.run(call)
        outputs = artifact.outputs
        if shapes:
            outputs = tuple(map(partial(self._trimmed, leases), outputs, shapes))
        results = [
            self._result(tensor, leases, None if argument is None else arrays[argument], resident)
            for tensor, argument in outputs
        ]
        self._driver.memory.finish()
        while leases:  # last first, so that the next call gets the same buffers and binds nothing
            leases.popitem()
        return results

    def _trimmed(self, leases: dict[int, Lease], output: Output, shape: Shape) -> Output:
        """A result that is kept must not hold on to far more memory than it needs."""
        tensor = output.tensor._replace(shape=shape)
        if 2 * tensor.nbytes < output.tensor.nbytes:
            leases[tensor.buffer] = self._driver.memory.copy(leases[tensor.buffer], tensor.nbytes)
        return output._replace(tensor=tensor)

    def _argument(self, array: Any) -> Lease:
        return array if type(array) is Lease else self._driver.memory.borrow(np.asarray(array))

    def _result(self, tensor: Tensor, leases: dict[int, Lease], argument: Any, resident: bool) -> Any:
        memory = self._driver.memory
        lease = leases.get(tensor.buffer) or memory.allocate(0)
        if lease.is_borrowed:
            return argument
        if resident:
            return lease
        return memory.hand_over(lease, tensor.shape, tensor.dtype)

    def _attempt(self, call: Call) -> None:
        """Runs the kernels that report a status."""
        call.clear_status()
        for runner in self._checked:
            runner.run(call)
        call.check_status()
