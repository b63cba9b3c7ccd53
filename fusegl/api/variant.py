"""A function, traced and compiled for one kind of call."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fusegl.api.array import Array, overlap
from fusegl.api.compiled import Compiled
from fusegl.api.families import Member
from fusegl.api.options import Options
from fusegl.api.plan import Plan
from fusegl.errors import DeviceError
from fusegl.ir.primitives import UserGLSL
from fusegl.live.queued.memory import may_overlap_itself
from fusegl.live.whole.call import Trace
from fusegl.live.whole.results import filled
from fusegl.report.dump import dump
from fusegl.runtime.device import driver_of
from fusegl.trace.arguments import Arguments
from fusegl.trace.recording import refuse


class Variant:
    last_used: int
    owner: object

    def __init__(
        self,
        trace: Trace,
        compiled: Compiled | Member,
        arguments: Arguments,
        seconds: float,
        function: Callable[..., Any] | None = None,
        why_plain: str = "",
    ) -> None:
        """Tracing took `seconds`. `function` is the undecorated one, if NumPy can run that."""
        self.trace, self.compiled = replace(trace, graph=compiled.traced), compiled
        self.device, self.guards = compiled.device, trace.guards
        self._seconds, self._function = seconds, function
        self.why_plain = why_plain  # if NumPy makes the calls on host arrays by itself
        self._plans: dict[bool, Plan] = {}
        dump(compiled.name, lambda path: self.plan(arguments).save(path))
        self.written = [output.argument for output in trace.outputs if output.argument is not None]
        self._captured_arrays = [each for each in trace.captured_inputs if type(each) is Array]

    def plan(self, arguments: Arguments, *, is_plain: bool = False) -> Plan:
        """For a call of this kind. It has that call's own shapes and numbers, even if shared shaders run.

        If the call `is_plain`, its one kernel is the host's.
        """
        if is_plain not in self._plans:
            own = self.compiled.special if isinstance(self.compiled, Member) else self.compiled
            compilation = own.for_host(self.why_plain) if is_plain else own.compilation
            trace, seconds = replace(self.trace, graph=own.traced), self._seconds + own.seconds
            self._plans[is_plain] = Plan(
                compilation,
                trace,
                arguments,
                self.device,
                own.doubles,
                seconds,
                self._function,
                self.why_plain,
            )
        return self._plans[is_plain]

    def numbers(self, floats: list[float]) -> list[Any] | None:
        """The values of its tape, or None if the trace doesn't hold for these floats."""
        return self.trace.tape.replay(floats)

    def run(
        self, arrays: list[Any], numbers: list[Any], *, resident: bool, arguments: Arguments | None = None
    ) -> Any:
        """What the function returns for these arguments, having made its writes to them."""
        trace = self.trace
        for position in self.written:
            self._require_writable(arrays[position], arrays)
        for array in self._captured_arrays:
            self._require_same_device(array)
        results = self.compiled.run(arrays + trace.captured_inputs, numbers, resident)
        for output in trace.outputs:
            result = results[output.position]
            if output.argument is not None:
                results[output.position] = _write_back(arrays[output.argument], result)
            elif resident:
                result.dtype, result._is_scalar = output.dtype, output.scalar
            elif output.weak:
                results[output.position] = result.item()
            elif output.scalar:
                results[output.position] = result[()]
            elif not output.dtype.isnative:
                results[output.position] = result.astype(output.dtype)
        return filled(trace.result, results, numbers, arrays, arguments)

    def _require_writable(self, target: Any, arrays: list[Any]) -> None:
        if not isinstance(target, np.ndarray):
            residents = [array for array in arrays if type(array) is Array and array is not target]
            is_shared = any(overlap(target, other) for other in (*residents, *self._captured_arrays))
        elif not target.flags.writeable:
            raise ValueError("output array is read-only")
        elif not target.flags.c_contiguous and may_overlap_itself(target.shape, target.strides):
            raise refuse("The function writes to an argument that overlaps itself. Pass a copy of it.")
        else:
            others = [array for array in arrays if isinstance(array, np.ndarray) and array is not target]
            is_shared = any(
                np.shares_memory(target, other) for other in (*others, *self.trace.captured_arrays)
            )
        if is_shared:
            raise refuse(
                "The function writes to an argument that shares memory with another array that it uses. "
                "Pass a copy of one of them."
            )

    def _require_same_device(self, array: Array) -> None:
        if array.device is not self.device:
            driver_of(self.device).require_open()  # or the other may be its successor
            raise DeviceError(
                f"{self.compiled.name} runs on {self.device}, and has captured an Array on {array.device}. "
                "Move the Array with to_device, or give jit its device."
            )


def may_be_plain(trace: Trace, options: Options) -> bool:
    """Whether the undecorated function would do without the device, given host arrays."""
    if not options.host_calls or trace.has_transformed or Array in map(type, trace.captured_inputs):
        return False
    return not any(isinstance(node.op, UserGLSL) for node in trace.graph.nodes)


def _write_back(target: Any, result: Any) -> Any:
    if type(target) is Array:
        target._take(result)
    elif result is not target:  # it may have been changed in place
        target[...] = result
    return target
