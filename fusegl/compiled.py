"""A function compiled for one kind of call."""

import logging
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fusegl.backends.array import Array
from fusegl.backends.device import Device, watch_devices
from fusegl.backends.run.executable import Executable
from fusegl.codegen.build import build
from fusegl.errors import DeviceError
from fusegl.ir.dtypes import FLOAT64
from fusegl.plan import Plan
from fusegl.report.dump import dump
from fusegl.trace import recording, trees
from fusegl.trace.arguments import Arguments
from fusegl.trace.call import Number, Output, trace


class Compiled:
    last_used: int  # on the cache's clock
    owner: object  # for a method, the weak reference that drops this from the cache with its instance

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        arguments: Arguments,
        device: Device,
        precision: int | None,
        fuse: bool,
    ) -> None:
        self.device, start = device, time.perf_counter()
        logging.getLogger("fusegl").debug("tracing %s", name)
        with watch_devices() as used:  # tracing reads the Arrays that the function has captured
            self.trace = trace(function, arguments, atomics=not device._limits.fragment)
        if others := used - {device}:
            raise DeviceError(
                f"{name} runs on {device}, and has captured an Array on {others.pop()}. "
                "Move the Array with to_device, or give jit its device."
            )
        doubles = precision != 32 and device._limits.float64
        built = build(name, self.trace.graph, device._limits, doubles=doubles, fused=fuse)
        self.plan = Plan(built, self.trace, arguments, device, doubles, time.perf_counter() - start)
        dump(name, self.plan.save)
        self.loses_precision = (
            precision != 32
            and not doubles
            and any(node.dtype == FLOAT64 for node in self.plan._simplified.nodes)
        )
        self._written = [output.argument for output in self.trace.outputs if output.argument is not None]

    @cached_property
    def _executable(self) -> Executable:
        return Executable(self.plan, self.device)

    def run(self, arrays: list[Any], numbers: list[Any], *, resident: bool) -> Any:
        """What the function returns for these arguments, having made its writes to them."""
        for position in self._written:
            self._require_writable(arrays[position], arrays)
        results = self._executable.run(arrays, numbers, resident=resident)
        for output in self.trace.outputs:
            result = results[output.position]
            if output.argument is not None:
                results[output.position] = _write_back(arrays[output.argument], result)
            elif resident:
                result.dtype = output.dtype
            elif output.weak:
                results[output.position] = result.item()
            elif output.scalar or not output.dtype.isnative:
                results[output.position] = result[()] if output.scalar else result.astype(output.dtype)

        def fill(leaf: Any) -> Any:
            kind = type(leaf)
            return (
                results[leaf.position]
                if kind is Output
                else numbers[leaf.position]
                if kind is Number
                else leaf
            )

        return trees.rebuild(self.trace.result, fill)

    def _require_writable(self, target: Any, arrays: list[Any]) -> None:
        if not isinstance(target, np.ndarray):
            return
        if not target.flags.writeable:
            raise ValueError("output array is read-only")
        others = [array for array in arrays if isinstance(array, np.ndarray) and array is not target]
        if any(np.shares_memory(target, other) for other in (*others, *self.trace.captured_arrays)):
            raise recording.refuse(
                "The function writes to an argument that shares memory with another array that it uses. "
                "Pass a copy of one of them."
            )


def _write_back(target: Any, result: Any) -> Any:
    if type(target) is Array:
        target._lease = result._lease
    elif result is not target:  # it may have been changed in place
        target[...] = result
    return target
