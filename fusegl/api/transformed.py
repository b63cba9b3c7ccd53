"""A jitted function that `grad`, `vmap` or their kin have made. It has a live call of its own."""

from collections import deque
from functools import partial
from typing import Any

import numpy as np

from fusegl import progress
from fusegl.api.array import Array, to_device
from fusegl.api.compiled import Compiled
from fusegl.api.families import Member, prepared
from fusegl.api.jitted import Jitted
from fusegl.api.lone_snippets import Snippets
from fusegl.api.plan import Plan
from fusegl.api.stretches import PARAMETERS
from fusegl.api.variant import Variant
from fusegl.errors import LimitError
from fusegl.fusion.estimate import too_small_reason
from fusegl.ir.graph import Graph
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.structure import structure
from fusegl.live.once import call as once
from fusegl.live.queued.breaks import Break
from fusegl.live.whole.call import Refusal, Trace
from fusegl.runtime.closing import despite_closing
from fusegl.runtime.device import driver_of
from fusegl.trace import recording, trees
from fusegl.trace.arguments import Arguments
from fusegl.trace.tape import Tape

_MOST_NODES = 4000  # a larger graph would take far longer to compile than NumPy takes to run it
_MOST_PLANS = 64


class TransformedJitted(Jitted):
    _runs_plain = False

    def _start(self, is_copy: bool) -> None:
        super()._start(is_copy=True)  # `grad(f)(x)` makes a new one at each call, which must find the shaders
        self._plans: deque[tuple[Any, Compiled | Member]] = deque(maxlen=_MOST_PLANS)  # of its live calls

    def _live(
        self,
        refusal: Refusal,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        plans: dict[Plan, None] | None = None,
        breaks: dict[Any, Break] | None = None,
    ) -> Any:
        result = once.call(self.__wrapped__, args, kwargs, partial(despite_closing, self._run_graph, plans))
        devices = [leaf.device for leaf in trees.leaves((args, kwargs)) if type(leaf) is Array]

        def resident(leaf: Any) -> Any:
            return to_device(leaf, devices[0]) if isinstance(leaf, np.ndarray | np.generic) else leaf

        return trees.rebuild(result, resident) if devices else result

    def _run_graph(self, plans: dict[Plan, None] | None, graph: Graph, arrays: list[np.ndarray]) -> list[Any]:
        with recording.recorded(None):
            compiled = self._compiled(graph)
            if compiled is None:
                return Interpreter(graph, Snippets(driver_of(self._own_device())).run).run(arrays, [])
            if compiled.lack:
                self._whole.warn_of_lack(compiled.lack)
            elif plans is not None:
                arguments = Arguments(PARAMETERS, (arrays, []), {})
                trace = Trace(graph, Tape([]), has_transformed=True)
                plans[Variant(trace, compiled, arguments, 0).plan(arguments)] = None
            return compiled.run(arrays, [], resident=False)

    def _compiled(self, graph: Graph) -> Compiled | Member | None:
        """None if NumPy is to run it: it is too small or too long, or each call has brought a new one."""
        device, is_optional = self._own_device(), self._options.host_calls
        if is_optional and (
            len(graph.nodes) > _MOST_NODES or too_small_reason(graph, driver_of(device).limits)
        ):
            return None
        key, backoff = (device, structure(graph)), self._compiles.by_line[graph.nodes[-1].line]
        if found := next((compiled for known, compiled in list(self._plans) if known == key), None):
            backoff.reward(1)
            return found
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
