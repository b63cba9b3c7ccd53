"""Runs the stretches of a live call as plans."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fusegl import progress
from fusegl.api.cache import Cache
from fusegl.api.families import Member, prepared
from fusegl.api.options import Options
from fusegl.api.plan import Plan
from fusegl.api.variant import Variant, may_be_plain
from fusegl.errors import DeviceError, FuseGLError, LimitError, TraceError
from fusegl.fusion.estimate import stretch_may_pay
from fusegl.ir.line import Line
from fusegl.limits import Workaround
from fusegl.live.backoff import Backoff
from fusegl.live.queued.breaks import Break
from fusegl.live.queued.stretch import Stretch
from fusegl.live.whole.call import trace
from fusegl.runtime import interrupts
from fusegl.runtime.closing import despite_closing
from fusegl.runtime.device import Device, driver_of
from fusegl.trace.arguments import Arguments, Parameters

_FLUSHES = 32  # in a row that NumPy runs, after which only larger ops are queued
_PATIENCE = 4  # new plans in a row at one line
PARAMETERS = Parameters(lambda arrays, floats: None, ())
_plans: Cache[Variant] = Cache()  # of all functions


class Compiles:
    """How long a function's stretches have kept needing new plans, by line, or have gone without shaders."""

    def __init__(self) -> None:
        self.by_line: dict[Line | None, Backoff] = defaultdict(partial(Backoff, _PATIENCE))
        self.queueing = Backoff(_FLUSHES)


class Stretches:
    """For one call. `plans` and `breaks` are collected if they aren't None."""

    plans: dict[Plan, None] | None = None
    breaks: dict[Any, Break] | None = None

    def __init__(
        self,
        name: str,
        device: Callable[[], Device],
        options: Options,
        compiles: Compiles,
        warn_of_lack: Callable[[str], None],
    ) -> None:
        self._name, self._device, self._options = name, device, options
        self._compiles, self._warn_of_lack = compiles, warn_of_lack
        self.host_calls, self.queueing = options.host_calls, compiles.queueing
        limits = driver_of(device()).limits
        self.is_software, self._flushes = limits.software, limits.needs(Workaround.SUBNORMAL)

    def run(
        self,
        stretch: Stretch,
        arrays: list[np.ndarray],
        floats: list[float],
        targets: list[np.ndarray],
        work: int,
        is_last: bool,
    ) -> bool:
        if self.host_calls and not stretch_may_pay(work, sum(target.size for target in targets)):
            return False
        options = replace(self._options, is_partial=True) if self._flushes and not is_last else self._options
        results = despite_closing(self._results, stretch, arrays, floats, options)
        if results is None:
            return False
        for target, result in zip(targets, results, strict=True):
            target[...] = result
        return True

    def _results(
        self, stretch: Stretch, arrays: list[np.ndarray], floats: list[float], options: Options
    ) -> list[Any] | None:
        device, backoff = self._device(), self._compiles.by_line[stretch.ops[-1].line]
        key = device, self._name, options, stretch
        if found := _plans.find(key, floats):
            backoff.reward()
        elif backoff.allows() or not self.host_calls:
            with progress.shown(), interrupts.allowed():
                found = self._compile(key, stretch, arrays, floats, device, options)
            if found and isinstance(found[0].compiled, Member) and found[0].compiled.repays_its_trace:
                backoff.reward(1)
        if not found:
            return None
        variant, numbers = found
        if variant.compiled.lack or variant.why_plain:
            return None
        try:
            results = variant.run(arrays, numbers, resident=False)
        except (DeviceError, LimitError):
            raise
        except (IndexError, ValueError, ArithmeticError, FuseGLError):
            return None  # a check has failed, and changed nothing
        if self.plans is not None:
            self.plans[variant.plan(Arguments(PARAMETERS, (arrays, floats), {}))] = None
        return results

    def _compile(
        self,
        key: Any,
        stretch: Stretch,
        arrays: list[np.ndarray],
        floats: list[float],
        device: Device,
        options: Options,
    ) -> tuple[Variant, list[Any]] | None:
        arguments = Arguments(PARAMETERS, (arrays, floats), {})
        try:
            with np.errstate(all="ignore"):
                traced = trace(stretch.traced, arguments)
            is_optional = may_be_plain(traced, options)
            compiled = prepared(
                traced.graph,
                self._name,
                device,
                options,
                (each.compiled for each in _plans.entries() if not each.why_plain),
                keeps=False,
                may_be_plain=is_optional,
            )
        except (TraceError, LimitError) as error:
            logging.getLogger("fusegl").info("NumPy runs a stretch of %s: %s", self._name, error)
            return None
        why_plain = compiled.why_plain if is_optional else ""
        variant = Variant(traced, compiled, arguments, 0, why_plain=why_plain)
        _plans.add(key, variant)
        if compiled.lack:
            self._warn_of_lack(compiled.lack)
        return variant, traced.tape.values
