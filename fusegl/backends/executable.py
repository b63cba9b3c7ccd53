"""Runs a plan. All that can be worked out beforehand is, so a call only binds and dispatches."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl.backends.array import Array
from fusegl.backends.device import Device
from fusegl.backends.memory import Lease
from fusegl.codegen.plan import Kernel, Plan
from fusegl.errors import LimitError
from fusegl.ir.graph import Node

_STATUS = -1  # the key of its lease, beside the ids of nodes
_NO_FAILURE = 0xFFFFFFFF
_CLEAR_STATUS = np.array([0, 0, _NO_FAILURE, 0], np.uint32)  # rerun, loops_cut, failed, padding


class Executable:
    def __init__(self, plan: Plan, device: Device) -> None:
        graph = plan._simplified
        self.device = device
        self._outputs = graph.outputs
        self._checks = [check for kernel in plan.kernels for check in kernel._checks]
        self._has_status = any("buffer Status" in kernel.source for kernel in plan.kernels)
        last_reader = {node: kernel for kernel in plan.kernels for node in kernel._group.reads}
        self._inputs = [(node.id, node.attr) for node in last_reader if node.op == "input"]
        with device._use:
            self._constants = {
                node.id: device._memory.upload(node.attr) for node in last_reader if node.op == "array"
            }
            self._steps: list[_Step] = []
            first_check = 0
            for kernel in plan.kernels:
                done = [
                    node
                    for node in kernel._group.reads
                    if last_reader[node] is kernel and node not in graph.outputs
                ]
                self._steps.append(
                    _Step(kernel, device, first_check, [node.id for node in done if not node.is_given])
                )
                first_check += len(kernel._checks)

    def run(self, arrays: Sequence[Any], numbers: Sequence[Any], *, resident: bool) -> list[Any]:
        """The graph's outputs, as new arrays. No input is changed."""
        device = self.device
        memory = device._memory
        with device._use:
            leases = self._constants.copy()
            for key, position in self._inputs:
                array = arrays[position]
                leases[key] = array._lease if type(array) is Array else memory.borrow(np.asarray(array))
            if not self._attempt(leases, numbers, full=False):
                self._attempt(leases, numbers, full=True)
            results = [self._result(node, leases, resident) for node in self._outputs]
            memory.finish()
            while leases:  # last first, so that the next call gets the same buffers and binds nothing
                leases.popitem()
            device._gl.check("running a kernel")
        return results

    def _result(self, node: Node, leases: dict[int, Lease], resident: bool) -> Any:
        memory = self.device._memory
        lease = leases.get(node.id) or memory.allocate(0)
        if resident:
            return Array(self.device, lease, node.shape, node.dtype)
        return memory.hand_over(lease, node.shape, node.dtype)

    def _attempt(self, leases: dict[int, Lease], numbers: Sequence[Any], *, full: bool) -> bool:
        """Adds the outputs to `leases`. False means that they are wrong, and need the full shaders."""
        memory = self.device._memory
        if self._has_status:
            leases[_STATUS] = status = memory.upload(_CLEAR_STATUS)
            self.device._state.block(0, status.buffer, 0, _CLEAR_STATUS.nbytes)
        for step in self._steps:
            step.run(leases, numbers, full)
        if not self._has_status:
            return True
        rerun, loops_cut, failed, _ = memory.read(status, _CLEAR_STATUS.shape, _CLEAR_STATUS.dtype).tolist()
        if rerun:
            return False
        if loops_cut:
            raise LimitError(
                f"the driver ends a shader's loops after {self.device._limits.loop_passes:,} passes, "
                "and those of a GLSL snippet need more. Split the loop over several calls."
            )
        if failed != _NO_FAILURE:
            error, message = self._checks[failed].attr
            raise error(f"{message}\n  at {self._checks[failed].line}")
        return True


class _Step:
    def __init__(self, kernel: Kernel, device: Device, first_check: int, done: list[int]) -> None:
        self._kernel, self._device, self._first_check = kernel, device, first_check
        self._done = done  # buffers that no later kernel reads
        self._writes = [(node.id, node.nbytes) for node in kernel._group.writes if node.op != "check"]
        self._programs = {False: device._programs.get(kernel.source, kernel._snippets)}

    def run(self, leases: dict[int, Lease], numbers: Sequence[Any], full: bool) -> None:
        kernel, device = self._kernel, self._device
        gl, state = device._gl, device._state
        if full not in self._programs:
            self._programs[full] = device._programs.get(kernel._full_source)
        state.use(self._programs[full])
        if kernel._uniforms:
            words = b"".join([numbers[node.attr].tobytes().ljust(8, b"\0") for node in kernel._uniforms])
            gl.glUniform2uiv(1, len(kernel._uniforms), ctypes.c_char_p(words))
        for node, nbytes in self._writes:
            leases[node] = device._memory.allocate(nbytes)
        textures = device._limits.texture_reads
        for first_tile, elements, groups, reads, writes in kernel._dispatches:
            for binding, (node, offset, size, _) in enumerate(
                writes if textures else writes + reads, start=1
            ):
                state.block(binding, leases[node].buffer, offset, size)
            for unit, (node, offset, size, width) in enumerate(reads if textures else ()):
                state.texture(unit, leases[node].buffer, offset, size, width)
            gl.glUniform4ui(0, first_tile, elements, self._first_check, 0)
            gl.glDispatchCompute(groups, 1, 1)
        # What was written is next fetched, read or overwritten as a block, or copied.
        gl.glMemoryBarrier(
            gl.GL_TEXTURE_FETCH_BARRIER_BIT
            | gl.GL_SHADER_STORAGE_BARRIER_BIT
            | gl.GL_BUFFER_UPDATE_BARRIER_BIT
        )
        for node in self._done:
            del leases[node]
