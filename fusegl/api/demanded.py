"""Runs the graphs that a `Demand` asks for. Those of one structure share their shaders."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fusegl import progress
from fusegl.api.compiled import Compiled
from fusegl.api.families import Member, prepared
from fusegl.api.lone_snippets import Snippets
from fusegl.api.options import Options
from fusegl.api.plan import Plan
from fusegl.api.stretches import PARAMETERS, Compiles
from fusegl.api.variant import Variant
from fusegl.errors import LimitError
from fusegl.fusion.estimate import too_small_reason
from fusegl.ir.graph import Graph
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.structure import structure
from fusegl.live.whole.call import Trace
from fusegl.runtime.closing import despite_closing
from fusegl.runtime.device import Device, driver_of
from fusegl.trace import recording
from fusegl.trace.arguments import Arguments
from fusegl.trace.demand import Run
from fusegl.trace.tape import Tape

_MOST_NODES = 4000  # a larger graph would take far longer to compile than NumPy takes to run it
_MANY_NODES = 400  # and this too, so it is compiled only once it comes a second time
_MOST_PLANS = 64


class DemandedPlans:
    def __init__(self, name: str, options: Options, warn_of_lack: Callable[[str], None]) -> None:
        self._name, self._options, self._warn_of_lack = name, replace(options, is_partial=True), warn_of_lack
        self._compiles = Compiles()
        self._plans: deque[tuple[Any, Compiled | Member]] = deque(maxlen=_MOST_PLANS)
        self._seen: deque[Any] = deque(maxlen=_MOST_PLANS)

    def runner(self, device: Callable[[], Device], plans: dict[Plan, None] | None) -> Run:
        """For an explanation, it fills `plans`."""
        return partial(despite_closing, self._run, device, plans)

    def _run(
        self,
        own: Callable[[], Device],
        plans: dict[Plan, None] | None,
        graph: Graph,
        arrays: list[np.ndarray],
    ) -> list[Any]:
        with recording.recorded(None):
            compiled = self._compiled(graph, device := own())
            if compiled is None:
                return Interpreter(graph, Snippets(driver_of(device)).run).run(arrays, [])
            if compiled.lack:
                self._warn_of_lack(compiled.lack)
            elif plans is not None:
                arguments = Arguments(PARAMETERS, (arrays, []), {})
                trace = Trace(graph, Tape([]), has_transformed=True)
                plans[Variant(trace, compiled, arguments, 0).plan(arguments)] = None
            return compiled.run(arrays, [], resident=False)

    def _compiled(self, graph: Graph, device: Device) -> Compiled | Member | None:
        """None if NumPy is to run it: it is too small or too long, or each call has brought a new one."""
        is_optional = self._options.host_calls
        if is_optional and (
            len(graph.nodes) > _MOST_NODES or too_small_reason(graph, driver_of(device).limits)
        ):
            return None
        key, backoff = (device, structure(graph)), self._compiles.by_line[graph.nodes[-1].line]
        if found := next((compiled for known, compiled in list(self._plans) if known == key), None):
            backoff.reward(1)
            return found
        if is_optional and len(graph.nodes) > _MANY_NODES and key not in self._seen:
            self._seen.append(key)
            return None
        if is_optional and not backoff.allows():
            return None
        earlier = [compiled for _, compiled in self._plans]
        try:
            with progress.shown():
                compiled = prepared(
                    graph, self._name, device, self._options, earlier, keeps=True, may_be_plain=False
                )
        except LimitError:
            return None
        self._plans.append((key, compiled))
        return compiled
