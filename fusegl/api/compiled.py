"""A traced graph, compiled for a device. Graphs of the same structure share one."""

import logging
import time
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

from fusegl import progress
from fusegl.api import recent
from fusegl.api.array import Array, leases, to_device
from fusegl.api.lone_snippets import Snippets
from fusegl.api.options import Options
from fusegl.codegen.compilation import Compilation, for_host
from fusegl.compile import compile_graph, optimize
from fusegl.errors import DeviceError
from fusegl.fusion.estimate import device_time, numpy_time
from fusegl.ir.dtypes import FLOAT64
from fusegl.ir.graph import Graph
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.primitives import Constant
from fusegl.ir.shape import Shape
from fusegl.ir.structure import structure
from fusegl.passes.lengths.outline import Outline, outline
from fusegl.runtime.device import Device, driver_of
from fusegl.runtime.objects.pool import Lease
from fusegl.runtime.run.call import MetZero, Underflow
from fusegl.runtime.run.executable import Executable

by_structure: "WeakValueDictionary[Hashable, Compiled]" = WeakValueDictionary()


def compiled_for(traced: Graph, name: str, device: Device, options: Options, *, keeps: bool) -> "Compiled":
    """If it `keeps` the result, that outlives the function for a while."""
    key = device, name, options.precision, options.fuse, structure(traced)
    compiled = by_structure.get(key)
    if compiled is None:
        compiled = by_structure[key] = Compiled(traced, name, device, options)
    if keeps:
        nbytes = sum(node.nbytes for node in traced.nodes if isinstance(node.op, Constant))
        recent.plans.put(id(compiled), compiled, nbytes)
    return compiled


class Compiled:
    def __init__(self, traced: Graph, name: str, device: Device, options: Options) -> None:
        self.device, start = device, time.perf_counter()
        progress.stage("compiling %s", name)
        self._driver = driver_of(device)
        limits, precision, fuse = self._driver.limits, options.precision, options.fuse
        self.name, self.options, self.traced, self._graph = name, options, traced, optimize(traced, fuse)
        self.doubles = precision != 32 and limits.float64 and (precision == 64 or not limits.emulates_float64)
        self._compile = partial(
            compile_graph, name, traced, self._graph, limits, doubles=self.doubles, fused=fuse
        )
        wide = [node for node in self._graph.nodes if node.dtype == FLOAT64]
        self.lack = ""  # why the host does the work, and how to get shaders
        if wide and precision != 32 and not self.doubles:
            self.compilation = for_host(name, traced, self._graph, _lack(name, device))
            first = next((node for node in wide if node.args), wide[0])
            self.lack = f"{_lack(name, device)}\n  at {first.line}"
        else:
            self.compilation = self._compile()
        self.seconds = time.perf_counter() - start

    @cached_property
    def outline(self) -> Outline:
        return outline(self.traced)

    def needs_new_shaders(self) -> bool:
        programs = (kernel._program for kernel in self.compilation.kernels)
        return any(each and each.shader.key not in self._driver.programs.by_key for each in programs)

    def is_slower_than_numpy(self) -> bool:
        groups = [kernel._group for kernel in self.compilation.kernels]
        return device_time(groups, self._driver.limits) > numpy_time(self.traced)

    @cached_property
    def _executable(self) -> Executable:
        return self._loaded(self.compilation)

    def _loaded(self, compilation: Compilation) -> Executable:
        assert compilation._artifact
        return Executable(compilation._artifact, self._driver)

    @cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self.traced, Snippets(self._driver).run)

    def run(self, arrays: list[Any], numbers: list[Any], resident: bool) -> list[Any]:
        if self.lack and resident:
            raise DeviceError(
                f"Arrays can't be used here, as the host would have to do the work: {self.lack}"
            )
        if self.lack:
            return self._interpreter.run(arrays, numbers)
        try:
            return self.on_device(arrays, numbers, resident)
        except Underflow:
            logging.getLogger("fusegl").info("%s met an underflow, and is done again on the host", self.name)
        results = self._interpreter.run(arrays, numbers)
        return [to_device(result, self.device) for result in results] if resident else results

    def on_device(
        self, arrays: list[Any], numbers: list[Any], resident: bool, shapes: Sequence[Shape] = ()
    ) -> list[Any]:
        """For `shapes`, see `Executable.run`."""
        try:
            results = self._executable.run(leases(arrays), numbers, resident=resident, shapes=shapes)
        except MetZero:
            # These give the same bits, so they stay: data with a zero tends to come again.
            self._executable = self._loaded(self._compile(tracks=True))
            results = self._executable.run(leases(arrays), numbers, resident=resident, shapes=shapes)
        if not resident:
            return results
        outputs = self._graph.outputs
        return [
            Array(self.device, result, shape, node.dtype) if type(result) is Lease else result
            for result, node, shape in zip(
                results, outputs, shapes or [each.shape for each in outputs], strict=True
            )
        ]


def _lack(name: str, device: Device) -> str:
    cause, cure = "has no float64", "use float32, or pass precision=32 to jit"
    if driver_of(device).limits.emulates_float64:
        cause = "only emulates float64"
        cure += "; precision=64 takes the emulation, which may compile for minutes"
    return f"{name} needs float64, and {device.renderer} {cause}. For shaders, {cure}."
