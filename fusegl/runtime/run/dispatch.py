"""Runs one kernel as a compute shader."""

import ctypes
from collections.abc import Iterator
from itertools import count
from typing import Any

from fusegl.artifact import LAUNCH_LOCATION, NUMBERS_LOCATION, PACKED, SAVED, ComputeProgram, Copy, KernelStep
from fusegl.runtime.driver import Driver
from fusegl.runtime.objects.pool import Lease
from fusegl.runtime.run.call import Call
from fusegl.runtime.run.linking import Linked


class Dispatcher:
    def __init__(self, step: KernelStep, program: ComputeProgram, driver: Driver) -> None:
        self._step, self._program, self._driver = step, program, driver
        self._operands = operands = step.operands
        self._allocates = [(each.buffer, each.nbytes, step.bases.get(each.buffer)) for each in step.allocates]
        self._counters = list(program.iterations.items())
        self._frees = list(step.frees)
        if program.saved_bytes:
            self._frees.append(SAVED)
        if any(dispatch.copies for dispatch in program.dispatches):
            self._frees.append(PACKED)
        self._dispatches = []
        for dispatch in program.dispatches:
            launch = (ctypes.c_int * len(dispatch.launch))(*dispatch.launch)
            if "first_check" in program.launch:
                launch[program.launch.index("first_check")] = step.checks.start
            blocks = [
                (operands[each.operand], each.offset, each.size, each.slide) for each in dispatch.blocks
            ]
            textures = [
                (operands[each.operand], each.offset, each.size, each.words) for each in dispatch.textures
            ]
            self._dispatches.append(
                (launch, dispatch.groups, dispatch.work, blocks, textures, dispatch.copies)
            )
        gl = driver.gl
        # What was written is next fetched, read or overwritten as a block, or copied.
        self._barrier = (
            gl.GL_TEXTURE_FETCH_BARRIER_BIT
            | gl.GL_SHADER_STORAGE_BARRIER_BIT
            | gl.GL_BUFFER_UPDATE_BARRIER_BIT
        )
        self._linked = Linked(program, driver)

    def run(self, call: Call) -> None:
        driver, step, leases = self._driver, self._step, call.leases
        gl, state, memory = driver.gl, driver.state, driver.memory
        state.use(self._linked.full if call.full else self._linked.first)
        if step.numbers:
            gl.glUniform2uiv(NUMBERS_LOCATION, len(step.numbers), call.words(step.numbers))
        for buffer, nbytes, base in self._allocates:
            leases[buffer] = call.changeable(base) if base else memory.allocate(nbytes)
        if self._program.saved_bytes:
            leases[SAVED] = memory.allocate(self._program.saved_bytes)
        is_bounded = self._program.live or self._program.lengths
        dispatches = self._live(call) if is_bounded else self._dispatches
        for launch, groups, work, blocks, textures, copies in dispatches:
            if copies:
                self._pack(leases, copies)
            for binding, (buffer, offset, size, slide) in enumerate(blocks, start=1):
                if slide:
                    offset += call.iterations[step.depth] * slide & -self._program.alignment
                state.block(binding, leases[buffer].buffer, offset, size)
            for unit, (buffer, offset, size, words) in enumerate(textures):
                state.texture(unit, leases[buffer].buffer, offset, size, words)
            for position, depth in self._counters:
                launch[position] = call.iterations[depth]
            if self._program.rounds != 1:
                self._resume(call, launch, groups, work)
                continue
            gl.glUniform1iv(LAUNCH_LOCATION, len(launch), launch)
            gl.glDispatchCompute(groups, 1, 1)
            driver.pacer.add(work)
        gl.glMemoryBarrier(self._barrier)
        for buffer in self._frees:
            del leases[buffer]

    def _live(self, call: Call) -> Iterator[Any]:
        """The dispatches, with this call's lengths, and without the tiles that are all padding."""
        program, names = self._program, self._program.launch
        values = {position: int(call.numbers[number]) for position, number in program.lengths.items()}
        tiles = 1
        for length, scale, side, name in program.live:
            along = -(-scale * (1 if length is None else int(call.numbers[length])) // side)
            tiles *= along
            if name in names:
                values[names.index(name)] = along
        for planned, (launch, groups, work, *bindings) in zip(
            program.dispatches, self._dispatches, strict=True
        ):
            if program.live:
                first = launch[names.index("first_tile")]
                if first >= tiles:
                    return
                if "end_tile" in names:
                    values[names.index("end_tile")] = min(tiles, planned.launch[names.index("end_tile")])
                groups = min(groups, -((first - tiles) // program.tiles_in_a_group))
            for position, value in values.items():
                launch[position] = value
            yield launch, groups, work * groups // planned.groups, *bindings

    def _pack(self, leases: dict[int, Lease], copies: tuple[Copy, ...]) -> None:
        memory, last = self._driver.memory, copies[-1]
        joined = leases[PACKED] = memory.allocate(last.offset + last.size)
        for operand, start, size, offset in copies:
            source = leases[self._operands[operand]].buffer
            memory.copy_part(source, start, joined.buffer, offset, min(size, source.capacity - start))

    def _resume(self, call: Call, launch: "ctypes.Array[ctypes.c_int]", groups: int, work: int) -> None:
        """Dispatches until the shader's loops have ended."""
        gl, rounds, resumed = self._driver.gl, self._program.rounds, self._program.launch.index("resumed")
        for done in range(rounds) if rounds else count():
            launch[resumed] = done > 0
            gl.glUniform1iv(LAUNCH_LOCATION, len(launch), launch)
            gl.glDispatchCompute(groups, 1, 1)
            gl.glMemoryBarrier(self._barrier)
            self._driver.pacer.add(work)
            if not rounds:
                is_unfinished = call.check_status()
                if not is_unfinished:
                    return
