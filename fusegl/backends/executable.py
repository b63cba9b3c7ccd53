"""Runs a plan. All that can be worked out beforehand is, so a call only binds and dispatches."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl.backends.array import Array
from fusegl.backends.device import Device
from fusegl.backends.memory import Lease
from fusegl.backends.program import Program as Compiled
from fusegl.codegen.lifetimes import Lifetime, lifetimes
from fusegl.codegen.plan import LAUNCH_LOCATION, NO_FAILURE, NUMBERS_LOCATION, Kernel, Plan, Program
from fusegl.errors import LimitError
from fusegl.fusion.fuse import inputs
from fusegl.ir.graph import Node

_STATUS = -1  # the key of its lease, beside the ids of nodes
_CLEAR_STATUS = np.array([0, 0, NO_FAILURE, 0], np.int32)  # rerun, loops_cut, failed, padding


class Executable:
    def __init__(self, plan: Plan, device: Device) -> None:
        graph = plan._simplified
        self.device = device
        self._outputs = [
            (node, graph.overwrites.get(position)) for position, node in enumerate(graph.outputs)
        ]
        given = dict.fromkeys(
            node for kernel in plan.kernels for node in inputs(kernel._group) if node.is_given
        )
        self._inputs = [(node.id, node.attr) for node in given if node.op == "input"]
        self._checks: list[Node] = []
        spans, unsure = lifetimes(plan)
        with device._use:
            self._constants = {
                node.id: device._memory.upload(node.attr) for node in given if node.op == "array"
            }
            compiled: dict[tuple[Program, bool], Compiled] = {}
            steps = []
            for kernel, lifetime in zip(plan.kernels, spans, strict=True):
                steps.append(_Step(kernel, lifetime, device, compiled, len(self._checks)))
                self._checks += (node for node in kernel._group.writes if node.op == "check")
        self._unsure, self._sure = steps[:unsure], steps[unsure:]

    def run(self, arrays: Sequence[Any], numbers: Sequence[Any], *, resident: bool) -> list[Any]:
        """The graph's outputs: new arrays, or arguments changed in place. A failure changes nothing."""
        device = self.device
        memory = device._memory
        with device._use:
            leases = self._constants.copy()
            for key, position in self._inputs:
                array = arrays[position]
                leases[key] = array._lease if type(array) is Array else memory.borrow(np.asarray(array))
            if self._unsure and not self._attempt(leases, numbers, full=False):
                self._attempt(leases, numbers, full=True)
            for step in self._sure:
                step.run(leases, numbers, False)
            results = [
                self._result(node, leases, None if argument is None else arrays[argument], resident)
                for node, argument in self._outputs
            ]
            memory.finish()
            while leases:  # last first, so that the next call gets the same buffers and binds nothing
                leases.popitem()
            device._gl.check("running a kernel")
        return results

    def _result(self, node: Node, leases: dict[int, Lease], argument: Any, resident: bool) -> Any:
        memory = self.device._memory
        lease = leases.get(node.id) or memory.allocate(0)
        if lease.is_borrowed:
            return argument
        if resident:
            return Array(self.device, lease, node.shape, node.dtype)
        return memory.hand_over(lease, node.shape, node.dtype)

    def _attempt(self, leases: dict[int, Lease], numbers: Sequence[Any], *, full: bool) -> bool:
        """Runs the kernels that report a status. False means that the full shaders are needed."""
        memory = self.device._memory
        leases[_STATUS] = status = memory.upload(_CLEAR_STATUS)
        self.device._state.block(0, status.buffer, 0, _CLEAR_STATUS.nbytes)
        for step in self._unsure:
            step.run(leases, numbers, full)
        rerun, loops_cut, failed, _ = memory.read(status, _CLEAR_STATUS.shape, _CLEAR_STATUS.dtype).tolist()
        if rerun:
            return False
        if loops_cut:
            raise LimitError(
                f"the driver ends a shader's loops after {self.device._limits.loop_passes:,} passes, "
                "and those of a GLSL snippet need more. Split the loop over several calls."
            )
        if failed != NO_FAILURE:
            error, message = self._checks[failed].attr
            raise error(f"{message}\n  at {self._checks[failed].line}")
        return True


class _Step:
    def __init__(
        self,
        kernel: Kernel,
        lifetime: Lifetime,
        device: Device,
        compiled: dict[tuple[Program, bool], Compiled],
        first_check: int,
    ) -> None:
        program, group = kernel._program, kernel._group
        self._program, self._device, self._compiled = program, device, compiled
        self._reads = [node.id for node in group.reads]
        self._writes = [(node.id, node.nbytes) for node in group.writes if node.op != "check"]
        self._base = group.target.args[0].id if group.target else None
        self._takes_over, self._frees = lifetime.takes_over, [node.id for node in lifetime.frees]
        self._numbers = [node.attr for node in group.nodes if node.op == "scalar"]
        self._dispatches = []
        for launch, groups, reads, writes in program.dispatches:
            values = [
                first_check if name == "first_check" else value
                for name, value in zip(program.launch, launch, strict=True)
            ]
            textures = list(zip(self._reads, reads, strict=True))
            blocks = list(zip((node for node, _ in self._writes), writes, strict=True))
            if not program.texture_reads:
                blocks, textures = blocks + textures, []
            self._dispatches.append(((ctypes.c_int * len(values))(*values), groups, blocks, textures))
        self._shader(False)

    def _shader(self, full: bool) -> Compiled:
        program = self._program
        if (program, full) not in self._compiled:
            source = program.full_source if full else program.source
            self._compiled[program, full] = self._device._programs.get(source, program.snippets)
        return self._compiled[program, full]

    def run(self, leases: dict[int, Lease], numbers: Sequence[Any], full: bool) -> None:
        gl, state, memory = self._device._gl, self._device._state, self._device._memory
        state.use(self._shader(full))
        if self._numbers:
            words = b"".join([numbers[slot].tobytes().ljust(8, b"\0") for slot in self._numbers])
            gl.glUniform2uiv(NUMBERS_LOCATION, len(self._numbers), words)
        for node, nbytes in self._writes:
            if self._base is None:
                leases[node] = memory.allocate(nbytes)
            else:
                leases[node] = (
                    leases[self._base] if self._takes_over else memory.copy(leases[self._base], nbytes)
                )
        for launch, groups, blocks, textures in self._dispatches:
            for binding, (node, (offset, size, _)) in enumerate(blocks, start=1):
                state.block(binding, leases[node].buffer, offset, size)
            for unit, (node, (offset, size, width)) in enumerate(textures):
                state.texture(unit, leases[node].buffer, offset, size, width)
            gl.glUniform1iv(LAUNCH_LOCATION, len(launch), launch)
            gl.glDispatchCompute(groups, 1, 1)
        # What was written is next fetched, read or overwritten as a block, or copied.
        gl.glMemoryBarrier(
            gl.GL_TEXTURE_FETCH_BARRIER_BIT
            | gl.GL_SHADER_STORAGE_BARRIER_BIT
            | gl.GL_BUFFER_UPDATE_BARRIER_BIT
        )
        for node in self._frees:
            del leases[node]
