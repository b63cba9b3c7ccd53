"""A traced graph, compiled for a device. Graphs of the same structure share one."""

import logging
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from fusegl import progress
from fusegl.api import recent
from fusegl.api.array import Array, leases, to_device
from fusegl.api.lone_snippets import Snippets
from fusegl.api.options import Options
from fusegl.codegen.arithmetic import flushed_dtypes
from fusegl.codegen.compilation import Compilation, for_host
from fusegl.compile import Fused, compile_kernels, into_kernels, optimize, twinned
from fusegl.errors import DeviceError, LimitError, Redo, Underflow
from fusegl.fusion.estimate import plain_call_reason, too_small_reason
from fusegl.fusion.group import Group
from fusegl.fusion.order import groups_in
from fusegl.fusion.underflow import Watching
from fusegl.ir.dtypes import FLOAT64
from fusegl.ir.graph import Graph
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.primitives import Constant
from fusegl.ir.shape import Shape
from fusegl.ir.structure import structure
from fusegl.live.backoff import Backoff
from fusegl.passes.lengths.outline import Outline, outline
from fusegl.runtime.device import Device, driver_of
from fusegl.runtime.objects.pool import Lease
from fusegl.runtime.run.call import Alarm
from fusegl.runtime.run.executable import Executable

T = TypeVar("T")

_MUCH = 20
_PATIENCE = 2  # calls in a row that the host has to do again, after which it does most of them at once

by_structure: "WeakValueDictionary[Hashable, Compiled]" = WeakValueDictionary()


def compiled_for(traced: Graph, name: str, device: Device, options: Options, *, keeps: bool) -> "Compiled":
    """If it `keeps` the result, that outlives the function for a while."""
    key = device, name, replace(options, fullgraph=False), structure(traced)
    compiled = by_structure.get(key)
    if compiled is None:
        compiled = by_structure[key] = Compiled(traced, name, device, options)
    if keeps:
        nbytes = sum(node.nbytes for node in traced.nodes if isinstance(node.op, Constant))
        recent.plans.put(id(compiled), compiled, nbytes)
    return compiled


class Compiled:
    """Each stage is done when it is first needed: a call that NumPy makes needs few."""

    def __init__(self, traced: Graph, name: str, device: Device, options: Options) -> None:
        self.device, self.name, self.options, self.traced = device, name, options, traced
        self.seconds = 0.0  # that the stages have taken so far
        self._driver = driver_of(device)
        limits, precision = self._driver.limits, options.precision
        self.doubles = precision != 32 and limits.float64 and (precision == 64 or not limits.emulates_float64)
        self._trust = Backoff(_PATIENCE)
        self.lack = ""  # why the host does the work, and how to get shaders
        if precision != 32 and not self.doubles:
            wide = [node for node in self._graph.nodes if node.dtype == FLOAT64]
            if wide:
                first = next((node for node in wide if node.args), wide[0])
                self.lack = f"{_lack(name, device)}\n  at {first.line}"

    def _timed(self, stage: Callable[..., T], *args: Any, **options: Any) -> T:
        if not self.seconds:
            progress.stage("compiling %s", self.name)
        start = time.perf_counter()
        product = stage(*args, **options)
        self.seconds += time.perf_counter() - start
        return product

    @cached_property
    def _graph(self) -> Graph:
        return self._timed(optimize, self.traced, self.options.fuse)

    @cached_property
    def _fused(self) -> Fused:
        return self._into_kernels(self._graph)

    def _into_kernels(self, graph: Graph) -> Fused:
        fused, host_calls = self.options.fuse, self.options.host_calls
        return self._timed(into_kernels, graph, self._driver.limits, fused=fused, host_calls=host_calls)

    @cached_property
    def groups(self) -> list[Group]:
        return list(groups_in(self._fused.regions))

    @cached_property
    def compilation(self) -> Compilation:
        if self.lack:
            return self.for_host(_lack(self.name, self.device))
        return self._compile(frozenset())

    def _compile(self, tracked: frozenset[str]) -> Compilation:
        limits, doubles = self._driver.limits, self.doubles
        watching = Watching(not self.options.flush_to_zero, tracked, self.options.is_partial)
        if "dwindled" in tracked:
            fused = self._into_kernels(self._timed(twinned, self._graph, limits, doubles=doubles))
        else:
            fused = self._fused
            watching = watching.for_growth(self._graph, flushed_dtypes(limits, doubles))
        return self._timed(compile_kernels, self.name, self.traced, fused, doubles=doubles, watching=watching)

    def for_host(self, reason: str) -> Compilation:
        return for_host(self.name, self.traced, self._graph, reason)

    def completed(self) -> Self:
        """Raises now what compiling would."""
        assert self.compilation
        return self

    @cached_property
    def why_plain(self) -> str:
        """Why NumPy should make a call on host arrays by itself; empty if it shouldn't."""
        limits = self._driver.limits
        if self.lack:
            return _lack(self.name, self.device)
        return too_small_reason(self.traced, limits) or plain_call_reason(self.traced, self.groups, limits)

    @cached_property
    def outline(self) -> Outline:
        return outline(self.traced)

    @property
    def expands_much(self) -> bool:
        """Whether its shaders take far longer to write than it takes to trace, as a transform's do."""
        return len(self._fused.graph.nodes) > _MUCH * len(self.traced.nodes)

    def needs_new_shaders(self) -> bool:
        programs = (kernel._program for kernel in self.compilation.kernels)
        return any(each and each.shader.key not in self._driver.programs.by_key for each in programs)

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
        if self.lack or (self.options.host_calls and not resident and self._trust.refuses()):
            return self._interpreter.run(arrays, numbers)
        try:
            results = self.on_device(arrays, numbers, resident)
            self._trust.reward(1)
            return results
        except Redo as error:
            self._trust.allows()
            cause = str(error).partition("\n")[0]
            logging.getLogger("fusegl").info("%s met %s, and is done again on the host", self.name, cause)
        results = self._interpreter.run(arrays, numbers)
        return [to_device(result, self.device) for result in results] if resident else results

    def on_device(
        self, arrays: list[Any], numbers: list[Any], resident: bool, shapes: Sequence[Shape] = ()
    ) -> list[Any]:
        """For `shapes`, see `Executable.run`."""
        results = self._tracking_alarms(arrays, numbers, resident, shapes)
        if not resident:
            return results
        outputs = self.traced.outputs
        return [
            Array(self.device, result, shape, node.dtype) if type(result) is Lease else result
            for result, node, shape in zip(
                results, outputs, shapes or [each.shape for each in outputs], strict=True
            )
        ]

    def _tracking_alarms(
        self, arrays: list[Any], numbers: list[Any], resident: bool, shapes: Sequence[Shape]
    ) -> list[Any]:
        while True:
            try:
                return self._executable.run(leases(arrays), numbers, resident=resident, shapes=shapes)
            except Alarm as alarm:
                self._track(alarm.to_track)

    def _track(self, alarms: frozenset[str]) -> None:
        """The new shaders give the same bits, so they stay: such data tends to come again."""
        try:
            self._executable = self._loaded(self._compile(alarms))
        except LimitError:  # the device has no room to find out
            raise Underflow from None


def _lack(name: str, device: Device) -> str:
    cause, cure = "has no float64", "use float32, or pass precision=32 to jit"
    if driver_of(device).limits.emulates_float64:
        cause = "only emulates float64"
        cure += "; precision=64 takes the emulation, which may compile for minutes"
    return f"{name} needs float64, and {device.renderer} {cause}. For shaders, {cure}."
